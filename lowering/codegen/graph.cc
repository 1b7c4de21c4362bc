#include "weft/lowering/codegen/graph.h"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/codegen/elementwise.h"
#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// Wraps like the hardware does. Only the whole sum is known to fit.
Value times(Value index, std::int64_t factor) {
  if (factor == 1) return index;
  return index * index.builder->constant(ir::Scalar::of(factor).astype(index.dtype));
}

/// Whether an index is read along the loop from an unsigned list, so that one comparison clamps it.
bool is_listed_index(const Kernel& kernel, NodeId id, LoopId loop) {
  const auto clamps = [](const Node& node) {
    const Apply* apply = node.as<Apply>();
    return apply &&
           (apply->op.is(ir::kMin) || apply->op.is(ir::kMax) || apply->op.is(ir::kConvert));
  };
  if (!kernel.nodes[id].is<DynamicIndex>()) return false;
  const Node* node = &kernel.nodes[kernel.nodes[id].operands[0]];
  while (clamps(*node)) node = &kernel.nodes[node->operands[0]];
  return node->is<Load>() && node->dtype == u32 && kernel.stride_along(node->index, loop) == 1;
}

}  // namespace

GraphEmitter::GraphEmitter(Builder& builder, const Kernel& kernel, std::vector<Pointer> buffers,
                           DType index_type)
    : builder_(builder),
      kernel_(kernel),
      buffers_(std::move(buffers)),
      index_type_(index_type),
      regions_(1),
      lane_index_(narrowest_index(kernel)) {}

// Regions and loops.

void GraphEmitter::within(std::vector<Counter> counters, const Builder::Body& body) {
  Region region{std::move(counters)};
  revisit(region, body);
}

void GraphEmitter::revisit(Region& region, const Builder::Body& body) {
  for (const Counter& bound : region.counters) region.binds |= set_of(bound.loop);
  regions_.push_back(std::move(region));
  body();
  region = std::move(regions_.back());
  regions_.pop_back();
}

const Counter& GraphEmitter::counter(LoopId loop) const {
  for (auto region = regions_.rbegin(); region != regions_.rend(); ++region) {
    const auto found = std::ranges::find(region->counters, loop, &Counter::loop);
    if (found != region->counters.end()) return *found;
  }
  detail::throw_internal_error("a value is used outside a loop that it depends on",
                               Location::current());
}

int GraphEmitter::lanes_in(LoopSet loops) const {
  int lanes = 1;
  for (LoopId loop = 0; loop < std::ssize(kernel_.extents); ++loop) {
    if ((loops & set_of(loop)) != 0) lanes = std::max(lanes, counter(loop).lanes);
  }
  return lanes;
}

bool GraphEmitter::is_innermost_for(LoopSet loops) const {
  return loops == 0 || (regions_.back().binds & loops) != 0;
}

void GraphEmitter::hoist(std::span<const NodeId> nodes, LoopSet inner) {
  std::set<std::pair<NodeId, LoopSet>> seen;
  const std::function<void(NodeId, LoopSet)> visit = [&](NodeId id, LoopSet unbound) {
    const Node& node = kernel_.nodes[id];
    if (!seen.emplace(id, unbound).second) return;
    if ((node.depends & unbound) == 0) {
      value(id);
      return;
    }
    unbound |= set_of(node.folded_loops());
    for (const NodeId child : node.children()) visit(child, unbound);
  };
  for (const NodeId id : nodes) visit(id, inner);
}

void GraphEmitter::scalar_loop(LoopId loop, const Builder::Body& body) {
  const std::int64_t extent = kernel_.extents[loop];
  builder_.for_loop(index_constant(0), index_constant(extent), index_constant(1),
                    [&](Value i) { within({{loop, i, 1, {0, extent - 1}}}, body); });
}

void GraphEmitter::nest_around(NodeId term, std::span<const LoopId> loops,
                               const std::function<void(LoopId, const Builder::Body&)>& emit_loop,
                               const Builder::Body& body) {
  if (loops.empty()) return body();
  hoist({&term, 1}, set_of(loops));
  emit_loop(loops.front(), [&] { nest_around(term, loops.subspan(1), emit_loop, body); });
}

std::vector<Counter> GraphEmitter::unflatten(Value flat, std::span<const LoopId> loops) {
  std::vector<Counter> counters;
  Value rest = cast(flat, index_type_ == i32 ? u32 : u64);
  for (auto i = std::ssize(loops) - 1; i >= 0; --i) {
    const std::int64_t extent = kernel_.extents[loops[i]];
    counters.push_back(
        {loops[i], cast(i == 0 ? rest : rest % extent, index_type_), 1, {0, extent - 1}});
    if (i > 0) rest = rest / extent;
  }
  return counters;
}

