// Building a kernel's graph, and the arithmetic on its indices.
#include "weft/lowering/kernel/kernel.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "weft/ir/analysis/cost.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

std::int64_t floor_divide(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

bool is_same_index(const Node& a, const Node& b) {
  if (a.kind.index() != b.kind.index() || a.index != b.index) return false;
  if (const auto* counter = a.as<LoopIndex>()) return b.is_counter_of(counter->loop);
  if (const auto* quotient = a.as<Quotient>())
    return quotient->divisor == b.as<Quotient>()->divisor;
  return a.range.low == b.range.low && a.range.high == b.range.high;
}

/// index = multiple * divisor + rest, where the summands of `rest` are those that do not divide.
struct Division {
  Affine multiple, rest;
};

Division split(const Affine& index, std::int64_t divisor) {
  Division parts{floor_divide(index.constant, divisor), index.constant};
  parts.rest.constant -= parts.multiple.constant * divisor;
  for (const auto [node, factor] : index.summands) {
    if (factor % divisor == 0) {
      parts.multiple.summands.push_back({node, factor / divisor});
    } else {
      parts.rest.summands.push_back({node, factor});
    }
  }
  return parts;
}

}  // namespace

bool would_drift(const ir::Primitive& combiner, DType dtype, std::int64_t terms) {
  return &combiner == &ir::kAdd && dtype == f32 && terms > kMaxPlainTerms;
}

std::vector<NodeId> Node::children() const {
  std::vector<NodeId> all = operands;
  for (const Affine::Summand& summand : index.summands) all.push_back(summand.node);
  return all;
}

int Node::cost() const {
  if (is<Constant>() || is<LoopIndex>()) return 0;
  if (is<Quotient>()) return 4;
  if (!is<Apply>()) return 1;
  const ir::Op& op = as<Apply>()->op;
  // Only floats have NaN and -0 to look after.
  if ((op.is(ir::kMin) || op.is(ir::kMax)) && !is_float(dtype)) return 1;
  return ir::elementwise_cost(op.primitive());
}

std::vector<NodeId> Root::children() const {
  std::vector<NodeId> all = {value};
  for (const Affine::Summand& summand : offset.summands) all.push_back(summand.node);
  return all;
}

Kernel::Kernel(const Shape& shape) : domain(shape) {
  for (const std::int64_t extent : shape) {
    if (extent > 1) nest.push_back(add_loop(extent));
    position.push_back(extent > 1 ? counter(nest.back()) : 0);
  }
}

NodeId Kernel::add(Node node) {
  node.depends |= loops_in(node.index);
  for (const NodeId operand : node.operands) node.depends |= nodes[operand].depends;
  node.location = detail::current_site().location;
  nodes.push_back(std::move(node));
  return static_cast<NodeId>(nodes.size()) - 1;
}

NodeId Kernel::constant(ir::Scalar value) {
  return add({.kind = Constant{value}, .dtype = value.dtype});
}

NodeId Kernel::apply(const ir::Op& op, DType result, std::vector<NodeId> operands) {
  return add({.kind = Apply{op}, .dtype = result, .operands = std::move(operands)});
}

NodeId Kernel::load(ir::Var buffer, DType dtype, Affine offset) {
  return add({.kind = Load{slot_of(buffer)}, .dtype = dtype, .index = std::move(offset)});
}

NodeId Kernel::choose(const Affine& index, NodeId on_true, NodeId on_false) {
  const Range range = range_of(index);
  if (range.low >= 0) return on_true;
  if (range.high < 0) return on_false;
  const NodeId test = add({.kind = NonNegative{}, .dtype = bool_, .index = index});
  return add(
      {.kind = Choose{}, .dtype = nodes[on_true].dtype, .operands = {test, on_true, on_false}});
}

int Kernel::slot_of(ir::Var buffer) {
  if (std::ranges::find(buffers, buffer) == buffers.end()) buffers.push_back(buffer);
  return static_cast<int>(std::ranges::find(buffers, buffer) - buffers.begin());
}

LoopId Kernel::add_loop(std::int64_t extent) {
  extents.push_back(extent);
  return static_cast<LoopId>(extents.size()) - 1;
}

