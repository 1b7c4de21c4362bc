// Rules for the primitives that work on each element. Their operands broadcast, so tangents are
// broadcast to the result and cotangents are summed back, here and not in each row.

#include <algorithm>
#include <numbers>
#include <utility>

#include "weft/base/lists.h"
#include "weft/core/ops/numerics.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

using In = const Array&;
using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2;

// Forward mode. A row works out its slope before it touches the tangent, so that the linear program
// has a single equation and a single residual.

/// The tangent of y = f(x).
using UnaryTangent = Array (*)(In x, In y, In dx);
/// What one operand's tangent adds to the tangent of z = f(x, y).
using BinaryTangent = Array (*)(In x, In y, In z, In tangent);
struct BinaryTangents {
  BinaryTangent through_x, through_y;
};

Array choose_number(In condition, double if_true, double if_false, DType dtype) {
  return strict::select(condition, scalar_of(if_true, dtype), scalar_of(if_false, dtype));
}

Array one_if_zero(In x) { return where(x == 0, 1, x); }

/// The slope of max(x, y) in x. A tie is split evenly, and next to NaN the slope is 0.
Array share_of_max(In x, In y) { return where(x > y, 1, choose_number(x == y, 0.5, 0, x.dtype())); }

/// a / (x * x + y * y), without the overflow of the squares.
Array over_squared_norm(In a, In x, In y) {
  const Array norm = hypot(x, y);
  return where(isinf(norm), 0, a) / norm / norm;
}

/// 1 - x * x. The factors do not cancel, but in a derivative a factor of 0 would meet the pole.
Array one_less_square(In x) { return with_slopes_of(1 - x * x, (1 - x) * (1 + x)); }

/// The slopes of logistic and tanh are even, so they are taken on the side where nothing cancels.
Array logistic_tail(In x) { return bind_one(ir::kLogistic, {-abs(x)}); }

Array slope_of_logistic(In x) {
  const Array tail = logistic_tail(x);
  return tail * (1 - tail);
}

Array slope_of_tanh(In x) {
  const Array tail = logistic_tail(x + x);
  return tail * (4 - 4 * tail);
}

/// The slope of x^y in x. For a small y it is y x^y / x, since y - 1 would be rounded, and its
/// power could overflow. x^0 is a constant even at 0.
Array slope_of_power(In x, In y) {
  if (is_complex(x.dtype())) return y * bind_one(ir::kPow, {where(y == 0, 1, x), y - 1});
  const Array divides = y > -1 && y < 0.5 && x != 0 && isfinite(x);
  const Array base = where(x == 0 && y == 0, 1, x);
  return y * bind_one(ir::kPow, {base, where(divides, y, y - 1)}) / where(divides, x, 1);
}

constexpr std::pair<const ir::Primitive&, UnaryTangent> kUnaryTangents[] = {
    {ir::kNeg, [](In, In, In dx) { return -dx; }},
    {ir::kAbs, [](In x, In, In dx) { return dx * choose_number(x >= 0, 1, -1, x.dtype()); }},
    {ir::kSqrt, [](In, In y, In dx) { return dx * (0.5 / y); }},
    {ir::kCbrt, [](In, In y, In dx) { return dx * (1.0 / 3 / y / y); }},
    {ir::kExp, [](In, In y, In dx) { return dx * y; }},
    {ir::kExp2, [](In, In y, In dx) { return dx * (y * ln2); }},
    {ir::kExpm1, [](In x, In, In dx) { return dx * exp(x); }},
    {ir::kLog, [](In x, In, In dx) { return dx / x; }},
    {ir::kLog2, [](In x, In, In dx) { return dx * ((1 / ln2) / x); }},
    {ir::kLog10, [](In x, In, In dx) { return dx * ((1 / ln10) / x); }},
    {ir::kLog1p, [](In x, In, In dx) { return dx / (1 + x); }},
    {ir::kLogistic, [](In x, In, In dx) { return dx * slope_of_logistic(x); }},
    {ir::kSin, [](In x, In, In dx) { return dx * cos(x); }},
    {ir::kCos, [](In x, In, In dx) { return dx * -sin(x); }},
    {ir::kTan, [](In, In y, In dx) { return dx * (1 + y * y); }},
    {ir::kAsin, [](In x, In, In dx) { return dx / sqrt(one_less_square(x)); }},
    {ir::kAcos, [](In x, In, In dx) { return dx / -sqrt(one_less_square(x)); }},
    {ir::kAtan, [](In x, In, In dx) { return dx / (1 + x * x); }},
    {ir::kSinh, [](In x, In, In dx) { return dx * cosh(x); }},
    {ir::kCosh, [](In x, In, In dx) { return dx * sinh(x); }},
    {ir::kTanh, [](In x, In, In dx) { return dx * slope_of_tanh(x); }},
    {ir::kAsinh, [](In x, In, In dx) { return dx / hypot(x, 1); }},
    {ir::kAcosh, [](In x, In, In dx) { return dx * (rsqrt(x - 1) / sqrt(x + 1)); }},
    {ir::kAtanh, [](In x, In, In dx) { return dx / one_less_square(x); }},
    {ir::kErf, [](In x, In, In dx) { return dx * (2 * inv_sqrtpi * exp(-(x * x))); }},
    {ir::kErfc, [](In x, In, In dx) { return dx * (-2 * inv_sqrtpi * exp(-(x * x))); }},
    {ir::kErfinv, [](In, In y, In dx) { return dx * (0.5 / inv_sqrtpi * exp(y * y)); }},
    {ir::kLgamma, [](In x, In, In dx) { return dx * digamma(x); }},
};