// Values.

// A fold may bind a loop again, so the search ends where the node's counters were bound.
const Value* GraphEmitter::find_value(NodeId id) const {
  for (auto region = regions_.rbegin(); region != regions_.rend(); ++region) {
    if (const auto found = region->values.find(id); found != region->values.end()) {
      return &found->second;
    }
    if ((region->binds & kernel_.nodes[id].depends) != 0) break;
  }
  return nullptr;
}

Value GraphEmitter::value(NodeId id) {
  if (const Value* known = find_value(id)) return *known;
  const Value result = emit(id);
  return regions_.back().values[id] = result;
}

void GraphEmitter::define(NodeId id, Value known) { regions_.back().values[id] = known; }

Value GraphEmitter::emit(NodeId id) {
  const Node& node = kernel_.nodes[id];
  if (const Staged* staged = find_staged(id)) {
    const Value trip = counter(staged->stage->along).first;
    const Value entry = staged->first ? trip - *staged->first : trip;
    return builder_.load(staged->entries, times(entry, staged->width), node.dtype,
                         lanes_in(node.depends));
  }
  if (node.is<Fold>()) return node.folded_loops().empty() ? value(node.operands[0]) : emit_fold(id);
  if (node.is<Choose>()) return emit_choice(node);

  const std::vector<Value> operands =
      detail::each(node.operands, [&](NodeId operand) { return value(operand); });
  builder_.set_location(node.location);
  if (node.is_index()) return emit_index(id, operands);
  if (const auto* constant = node.as<Constant>()) return builder_.constant(constant->value);
  if (const Load* load = node.as<Load>()) return read(load->slot, node.index, node.dtype);
  if (node.is<NonNegative>()) return index_value(node.index) >= 0;
  if (node.is<MultiplyAdd>()) return multiply_add(operands[0], operands[1], operands[2]);
  if (node.is<IndexValue>())
    return emit_elementwise(ir::kConvert({node.dtype}), std::vector{index_value(node.index)});
  const auto& apply = std::get<Apply>(node.kind);
  return apply.is_rough ? emit_roughly(apply.op, operands) : emit_elementwise(apply.op, operands);
}

Value GraphEmitter::emit_index(NodeId id, std::span<const Value> operands) {
  const Node& node = kernel_.nodes[id];
  if (node.is<LoopIndex>()) return index_value(Affine::of(id));
  if (node.is<DynamicIndex>())
    return cast(operands[0], operands[0].lanes == 1 ? index_type_ : lane_index_);
  const Value index = index_value(node.index);
  if (node.is<Clamp>()) return minimum(maximum(index, node.range.low), node.range.high);
  // Unsigned division by a constant is the cheaper kind.
  return cast(cast(index, index.dtype == i32 ? u32 : u64) / node.as<Quotient>()->divisor,
              index.dtype);
}

Value GraphEmitter::emit_choice(const Node& node) {
  const Range range = current_range(kernel_.nodes[node.operands[0]].index);
  if (range.low >= 0) return value(node.operands[1]);
  if (range.high < 0) return value(node.operands[2]);
  const Value test = value(node.operands[0]);
  if (const std::optional<Value> chosen = load_either(test, node.operands[1], node.operands[2])) {
    return *chosen;
  }
  const Value on_true = value(node.operands[1]);
  return select(test, on_true, value(node.operands[2]));
}

/// Two rows of one buffer, as in a `roll` along an outer axis, take a single load.
std::optional<Value> GraphEmitter::load_either(Value test, NodeId on_true, NodeId on_false) {
  const Node &a = kernel_.nodes[on_true], &b = kernel_.nodes[on_false];
  const auto is_in_memory = [&](NodeId id) {
    const Node& node = kernel_.nodes[id];
    return node.loads(a.as<Load>()->slot) && !is_staged(id) &&
           !find_staged(a.as<Load>()->slot, node.index);
  };
  if (test.lanes > 1 || !a.is<Load>() || !is_in_memory(on_true) || !is_in_memory(on_false)) {
    return std::nullopt;
  }
  const Address first = address_of(a.index), second = address_of(b.index);
  if (first.irregular || second.irregular || first.stride != 1 || second.stride != 1) {
    return std::nullopt;
  }
  return builder_.load(buffers_[a.as<Load>()->slot], select(test, first.base, second.base), a.dtype,
                       first.lanes);
}

Value GraphEmitter::combine(const ir::Primitive& combiner, Value a, Value b) {
  return emit_elementwise(combiner, std::vector{a, b});
}

// Stages.

void GraphEmitter::use(const Staged& staged) { regions_.back().stages.push_back(staged); }