Affine Kernel::counter(LoopId loop) {
  return intern(
      {.kind = LoopIndex{loop}, .range = {0, extents[loop] - 1}, .depends = set_of(loop)});
}

Affine Kernel::divide(const Affine& index, std::int64_t divisor) {
  const auto [multiple, rest] = split(index, divisor);
  const Range range = range_of(rest);
  const std::int64_t low = floor_divide(range.low, divisor),
                     high = floor_divide(range.high, divisor);
  if (low == high) return multiple + low;

  // (4 a + b) / 8 is a / 2 if b < 4. That keeps the innermost counter out of divisions.
  for (const Affine::Summand& summand : rest.summands) {
    const std::int64_t common = std::gcd(summand.factor, divisor);
    if (common == 1) continue;
    const Division inner = split(rest, common);
    if (const Range small = range_of(inner.rest); small.low >= 0 && small.high < common) {
      return multiple + divide(inner.multiple, divisor / common);
    }
  }
  return multiple + low +
         intern(
             {.kind = Quotient{divisor}, .index = rest - low * divisor, .range = {0, high - low}});
}

Affine Kernel::clamp(const Affine& index, Range range) {
  const Range own = range_of(index);
  if (own.high <= range.low || range.low == range.high) return range.low;
  if (own.low >= range.high) return range.high;
  if (own.low >= range.low && own.high <= range.high) return index;
  return intern({.kind = Clamp{},
                 .index = index,
                 .range = {std::max(own.low, range.low), std::min(own.high, range.high)}});
}

// Equal index nodes are one node, so that equal positions compare equal and sums can cancel.
Affine Kernel::intern(Node node) {
  for (const NodeId id : index_nodes_) {
    if (is_same_index(nodes[id], node)) return Affine::of(id);
  }
  return Affine::of(index_nodes_.emplace_back(add(std::move(node))));
}

Range Kernel::range_of(const Affine& index) const {
  return bound(index, [&](NodeId node) { return nodes[node].range; });
}

LoopSet Kernel::loops_in(const Affine& index) const {
  LoopSet loops = 0;
  for (const Affine::Summand& summand : index.summands) loops |= nodes[summand.node].depends;
  return loops;
}

LoopSet Kernel::loops_in(const Position& at) const {
  LoopSet loops = 0;
  for (const Affine& index : at) loops |= loops_in(index);
  return loops;
}

std::int64_t Kernel::trips(LoopSet loops) const {
  std::int64_t count = 1;
  for (; loops != 0; loops &= loops - 1) count *= extents[std::countr_zero(loops)];
  return count;
}

bool Kernel::can_reshape(const Position& at, const Shape& shape) const {
  const Affine offset = offset_of(at, shape);
  const Range range = range_of(offset);
  const auto size = static_cast<double>(ir::product(shape));
  const double reach = std::max(static_cast<double>(range.high), -static_cast<double>(range.low));
  // The new position is bounded by twice the offset, and a stride then multiplies it.
  constexpr double kSafeFromOverflow = 0x1p58;
  if (reach > size && reach * size > kSafeFromOverflow) return false;

  std::vector<const Affine*> unvisited = {&offset};
  for (int visits = 0; !unvisited.empty(); ++visits) {
    if (visits > kMaxIndexTreeNodes) return false;
    const Affine& index = *unvisited.back();
    unvisited.pop_back();
    for (const auto& summand : index.summands) unvisited.push_back(&nodes[summand.node].index);
  }
  return true;
}

std::optional<std::int64_t> Kernel::stride_along(const Affine& offset, LoopId loop) const {
  std::int64_t stride = 0;
  for (const auto [id, factor] : offset.summands) {
    const Node& node = nodes[id];
    if ((node.depends & set_of(loop)) == 0) continue;
    const std::optional<std::int64_t> own = node.is<LoopIndex>() ? 1
                                            : node.is<Clamp>()   ? stride_along(node.index, loop)
                                                                 : std::nullopt;
    if (!own) return std::nullopt;
    stride += factor * *own;
  }
  return stride;
}

}  // namespace weft::lowering
