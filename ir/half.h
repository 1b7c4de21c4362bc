// The two 16-bit floats as storage types. They convert to and from `float`, which does their
// arithmetic. Internal.
#pragma once

#include <bit>
#include <cstdint>

namespace weft::ir {

/// IEEE binary16: 5 bits of exponent and 10 of fraction.
struct Float16 {
  std::uint16_t bits;

  Float16() = default;

  /// Rounds to nearest, with ties to even.
  explicit Float16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    bits = static_cast<std::uint16_t>(((word >> 16) & kSign) | round_magnitude(word & 0x7fff'ffff));
  }

  explicit operator float() const {
    const std::uint32_t sign = (bits & kSign) << 16;
    return std::bit_cast<float>(sign | widen_magnitude(bits & ~kSign));
  }

 private:
  static constexpr std::uint32_t kSign = 0x8000, kInfinity = 0x7c00, kQuiet = 0x0200;
  static constexpr std::uint32_t kSmallestNormal = 0x0400, kFloatInfinity = 0x7f80'0000;
  static constexpr int kDroppedBits = 13;
  static constexpr std::uint32_t kBiasDifference = (127 - 15) << 23;

  static std::uint32_t round_magnitude(std::uint32_t word) {
    if (word > kFloatInfinity) return kInfinity | kQuiet | ((word >> kDroppedBits) & 0x3ff);
    if (word >= std::bit_cast<std::uint32_t>(65520.0F)) return kInfinity;
    if (word < std::bit_cast<std::uint32_t>(0x1p-14F)) {
      // Floats just above 0.5 are spaced as binary16's subnormals are, so the addition rounds.
      return std::bit_cast<std::uint32_t>(std::bit_cast<float>(word) + 0.5F) -
             std::bit_cast<std::uint32_t>(0.5F);
    }
    const std::uint32_t odd = (word >> kDroppedBits) & 1;
    return (word - kBiasDifference + 0xfff + odd) >> kDroppedBits;
  }

  static std::uint32_t widen_magnitude(std::uint32_t half) {
    if (half >= kInfinity) return kFloatInfinity | (half << kDroppedBits);
    if (half >= kSmallestNormal) return (half << kDroppedBits) + kBiasDifference;
    return std::bit_cast<std::uint32_t>(static_cast<float>(half) * 0x1p-24F);
  }
};

/// The top half of a `float`.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;

  /// Rounds to nearest, with ties to even.
  explicit BFloat16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (word & 0x7fff'ffff) > 0x7f80'0000;
    const std::uint32_t rounded = is_nan ? word | 0x0040'0000 : word + 0x7fff + ((word >> 16) & 1);
    bits = static_cast<std::uint16_t>(rounded >> 16);
  }

  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

}  // namespace weft::ir