bool GraphEmitter::is_staged(NodeId id) const { return find_staged(id) != nullptr; }

// The entries hold for the counters that were bound when they were filled.
const GraphEmitter::Staged* GraphEmitter::find_staged(NodeId id) const {
  LoopSet bound_since = 0;
  for (auto region = regions_.rbegin(); region != regions_.rend(); ++region) {
    for (const Staged& staged : region->stages) {
      if (!staged.stage->node() || *staged.stage->node() != id) continue;
      const LoopSet others = kernel_.nodes[id].depends & ~set_of(staged.stage->along);
      return (bound_since & others) == 0 ? &staged : nullptr;
    }
    bound_since |= region->binds;
  }
  return nullptr;
}

const GraphEmitter::Staged* GraphEmitter::find_staged(int slot, const Affine& offset) const {
  LoopSet bound_since = 0;
  for (auto region = regions_.rbegin(); region != regions_.rend(); ++region) {
    for (const Staged& staged : region->stages) {
      const Rows* rows = staged.stage->rows();
      if (!rows || !rows->holds(kernel_, slot, offset)) continue;
      return (bound_since & kernel_.loops_in(rows->start)) == 0 ? &staged : nullptr;
    }
    bound_since |= region->binds;
  }
  return nullptr;
}

Value GraphEmitter::read(int slot, const Affine& offset, DType dtype) {
  const Staged* staged = find_staged(slot, offset);
  if (!staged) return load(buffers_[slot], offset, dtype);
  const Value entry = index_value(offset - staged->stage->rows()->start);
  return builder_.load(staged->entries, times(entry, staged->width), dtype, staged->width);
}

void GraphEmitter::write(int slot, const Affine& offset, Value elements) {
  const Staged* staged = find_staged(slot, offset);
  if (!staged) return store(buffers_[slot], offset, elements);
  const Value entry = index_value(offset - staged->stage->rows()->start);
  builder_.store(staged->entries, times(entry, staged->width), splat(elements, staged->width));
}

// Indices.

Value GraphEmitter::index_constant(std::int64_t number) {
  return builder_.constant(ir::Scalar::of(number).astype(index_type_));
}

Range GraphEmitter::current_range(const Affine& index) const {
  return bound(index, [&](NodeId id) { return current_range_of(id); });
}

Range GraphEmitter::current_range_of(NodeId id) const {
  const Node& node = kernel_.nodes[id];
  if (node.is<LoopIndex>()) return counter(node.as<LoopIndex>()->loop).range;
  if (node.is<DynamicIndex>()) return node.range;
  const auto [low, high] = current_range(node.index);
  if (const auto* quotient = node.as<Quotient>())
    return {low / quotient->divisor, high / quotient->divisor};
  return {std::clamp(low, node.range.low, node.range.high),
          std::clamp(high, node.range.low, node.range.high)};
}

void GraphEmitter::add_to(Address& address, const Affine& index, std::int64_t scale) {
  if (index.constant != 0) address.base = address.base + index.constant * scale;
  for (const auto [id, own_factor] : index.summands) {
    const Node& node = kernel_.nodes[id];
    const std::int64_t factor = own_factor * scale;
    const Range range = current_range_of(id);
    if (range.low == range.high) {
      address.base = address.base + range.low * factor;
    } else if (node.is<LoopIndex>()) {
      const Counter& at = counter(node.as<LoopIndex>()->loop);
      address.base = address.base + times(at.first, factor);
      if (at.lanes > 1) address.stride += factor;
      address.lanes = std::max(address.lanes, at.lanes);
    } else if (node.is<Clamp>() && current_range(node.index).low == range.low &&
               current_range(node.index).high == range.high) {
      add_to(address, node.index, factor);
    } else if (const Value term = times(value(id), factor); term.lanes == 1) {
      address.base = address.base + term;
    } else {
      address.irregular = address.irregular ? *address.irregular + term : term;
      address.lanes = term.lanes;
    }
  }
}

GraphEmitter::Address GraphEmitter::address_of(const Affine& index) {
  Address address{index_constant(0)};
  add_to(address, index, 1);
  if (address.stride == 0 && !address.irregular) address.lanes = 1;
  return address;
}

Value GraphEmitter::all_lanes(const Address& address) {
  if (address.lanes == 1) return address.base;
  const Value regular =
      cast(address.base, lane_index_) + builder_.ramp(lane_index_, address.lanes, address.stride);
  return address.irregular ? regular + *address.irregular : regular;
}

Value GraphEmitter::index_value(const Affine& index) { return all_lanes(address_of(index)); }