// Slopes of complex functions. On a branch cut the sign of a zero picks the side, and it survives
// subtracting a real number but not adding one.

/// sqrt(1 - z * z), with the cuts of asin.
Array cosine_of_asin(In z) { return sqrt(-(z - 1)) * sqrt(z - -1); }

Array times_i(In z) { return bind_one(ir::kToComplex, {-imag(z), real(z)}); }

Array slope_of_complex_tanh(In z) {
  const Array small = exp(where(real(z) < 0, z + z, -(z + z)));
  return 4 * small / square(1 + small);
}

/// Any other function has the formula that it has for real numbers.
constexpr std::pair<const ir::Primitive&, UnaryTangent> kComplexTangents[] = {
    {ir::kAsin, [](In z, In, In dz) { return dz / cosine_of_asin(z); }},
    {ir::kAcos, [](In z, In, In dz) { return dz / -cosine_of_asin(z); }},
    {ir::kAsinh, [](In z, In, In dz) { return dz / cosine_of_asin(times_i(z)); }},
    {ir::kAcosh, [](In z, In, In dz) { return dz / (sqrt(z - 1) * sqrt(z - -1)); }},
    {ir::kTanh, [](In z, In, In dz) { return dz * slope_of_complex_tanh(z); }},
};

constexpr std::pair<const ir::Primitive&, BinaryTangents> kBinaryTangents[] = {
    {ir::kAdd, {[](In, In, In, In dx) { return dx; }, [](In, In, In, In dy) { return dy; }}},
    {ir::kSub, {[](In, In, In, In dx) { return dx; }, [](In, In, In, In dy) { return -dy; }}},
    {ir::kMul,
     {[](In, In y, In, In dx) { return dx * y; }, [](In x, In, In, In dy) { return x * dy; }}},
    // z / y stays in range where x / (y * y) does not.
    {ir::kDiv,
     {[](In, In y, In, In dx) { return dx / y; },
      [](In, In y, In z, In dy) { return dy * -(z / y); }}},
    // The quotient is recovered from z, because x / y can round up to the next integer.
    {ir::kRem,
     {[](In, In, In, In dx) { return dx; },
      [](In x, In y, In z, In dy) { return dy * round((z - x) / y); }}},
    {ir::kPow,
     {[](In x, In y, In, In dx) { return dx * slope_of_power(x, y); },
      [](In x, In, In z, In dy) { return dy * (z * log(one_if_zero(x))); }}},
    {ir::kAtan2,
     {[](In x, In y, In, In dx) { return dx * over_squared_norm(y, x, y); },
      [](In x, In y, In, In dy) { return dy * over_squared_norm(-x, x, y); }}},
    {ir::kHypot,
     {[](In x, In, In z, In dx) { return dx * (x / one_if_zero(z)); },
      [](In, In y, In z, In dy) { return dy * (y / one_if_zero(z)); }}},
    {ir::kMax,
     {[](In x, In y, In, In dx) { return dx * share_of_max(x, y); },
      [](In x, In y, In, In dy) { return dy * share_of_max(y, x); }}},
    {ir::kMin,
     {[](In x, In y, In, In dx) { return dx * share_of_max(y, x); },
      [](In x, In y, In, In dy) { return dy * share_of_max(x, y); }}},
};

