// The two 16-bit float formats, as bits that convert to and from float.
#pragma once

#include <bit>
#include <cstdint>

namespace gpu_simulator {

/// What NVIDIA's conversions make of any NaN, in both formats.
constexpr std::uint16_t kHalfNan = 0x7fff;

struct F16 {
  std::uint16_t bits;

  /// Rounds in the current mode.
  static F16 from(float x) {
    return {x != x ? kHalfNan : std::bit_cast<std::uint16_t>(static_cast<_Float16>(x))};
  }
  float value() const { return std::bit_cast<_Float16>(bits); }
};

struct Bf16 {
  std::uint16_t bits;

  /// Rounds to nearest, with ties to even.
  static Bf16 from(float x) {
    const auto wide = std::bit_cast<std::uint32_t>(x);
    const auto rounded = static_cast<std::uint16_t>((wide + 0x7fff + (wide >> 16 & 1)) >> 16);
    return {x != x ? kHalfNan : rounded};
  }
  float value() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

}  // namespace gpu_simulator