Value GraphEmitter::load(Pointer base, const Affine& offset, DType dtype) {
  const Address address = address_of(offset);
  if (address.lanes == 1 || (address.stride == 1 && !address.irregular)) {
    return builder_.load(base, address.base, dtype, address.lanes);
  }
  if (!builder_.target().is_gpu() && !address.irregular &&
      std::abs(address.stride) <= kMaxShuffledStride) {
    return load_strided(base, address, dtype);
  }
  if (const auto only = builder_.target().gathers_slowly ? only_vector(offset) : std::nullopt) {
    const auto [id, lanes] = *only;
    if (is_listed_index(kernel_, id, lanes.loop))
      return load_lane_by_lane(base, offset, dtype, lanes);
    if (const auto elements = load_at_border(base, offset, dtype, id, lanes)) return *elements;
  }
  return builder_.gather(base, all_lanes(address), dtype);
}

/// The index node that differs from lane to lane, if just one does, and the counter of those lanes.
std::optional<std::pair<NodeId, Counter>> GraphEmitter::only_vector(const Affine& offset) const {
  std::optional<std::pair<NodeId, Counter>> found;
  for (const Affine::Summand& summand : offset.summands) {
    for (LoopId loop = 0; loop < std::ssize(kernel_.extents); ++loop) {
      if (!has_loop(kernel_.nodes[summand.node].depends, loop) || counter(loop).lanes == 1)
        continue;
      if (found) return std::nullopt;
      found = {summand.node, counter(loop)};
    }
  }
  return found;
}

/// Loading each index as a scalar is up to twice as fast as a gather of a vector of them.
Value GraphEmitter::load_lane_by_lane(Pointer base, const Affine& offset, DType dtype,
                                      const Counter& lanes) {
  std::vector<Value> elements;
  for (int lane = 0; lane < lanes.lanes; ++lane) {
    within({{lanes.loop, lanes.first + lane, 1, lanes.range}},
           [&] { elements.push_back(load(base, offset, dtype)); });
  }
  return join_lanes(elements);
}

/// In a stretch of one vector, a clamp is known for each lane. So it is a load and a shuffle.
std::optional<Value> GraphEmitter::load_at_border(Pointer base, const Affine& offset, DType dtype,
                                                  NodeId clamp, const Counter& lanes) {
  const Affine own = Affine::of(clamp), rest = offset - own;
  if (lanes.range.high + 1 - lanes.range.low != lanes.lanes ||
      has_loop(kernel_.loops_in(rest), lanes.loop)) {
    return std::nullopt;
  }
  std::vector<std::int64_t> positions;
  for (std::int64_t trip = lanes.range.low; trip <= lanes.range.high; ++trip) {
    const std::optional<std::int64_t> position = index_at(kernel_, own, lanes.loop, trip);
    if (!position) return std::nullopt;
    positions.push_back(*position);
  }
  const auto [low, high] = kernel_.nodes[clamp].range;
  const std::int64_t count = std::min<std::int64_t>(lanes.lanes, high + 1 - low);
  const std::int64_t first = std::min(std::ranges::min(positions), high + 1 - count);
  if (count == 1 || std::ranges::max(positions) >= first + count) return std::nullopt;
  for (std::int64_t& position : positions) position -= first;
  const Value span = builder_.load(base, index_value(rest + first), dtype, static_cast<int>(count));
  return lowering::shuffle(span, span, positions);
}

// The whole vectors cover only the span from the first wanted element to the last, so the last of
// them overlaps the one before.
Value GraphEmitter::load_strided(Pointer base, const Address& address, DType dtype) {
  const std::int64_t lanes = address.lanes, reach = (lanes - 1) * address.stride;
  const std::int64_t low = std::min<std::int64_t>(reach, 0),
                     high = std::max<std::int64_t>(reach, 0);
  Value result;
  for (std::int64_t next = low; next <= high; next += lanes) {
    const std::int64_t first = std::min(next, high + 1 - lanes);
    const Value piece = builder_.load(base, address.base + first, dtype, address.lanes);
    std::vector<std::int64_t> positions(lanes);
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const std::int64_t within_piece = lane * address.stride - first;
      positions[lane] = within_piece >= 0 && within_piece < lanes ? lanes + within_piece : lane;
    }
    result = lowering::shuffle(next == low ? piece : result, piece, positions);
  }
  return result;
}

void GraphEmitter::store(Pointer base, const Affine& offset, Value elements) {
  const Address address = address_of(offset);
  elements = splat(elements, address.lanes);
  if (address.lanes == 1 || (address.stride == 1 && !address.irregular)) {
    return builder_.store(base, address.base, elements);
  }
  builder_.scatter(base, all_lanes(address), elements);
}

}  // namespace weft::lowering
