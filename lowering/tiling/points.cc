#include "weft/lowering/tiling/points.h"

#include <algorithm>
#include <utility>

#include "weft/ir/analysis/links.h"
#include "weft/ir/dims.h"
#include "weft/lowering/tiling/chains.h"

namespace weft::lowering {
namespace {

/// Puts ones after the first axis, so that the others broadcast as they did.
Symbol with_rank(Symbol value, int rank) {
  Shape shape = value.type().shape;
  while (shape.size() < rank) shape = ir::inserted(shape, 1, 1);
  return value.reshape(shape);
}

}  // namespace

Points::Points(const LabelledProgram& chain, std::map<std::int64_t, Symbol> coordinates,
               AtHand at_hand)
    : chain_(chain),
      producers_(ir::Links(chain.program).producer),
      coordinates_(std::move(coordinates)),
      at_hand_(std::move(at_hand)) {}

Shape Points::one_point(Shape shape, const Dims& labels) const {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (coordinates_.contains(labels[axis])) shape[axis] = 1;
  }
  return shape;
}

Shape Points::shape_of(ir::Var var) const {
  return ir::inserted(one_point(chain_.program.type(var).shape, chain_.labels.vars[var]), 0,
                      count());
}

void Points::assume(ir::Var var, Symbol numbers) { values_[var] = numbers.reshape(shape_of(var)); }

/// A gather or a scatter with a window for each point.
Symbol Points::index(const ir::PrimitiveWith<ir::Windows>& primitive, Symbols operands,
                     const Dims& labels) const {
  ir::Windows windows{
      .axes = {}, .window = one_point(operands[0].type().shape, labels), .clamp = true};
  for (int axis = 0; axis < labels.size(); ++axis) {
    if (!coordinates_.contains(labels[axis])) continue;
    windows.axes.push_back(axis);
    operands.push_back(coordinates_.at(labels[axis]));
  }
  ir::Rewriter* rewriter = operands[0].rewriter;
  return {rewriter, rewriter->add(primitive(windows), vars_of(operands))};
}

Symbol Points::read(Symbol array, const Dims& labels) const {
  const Shape shape = array.type().shape;
  if (one_point(shape, labels) != shape) return index(ir::kGather, {array}, labels);
  return array.apply(ir::kBroadcast({ir::inserted(shape, 0, count())}));
}

std::optional<Symbol> Points::value(ir::Var var) {
  if (const auto found = values_.find(var); found != values_.end()) return found->second;
  const std::optional<Symbol> whole = at_hand_(var);
  const std::optional<Symbol> own =
      whole ? read(*whole, chain_.labels.vars[var]) : compute(*producers_[var]);
  return values_[var] = own;
}

std::optional<Symbol> Points::compute(const ir::Equation& equation) {
  const ir::Op& op = equation.op;
  const Shape shape = shape_of(equation.outputs[0]);
  const bool broadcasts = op.family() == ir::Family::kElementwise || op.is(ir::kBroadcast);
  ir::Vars operands;
  for (const ir::Var input : equation.inputs) {
    const std::optional<Symbol> operand = value(input);
    if (!operand) return std::nullopt;
    operands.push_back((broadcasts ? with_rank(*operand, shape.size()) : *operand).var);
  }
  const auto apply = [&](const ir::Op& own) {
    ir::Rewriter* rewriter = coordinates_.begin()->second.rewriter;
    rewriter->set_location(equation.location);
    return Symbol{rewriter, rewriter->add(own, operands)};
  };
  if (op.family() == ir::Family::kElementwise) return apply(op);
  if (op.is(ir::kBroadcast) || op.is(ir::kReshape)) return apply(op.with(ir::Reshape{shape}));
  if (op.is(ir::kTranspose))
    return apply(
        ir::kTranspose({ir::join(0, ir::behind_new_axis(op.as<ir::Transpose>().permutation))}));
  if (is_reduction(op))
    return apply(op.with(ir::Reduce{ir::behind_new_axis(op.as<ir::Reduce>().axes)}));
  if (!op.is(ir::kDot)) return std::nullopt;
  const auto batched = [](const Dims& labels) { return ir::join(0, ir::behind_new_axis(labels)); };
  const auto& [lhs, rhs, result] = op.as<ir::Dot>();
  return apply(ir::kDot({batched(lhs), batched(rhs), batched(result)}));
}

Symbol Points::add_up(ir::Var sum, Symbol terms, Symbol counts) const {
  terms = choice(with_rank(counts, terms.type().rank()), terms, terms.constant(0));
  const ir::Type& type = chain_.program.type(sum);
  const Dims& labels = chain_.labels.vars[sum];
  if (one_point(type.shape, labels) == type.shape) return terms.apply(ir::kReduceSum({{0}}));
  return index(ir::kScatterAdd, {{terms.rewriter, terms.rewriter->filled(type, {})}, terms},
               labels);
}

}  // namespace weft::lowering
