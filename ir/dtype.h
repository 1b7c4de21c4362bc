// The element types of arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace weft {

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
  kF64
};

inline constexpr DType bool_ = DType::kBool;
inline constexpr DType i8 = DType::kI8, i16 = DType::kI16, i32 = DType::kI32, i64 = DType::kI64;
inline constexpr DType u8 = DType::kU8, u16 = DType::kU16, u32 = DType::kU32, u64 = DType::kU64;
inline constexpr DType f16 = DType::kF16, bf16 = DType::kBF16, f32 = DType::kF32, f64 = DType::kF64;

/// The kind of a dtype. A bool is none of these.
constexpr bool is_float(DType dtype) { return dtype >= f16; }
constexpr bool is_signed_integer(DType dtype) { return dtype >= i8 && dtype <= i64; }
constexpr bool is_unsigned_integer(DType dtype) { return dtype >= u8 && dtype <= u64; }
constexpr bool is_integer(DType dtype) { return dtype >= i8 && dtype <= u64; }

/// The bytes that one element takes. A bool is one byte, 0 or 1.
constexpr int itemsize(DType dtype) {
  constexpr int kBytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return kBytes[static_cast<int>(dtype)];
}

/// The dtype's name, such as "f32". It also lets fmt print a dtype.
std::string_view format_as(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// A C++ number that has a dtype.
template <class T>
concept Number = std::is_arithmetic_v<T> && sizeof(T) <= 8;

/// The dtype that holds a `T` exactly.
template <Number T>
constexpr DType dtype_of() {
  constexpr std::size_t kBytes = sizeof(T);
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return bool_;
  if (std::is_floating_point_v<T>) return kBytes == 4 ? f32 : f64;
  if (std::is_signed_v<T>) return kBytes == 1 ? i8 : kBytes == 2 ? i16 : kBytes == 4 ? i32 : i64;
  return kBytes == 1 ? u8 : kBytes == 2 ? u16 : kBytes == 4 ? u32 : u64;
}

}  // namespace weft
