// Powers, roots and the remainder.
#include "weft/lowering/codegen/math/floats.h"
#include "weft/lowering/codegen/math/math.h"

namespace weft::lowering::math {
namespace {

/// x^y for x >= 0. The product y log(x) needs more digits than the result has.
Value pow_of_magnitude(Value x, Value y) {
  if (x.dtype == f32) return cast(exp(cast(y, f64) * log(cast(x, f64))), f32);
  const Extended logarithm = extended_log(x);
  const Extended product = exact_product(y, logarithm.high);
  return extended_exp({product.high, multiply_add(y, logarithm.low, product.low)});
}

/// fmod(x, y) for x >= 0 and y >= 0, if x / y is small enough to be off by less than 1.
Value short_remainder(Value x, Value y) {
  const Value quotient = trunc(x / y);
  const Value remainder = fma(-quotient, y, x);
  // The quotient may have been rounded up to a whole number.
  return select(x < y, x, select(has_sign(remainder), fma(1 - quotient, y, x), remainder));
}

/// Long division of scalars, in digits of nearly a whole mantissa.
Value long_remainder(Value x, Value y) {
  Builder& builder = *x.builder;
  const double radix = 0.5 / epsilon(x);
  const Pointer state = builder.stack(2 * itemsize(x.dtype));
  const Value remainder = builder.index(0), divisor = builder.index(1);
  const auto get = [&](Value slot) { return builder.load(state, slot, x.dtype); };
  builder.store(state, remainder, x);
  builder.store(state, divisor, y);
  builder.while_loop([&] { return get(divisor) * radix <= x; },
                     [&] { builder.store(state, divisor, get(divisor) * radix); });
  builder.while_loop([&] { return get(divisor) >= y; },
                     [&] {
                       builder.store(state, remainder,
                                     short_remainder(get(remainder), get(divisor)));
                       builder.store(state, divisor, get(divisor) / radix);
                     });
  return get(remainder);
}

}  // namespace

Value pow(Value x, Value y) {
  const Value size = abs(x);
  const Value magnitude = select((size == 1) & (y == y), 1, pow_of_magnitude(size, y));
  const Value is_whole = trunc(y) == y;
  const Value is_odd = is_whole & (trunc(y * 0.5) != y * 0.5);
  const Value has_no_real_value = (x < 0) & (x > -kInfinity) & ~is_whole;
  const Value result = select(is_odd, flip_sign(magnitude, x), magnitude);
  return select((y == 0) | (x == 1), 1, select(has_no_real_value, kNan, result));
}

Value cbrt(Value x) {
  const Value size = abs(x);
  const Value guess = exp2(log2(size) * (1.0 / 3));
  const Value newton_step = multiply_add(size / (guess * guess) - guess, 1.0 / 3, guess);
  return select((size > 0) & (size < kInfinity), flip_sign(newton_step, x), x);
}

Value hypot(Value x, Value y) {
  // Scaling by a power of two is exact, and keeps the squares in range.
  const double bound = by_dtype(x, 0x1p50, 0x1p450), factor = by_dtype(x, 0x1p90, 0x1p700);
  const Value a = abs(x), b = abs(y);
  const Value large = select(a > b, a, b), small = select(a > b, b, a);
  const Value scale =
      select(large > bound, 1 / factor, select(large < 1 / bound, factor, constant_like(x, 1)));
  const Value u = large * scale, v = small * scale;
  return select((a == kInfinity) | (b == kInfinity), kInfinity,
                sqrt(multiply_add(u, u, v * v)) / scale);
}

Value fmod(Value x, Value y) {
  const Value a = abs(x), b = abs(y);
  const Value is_long = (a / b >= 1 / epsilon(x)) & (a < kInfinity) & (b > 0);
  const Values remainder =
      patch_rare_lanes("long_remainder", is_long, {a, b}, {short_remainder(a, b)},
                       [](const Values& v) { return Values{long_remainder(v[0], v[1])}; });
  return flip_sign(remainder[0], x);
}

}  // namespace weft::lowering::math
