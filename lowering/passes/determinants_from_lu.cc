#include "weft/lowering/passes/determinants_from_lu.h"

#include <cmath>
#include <numbers>

#include "weft/base/lists.h"
#include "weft/ir/factorisations.h"
#include "weft/lowering/passes/expand_determinants.h"
#include "weft/lowering/passes/expand_lu.h"

namespace weft::lowering {
namespace {

using enum Along;

constexpr int kFractionBits = 52, kBias = 1023;

/// The i64 exponent of an f64, and `otherwise` for 0, infinities and NaN.
Symbol exponent_of(Symbol x, double otherwise) {
  const Symbol size = x.apply(ir::kAbs);
  const Symbol field = size.apply(ir::kBitcast({i64})).apply(ir::kShiftRight, kFractionBits);
  return choice((size.constant(0) < size) & (size < INFINITY), field - kBias,
                field.constant(otherwise));
}

/// The power may be out of range although the result is not, so it is applied in parts.
Symbol times_power_of_two(Symbol x, Symbol exponent) {
  constexpr int kParts = 3, kLargestPart = 1000;
  for (int i = 0; i < kParts; ++i) {
    const Symbol part = exponent.apply(ir::kMax, -kLargestPart).apply(ir::kMin, kLargestPart);
    x = x * (part + kBias).apply(ir::kShiftLeft, kFractionBits).apply(ir::kBitcast({f64}));
    exponent = exponent - part;
  }
  return x;
}

/// Element (i, j) of the given matrices is that of `scaled` times 2 to the power `exponents`, which
/// is a term for row i plus a term for column j. `total` is the sum of all those terms.
struct Balanced {
  Symbol scaled, exponents, total;
};

Balanced balanced(Symbol a) {
  // Lines of moderate size stay as they are, and so keep the pivots that LAPACK would choose.
  constexpr int kStep = 64, kNoExponent = -(1 << 20);
  const auto largest = [&](Symbol exponents, Along axis) {
    const Symbol most = fold_lines(ir::kReduceMax, exponents, axis);
    return choice(most < kNoExponent / 2.0, most.constant(0), most / kStep * kStep);
  };
  const Symbol own = exponent_of(a, kNoExponent);
  const Symbol by_row = largest(own, kColumns), by_column = largest(own - by_row, kRows);
  const Symbol exponents = by_row + by_column;
  return {times_power_of_two(a, exponents.apply(ir::kNeg)), exponents,
          sum_of_lines(by_row, kRows) + sum_of_lines(by_column, kColumns)};
}

Symbol sign_of_permutation(const Lu& lu) {
  const Symbol stays = lu.pivots.equals(row_numbers(lu.pivots));
  return fold_lines(ir::kReduceProd, choice(stays, lu.factors.constant(1), lu.factors.constant(-1)),
                    kRows);
}

Symbol pivot_at(Symbol factors, Symbol k) {
  return line_of(line_of(factors, kRows, k), kColumns, k);
}

/// `fraction` times 2 to the power `exponent`.
struct WideNumber {
  Symbol fraction, exponent;

  WideNumber normalised() const {
    const Symbol own = exponent_of(fraction, 0);
    return {times_power_of_two(fraction, own.apply(ir::kNeg)), exponent + own};
  }
};

WideNumber determinant_of(const Balanced& a) {
  ir::Rewriter& rewriter = *a.scaled.rewriter;
  if (const auto closed = expand_determinant(rewriter, ir::kDet, {a.scaled.var})) {
    return WideNumber{Symbol{&rewriter, (*closed)[0]}.reshape(a.total.type().shape), a.total}
        .normalised();
  }
  const Lu lu = Lu::of(a.scaled);
  const auto multiply = [](const Symbols& constants, const Symbols& carries, Symbol k) {
    const auto [fraction, exponent] =
        WideNumber{carries[0] * pivot_at(constants[0], k), carries[1]}.normalised();
    return Symbols{fraction, exponent};
  };
  const Symbols product = counted_loop(count_lines(a.scaled, kRows), {lu.factors},
                                       {sign_of_permutation(lu), a.total}, multiply);
  return {product[0], product[1]};
}

/// The adjugate of u grows by one border at a time. It never divides, so zero pivots do no harm:
/// adj([[u, c], [0, d]]) = [[d adj(u), -adj(u) c], [0, det(u)]].
Symbols add_border(const Symbols& constants, const Symbols& carries, Symbol k) {
  const Symbol adjugate = carries[0], determinant = carries[1], pivot = pivot_at(constants[0], k);
  const Symbol i = row_numbers(adjugate), j = column_numbers(adjugate), zero = pivot.constant(0);
  const Symbol is_known = (i <= j) & (j < k);
  const Symbol terms = choice(is_known, adjugate * line_of(constants[0], kRows, k), zero);
  const Symbol border = choice(i.equals(k), determinant, zero - sum_of_lines(terms, kColumns));
  return {choice(j.equals(k), border, choice(is_known, adjugate * pivot, adjugate)),
          determinant * pivot};
}

/// They are adj(a^T) = det(p) adj(u) l^-1 p^T.
Symbol cofactors_of(const Balanced& a) {
  const Lu lu = Lu::of(a.scaled);
  const Symbol adjugate =
      counted_loop(count_lines(a.scaled, kRows), {lu.factors},
                   {a.scaled.filled_with(0), sign_of_permutation(lu)}, add_border)[0];
  return times_power_of_two(transposed(lu.divide_by_lower(transposed(adjugate))),
                            a.total - a.exponents);
}

Symbols results_in_f64(const ir::Op& op, const Balanced& a) {
  if (op.is(ir::kCofactors)) return {cofactors_of(a)};
  const auto [fraction, exponent] = determinant_of(a);
  if (op.is(ir::kDet)) return {times_power_of_two(fraction, exponent)};
  return {choice(fraction.equals(0), fraction.constant(0), fraction.apply(ir::kSign)),
          fraction.apply(ir::kAbs).apply(ir::kLog) + exponent.astype(f64) * std::numbers::ln2};
}

}  // namespace

std::optional<ir::Vars> expand_any_determinant(ir::Rewriter& rewriter, const ir::Op& op,
                                               const ir::Vars& inputs) {
  const ir::Type type = rewriter.type(inputs[0]), result = op.result_types({&type, 1})[0];
  if (!op.is(ir::kSlogdet)) {
    if (auto closed = expand_determinant(rewriter, op, inputs)) return closed;
  } else if (type.size() == 0) {
    return ir::Vars{rewriter.filled(result, ir::Scalar::of(1)), rewriter.filled(result, {})};
  }
  const Symbols wide = results_in_f64(op, balanced(Symbol{&rewriter, inputs[0]}.astype(f64)));
  return detail::each(wide,
                      [&](Symbol x) { return x.astype(type.dtype).reshape(result.shape).var; });
}

}  // namespace weft::lowering
