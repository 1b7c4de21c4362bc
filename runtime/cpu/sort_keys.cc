#include "weft/runtime/cpu/sort_keys.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>

#include <pmmintrin.h>

#include "weft/base/float_state.h"
#include "weft/runtime/cpu/vectors.h"

namespace weft::runtime {
namespace {

/// The bits of a float's least magnitude that does not compare as 0, and of its infinity.
struct Magnitudes {
  std::uint64_t least, infinity;
};

Magnitudes magnitudes_of(DType dtype) {
  const bool flushes = (detail::FloatState::current().sse & _MM_DENORMALS_ZERO_ON) != 0;
  const auto with_fraction_of = [&](int bits) {
    const std::uint64_t normal = std::uint64_t{1} << bits;
    const std::uint64_t sign = std::uint64_t{1} << (8 * itemsize(dtype) - 1);
    // A subnormal f16 is a normal f32.
    return Magnitudes{flushes && dtype != f16 ? normal : 1, sign - normal};
  };
  return with_fraction_of(dtype == f64 ? 52 : dtype == f32 ? 23 : dtype == f16 ? 10 : 7);
}

template <class Bits, class Key>
void read(DType dtype, const char* bytes, std::int64_t count, Key flip, Key* keys) {
  constexpr Key kSign = Key{1} << (8 * sizeof(Bits) - 1),
                kGreatest = std::numeric_limits<Bits>::max();
  const auto transform = [&](auto key_of) {
    with_widest_vectors([=]() WEFT_INLINED {
      Key* __restrict const results = keys;
      const char* const source = bytes;
      const auto own_key_of = key_of;
      for (std::int64_t i = 0, end = count; i < end; ++i) {
        Bits bits;
        std::memcpy(&bits, source + i * sizeof(Bits), sizeof(Bits));
        results[i] = own_key_of(Key{bits});
      }
    });
  };
  if (!is_float(dtype)) {
    const Key changed = flip ^ (is_signed_integer(dtype) ? kSign : 0);
    return transform([changed](Key bits) { return bits ^ changed; });
  }
  const Magnitudes limits = magnitudes_of(dtype);
  transform([flip, least = static_cast<Key>(limits.least),
             infinity = static_cast<Key>(limits.infinity)](Key bits) {
    const Key given = bits & ~kSign, magnitude = given < least ? 0 : given;
    const Key number = bits == given ? kSign + magnitude : kSign - magnitude;
    return flip ^ (given > infinity ? kGreatest : number);
  });
}

/// Writes the least element of each block, or the greatest. It compares *ranks*, which are cheaper
/// than keys and may tell equal elements apart. A negative float's other bits are inverted, and
/// then all are shifted down until the negative NaNs wrap around to the top.
template <class Bits, std::int64_t kBlock>
void find_extremes(DType dtype, const char* blocks, std::int64_t count, bool wants_greatest,
                   Bits* extremes) {
  using Signed = std::make_signed_t<Bits>;
  constexpr Bits kMagnitude = std::numeric_limits<Signed>::max(), kSign = kMagnitude + 1;
  const Bits inverted = is_float(dtype) ? kMagnitude : 0;
  const Bits nans = is_float(dtype) ? kMagnitude - magnitudes_of(dtype).infinity : 0;
  const Bits shift = (is_float(dtype) || is_signed_integer(dtype) ? kSign : 0) - nans;
  with_widest_vectors([=]() WEFT_INLINED {
    using Block = Vector<Bits, kBlock * sizeof(Bits)>;
    const Block inverted_bits = Block{} + inverted, shifts = Block{} + shift;
    for (std::int64_t i = 0; i < count; ++i) {
      Vector<Signed, sizeof(Block)> given;
      std::memcpy(&given, blocks + i * sizeof(Block), sizeof(Block));
      const Block ranks = (Block(given) ^ (Block(given < 0) & inverted_bits)) + shifts;
      const Bits bits =
          (wants_greatest ? __builtin_reduce_max(ranks) : __builtin_reduce_min(ranks)) - shift;
      extremes[i] = bits >= kSign ? bits ^ inverted : bits;
    }
  });
}

template <class Bits, class Key>
void read_extremes(DType dtype, const char* bytes, std::int64_t count, std::int64_t block,
                   bool wants_greatest, Key flip, Key* keys) {
  constexpr std::int64_t kAtOnce = 256;
  const auto find =
      block == kLongBlock ? find_extremes<Bits, kLongBlock> : find_extremes<Bits, kShortBlock>;
  Bits extremes[kAtOnce];
  for (std::int64_t done = 0; done < count / block; done += kAtOnce) {
    const std::int64_t blocks = std::min(kAtOnce, count / block - done);
    find(dtype, bytes + done * block * sizeof(Bits), blocks, wants_greatest, extremes);
    read<Bits>(dtype, reinterpret_cast<const char*>(extremes), blocks, flip, keys + done);
  }
  if (const std::int64_t rest = count % block; rest > 0) {
    Bits last[kLongBlock];
    std::memcpy(last, bytes + (count - rest) * sizeof(Bits), rest * sizeof(Bits));
    std::fill(last + rest, last + block, last[0]);
    read_extremes<Bits>(dtype, reinterpret_cast<const char*>(last), block, block, wants_greatest,
                        flip, keys + count / block);
  }
}

/// Calls `f` with a zero of the unsigned type that is as wide as the dtype, and with the address of
/// element `first`.
template <class Key, class F>
void with_bits(const ir::View& elements, std::int64_t first, const F& f) {
  const auto size = itemsize(elements.type.dtype);
  const char* const bytes = elements.as<const char>() + first * size;
  if constexpr (sizeof(Key) < 8) {
    if (size == 1) return f(std::uint8_t{}, bytes);
    if (size == 2) return f(std::uint16_t{}, bytes);
  }
  f(Key{}, bytes);
}

}  // namespace

template <class Key>
void read_keys(const ir::View& elements, bool descending, std::int64_t first, std::int64_t count,
               Key* keys) {
  with_bits<Key>(elements, first, [&]<class Bits>(Bits, const char* bytes) {
    read<Bits>(elements.type.dtype, bytes, count, descending ? ~Key{0} : 0, keys);
  });
}

template <class Key>
void read_extreme_keys(const ir::View& elements, bool descending, std::int64_t first,
                       std::int64_t count, std::int64_t block, bool wants_greatest, Key* keys) {
  with_bits<Key>(elements, first, [&]<class Bits>(Bits, const char* bytes) {
    read_extremes<Bits>(elements.type.dtype, bytes, count, block, wants_greatest != descending,
                        descending ? ~Key{0} : 0, keys);
  });
}

template void read_keys(const ir::View&, bool, std::int64_t, std::int64_t, std::uint32_t*);
template void read_keys(const ir::View&, bool, std::int64_t, std::int64_t, std::uint64_t*);
template void read_extreme_keys(const ir::View&, bool, std::int64_t, std::int64_t, std::int64_t,
                                bool, std::uint32_t*);
template void read_extreme_keys(const ir::View&, bool, std::int64_t, std::int64_t, std::int64_t,
                                bool, std::uint64_t*);

}  // namespace weft::runtime
