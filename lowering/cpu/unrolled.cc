// Nodes are emitted in the program's order, in which neighbours seldom wait for each other, unless
// something needs one sooner. A loop is emitted whole, after all that it needs from outside.
#include "weft/lowering/cpu/unrolled.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/codegen/elementwise.h"
#include "weft/lowering/codegen/math/math.h"
#include "weft/lowering/cpu/lane_rows.h"

namespace weft::lowering::unrolled {
namespace {

using enum Node::Kind;
using Values = std::vector<Value>;

class Emitter {
 public:
  Emitter(Builder& builder, const Kernel& kernel, std::vector<Pointer> buffers)
      : builder_(builder),
        kernel_(kernel),
        graph_(kernel.graph),
        buffers_(std::move(buffers)),
        values_(graph_.size()),
        in_scope_(graph_.loops().size()),
        is_loop_emitted_(graph_.loops().size()) {
    for (const NodeId id : kernel.live) {
      const Node& node = graph_[id];
      in_scope_[node.scope].push_back(id);
      if (node.kind == kTape) tapes_[node.operands[0]].push_back(id);
      if (node.applies(ir::kSin) || node.applies(ir::kCos)) angles_[node.operands[0]].push_back(id);
    }
    find_neighbours();
  }

  void emit_tasks(Value begin, Value end) {
    scratch_ = kernel_.has_scratch_buffer()
                   ? builder_.advance(buffers_.back(), begin * kernel_.scratch_bytes)
                   : builder_.stack(std::max<std::int64_t>(kernel_.scratch_bytes, 1));
    // A last block that moves back is in the same task as the one that it overlaps.
    const std::int64_t rows = kernel_.rows, size = kernel_.block_rows(), whole = rows / size;
    const Value last = select(end == kernel_.tasks, builder_.index(ir::ceil_div(rows, size)),
                              end * whole / kernel_.tasks);
    builder_.for_loop(begin * whole / kernel_.tasks, last, builder_.index(1), [&](Value block) {
      first_row_ = minimum(block * size, rows - size);
      values_[row_counter()] = first_row_ + minimum(builder_.ramp(i64, kernel_.lanes, 1), size - 1);
      emit_scope(kRowLoop);
    });
  }

 private:
  NodeId row_counter() const { return graph_.loops()[kRowLoop].counter; }
  Value zero() { return builder_.index(0); }

  // Loops.

  /// Such a node becomes a part of the instruction that uses it, or would only take up a register.
  bool can_wait(NodeId id) const {
    const Node& node = graph_[id];
    return !tapes_.contains(id) &&
           (node.kind == kLoad || node.kind == kLookup || node.kind == kLane ||
            (node.applies(ir::kMul) && kernel_.uses[id] == 1));
  }

  /// No product waits for another, so that `value` never recurses far.
  void emit_in_order(const Nodes& nodes) {
    for (const NodeId id : nodes) {
      if (!can_wait(id)) value(id);
      if (!graph_[id].applies(ir::kMul)) continue;
      for (const NodeId factor : graph_[id].operands) {
        if (graph_[factor].applies(ir::kMul)) value(factor);
      }
    }
  }

  void emit_scope(LoopId scope) {
    emit_in_order(in_scope_[scope]);
    for (LoopId loop = scope + 1; loop < std::ssize(in_scope_); ++loop) {
      if (graph_.loops()[loop].parent == scope) emit_loop(loop);
    }
  }

  void emit_loop(LoopId loop) {
    if (is_loop_emitted_[loop]) return;
    is_loop_emitted_[loop] = true;
    const Nodes within = nodes_within(loop);
    if (within.empty()) return;
    emit_inputs_of(loop, within);
    Nodes carries = in_scope_[loop];
    std::erase_if(carries, [&](NodeId id) { return graph_[id].kind != kCarry; });
    for (const NodeId id : carries)
      slots_[id] = builder_.stack(8 * std::int64_t{kernel_.lanes_of(id)});
    set_carries(carries, 0);
    const auto trip = [&] {
      emit_scope(loop);
      set_carries(carries, 1);
    };
    const auto& [parent, trips, reverse, counter, test] = graph_.loops()[loop];
    if (!trips) return builder_.while_loop([&] { return any_lane(carried(test)); }, trip);
    builder_.for_loop(zero(), builder_.index(*trips), builder_.index(1), [&](Value done) {
      define(counter, reverse ? *trips - 1 - done : done);
      trip();
    });
  }