/// These are constant between their steps, or give no floats, or stop derivatives on purpose.
constexpr const ir::Primitive* kWithoutSlope[] = {
    &ir::kFloor,    &ir::kCeil,     &ir::kRound,        &ir::kTrunc,     &ir::kSign,
    &ir::kEqual,    &ir::kNotEqual, &ir::kLess,         &ir::kLessEqual, &ir::kNot,
    &ir::kAnd,      &ir::kOr,       &ir::kXor,          &ir::kShiftLeft, &ir::kShiftRight,
    &ir::kThreefry, &ir::kBitcast,  &ir::kStopGradient,
};

std::vector<Dual> with_tangent(Array result, Array tangent) {
  if (tangent.shape() != result.shape()) tangent = strict::broadcast(tangent, result.shape());
  std::vector<Dual> results;
  results.emplace_back(std::move(result), with_weakness(std::move(tangent), false));
  return results;
}

JvpRule unary_rule(const ir::Primitive& primitive, UnaryTangent of_real) {
  UnaryTangent of_complex = of_real;
  for (const auto& [special, row] : kComplexTangents) {
    if (&special == &primitive) of_complex = row;
  }
  return [of_real, of_complex](const ir::Op& op, std::span<const Dual> operands) {
    const auto& [x, dx] = operands[0];
    const Array y = bind_one(op, {&x, 1});
    return with_tangent(y, (is_complex(x.dtype()) ? of_complex : of_real)(x, y, dx));
  };
}

JvpRule binary_rule(BinaryTangents tangents) {
  return [tangents](const ir::Op& op, std::span<const Dual> operands) {
    const auto& [x, dx] = operands[0];
    const auto& [y, dy] = operands[1];
    const Array z = bind_one(op, {x, y});
    const Array through_x = is_absent(dx) ? Array() : tangents.through_x(x, y, z, dx);
    const Array through_y = is_absent(dy) ? Array() : tangents.through_y(x, y, z, dy);
    return with_tangent(z, add_tangents(through_x, through_y));
  };
}

/// The slopes of these magnify the rounding of their steps, or overflow f16 on the way.
constexpr const ir::Primitive* kDelicateSlopes[] = {
    &ir::kErf, &ir::kErfc, &ir::kErfinv, &ir::kTan, &ir::kAtan, &ir::kAtan2, &ir::kPow, &ir::kRem,
};

Dual converted(const Dual& x, DType dtype) {
  return {strict::convert(x.primal, dtype),
          is_absent(x.tangent) ? Array() : strict::convert(x.tangent, dtype)};
}

/// `rule`, which for a delicate slope works in f32 on f16 and bf16.
JvpRule with_enough_digits(const ir::Primitive& primitive, JvpRule rule) {
  if (std::ranges::count(kDelicateSlopes, &primitive) == 0) return rule;
  return [rule = std::move(rule)](const ir::Op& op, std::span<const Dual> operands) {
    const DType dtype = operands[0].primal.dtype();
    const auto widened = [&](const Dual& x) { return converted(x, accumulator_dtype(dtype)); };
    return std::vector{converted(rule(op, each(operands, widened)).front(), dtype)};
  };
}

std::vector<Dual> jvp_select(const ir::Op& op, std::span<const Dual> operands) {
  const Array result = bind_one(op, primals_of(operands));
  const ir::Type scalar{result.dtype(), {}};
  return with_tangent(result,
                      strict::select(operands[0].primal, or_zeros(operands[1].tangent, scalar),
                                     or_zeros(operands[2].tangent, scalar)));
}

std::vector<Dual> jvp_convert(const ir::Op& op, std::span<const Dual> operands) {
  return is_inexact(op.as<ir::Convert>().dtype) ? jvp_linear(op, operands) : jvp_zero(op, operands);
}

std::vector<Dual> jvp_polygamma(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [x, dx] = operands[0];
  const Array y = bind_one(op, {x});
  return with_tangent(y, dx * bind_one(ir::kPolygamma({op.as<ir::Polygamma>().order + 1}), {x}));
}

// Transposition.

using Operands = std::span<const LinearOperand>;
/// The cotangent of linear operand `i`, in the shape of the result.
using Cotangent = Array (*)(const ir::Op& op, In cotangent, Operands x, int i);

/// The other term of a sum may be a zero tangent that had to be spelled out, but not an offset.
void check_no_offset(const ir::Op& op, const LinearOperand& other) {
  const ir::Scalar* offset = other.is_linear() ? nullptr : literal_value(other.value);
  if (offset && offset->as<bool>()) fail_not_linear(op);
}

