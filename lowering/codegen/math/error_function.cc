// The error function, its complement and its inverse.
#include <numbers>

#include "weft/lowering/codegen/math/coefficients.h"
#include "weft/lowering/codegen/math/floats.h"
#include "weft/lowering/codegen/math/math.h"

namespace weft::lowering::math {
namespace {

/// For the least `x`, the product by itself would be flushed to zero.
Value erf_near_zero(Value x) { return fma(evaluate(kErfFit, x * x), x, x); }

Value erf_with(Value (*exp)(Value), Value x) {
  const Value size = abs(x);
  const Value excess = at_most(size - 1, by_dtype(x, 3.0, 5.0));
  const Value far = 1 - exp(evaluate(kLogErfcFit, excess));
  return flip_sign(select(size < 1, erf_near_zero(size), far), x);
}

/// |x|, up to where erfc underflows.
Value erfc_argument(Value x) { return at_most(abs(x), by_dtype(x, 10.5, 28.0)); }

}  // namespace

Value erf(Value x) { return erf_with(exp_of_negative, x); }
Value rough_erf(Value x) { return erf_with(rough_exp_of_negative, x); }

Value erfc(Value x) {
  const Value size = erfc_argument(x);
  const Value scaled = evaluate(kScaledErfcFit, (size - 3) / (size + 3)) / multiply_add(size, 2, 1);
  const Value tail = extended_exp(exact_product(-size, size)) * scaled;
  return select(size < 0.5, 1 - erf_near_zero(x), select(x < 0, 2 - tail, tail));
}

// The fit for the tail is near enough below 0.5 too.
Value rough_erfc(Value x) {
  const Value size = erfc_argument(x);
  const Value scaled = evaluate(kScaledErfcFit, (size - 3) * estimate_reciprocal(size + 3)) *
                       estimate_reciprocal(multiply_add(size, 2, 1));
  const Value root = estimate_exp2(size * size * (-std::numbers::log2e / 2));
  const Value tail = root * scaled * root;
  return select(x < 0, 2 - tail, tail);
}

Value erfinv(Value x) {
  // As in Giles, "Approximating the erfinv function", the variable is w = -log(1 - x^2).
  const Value gap = fma(-x, x, 1);
  const Value w = -log_of_normal(gap);
  const Value centre = evaluate(kErfinvCentreFit, w - 3);
  // One uniform number in a thousand is in the tail. So is all that has no finite result.
  const Value is_tail = gap < 0.001931;
  const auto with_tail = [&] {
    const Value tail = evaluate(kErfinvTailFit, sqrt(w) - 3.5);
    const Value beyond = select(gap == 0, constant_like(x, kInfinity), kNan);
    return Values{select(is_tail, select(gap > 0, tail, beyond), centre)};
  };
  return x * x.builder->if_else(rarely(any_lane(is_tail)), with_tail,
                                [&] { return Values{centre}; })[0];
}

}  // namespace weft::lowering::math