  /// The nodes of the loop, and of those inside it.
  Nodes nodes_within(LoopId loop) const {
    Nodes nodes;
    for (LoopId inner = loop; inner < std::ssize(in_scope_); ++inner) {
      if (graph_.encloses(loop, inner)) nodes = detail::joined(nodes, in_scope_[inner]);
    }
    return nodes;
  }

  void emit_inputs_of(LoopId loop, const Nodes& within) {
    Nodes inputs;
    for (const NodeId id : within) {
      std::ranges::copy_if(graph_[id].children(), std::back_inserter(inputs),
                           [&](NodeId child) { return graph_[child].scope < loop; });
    }
    std::set<NodeId> missing;
    for (Nodes pending = inputs; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (values_[id] || !missing.insert(id).second || graph_[id].kind == kCarry) continue;
      std::ranges::copy_if(graph_[id].children(), std::back_inserter(pending),
                           [&](NodeId child) { return graph_[child].scope <= graph_[id].scope; });
    }
    emit_in_order({missing.begin(), missing.end()});
    for (const NodeId id : inputs) value(id);
  }

  // LLVM turns the carries' slots into registers.
  void set_carries(const Nodes& carries, int operand) {
    const Values next = detail::each(carries, [&](NodeId id) {
      return splat(value(graph_[id].operands[operand]), kernel_.lanes_of(id));
    });
    for (std::size_t i = 0; i < next.size(); ++i)
      builder_.store(slots_[carries[i]], zero(), next[i]);
  }

  Value carried(NodeId carry) {
    return builder_.load(slots_[carry], zero(), graph_[carry].dtype, kernel_.lanes_of(carry));
  }

  // Values. A node that is only memory, or a store, has an empty one.

  Value value(NodeId id) {
    if (!values_[id]) define(id, emit(id));
    return values_[id].value();
  }

  void define(NodeId id, Value known) {
    if (values_[id]) return;
    values_[id] = known;
    const auto tapes = tapes_.find(id);
    if (tapes == tapes_.end()) return;
    for (const NodeId tape : tapes->second) write_entry(tape, current_entry(tape), known);
  }

  Value emit(NodeId id) {
    const Node& node = graph_[id];
    switch (node.kind) {
      case kConstant:
        return builder_.constant(graph_.constant_of(id).value());
      case kCarry:
        return carried(id);
      case kResult:
        emit_loop(graph_[node.operands[0]].scope);
        return carried(node.operands[0]);
      case kApply:
        return apply(id);
      case kMultiplyAdd: {
        const Value total = value(node.operands[2]), factor = value(node.operands[0]);
        return multiply_add(factor, value(node.operands[1]), total);
      }
      case kLoad:
        return load(id);
      case kStore:
        store(id);
        return {};
      case kTable:
        for (int i = 0; i < std::ssize(node.operands); ++i) {
          write_entry(id, builder_.index(i), value(node.operands[i]));
        }
        return {};
      case kTape:
        emit_loop(static_cast<LoopId>(node.number));
        return {};
      case kLookup:
        return look_up(node);
      case kJoin:
        return join(node);
      case kLane:
        return lanes_of(value(node.operands[0]), static_cast<int>(node.number), 1);
      case kCounter:
        break;
    }
    return values_[id].value();
  }

  Value apply(NodeId id) {
    const Node& node = graph_[id];
    if (const std::optional<Value> fused = contract(node)) return *fused;
    const Values operands = detail::each(node.operands, [&](NodeId x) { return value(x); });
    const bool is_sine = node.applies(ir::kSin);
    if ((!is_sine && !node.applies(ir::kCos)) || angles_[node.operands[0]].size() < 2) {
      return emit_elementwise(node.op.value(), operands);
    }
    const auto [sine, cosine] = math::sin_and_cos(operands[0]);
    for (const NodeId each : angles_[node.operands[0]]) {
      define(each, graph_[each].applies(ir::kSin) ? sine : cosine);
    }
    return is_sine ? sine : cosine;
  }