constexpr std::pair<const ir::Primitive&, Cotangent> kCotangents[] = {
    {ir::kNeg, [](const ir::Op&, In cotangent, Operands, int) { return -cotangent; }},
    {ir::kAdd,
     [](const ir::Op& op, In cotangent, Operands x, int i) {
       check_no_offset(op, x[1 - i]);
       return cotangent;
     }},
    {ir::kSub,
     [](const ir::Op& op, In cotangent, Operands x, int i) {
       check_no_offset(op, x[1 - i]);
       return i == 0 ? cotangent : -cotangent;
     }},
    {ir::kMul, [](const ir::Op& op, In cotangent, Operands x,
                  int i) { return cotangent * fixed_operand(op, x[1 - i]); }},
    {ir::kDiv,
     [](const ir::Op& op, In cotangent, Operands x, int) {
       if (!is_inexact(cotangent.dtype())) fail_not_linear(op);
       return cotangent / fixed_operand(op, x[1]);
     }},
    {ir::kSelect,
     [](const ir::Op& op, In cotangent, Operands x, int i) {
       const Array zero = scalar_of(0, cotangent.dtype());
       return strict::select(fixed_operand(op, x[0]), i == 1 ? cotangent : zero,
                             i == 1 ? zero : cotangent);
     }},
    {ir::kConvert,
     [](const ir::Op& op, In cotangent, Operands x, int) {
       const DType dtype = x[0].type.dtype;
       if (is_inexact(dtype) != is_inexact(cotangent.dtype())) fail_not_linear(op);
       return strict::convert(is_complex(dtype) ? cotangent : real(cotangent), dtype);
     }},
    // As in JAX, a cotangent pairs with a tangent as real(cotangent * tangent), with no conjugate.
    // So a product transposes as for real numbers, and an imaginary part changes its sign.
    {ir::kToComplex,
     [](const ir::Op& op, In cotangent, Operands x, int i) {
       check_no_offset(op, x[1 - i]);
       return i == 0 ? real(cotangent) : -imag(cotangent);
     }},
    {ir::kReal,
     [](const ir::Op&, In cotangent, Operands, int) { return to_complex(cotangent, 0); }},
    {ir::kImag,
     [](const ir::Op&, In cotangent, Operands, int) { return to_complex(0, -cotangent); }},
};

TransposeRule transpose_rule(Cotangent cotangent_of) {
  return [cotangent_of](const ir::Op& op, std::span<const Array> cotangents, Operands operands) {
    Arrays results(operands.size());
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (!operands[i].is_linear()) continue;
      results[i] =
          unbroadcast(cotangent_of(op, cotangents[0], operands, i), operands[i].type.shape);
    }
    return results;
  };
}

// Batching.

std::vector<Batched> batch_elementwise(const ir::Op& op, std::span<const Batched> operands,
                                       const BatchAxis& /*axis*/) {
  int row_rank = 0;
  for (const Batched& x : operands) row_rank = std::max(row_rank, row_type(x).rank());
  Arrays values;
  values.reserve(operands.size());
  for (const Batched& x : operands) values.push_back(aligned(x, row_rank));
  return one_mapped(bind_one(op, values));
}

}  // namespace

void add_elementwise_rules(Rules& rules) {
  for (const auto& [primitive, row] : kUnaryTangents) {
    rules.jvp.add(primitive, with_enough_digits(primitive, unary_rule(primitive, row)));
  }
  for (const auto& [primitive, row] : kBinaryTangents) {
    rules.jvp.add(primitive, with_enough_digits(primitive, binary_rule(row)));
  }
  for (const ir::Primitive* primitive : kWithoutSlope) rules.jvp.add(*primitive, jvp_zero);
  rules.jvp.add({{ir::kToComplex, jvp_linear}, {ir::kReal, jvp_linear}, {ir::kImag, jvp_linear}});
  rules.jvp.add(
      {{ir::kSelect, jvp_select}, {ir::kConvert, jvp_convert}, {ir::kPolygamma, jvp_polygamma}});

  for (const auto& [primitive, row] : kCotangents) {
    rules.transpose.add(primitive, transpose_rule(row));
  }

  for (const ir::Primitive* primitive : ir::all_primitives()) {
    if ((*primitive)->family == ir::Family::kElementwise) {
      rules.batch.add(*primitive, batch_elementwise);
    }
  }
}

}  // namespace weft::detail
