#include "weft/lowering/mlir/emulation.h"

#include <cstdint>
#include <limits>

namespace weft::lowering::emulated {
namespace {

/// The unrounded sum of two f64.
struct Pair {
  Value high, low;
};

Value bits_of(Value x) { return bitcast(x, x.dtype == f32 ? u32 : u64); }

/// For a `size` that is not negative.
Value with_sign_of(Value x, Value size) {
  return bitcast(bits_of(size) | (bits_of(x) & bits_of(constant_like(x, -0.0))), x.dtype);
}

/// Knuth's, which takes its terms in either order.
Pair two_sum(Value a, Value b) {
  const Value sum = a + b, from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

/// Two parts of 26 bits, whose products are exact.
Pair split(Value x) {
  constexpr std::uint64_t kLastBit = 1 << 27;
  const Value high = bitcast((bits_of(x) + kLastBit / 2) & ~(kLastBit - 1), f64);
  return {high, x - high};
}

/// Dekker's.
Pair two_product(Value a, Value b) {
  const Pair x = split(a), y = split(b);
  const Value product = a * b;
  return {product, x.high * y.high - product + x.high * y.low + x.low * y.high + x.low * y.low};
}

/// An inexact sum becomes the neighbour whose last bit is set. A later rounding to fewer bits then
/// gives what it would give for the exact sum.
Value sum_rounded_to_odd(Value a, Value b) {
  const auto [sum, error] = two_sum(a, b);
  const Value toward_zero = bits_of(sum) - ((bits_of(sum) ^ bits_of(error)) >> 63);
  return select(abs(error) > 0, bitcast(toward_zero | 1, f64), sum);
}

/// Boldo and Melquiond's way. The operands shrink if the product might overflow by itself, and
/// grow if the low part of `b` might be flushed to zero.
Value fma_of_f64(Value a, Value b, Value c) {
  const Value is_huge = abs(a * b) > 0x1p1022, is_tiny = (abs(b) < 0x1p-800) & (abs(c) < 0x1p800);
  const auto factor = [&](double if_huge, double if_tiny) {
    return select(is_huge, if_huge, select(is_tiny, if_tiny, constant_like(a, 1)));
  };
  const Value scale = factor(0.25, 0x1p200);
  const Pair product = two_product(a, b * scale), sum = two_sum(c * scale, product.high);
  const Value rest = sum_rounded_to_odd(sum.low, product.low);
  // The rest is NaN beside an infinity, and a rest of 0 would spoil a sum of -0.
  const Value has_rest = (abs(rest) > 0) & (abs(rest) < std::numeric_limits<double>::infinity());
  const Value result = select(has_rest, sum.high + rest, sum.high);
  // A product of finite factors must not meet an infinite `c` as an infinity.
  const Value is_swamped = (abs(c) > std::numeric_limits<double>::max()) & (a - a == b - b);
  return select(is_swamped, c, result * factor(4, 0x1p-200));
}

/// Adding the least number that has no bits for a fraction rounds them away.
Value nearest_whole(Value size) {
  const double whole = size.dtype == f32 ? 0x1p23 : 0x1p52;
  return select(size < whole, size + whole - whole, size);
}

}  // namespace

Value fma(Value a, Value b, Value c) {
  if (a.dtype == f64) return fma_of_f64(a, b, c);
  return cast(sum_rounded_to_odd(cast(a, f64) * cast(b, f64), cast(c, f64)), f32);
}

Value round_even(Value x) { return with_sign_of(x, nearest_whole(abs(x))); }

Value trunc(Value x) {
  const Value nearest = nearest_whole(abs(x));
  return with_sign_of(x, select(nearest > abs(x), nearest - 1, nearest));
}

Value floor(Value x) {
  const Value nearest = emulated::round_even(x);
  return select(nearest > x, nearest - 1, nearest);
}

Value ceil(Value x) { return -emulated::floor(-x); }

// An f16 has 13 bits less of fraction than an f32, and its exponent's bias is less by 112. Neither
// conversion computes with a subnormal f32, which the processor may be flushing.

Value f16_to_f32(Value x) {
  const Value bits = cast(bitcast(x, u16), u32), size = bits & 0x7fff;
  const Value normal = (size << 13) + (112 << 23);
  const Value subnormal = bits_of(cast(bitcast(size, i32), f32) * 0x1p-24);
  const Value result =
      select(size < 0x400, subnormal, select(size < 0x7c00, normal, normal + (112 << 23)));
  return bitcast(result | (bits ^ size) << 16, f32);
}

Value f32_to_f16(Value x) {
  const Value size = bits_of(abs(x));
  const Value normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  // The last bit of 0.5 is worth as much as the least f16.
  const Value subnormal = bits_of(abs(x) + 0.5) - bits_of(constant_like(x, 0.5));
  const Value finite = select(abs(x) < 0x1p-14, subnormal, minimum(normal, 0x7c00));
  const Value result = select(x != x, 0x7e00, finite);  // NOLINT(misc-redundant-expression)
  return bitcast(cast(result | (bits_of(x) ^ size) >> 16, u16), f16);
}

}  // namespace weft::lowering::emulated
