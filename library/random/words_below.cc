#include "weft/library/random/words_below.h"

#include "weft/core/ops/internal.h"
#include "weft/library/random.h"

namespace weft::random {

using namespace detail;

namespace {

/// The upper half of the 128-bit product of two u64.
Array upper_product(const Array& a, const Array& b) {
  constexpr std::uint64_t kLowHalf = 0xffff'ffff;
  const Array a0 = a & kLowHalf, a1 = a >> 32, b0 = b & kLowHalf, b1 = b >> 32;
  const Array middle = a1 * b0 + (a0 * b0 >> 32);
  return a1 * b1 + (middle >> 32) + ((a0 * b1 + (middle & kLowHalf)) >> 32);
}

}  // namespace

Array words_below(const Array& key, const Shape& shape, const Array& span) {
  const DType word = span.dtype();
  const int width = 8 * itemsize(word);
  // The primitive's remainder by 0 changes nothing.
  const auto reduced = [&](const Array& x) { return bind_one(ir::kRem, {x, span}); };

  // Two words together, modulo the span, are far less biased than one.
  const auto [high_key, low_key] = random::split(key);
  const Array half_word = reduced(scalar_of(std::uint64_t{1} << (width / 2), word));
  const Array whole_word = reduced(half_word * half_word);
  const Array low_word = bits(low_key, shape, word), low_rest = reduced(low_word);
  const Array draws = reduced(reduced(bits(high_key, shape, word)) * whole_word + low_rest);

  // For a wide span that square wraps to 0, as in JAX, and the low word counts alone. Its last run
  // of values is incomplete and would favour small results, so the high word draws those anew.
  constexpr int kUnbiasedBits = 10;
  const Array is_biased = (span >> (width - kUnbiasedBits)) != 0 && low_word - low_rest > -span;
  const Array redrawn = upper_product(bits(high_key, shape, u64), span.astype(u64));
  return where(is_biased, redrawn.astype(word), draws);
}

}  // namespace weft::random
