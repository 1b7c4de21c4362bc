#include "weft/lowering/cpu/tiles.h"

#include <utility>

#include "weft/ir/dims.h"
#include "weft/lowering/codegen/graph.h"
#include "weft/lowering/cpu/shuffles.h"

namespace weft::lowering {
namespace {

class TiledEmitter final : public GraphEmitter {
 public:
  TiledEmitter(Builder& builder, const Kernel& kernel, const CpuStrategy& strategy,
               std::vector<Pointer> buffers)
      : GraphEmitter(builder, kernel, std::move(buffers)),
        loads_(strategy.transposed_loads),
        along_(strategy.vector_loop),
        across_(strategy.tile_loop),
        side_(strategy.register_lanes),
        width_(kernel.extents[along_]),
        height_(kernel.extents[across_]) {}

  void emit_units(Value begin, Value end) {
    std::vector<LoopId> others = kernel_.nest;
    std::erase(others, along_);
    std::erase(others, across_);
    const std::int64_t strips = ir::ceil_div(height_, side_);
    builder_.for_loop(begin, end, builder_.index(1), [&](Value unit) {
      within(unflatten(unit / strips, others), [&] { emit_strip(unit % strips * side_); });
    });
  }

 private:
  Value emit_reduction(NodeId id) override { return value(kernel_.nodes[id].operands[0]); }

  Counter at(LoopId loop, Value first, int lanes) const {
    return {loop, first, lanes, {0, kernel_.extents[loop] - 1}};
  }

  void for_steps(Value begin, Value end, int step, const std::function<void(Value)>& body) {
    builder_.for_loop(begin, end, builder_.index(step), body);
  }

  // A tile at a ragged edge is moved back so that it can be loaded whole. Of what it shares with
  // its neighbour nothing is stored again, since a root may have overwritten an input there.

  void emit_strip(Value top) {
    const std::int64_t whole = width_ / side_ * side_;
    for_steps(builder_.index(0), builder_.index(whole), side_,
              [&](Value left) { emit_tile(top, left, side_); });
    if (whole < width_) emit_tile(top, builder_.index(whole), static_cast<int>(width_ - whole));
  }

  void emit_tile(Value top, Value left, int lanes) {
    const Value loaded_top = minimum(top, height_ - side_);
    const int skipped = side_ - lanes;
    std::vector<Pointer> tiles;
    for (const NodeId id : loads_) tiles.push_back(load_tile(id, loaded_top, left - skipped));
    for_steps(top, loaded_top + side_, 1, [&](Value row) {
      within({at(across_, row, 1), at(along_, left, lanes)}, [&] {
        for (std::size_t i = 0; i < loads_.size(); ++i) {
          define(loads_[i], builder_.load(tiles[i], (row - loaded_top) * side_ + skipped,
                                          kernel_.nodes[loads_[i]].dtype, lanes));
        }
        write_roots();
      });
    });
  }

  /// Gives stack space that holds the load's values, with those of one row together.
  Pointer load_tile(NodeId id, Value top, Value left) {
    std::vector<Value> columns;
    for (int i = 0; i < side_; ++i) {
      within({at(across_, top, side_), at(along_, left + i, 1)},
             [&] { columns.push_back(value(id)); });
    }
    const Pointer tile = builder_.stack(std::int64_t{side_} * side_ * itemsize(columns[0].dtype));
    std::int64_t offset = 0;
    for (const Value& row : to_columns(std::move(columns))) {
      builder_.store(tile, builder_.index(std::exchange(offset, offset + side_)), row);
    }
    return tile;
  }

  /// All values come before any store, because a root may overwrite an input.
  void write_roots() {
    for (const Root& root : kernel_.roots) value(root.value);
    for (const Root& root : kernel_.roots)
      store(buffers_[root.slot], root.offset, value(root.value));
  }

  const std::vector<NodeId>& loads_;
  LoopId along_, across_;
  int side_;
  std::int64_t width_, height_;
};

}  // namespace

void emit_tiled_kernel(Builder& builder, const Kernel& kernel, const CpuStrategy& strategy,
                       std::vector<Pointer> buffers, Value begin, Value end) {
  TiledEmitter(builder, kernel, strategy, std::move(buffers)).emit_units(begin, end);
}

}  // namespace weft::lowering
