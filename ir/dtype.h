// The element types of arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace weft {

/// A new dtype goes at the end, because the text of a program may give a dtype by its number.
enum class DType : std::uint8_t {
  kBool,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF16,
  kBF16,
  kF32,
  kF64,
  kC64,
  kC128
};

inline constexpr DType bool_ = DType::kBool;
inline constexpr DType i8 = DType::kI8, i16 = DType::kI16, i32 = DType::kI32, i64 = DType::kI64;
inline constexpr DType u8 = DType::kU8, u16 = DType::kU16, u32 = DType::kU32, u64 = DType::kU64;
inline constexpr DType f16 = DType::kF16, bf16 = DType::kBF16, f32 = DType::kF32, f64 = DType::kF64;
/// A real part and then an imaginary one, both f32 or both f64, as in `std::complex`.
inline constexpr DType c64 = DType::kC64, c128 = DType::kC128;

namespace detail {

enum class DTypeKind : std::uint8_t { kBool, kSignedInteger, kUnsignedInteger, kFloat, kComplex };

struct DTypeTraits {
  DType dtype;
  DTypeKind kind;
  std::uint8_t bytes;
  /// The bits of a float that follow the leading 1.
  std::uint8_t fraction_bits;
  const char* name;
};

/// One row for each dtype, at its number.
inline constexpr DTypeTraits kDTypeTable[] = {
    {bool_, DTypeKind::kBool, 1, 0, "bool"},
    {i8, DTypeKind::kSignedInteger, 1, 0, "i8"},
    {i16, DTypeKind::kSignedInteger, 2, 0, "i16"},
    {i32, DTypeKind::kSignedInteger, 4, 0, "i32"},
    {i64, DTypeKind::kSignedInteger, 8, 0, "i64"},
    {u8, DTypeKind::kUnsignedInteger, 1, 0, "u8"},
    {u16, DTypeKind::kUnsignedInteger, 2, 0, "u16"},
    {u32, DTypeKind::kUnsignedInteger, 4, 0, "u32"},
    {u64, DTypeKind::kUnsignedInteger, 8, 0, "u64"},
    {f16, DTypeKind::kFloat, 2, 10, "f16"},
    {bf16, DTypeKind::kFloat, 2, 7, "bf16"},
    {f32, DTypeKind::kFloat, 4, 23, "f32"},
    {f64, DTypeKind::kFloat, 8, 52, "f64"},
    {c64, DTypeKind::kComplex, 8, 23, "c64"},
    {c128, DTypeKind::kComplex, 16, 52, "c128"},
};
inline constexpr int kDTypeCount = std::extent_v<decltype(kDTypeTable)>;

constexpr const DTypeTraits& traits_of(DType dtype) { return kDTypeTable[static_cast<int>(dtype)]; }

}  // namespace detail

/// The kind of a dtype. A bool is none of these, and a complex number is no float.
constexpr bool is_float(DType dtype) {
  return detail::traits_of(dtype).kind == detail::DTypeKind::kFloat;
}
constexpr bool is_signed_integer(DType dtype) {
  return detail::traits_of(dtype).kind == detail::DTypeKind::kSignedInteger;
}
constexpr bool is_unsigned_integer(DType dtype) {
  return detail::traits_of(dtype).kind == detail::DTypeKind::kUnsignedInteger;
}
constexpr bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || is_unsigned_integer(dtype);
}
constexpr bool is_complex(DType dtype) {
  return detail::traits_of(dtype).kind == detail::DTypeKind::kComplex;
}
/// Whether it is a float or complex. Only those have derivatives.
constexpr bool is_inexact(DType dtype) { return is_float(dtype) || is_complex(dtype); }

/// The dtype of the two parts of a complex one. Any other stays.
constexpr DType real_dtype(DType dtype) { return dtype == c64 ? f32 : dtype == c128 ? f64 : dtype; }
/// c128 for f64 and c128, and else c64.
constexpr DType complex_dtype(DType dtype) { return real_dtype(dtype) == f64 ? c128 : c64; }

/// The bytes that one element takes. A bool is one byte, 0 or 1.
constexpr int itemsize(DType dtype) { return detail::traits_of(dtype).bytes; }

/// The dtype's name, such as "f32". It also lets fmt print a dtype.
std::string_view format_as(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

namespace detail {

/// The precision of a real or complex dtype, and the dtype of its kind in either precision.
constexpr bool is_single(DType dtype) { return real_dtype(dtype) == f32; }
constexpr bool is_double(DType dtype) { return real_dtype(dtype) == f64; }
constexpr DType single_of(DType dtype) { return is_complex(dtype) ? c64 : f32; }
constexpr DType double_of(DType dtype) { return is_complex(dtype) ? c128 : f64; }

/// `std::complex` is known by its looks, so that only programs that use it compile <complex>.
template <class T>
inline constexpr bool kIsComplex = false;
template <template <class> class Template, class Part>
  requires(std::is_same_v<Part, float> || std::is_same_v<Part, double>) &&
              requires(Template<Part> z, Part part) { z.real(part), z.imag(part); }
inline constexpr bool kIsComplex<Template<Part>> = sizeof(Template<Part>) == 2 * sizeof(Part);

}  // namespace detail

/// A `std::complex` of `float` or `double`.
template <class T>
concept ComplexNumber = detail::kIsComplex<std::remove_cv_t<T>>;

/// A C++ number that has a dtype.
template <class T>
concept Number = (std::is_arithmetic_v<T> && sizeof(T) <= 8) || ComplexNumber<T>;

/// The dtype that holds a `T` exactly.
template <Number T>
constexpr DType dtype_of() {
  constexpr std::size_t kBytes = sizeof(T);
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return bool_;
  if (ComplexNumber<T>) return kBytes == 8 ? c64 : c128;
  if (std::is_floating_point_v<T>) return kBytes == 4 ? f32 : f64;
  if (std::is_signed_v<T>) return kBytes == 1 ? i8 : kBytes == 2 ? i16 : kBytes == 4 ? i32 : i64;
  return kBytes == 1 ? u8 : kBytes == 2 ? u16 : kBytes == 4 ? u32 : u64;
}

}  // namespace weft
