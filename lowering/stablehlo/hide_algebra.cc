#include "weft/lowering/stablehlo/hide_algebra.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "weft/lowering/passes/float_formulas.h"
#include "weft/lowering/stablehlo/edges.h"

namespace weft::lowering::stablehlo {
namespace {

bool is_sum(const ir::Op& op) { return op.is(ir::kAdd) || op.is(ir::kSub); }
bool is_product(const ir::Op& op) { return op.is(ir::kMul) || op.is(ir::kDiv); }

bool has_constant(const Symbols& operands) {
  return std::ranges::any_of(operands, [](Symbol x) { return constant_of(x).has_value(); });
}

/// Whether XLA would merge an op on these operands with the one that computes `x`.
bool merges(const ir::Op& op, const Symbols& operands, Symbol x) {
  using namespace ir;
  static constexpr std::pair<const Primitive*, const Primitive*> kOuterAndInner[] = {
      {&kLog, &kExp}, {&kLog, &kPow}, {&kPow, &kExp}, {&kPow, &kPow},  {&kMul, &kExp},
      {&kDiv, &kExp}, {&kDiv, &kPow}, {&kDiv, &kDiv}, {&kDiv, &kSqrt}, {&kSqrt, &kMul}};
  const Equation* inner = x.rewriter->producer(x.var);
  if (!inner) return false;
  if (std::ranges::count(kOuterAndInner, std::pair(&op.primitive(), &inner->op.primitive())) > 0) {
    return true;
  }
  // A product with a mask would become a select, which drops a NaN.
  if (op.is(kMul) && inner->op.is(kConvert))
    return x.rewriter->type(inner->inputs[0]).dtype == bool_;
  const bool are_alike = (is_product(op) && is_product(inner->op)) ||
                         (is_sum(op) && is_sum(inner->op) && has_constant(operands));
  return are_alike && has_constant(symbols_of(x.rewriter, inner->inputs));
}

/// Whether XLA could take its reciprocal ahead of time, and that is not exact.
bool is_shared_divisor(Symbol divisor, Symbol dividend) {
  if (const std::optional<ir::Scalar> value = constant_of(divisor)) {
    int exponent = 0;
    return std::abs(std::frexp(value->as<double>(), &exponent)) != 0.5 || std::abs(exponent) > 100;
  }
  const ir::Equation* producer = divisor.rewriter->producer(divisor.var);
  return divisor.type() != dividend.type() ||
         (producer && producer->op.family() == ir::Family::kShape);
}

std::optional<ir::Vars> hide(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
  if (op.family() != ir::Family::kElementwise || !is_float(rewriter.type(inputs[0]).dtype)) {
    return std::nullopt;
  }
  const Symbols given = symbols_of(&rewriter, inputs);
  Symbols x = given;
  for (Symbol& operand : x) {
    if (merges(op, given, operand))
      operand = choice(operand.equals(operand), operand, operand.constant(NAN));
  }
  // XLA makes atan2(x, 1) a function of its own, whose vectors have their lanes mixed up.
  if (op.is(ir::kAtan2) || (op.is(ir::kDiv) && is_shared_divisor(given[1], given[0]))) {
    x[1] = choice(x[0].equals(x[0]), x[1], x[0]);
  }
  for (int i = 0; i < 2 && op.is(ir::kAdd); ++i) {
    const bool adds_zero = constant_of(given[1 - i]) == ir::Scalar{x[i].type().dtype};
    if (adds_zero) x[i] = number_if(x[i].equals(0), 0, x[i]);
  }
  return ir::Vars{rewriter.add(op, vars_of(x))};
}

}  // namespace

ir::Program hide_algebra(const ir::Program& program) {
  return ir::replace_equations(program, hide);
}

}  // namespace weft::lowering::stablehlo