  /// Fuses a sum with a product that has no other use.
  std::optional<Value> contract(const Node& sum) {
    const bool subtracts = sum.applies(ir::kSub);
    if (!is_float(sum.dtype) || (!subtracts && !sum.applies(ir::kAdd))) return std::nullopt;
    for (const int side : {1, 0}) {
      const Node& product = graph_[sum.operands[side]];
      if (!product.applies(ir::kMul) || kernel_.uses[sum.operands[side]] > 1 ||
          product.scope != sum.scope) {
        continue;
      }
      const Value rest = value(sum.operands[1 - side]);
      const Value a = value(product.operands[0]), b = value(product.operands[1]);
      return !subtracts  ? multiply_add(a, b, rest)
             : side == 0 ? multiply_add(a, b, -rest)
                         : multiply_add(-a, b, rest);
    }
    return std::nullopt;
  }

  /// Takes all the lanes that come from one vector in one shuffle.
  Value join(const Node& node) {
    std::map<NodeId, std::vector<std::pair<int, std::int64_t>>> sources;
    for (int lane = 0; lane < node.width; ++lane) {
      const Node& element = graph_[node.operands[lane]];
      const bool is_lane = element.kind == kLane;
      sources[is_lane ? element.operands[0] : node.operands[lane]].emplace_back(
          lane, is_lane ? element.number : 0);
    }
    std::optional<Value> result;
    for (const auto& [source, moves] : sources) {
      std::vector<std::int64_t> from(node.width), blend(node.width);
      std::iota(blend.begin(), blend.end(), 0);
      Value vector = value(source);
      const bool fits = result && vector.lanes == node.width;
      for (const auto& [lane, own] : moves) {
        from[lane] = own;
        blend[lane] = node.width + (fits ? own : lane);
      }
      if (!fits)
        vector =
            vector.lanes == 1 ? splat(vector, node.width) : lowering::shuffle(vector, vector, from);
      result = result ? lowering::shuffle(*result, vector, blend) : vector;
    }
    return result.value();
  }

  // Tables and tapes.

  Pointer entry_of(NodeId memory, Value index) {
    const auto [offset, stride] = kernel_.entries[memory];
    return builder_.advance(scratch_, index * stride + offset);
  }

  void write_entry(NodeId memory, Value index, Value known) {
    builder_.store(entry_of(memory, index), zero(), splat(known, kernel_.lanes_of(memory)));
  }

  Value current_entry(NodeId tape) {
    Value index = zero();
    std::int64_t stride = 1;
    for (LoopId loop = graph_[graph_[tape].operands[0]].scope; loop != graph_[tape].scope;) {
      const Loop& own = graph_.loops()[loop];
      index = index + values_[own.counter].value() * stride;
      stride *= own.trips.value_or(0);
      loop = own.parent;
    }
    return index;
  }

  Value look_up(const Node& node) {
    const NodeId memory = node.operands[0];
    value(memory);
    Value index = builder_.index(node.index.constant);
    for (const auto [id, factor] : node.index.summands) index = index + value(id) * factor;
    const int lanes = kernel_.lanes_of(memory);
    if (index.lanes == 1) return builder_.load(entry_of(memory, index), zero(), node.dtype, lanes);
    const Value offsets = index * (kernel_.entries[memory].stride / itemsize(node.dtype));
    return load_columns({entry_of(memory, zero()), zero(), lanes > 1 ? 1 : 0, offsets,
                         kernel_.lanes, kernel_.lanes},
                        node.dtype, 1)[0];
  }

  // The buffers.

  /// The distance between the lanes' elements, or 0 if it is uneven.
  std::int64_t stride_of(const Affine& offset) const {
    std::int64_t stride = 0;
    for (const auto [id, factor] : offset.summands) {
      if (id != row_counter() && kernel_.varies_by_row[id]) return 0;
      if (id == row_counter()) stride = factor;
    }
    return stride;
  }

