#include "weft/lowering/unrolled/graph.h"

#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/cost.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/eval/subnormals.h"
#include "weft/ir/primitives.h"

namespace weft::lowering::unrolled {
namespace {

using enum Node::Kind;

/// About a tenth of a second. Most steps leave nothing in the code.
constexpr int kMaxEffort = 1000000;

std::string key_of(const Node& node) {
  std::vector<std::int64_t> numbers = {
      static_cast<int>(node.kind), static_cast<int>(node.dtype), node.number, node.width,
      node.index.constant,         std::ssize(node.operands)};
  numbers.insert(numbers.end(), node.operands.begin(), node.operands.end());
  for (const auto [id, factor] : node.index.summands) numbers.insert(numbers.end(), {id, factor});
  std::string key(reinterpret_cast<const char*>(numbers.data()), numbers.size() * 8);
  return node.op ? key + ir::fingerprint(*node.op) : key;
}

ir::Scalar evaluated(const ir::Op& op, std::span<const ir::Type> types,
                     std::vector<ir::Scalar> values, const ir::Type& type) {
  std::vector<ir::View> operands;
  for (std::size_t i = 0; i < values.size(); ++i) operands.push_back({types[i], &values[i].bits});
  ir::Scalar result{type.dtype, 0};
  const ir::View results[] = {{type, &result.bits}};
  const ir::FlushSubnormals flush;
  ir::evaluate(op, operands, results);
  return result;
}

}  // namespace

Nodes Node::children() const {
  Nodes all = operands;
  for (const Affine::Summand& summand : index.summands) all.push_back(summand.node);
  return all;
}

int instructions_of(const ir::Op& op) {
  return op.is(ir::kDiv) || op.is(ir::kSqrt) ? 1 : ir::elementwise_cost(op.primitive());
}

Graph::Graph(int max_width) : max_width_(max_width) { add_loop(kNoLoop, std::nullopt); }

bool Graph::encloses(LoopId outer, LoopId inner) const {
  while (inner > outer) inner = loops_[inner].parent;
  return inner == outer;
}

void Graph::count_effort() {
  if (++effort_ > kMaxEffort) throw TooLarge{};
}

NodeId Graph::append(Node node) {
  constexpr int kEffortOfNode = 8;
  effort_ += kEffortOfNode;
  count_effort();
  nodes_.push_back(std::move(node));
  return size() - 1;
}

NodeId Graph::intern(Node node) {
  const auto [entry, is_new] = known_.try_emplace(key_of(node));
  return is_new ? entry->second = append(std::move(node)) : entry->second;
}

// The children's scopes enclose each other, so the latest is the innermost.
NodeId Graph::derive(Node node) {
  for (const NodeId child : node.children()) {
    node.scope = std::max(node.scope, nodes_[child].scope);
    node.waits_for = std::max(node.waits_for, nodes_[child].waits_for);
    if (node.kind != kLane) node.width = std::max(node.width, nodes_[child].width);
  }
  return intern(std::move(node));
}

// Arithmetic.

NodeId Graph::constant(ir::Scalar value) {
  return intern({kConstant, value.dtype, {}, static_cast<std::int64_t>(value.bits)});
}

NodeId Graph::constant_like(NodeId like, double value) {
  return constant(ir::Scalar::of(value).astype(nodes_[like].dtype));
}

std::optional<ir::Scalar> Graph::constant_of(NodeId id) const {
  if (nodes_[id].kind != kConstant) return std::nullopt;
  return ir::Scalar{nodes_[id].dtype, static_cast<std::uint64_t>(nodes_[id].number)};
}

bool Graph::is_number(NodeId id, double value) const {
  return nodes_[id].kind == kConstant &&
         constant_of(id) == ir::Scalar::of(value).astype(nodes_[id].dtype);
}

/// The node that already is the result. For floats, x * 0 and x + 0 stay, for the sake of NaN,
/// infinity and -0.
std::optional<NodeId> Graph::without_work(const ir::Op& op, const Nodes& operands) const {
  const NodeId a = operands.front(), b = operands.back();
  if (op.is(ir::kStopGradient)) return a;
  if (op.is(ir::kNeg) && nodes_[a].applies(ir::kNeg)) return nodes_[a].operands[0];
  if (op.is(ir::kSelect) && is_number(a, 1)) return operands[1];
  if (op.is(ir::kSelect) && (is_number(a, 0) || operands[1] == b)) return b;
  if ((op.is(ir::kDiv) && is_number(b, 1)) || (op.is(ir::kSub) && is_number(b, 0))) return a;
  for (const auto& [x, y] : {std::pair(a, b), std::pair(b, a)}) {
    if (op.is(ir::kMul) && is_number(y, 1)) return x;
    if (!op.is(ir::kAdd) || !is_number(y, 0)) continue;
    // A gradient adds many pads, of whose zeros only the first can change anything.
    const bool has_zero = nodes_[x].applies(ir::kAdd) && std::ranges::count(nodes_[x].operands, y);
    if (has_zero || !is_float(nodes_[x].dtype)) return x;
  }
  return std::nullopt;
}

NodeId Graph::apply(const ir::Op& op, Nodes operands) {
  if (const std::optional<NodeId> known = without_work(op, operands)) return *known;
  const auto types =
      detail::each(operands, [&](NodeId id) { return ir::Type{nodes_[id].dtype, {}}; });
  const ir::Type type = op.result_types(types).front();
  std::vector<ir::Scalar> values;
  for (const NodeId id : operands) {
    if (const std::optional<ir::Scalar> value = constant_of(id)) values.push_back(*value);
  }
  if (values.size() == operands.size()) return constant(evaluated(op, types, values, type));
  if (op.is(ir::kAdd) || op.is(ir::kMul)) std::ranges::sort(operands);
  return derive({.kind = kApply, .dtype = type.dtype, .operands = std::move(operands), .op = op});
}

NodeId Graph::convert(NodeId id, DType dtype) {
  return nodes_[id].dtype == dtype ? id : apply(ir::kConvert({dtype}), {id});
}

NodeId Graph::multiply_add(NodeId a, NodeId b, NodeId c) {
  const bool is_simpler = is_number(a, 1) || is_number(b, 1) || (constant_of(a) && constant_of(b));
  if (is_simpler || !is_float(nodes_[c].dtype))
    return apply(ir::kAdd, {apply(ir::kMul, {a, b}), c});
  return derive({kMultiplyAdd, nodes_[c].dtype, {std::min(a, b), std::max(a, b), c}});
}

NodeId Graph::join(const Nodes& elements) {
  const auto width = static_cast<int>(elements.size());
  if (std::ranges::count(elements, elements[0]) == width) return elements[0];
  Node first = nodes_[elements[0]];
  bool is_vector = first.kind == kLane && nodes_[first.operands[0]].width == width;
  bool is_load = first.kind == kLoad;
  for (int i = 0; i < width; ++i) {
    const Node& node = nodes_[elements[i]];
    is_vector &= node.kind == kLane && node.operands == first.operands && node.number == i;
    is_load &= node.kind == kLoad && node.number == first.number && node.index == first.index + i;
  }
  if (is_vector) return first.operands[0];
  if (!is_load) first = {kJoin, first.dtype, elements};
  first.width = width;
  return derive(std::move(first));
}

NodeId Graph::lane(NodeId vector, int which) {
  if (nodes_[vector].width == 1) return vector;
  return derive({kLane, nodes_[vector].dtype, {vector}, which});
}

// Indices.

NodeId Graph::value_of(const Affine& index) {
  NodeId sum = constant(ir::Scalar::of(index.constant));
  for (const auto [id, factor] : index.summands) {
    sum = apply(ir::kAdd, {sum, apply(ir::kMul, {id, constant(ir::Scalar::of(factor))})});
  }
  return sum;
}

Affine Graph::index_of(NodeId id) const {
  return nodes_[id].kind == kConstant ? Affine(nodes_[id].number) : Affine::of(id);
}

Affine Graph::clamp(const Affine& index, std::int64_t last) {
  if (index.summands.empty() || last == 0) return std::clamp<std::int64_t>(index.constant, 0, last);
  const NodeId not_below = apply(ir::kMax, {value_of(index), value_of(0)});
  return Affine::of(apply(ir::kMin, {not_below, value_of(last)}));
}

Affine Graph::divide(const Affine& index, std::int64_t divisor) {
  if (index.summands.empty()) return index.constant / divisor;
  return divisor == 1 ? index : Affine::of(apply(ir::kDiv, {value_of(index), value_of(divisor)}));
}

NodeId Graph::is_equal(const Affine& a, const Affine& b) {
  if (a.summands == b.summands) return constant(ir::Scalar::of(a.constant == b.constant));
  return apply(ir::kEqual, {value_of(a), value_of(b)});
}

// Memory.

NodeId Graph::load(int buffer, DType dtype, const Affine& offset) {
  return derive({kLoad, dtype, {}, buffer, offset});
}

void Graph::store(int buffer, const Affine& offset, NodeId value, int width) {
  derive({kStore, nodes_[value].dtype, {value}, buffer, offset, std::nullopt, width});
}

NodeId Graph::look_up(const Nodes& entries, const Affine& index) {
  if (std::ranges::count(entries, entries[0]) == std::ssize(entries)) return entries[0];
  const Node first = nodes_[entries[0]];
  const auto is_same_lane = [&](NodeId id) {
    const Node& node = nodes_[id];
    return node.kind == kLane && node.number == first.number &&
           nodes_[node.operands[0]].width == nodes_[first.operands[0]].width;
  };
  if (std::ranges::all_of(entries, is_same_lane)) {
    const Nodes vectors = detail::each(entries, [&](NodeId id) { return nodes_[id].operands[0]; });
    return lane(look_up(vectors, index), static_cast<int>(first.number));
  }
  return derive({kLookup, first.dtype, {derive({kTable, first.dtype, entries})}, 0, index});
}

NodeId Graph::recall(NodeId element, std::span<const LoopId> nest, const Position& trips) {
  // The loops before `first` are still in that very trip, and those after `last` do not matter.
  const auto last = std::ranges::find(nest, nodes_[element].scope) - nest.begin();
  std::int64_t first = 0;
  while (first < std::ssize(nest) && trips[first] == counter(nest[first])) ++first;
  if (last == std::ssize(nest) || first > last) return element;

  const Node node = nodes_[element];
  if (node.kind == kLane) {
    return lane(recall(node.operands[0], nest, trips), static_cast<int>(node.number));
  }
  Affine index;
  for (auto i = first; i <= last; ++i) index = index * loops_[nest[i]].trips.value_or(0) + trips[i];
  const NodeId tape = intern({.kind = kTape,
                              .dtype = node.dtype,
                              .operands = {element},
                              .number = nest[first],
                              .width = node.width,
                              .scope = loops_[nest[first]].parent,
                              .waits_for = nest[first]});
  return derive({kLookup, node.dtype, {tape}, 0, index});
}

// Loops.

LoopId Graph::add_loop(LoopId parent, std::optional<std::int64_t> trips, bool reverse) {
  const auto loop = static_cast<LoopId>(loops_.size());
  loops_.push_back(
      {parent, trips, reverse, append({.kind = kCounter, .dtype = i64, .scope = loop})});
  return loop;
}

LoopId Graph::latest_loop(LoopId parent, std::int64_t trips) {
  for (auto loop = static_cast<LoopId>(loops_.size()) - 1; loop > parent; --loop) {
    if (loops_[loop].parent == parent && loops_[loop].trips == trips) return loop;
  }
  return add_loop(parent, trips);
}

NodeId Graph::add_carry(LoopId loop, NodeId first, int width) {
  return append({.kind = kCarry,
                 .dtype = nodes_[first].dtype,
                 .operands = {first},
                 .width = width,
                 .scope = loop});
}

NodeId Graph::close_carry(NodeId carry, NodeId next) {
  Node& node = nodes_[carry];
  node.operands.push_back(next);
  return append({.kind = kResult,
                 .dtype = node.dtype,
                 .operands = {carry},
                 .width = node.width,
                 .scope = loops_[node.scope].parent,
                 .waits_for = node.scope});
}

}  // namespace weft::lowering::unrolled
