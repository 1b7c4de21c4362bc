// sin, cos, tan and their inverses. An angle is reduced to r + n pi / 2 with |r| <= pi / 4.
#include <numbers>
#include <vector>

#include "weft/lowering/codegen/math/coefficients.h"
#include "weft/lowering/codegen/math/floats.h"
#include "weft/lowering/codegen/math/math.h"

namespace weft::lowering::math {
namespace {

using std::numbers::pi;

/// pi / 2 as a sum of three floats.
constexpr std::array<double, 3> kHalfPiF32 = {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50};
constexpr std::array<double, 3> kHalfPiF64 = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54,
                                              -0x1.f1976b7ed8fbcp-110};

struct Angle {
  Value remainder;
  /// An unsigned integer whose two lowest bits are those of n.
  Value quadrant;
};

/// The upper half of the product of two u64, of which the first is below 2^53.
Value multiply_high(Value a, Value b) {
  constexpr std::uint64_t kLow = 0xffff'ffff;
  const Value cross = (a & kLow) * (b >> 32) + ((a & kLow) * (b & kLow) >> 32);
  const Value middle = (a >> 32) * (b & kLow) + (cross & kLow);
  return (a >> 32) * (b >> 32) + (cross >> 32) + (middle >> 32);
}

/// 192 bits of the table of 2 / pi, from bit `start` on.
std::array<Value, 3> two_over_pi_window(Value start) {
  Builder& builder = *start.builder;
  std::vector<ir::Scalar> words;
  for (const std::uint64_t word : kTwoOverPiBits) words.push_back(ir::Scalar::of(word));
  const Pointer table = builder.table(words);
  const auto word = [&](int i) { return builder.load(table, (start >> 6) + i, u64); };
  const Value shift = start & 63;
  const auto shifted = [&](int i) { return word(i) << shift | word(i + 1) >> 1 >> (63 - shift); };
  return {shifted(0), shifted(1), shifted(2)};
}

/// Payne and Hanek's reduction of a large scalar, m 2^e. The leading bits of 2 / pi only add whole
/// turns, so the integer m is multiplied by a window that e picks.
Angle reduce_huge(Value x) {
  const Value bits = bits_of(cast(x, f64));
  const Value mantissa = (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
  const Value exponent = (bits >> 52) - 1075;
  const auto [first, second, third] = two_over_pi_window(exponent + 62);
  // The angle in turns, as a fraction of 128 bits.
  const Value carried = multiply_high(mantissa, third);
  const Value low = mantissa * second + carried;
  const Value high = mantissa * first + multiply_high(mantissa, second) + cast(low < carried, u64);

  const Value quadrant = (high + (1ULL << 61)) >> 62;
  const Value rest = bitcast(high - (quadrant << 62), i64);
  const Value leading = cast(rest, f64);
  const Value trailing =
      multiply_add(cast(low, f64), 0x1p-64, cast(rest - cast(leading, i64), f64));
  const Extended radians = multiply(
      {leading, trailing}, extended_constant(leading, std::numbers::pi_v<long double> * 0x1p-63L));
  return {cast(radians.high + radians.low, x.dtype), cast(quadrant, bits_of(x).dtype)};
}

/// Reduces |x|.
Angle reduce(Value x) {
  const Value size = abs(x);
  const Rounded n = round_product(size, 2 / pi);
  Value remainder = size;
  for (const double part : by_dtype(x, kHalfPiF32, kHalfPiF64)) {
    remainder = fma(n.value, -part, remainder);
  }
  const Values angle = patch_rare_lanes(
      "reduce_huge_angle", size > by_dtype(x, 0x1p17, 0x1p40), {size}, {remainder, n.bits},
      [](const Values& huge) {
        const Angle reduced = reduce_huge(huge[0]);
        return Values{select(huge[0] < kInfinity, reduced.remainder, kNan), reduced.quadrant};
      });
  return {angle[0], angle[1]};
}

SineAndCosine sin_cos_near_zero(Value r) {
  const Value square = r * r;
  return {evaluate_odd(kSinFit, r), multiply_add(square, evaluate(kCosFit, square), 1)};
}

/// A float whose sign is the given bit of the quadrant.
Value quadrant_bit(Value quadrant, int bit) {
  return from_bits(quadrant << (8 * itemsize(quadrant.dtype) - 1 - bit));
}

Value sine_of(Angle angle) {
  const auto [sine, cosine] = sin_cos_near_zero(angle.remainder);
  return flip_sign(select(has_sign(quadrant_bit(angle.quadrant, 0)), cosine, sine),
                   quadrant_bit(angle.quadrant, 1));
}

/// sqrt(1 - x^2).
Value other_leg(Value x) { return sqrt(fma(-x, x, 1)); }

}  // namespace

Value sin(Value x) { return flip_sign(sine_of(reduce(x)), x); }

Value cos(Value x) {
  const Angle angle = reduce(x);
  return sine_of({angle.remainder, angle.quadrant + 1});
}

std::pair<Value, Value> sin_and_cos(Value x) {
  const Angle angle = reduce(x);
  return {flip_sign(sine_of(angle), x), sine_of({angle.remainder, angle.quadrant + 1})};
}

Value tan(Value x) {
  const Angle angle = reduce(x);
  const auto [sine, cosine] = sin_cos_near_zero(angle.remainder);
  const Value is_odd = has_sign(quadrant_bit(angle.quadrant, 0));
  return flip_sign(select(is_odd, -cosine, sine) / select(is_odd, sine, cosine), x);
}

SineAndCosine sin_cos_pi(Value x) {
  const Value size = abs(x);
  const Value is_far = size > 0.25;
  const auto [sine, cosine] = sin_cos_near_zero(select(is_far, 0.5 - size, size) * pi);
  return {flip_sign(select(is_far, cosine, sine), x), select(is_far, sine, cosine)};
}

Value atan2(Value y, Value x) {
  const Value rise = abs(y), run = abs(x);
  const Value is_steep = rise > run;
  // Two zeros or two infinities have an angle too.
  const Value slope = select(rise == run, cast(rise > 0, y.dtype),
                             select(is_steep, run, rise) / select(is_steep, rise, run));
  const Value octant = evaluate_odd(kAtanFit, slope);
  const Value quadrant = select(is_steep, pi / 2 - octant, octant);
  return flip_sign(select(has_sign(x), pi - quadrant, quadrant), y);
}

Value atan(Value x) { return atan2(x, constant_like(x, 1)); }
Value asin(Value x) { return atan2(x, other_leg(x)); }
Value acos(Value x) { return atan2(other_leg(x), x); }

}  // namespace weft::lowering::math