  bool varies(const Affine& offset) const {
    return std::ranges::any_of(offset.summands, [&](const Affine::Summand& summand) -> bool {
      return kernel_.varies_by_row[summand.node];
    });
  }

  /// Groups the loads, and the stores, that are next to each other in each row.
  void find_neighbours() {
    std::map<std::vector<std::int64_t>, std::map<std::int64_t, NodeId>> rows;
    for (const NodeId id : kernel_.live) {
      const Node& node = graph_[id];
      if ((node.kind != kLoad && node.kind != kStore) || !varies(node.index)) continue;
      std::vector<std::int64_t> key = {node.number, node.scope};
      for (const auto [summand, factor] : node.index.summands)
        key.insert(key.end(), {summand, factor});
      rows[key][node.index.constant] = id;
    }
    for (const auto& [key, row] : rows) {
      for (auto next = row.begin(); next != row.end();) {
        const Node& first = graph_[next->second];
        int count = 1;
        while (row.contains(next->first + count)) ++count;
        const bool is_dense =
            stride_of(first.index) == count && kernel_.block_rows() == kernel_.lanes;
        Nodes group(
            columns_to_move(builder_.target(), first.dtype, kernel_.lanes, count, is_dense));
        for (NodeId& id : group) id = next++->second;
        for (const NodeId id : group) neighbours_[id] = group;
      }
    }
  }

  LaneRows rows_of(const Node& node) {
    LaneRows rows{buffers_[node.number], builder_.index(node.index.constant), 0, {}, kernel_.lanes,
                  kernel_.block_rows()};
    for (const auto [id, factor] : node.index.summands) {
      if (id == row_counter()) rows.stride = factor;
      const Value term = (id == row_counter() ? first_row_ : value(id)) * factor;
      if (term.lanes == 1) {
        rows.first = rows.first + term;
      } else {
        rows.irregular = rows.irregular ? *rows.irregular + term : term;
      }
    }
    return rows;
  }

  Value load(NodeId id) {
    const Node& node = graph_[id];
    if (!varies(node.index)) {
      return builder_.load(buffers_[node.number], rows_of(node).first, node.dtype, node.width);
    }
    const Nodes& group = neighbours_[id];
    const Values columns =
        load_columns(rows_of(graph_[group[0]]), node.dtype, static_cast<int>(group.size()));
    for (std::size_t i = 0; i < group.size(); ++i) define(group[i], columns[i]);
    return values_[id].value();
  }

  void store(NodeId id) {
    const Node& node = graph_[id];
    if (varies(node.index)) {
      const Nodes& group = neighbours_[id];
      const Values columns =
          detail::each(group, [&](NodeId each) { return value(graph_[each].operands[0]); });
      store_columns(rows_of(graph_[group[0]]), columns);
      for (const NodeId each : group) define(each, {});
      return;
    }
    const Value elements = splat(value(node.operands[0]), node.width), offset = rows_of(node).first;
    const auto write = [&] { builder_.store(buffers_[node.number], offset, elements); };
    // The first block writes what all rows share.
    kernel_.rows == 1 ? write() : builder_.if_then(first_row_ == 0, write);
  }

  Builder& builder_;
  const Kernel& kernel_;
  const Graph& graph_;
  std::vector<Pointer> buffers_;
  Pointer scratch_;
  Value first_row_;
  // By node.
  std::vector<std::optional<Value>> values_;
  std::unordered_map<NodeId, Pointer> slots_;
  /// The tapes that hold it, its sine and cosine, and the group that it is moved with.
  std::unordered_map<NodeId, Nodes> tapes_, angles_, neighbours_;
  // By loop.
  std::vector<Nodes> in_scope_;
  std::vector<bool> is_loop_emitted_;
};

}  // namespace
}  // namespace weft::lowering::unrolled

void weft::lowering::emit_unrolled_kernel(Builder& builder, const unrolled::Kernel& kernel,
                                          std::vector<Pointer> buffers, Value begin, Value end) {
  unrolled::Emitter(builder, kernel, std::move(buffers)).emit_tasks(begin, end);
}
