// From dtypes to C++ types. The evaluator computes in four wide types (double, int64_t, uint64_t
// and complex<double>), so that an operation is not compiled once for each dtype. Internal.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <vector>

#include "weft/base/fail.h"
#include "weft/ir/half.h"
#include "weft/ir/type.h"

namespace weft::ir {

using WideComplex = std::complex<double>;

/// Calls `f` with a zero of the type that stores an element of the dtype, which is not complex.
template <class F>
decltype(auto) with_real_type(DType dtype, F f) {
  // clang-format off
  switch (dtype) {
    case bool_: return f(bool{});
    case i8: return f(std::int8_t{});
    case i16: return f(std::int16_t{});
    case i32: return f(std::int32_t{});
    case i64: return f(std::int64_t{});
    case u8: return f(std::uint8_t{});
    case u16: return f(std::uint16_t{});
    case u32: return f(std::uint32_t{});
    case u64: return f(std::uint64_t{});
    case f16: return f(Float16{});
    case bf16: return f(BFloat16{});
    case f32: return f(float{});
    case f64: return f(double{});
    case c64: case c128: break;
  }
  // clang-format on
  detail::throw_internal_error("the dtype is real", Location::current());
}

/// The same for any dtype.
template <class F>
decltype(auto) with_element_type(DType dtype, F f) {
  if (!is_complex(dtype)) return with_real_type(dtype, f);
  return dtype == c64 ? f(std::complex<float>{}) : f(WideComplex{});
}

/// The dtype that the evaluator computes in: f64, c128, i64, or u64 for the unsigned integers and
/// bool.
constexpr DType wide_dtype(DType dtype) {
  if (is_inexact(dtype)) return detail::double_of(dtype);
  return is_signed_integer(dtype) ? i64 : u64;
}

/// Calls `f` with a zero of the type that stores an element of `wide_dtype(dtype)`, which is real.
template <class F>
decltype(auto) with_wide_real_type(DType dtype, F f) {
  if (is_float(dtype)) return f(double{});
  return is_signed_integer(dtype) ? f(std::int64_t{}) : f(std::uint64_t{});
}

/// The same for any dtype.
template <class F>
decltype(auto) with_wide_type(DType dtype, F f) {
  return is_complex(dtype) ? f(WideComplex{}) : with_wide_real_type(dtype, f);
}

/// How many real wide elements the evaluator keeps on the stack at a time, for each operand.
inline constexpr std::int64_t kBlock = 256;

/// Room for a block of any wide type.
struct WideBlock {
  static std::int64_t capacity(DType wide) { return is_complex(wide) ? kBlock / 2 : kBlock; }

  alignas(64) unsigned char bytes[kBlock * 8];
};

/// The address of an element, by its distance in elements from the first.
inline char* element_at(const View& view, std::int64_t offset) {
  return view.as<char>() + offset * itemsize(view.type.dtype);
}

/// Reads `count` elements that are `stride` elements apart, as `wide_dtype(dtype)`.
void widen(DType dtype, const void* source, std::int64_t stride, std::int64_t count, void* wide);
/// Converts `count` elements of the wide dtype `from` to the dtype `to`. A real dtype takes the
/// real parts.
void narrow(DType from, const void* wide, std::int64_t count, DType to, void* target);

/// All elements of an array. `Wide` must be the wide type of its dtype.
template <class Wide>
std::vector<Wide> widened(const View& view) {
  std::vector<Wide> elements(view.type.size());
  widen(view.type.dtype, view.data, 1, std::ssize(elements), elements.data());
  return elements;
}

template <class Wide>
void narrow_into(const std::vector<Wide>& elements, const View& target) {
  narrow(dtype_of<Wide>(), elements.data(), std::ssize(elements), target.type.dtype, target.data);
}

template <class T>
bool all_finite(const T* elements, std::int64_t count) {
  // With no early exit the loop can be vectorised.
  return std::count_if(elements, elements + count, [](T x) { return std::isfinite(x); }) == count;
}

/// Whether `target` has the range for every value of `source`. A float has, thanks to its
/// infinities, unless the source is complex.
bool covers(DType target, DType source);
/// The first element that would wrap, saturate or lose an imaginary part on its way to `target`.
/// Dropping a fraction does not count.
std::optional<Scalar> first_out_of_range(const View& elements, DType target);

/// Copies all elements to an array of the same size in bytes.
void copy_bytes(const View& source, const View& target);
/// Sets all bits of an array to zero.
void fill_with_zeros(const View& target);

}  // namespace weft::ir
