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

using enum Node::Kind;

std::int64_t floor_divide(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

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

LoopSet set_of(std::span<const LoopId> loops) {
  LoopSet set = 0;
  for (const LoopId loop : loops) set |= set_of(loop);
  return set;
}

bool would_drift(const ir::Primitive& combiner, DType dtype, std::int64_t terms) {
  return &combiner == &ir::kAdd && dtype == f32 && terms > kMaxPlainTerms;
}

Affine Affine::of(NodeId node) {
  Affine index;
  index.summands = {{node, 1}};
  return index;
}

Affine operator+(const Affine& a, const Affine& b) {
  Affine sum = a;
  sum.constant += b.constant;
  for (const Affine::Summand& summand : b.summands) {
    const auto at =
        std::ranges::lower_bound(sum.summands, summand.node, {}, &Affine::Summand::node);
    if (at == sum.summands.end() || at->node != summand.node) {
      sum.summands.insert(at, summand);
    } else if ((at->factor += summand.factor) == 0) {
      sum.summands.erase(at);
    }
  }
  return sum;
}

Affine operator*(const Affine& a, std::int64_t factor) {
  if (factor == 0) return 0;
  Affine product = a;
  product.constant *= factor;
  for (Affine::Summand& summand : product.summands) summand.factor *= factor;
  return product;
}

Affine offset_of(const Position& position, const Shape& shape) {
  const Dims strides = ir::strides_of(shape);
  Affine offset;
  for (int axis = 0; axis < shape.size(); ++axis) offset = offset + position[axis] * strides[axis];
  return offset;
}

std::vector<NodeId> Node::children() const {
  std::vector<NodeId> all = operands;
  for (const Affine::Summand& summand : index.summands) all.push_back(summand.node);
  return all;
}

int Node::cost() const {
  if (kind == kConstant || kind == kLoop) return 0;
  if (kind == kQuotient) return 4;
  return kind == kApply && op ? ir::elementwise_cost(op->primitive()) : 1;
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
  return add({.kind = kConstant, .dtype = value.dtype, .constant = value});
}

NodeId Kernel::apply(const ir::Op& op, DType result, std::vector<NodeId> operands) {
  return add({.kind = kApply, .dtype = result, .operands = std::move(operands), .op = op});
}

NodeId Kernel::load(ir::Var buffer, DType dtype, Affine offset) {
  return add({.kind = kLoad, .dtype = dtype, .index = std::move(offset), .slot = slot_of(buffer)});
}

NodeId Kernel::choose(const Affine& index, NodeId on_true, NodeId on_false) {
  const Range range = range_of(index);
  if (range.low >= 0) return on_true;
  if (range.high < 0) return on_false;
  const NodeId test = add({.kind = kNonNegative, .dtype = bool_, .index = index});
  return add(
      {.kind = kChoose, .dtype = nodes[on_true].dtype, .operands = {test, on_true, on_false}});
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
      {.kind = kLoop, .range = {0, extents[loop] - 1}, .loops = {loop}, .depends = set_of(loop)});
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
         intern({.kind = kQuotient,
                 .index = rest - low * divisor,
                 .divisor = divisor,
                 .range = {0, high - low}});
}

Affine Kernel::clamp(const Affine& index, Range range) {
  const Range own = range_of(index);
  if (own.high <= range.low || range.low == range.high) return range.low;
  if (own.low >= range.high) return range.high;
  if (own.low >= range.low && own.high <= range.high) return index;
  return intern({.kind = kClamp,
                 .index = index,
                 .range = {std::max(own.low, range.low), std::min(own.high, range.high)}});
}

// Equal index nodes are one node, so that equal positions compare equal and sums can cancel.
Affine Kernel::intern(Node node) {
  for (const NodeId id : index_nodes_) {
    const Node& other = nodes[id];
    if (other.kind == node.kind && other.index == node.index && other.divisor == node.divisor &&
        other.loops == node.loops && other.range.low == node.range.low &&
        other.range.high == node.range.high) {
      return Affine::of(id);
    }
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
    const std::optional<std::int64_t> own = node.kind == kLoop    ? 1
                                            : node.kind == kClamp ? stride_along(node.index, loop)
                                                                  : std::nullopt;
    if (!own) return std::nullopt;
    stride += factor * *own;
  }
  return stride;
}

}  // namespace weft::lowering
