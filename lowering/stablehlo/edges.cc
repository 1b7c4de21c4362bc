#include "weft/lowering/stablehlo/edges.h"

#include <cmath>

#include "weft/base/lists.h"
#include "weft/ir/rule_table.h"
#include "weft/lowering/passes/float_formulas.h"
#include "weft/lowering/passes/wide_products.h"
#include "weft/lowering/stablehlo/indices.h"

namespace weft::lowering::stablehlo {
namespace {

/// Nothing keeps the equation.
using Spelling = std::optional<Symbol>;

int bit_width(DType dtype) { return 8 * itemsize(dtype); }

// Conversion saturates, so infinities give an integer's limits.
Symbol least(Symbol like) { return like.constant(-INFINITY); }
Symbol greatest(Symbol like) { return like.constant(INFINITY); }

bool is_constant_within(Symbol x, double low, double high) {
  const std::optional<ir::Scalar> value = constant_of(x);
  return value && low <= value->as<double>() && value->as<double>() <= high;
}

Spelling divide(const ir::Op& op, const Symbols& x) {
  const Symbol a = x[0], b = x[1];
  const DType dtype = a.type().dtype;
  if (!is_integer(dtype) || is_constant_within(b, 1, INFINITY)) return std::nullopt;
  const Symbol by_zero = b.equals(0);
  const Symbol traps =
      is_signed_integer(dtype) ? by_zero | (a.equals(least(a)) & b.equals(-1)) : by_zero;
  return choice(by_zero, op.is(ir::kDiv) ? !a.constant(0) : a, a.apply(op, number_if(traps, 1, b)));
}

Spelling shift(const ir::Op& op, const Symbols& x) {
  const Symbol count = x[1];
  const int most = bit_width(count.type().dtype) - 1;
  if (is_constant_within(count, 0, most)) return std::nullopt;
  const Symbol is_too_far = !count.apply(ir::kAnd, most).equals(count);
  const Symbol shifted = x[0].apply(op, number_if(is_too_far, most, count));
  const bool copies_sign = op.is(ir::kShiftRight) && is_signed_integer(count.type().dtype);
  return copies_sign ? shifted : number_if(is_too_far, 0, shifted);
}

/// StableHLO's `abs` and `sign` take no unsigned integers.
Spelling of_unsigned(const ir::Op& op, const Symbols& x) {
  if (!is_unsigned_integer(x[0].type().dtype)) return std::nullopt;
  return op.is(ir::kAbs) ? x[0] : x[0].apply(ir::kMin, 1);
}

/// Both bounds are 0 or a power of two, so every float holds them exactly.
Symbol saturated(Symbol x, DType dtype) {
  const bool is_signed = is_signed_integer(dtype);
  const double high = std::ldexp(1.0, bit_width(dtype) - (is_signed ? 1 : 0));
  const double low = is_signed ? -high : 0;
  const Symbol inside = choice((x > low) & (x < high), x, x.constant(0)).astype(dtype);
  return choice(x.constant(high) <= x, greatest(inside), choice(x <= low, least(inside), inside));
}

Symbol converted(Symbol x, DType dtype) {
  const DType from = x.type().dtype;
  if (dtype == from) return x;
  if (dtype == bool_) return x.apply(ir::kNotEqual, 0);
  if (is_complex(dtype)) {
    const auto part = [&](Symbol real) { return converted(real, real_dtype(dtype)); };
    if (is_complex(from))
      return part(x.apply(ir::kReal)).apply(ir::kToComplex, part(x.apply(ir::kImag)));
    return part(x).apply(ir::kToComplex, 0);
  }
  if (is_half(from) || is_half(dtype)) x = x.astype(f32);
  return is_float(from) && is_integer(dtype) ? saturated(x, dtype) : x.astype(dtype);
}

Spelling convert(const ir::Op& op, const Symbols& x) {
  return converted(x[0], op.as<ir::Convert>().dtype);
}

// XLA's maxima and minima lose NaN and the signs of zeros: all of them unless an option is set, and
// those in large reductions even then.

Spelling extreme_of_two(const ir::Op& op, const Symbols& x) {
  if (!is_float(x[0].type().dtype)) return std::nullopt;
  const Symbol low = x[op.is(ir::kMax) ? 0 : 1], high = x[op.is(ir::kMax) ? 1 : 0];
  const Symbol is_in_order = (low < high) | (low.equals(high) & (signed_bits(low) < 0));
  return choice(is_in_order | is_nan(x[1]), x[1], x[0]);
}

/// Turns the bits of floats into integers of the same order, with -0 below 0, and back.
Symbol ordered(Symbol bits) { return choice(bits < 0, bits.apply(ir::kXor, greatest(bits)), bits); }

/// A reduction or a scatter works on those integers, at both ends of which lies a NaN.
Spelling extreme(const ir::Op& op, const Symbols& x) {
  const DType dtype = x[0].type().dtype;
  if (!is_float(dtype)) return std::nullopt;
  const auto winner = op.primitive()->combiner == &ir::kMax ? greatest : least;
  const ir::Vars operands = detail::each(x, [&](Symbol operand) {
    if (operand.type().dtype != dtype) return operand.var;
    const Symbol keys = ordered(signed_bits(operand));
    return choice(is_nan(operand), winner(keys), keys).var;
  });
  ir::Rewriter* rewriter = x[0].rewriter;
  return ordered({rewriter, rewriter->add(op, operands)}).apply(ir::kBitcast({dtype}));
}

/// StableHLO counts in the iota's own dtype, and has none of bools.
Symbol count_in_integers(ir::Rewriter& rewriter, const ir::Iota& iota) {
  const DType counter = iota.dtype == i64 ? i64 : index_dtype_for(iota.shape[iota.axis]);
  const Symbol counts{&rewriter, rewriter.add(ir::kIota({counter, iota.shape, iota.axis}), {})};
  return converted(counts, iota.dtype);
}

std::optional<ir::Vars> spell_out(ir::Rewriter& rewriter, const ir::Op& op,
                                  const ir::Vars& inputs) {
  static const auto& rules = *new ir::RuleTable<Spelling (*)(const ir::Op&, const Symbols&)>{
      {ir::kDiv, divide},         {ir::kRem, divide},         {ir::kShiftLeft, shift},
      {ir::kShiftRight, shift},   {ir::kAbs, of_unsigned},    {ir::kSign, of_unsigned},
      {ir::kConvert, convert},    {ir::kReduceMax, extreme},  {ir::kReduceMin, extreme},
      {ir::kCumMax, extreme},     {ir::kCumMin, extreme},     {ir::kScatterMax, extreme},
      {ir::kScatterMin, extreme}, {ir::kMax, extreme_of_two}, {ir::kMin, extreme_of_two},
  };
  if (op.is(ir::kIota)) return ir::Vars{count_in_integers(rewriter, op.as<ir::Iota>()).var};
  const auto* rule = rules.find(op.primitive());
  const Spelling result = rule ? (*rule)(op, symbols_of(&rewriter, inputs)) : std::nullopt;
  return result ? std::optional(ir::Vars{result->var}) : std::nullopt;
}

}  // namespace

ir::Program spell_out_edges(const ir::Program& program) {
  return ir::replace_equations(program, spell_out);
}

std::optional<ir::Scalar> constant_of(Symbol x) {
  const ir::Equation* producer = x.rewriter->producer(x.var);
  if (!producer) return std::nullopt;
  if (producer->op.is(ir::kConstant)) return producer->op.as<ir::Constant>().value;
  const ir::Op& op = producer->op;
  if (!op.is(ir::kBroadcast) && !op.is(ir::kReshape) && !op.is(ir::kConvert)) return std::nullopt;
  const std::optional<ir::Scalar> value = constant_of({x.rewriter, producer->inputs[0]});
  return value ? std::optional(value->astype(x.type().dtype)) : std::nullopt;
}

}  // namespace weft::lowering::stablehlo
