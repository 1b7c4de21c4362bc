// Turns a function of scalars into a loop over the lanes, which the compiler vectorises.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tools/gpu_simulator/ptx/program.h"
#include "tools/gpu_simulator/ptx/syntax.h"

namespace gpu_simulator::ptx {

using U8 = std::uint8_t;
using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;
using S8 = std::int8_t;
using S16 = std::int16_t;
using S32 = std::int32_t;
using S64 = std::int64_t;

template <class T>
T from_bits(Bits bits) {
  if constexpr (std::is_same_v<T, bool>) {
    return (bits & 1) != 0;
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<U32>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

/// Signed values are extended, which is what a load or conversion into a wider register needs.
template <class T>
Bits to_bits(T value) {
  if constexpr (std::is_same_v<T, float>) {
    // A GPU's f32 arithmetic has one NaN, and it is not x86's.
    return std::isnan(value) ? 0x7fff'ffff : std::bit_cast<U32>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<Bits>(value);
  } else {
    return static_cast<Bits>(value);
  }
}

template <class F, class... Args, std::size_t... kIndex>
Compute loop_over_lanes(std::index_sequence<kIndex...>) {
  return [](Bits* __restrict result, const Bits* a, const Bits* b, const Bits* c, const Bits* d) {
    const Bits* const operands[] = {a, b, c, d};
#pragma nounroll
    for (int lane = 0; lane < kWarpSize; ++lane) {
      result[lane] = to_bits(F{}(from_bits<Args>(operands[kIndex][lane])...));
    }
  };
}

template <class F, class Result, class... Args>
Compute lanewise_call(Result (F::*)(Args...) const) {
  return loop_over_lanes<F, Args...>(std::index_sequence_for<Args...>{});
}

/// The lambda's parameter types say how the registers are read. It also runs on lanes that are not
/// active, so it must be defined for all values.
template <class F>
Compute lanewise(F) {
  return lanewise_call(&F::operator());
}

/// Calls `visit` with a zero of the C++ type of an integer of 16 bits or more.
template <class Visit>
auto with_integer(Type type, Visit visit) {
  if (type.bits == 64) return type.is_signed() ? visit(S64{}) : visit(U64{});
  if (type.bits == 32) return type.is_signed() ? visit(S32{}) : visit(U32{});
  if (type.bits != 16) invalid("no such instruction takes {} bits", type.bits);
  return type.is_signed() ? visit(S16{}) : visit(U16{});
}

/// The same, for the instructions that also take 8 bits.
template <class Visit>
auto with_any_integer(Type type, Visit visit) {
  if (type.bits == 8) return type.is_signed() ? visit(S8{}) : visit(U8{});
  return with_integer(type, visit);
}

/// Calls `visit` with a zero of the type in which floats of `type` are computed.
template <class Visit>
auto with_float(Type type, Visit visit) {
  return type.bits == 64 ? visit(0.0) : visit(0.0F);
}

/// Extends the low bits of an integer by its sign, or by zeros.
inline Compute extension_of(Type type) {
  return with_any_integer(type, []<class T>(T) { return lanewise([](T x) { return x; }); });
}

}  // namespace gpu_simulator::ptx
