// The steps that float instructions share. 16-bit floats are computed as f32 and rounded again.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "tools/gpu_simulator/ptx/builder.h"

namespace gpu_simulator::ptx {

/// In the order of x86's rounding control.
enum class Rounding : std::uint8_t { kNearest, kDown, kUp, kTowardZero };

Rounding take_rounding(Instruction& in);

/// `Builder::compute` in a rounding mode.
Reg compute_rounded(Builder& b, Rounding rounding, Compute function, Sources sources);

/// Replaces a subnormal by a zero of its sign.
Reg flush(Builder& b, Type type, Reg value);
/// From a 16-bit float to f32, and back. Wider types pass through.
Reg widen(Builder& b, Type type, Reg value);
Reg narrow(Builder& b, Type type, Reg value, Rounding rounding = Rounding::kNearest);
/// Applies `.sat` or `.relu` to a value that has not been narrowed.
Reg saturate(Builder& b, Type type, Reg value);
Reg rectify(Builder& b, Type type, Reg value);

/// Given `nearest` and the sign of what is missing from it, returns whichever neighbour of the
/// exact value is odd. Rounding that to fewer bits is like rounding the exact value.
template <class T, class Error>
T round_to_odd(T nearest, Error error) {
  using Integer = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  if (!(error < 0 || error > 0) || (std::bit_cast<Integer>(nearest) & 1) != 0) return nearest;
  return std::nextafter(nearest, static_cast<T>(error > 0 ? INFINITY : -INFINITY));
}

template <class Wide>
float to_odd_float(Wide exact) {
  const auto nearest = static_cast<float>(exact);
  return round_to_odd(nearest, exact - nearest);
}

/// These ignore one NaN, and put -0 below +0.
template <class T>
T minimum(T x, T y) {
  return std::isnan(y) || x < y || (x == y && std::signbit(x)) ? x : y;
}
template <class T>
T maximum(T x, T y) {
  return std::isnan(y) || x > y || (x == y && !std::signbit(x)) ? x : y;
}

}  // namespace gpu_simulator::ptx
