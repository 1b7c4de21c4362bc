// Fills the stages of a CPU's kernel, which all lie on the stack. lowering/schedule/stage.h says
// why.
#include <algorithm>
#include <set>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/lowering/cpu/emitter.h"
#include "weft/lowering/cpu/shuffles.h"

namespace weft::lowering {
void CpuEmitter::with_stages(int depth, const Body& body) {
  std::vector<Staged> written;
  for (const Stage& stage : schedule_.stages) {
    if (stage.depth != depth || stage.fill == Stage::Fill::kAsComputed) continue;
    const Rows* rows = stage.rows();
    if (stage.fill == Stage::Fill::kCopied) {
      use(copy_values(stage));
      continue;
    }
    const int lanes = counter(schedule_.vector_loop()).lanes;
    if (!rows) {
      if (lanes > 1) use(transpose_values(stage));
      continue;
    }
    // A tail is left to gathers, which compile sooner.
    if (lanes % schedule_.register_lanes != 0) continue;
    const Staged staged{&stage, builder_.stack(rows->length * lanes * itemsize(rows->dtype)),
                        lanes};
    if (rows->is_read) transpose_rows(staged, /*to_memory=*/false);
    if (rows->is_written) written.push_back(staged);
    use(staged);
  }
  body();
  for (const Staged& staged : written) transpose_rows(staged, /*to_memory=*/true);
}

CpuEmitter::Staged CpuEmitter::copy_values(const Stage& stage) {
  const NodeId id = *stage.node();
  const Node& node = kernel_.nodes[id];
  const Share share{.part = {}, .block = shares_[stage.along].block};
  const std::int64_t entries = share.block ? share.block->size : kernel_.extents[stage.along];
  const int width = lanes_in(node.depends & ~set_of(stage.along));
  const Value first = share.block ? share.block->first : zero();
  const Staged staged{&stage, builder_.stack(entries * width * itemsize(node.dtype)), width, first};
  hoist({&id, 1}, set_of(stage.along));
  in_steps(stretches_of(stage.along, share, /*is_cut=*/false)[0], 1, share,
           [&](Value trip, int /*count*/, Range range) {
             within({{stage.along, trip, 1, range}}, [&] {
               builder_.store(staged.entries, (trip - first) * width, splat(value(id), width));
             });
           });
  return staged;
}

// Each lane's values along the block are one vector in memory. A register's worth of those makes a
// square, whose transpose has one vector for each trip of the block.
CpuEmitter::Staged CpuEmitter::transpose_values(const Stage& stage) {
  const NodeId id = *stage.node();
  const Block& block = shares_[stage.along].block.value();
  const Counter lanes = counter(schedule_.vector_loop());
  const int side = schedule_.register_lanes, height = static_cast<int>(block.size);
  const auto width = static_cast<int>(ir::ceil_div(lanes.lanes, side) * side);
  // A short last block is moved back, so that it can be loaded whole.
  const Value top = minimum(block.first, block.stretch.high + 1 - height);
  const Pointer entries = builder_.stack(block.size * width * itemsize(kernel_.nodes[id].dtype));
  for (int left = 0; left < lanes.lanes; left += side) {
    std::vector<Value> square;
    for (int lane = left; lane < std::min(left + side, lanes.lanes); ++lane) {
      within({{stage.along, top, height, block.stretch},
              {lanes.loop, lanes.first + lane, 1, lanes.range}},
             [&] { square.push_back(value(id)); });
    }
    square = transposed(std::move(square), side);
    for (int row = 0; row < height; ++row)
      builder_.store(entries, builder_.index(row * width + left), square[row]);
  }
  return {&stage, entries, width, top};
}

/// Moves a register's worth of rows at a time between memory and the stack.
void CpuEmitter::transpose_rows(const Staged& staged, bool to_memory) {
  const Rows& rows = *staged.stage->rows();
  Counter first_lane = counter(schedule_.vector_loop());
  first_lane.lanes = 1;
  Pointer memory;
  within({first_lane}, [&] {
    memory = builder_.advance(buffers_[rows.slot], index_value(rows.start) * itemsize(rows.dtype));
  });

  const int side = schedule_.register_lanes;
  for (std::int64_t row = 0; row < staged.width; row += side) {
    const auto place = [&](bool in_memory, std::int64_t i) {
      return in_memory ? std::pair(memory, builder_.index(row * rows.length + i * side))
                       : std::pair(staged.entries, builder_.index(i * staged.width + row));
    };
    std::vector<Value> vectors;
    for (std::int64_t i = 0; i < rows.length; ++i) {
      const auto [base, offset] = place(!to_memory, i);
      vectors.push_back(builder_.load(base, offset, rows.dtype, side));
    }
    vectors = to_memory ? to_block(std::move(vectors)) : to_columns(std::move(vectors));
    for (std::int64_t i = 0; i < rows.length; ++i) {
      const auto [base, offset] = place(to_memory, i);
      builder_.store(base, offset, vectors[i]);
    }
  }
}

std::vector<CpuEmitter::Staged> CpuEmitter::start_kept_rows(const Node& fold, int width) {
  std::vector<Staged> kept;
  if (schedule_.stages.empty() || fold.folded_loops().size() > 1) return kept;
  const LoopId loop = fold.folded_loops()[0];
  std::set<NodeId> seen;
  for (std::vector<NodeId> open = fold.operands; !open.empty();) {
    const NodeId id = open.back();
    open.pop_back();
    const Node& node = kernel_.nodes[id];
    if (!has_loop(node.depends, loop) || node.is<Fold>() || !seen.insert(id).second ||
        is_staged(id))
      continue;
    const auto stage = std::ranges::find_if(schedule_.stages, [&](const Stage& some) {
      return some.fill == Stage::Fill::kAsComputed && some.along == loop && *some.node() == id;
    });
    // A later pass looks for the row in the region of the row's other counters.
    const LoopSet others = node.depends & ~set_of(loop);
    if (stage != schedule_.stages.end() && is_innermost_for(others) && lanes_in(others) == width) {
      kept.push_back(
          {&*stage, builder_.stack(kernel_.extents[loop] * width * itemsize(node.dtype)), width});
    } else {
      open.insert(open.end(), node.operands.begin(), node.operands.end());
    }
  }
  return kept;
}

void CpuEmitter::keep_entry(const Staged& row, int lanes) {
  const Value entry = splat(value(*row.stage->node()), lanes);
  builder_.store(row.entries, counter(row.stage->along).first * row.width, entry);
}

}  // namespace weft::lowering
