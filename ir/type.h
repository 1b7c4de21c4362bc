// The types of values, single numbers with a dtype, and typed views of host memory.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iosfwd>
#include <string>

#include "weft/ir/dtype.h"
#include "weft/ir/shape.h"

namespace weft::ir {

/// All that is known of an array while it is traced.
struct Type {
  DType dtype = f32;
  Shape shape;

  /// The number of axes, of elements and of bytes.
  int rank() const { return shape.size(); }
  std::int64_t size() const {
    std::int64_t count = 1;
    for (const std::int64_t extent : shape) count *= extent;
    return count;
  }
  std::int64_t bytes() const { return size() * itemsize(dtype); }
  friend bool operator==(const Type&, const Type&) = default;
};

/// The type as text, such as "f32[2,3]".
std::string format_as(const Type& type);
std::ostream& operator<<(std::ostream& out, const Type& type);

/// One element of any dtype. Scalars compare by their bits, so NaN equals itself and -0 is not 0.
struct Scalar {
  DType dtype = f32;
  /// The element's bytes, then zeros. Only a c128 reaches into the second word.
  std::uint64_t bits = 0, more_bits = 0;

  /// A number with the dtype of its C++ type.
  template <Number T>
  static Scalar of(T value) {
    Scalar scalar{dtype_of<T>(), 0};
    std::memcpy(scalar.data(), &value, sizeof value);
    return scalar;
  }

  /// The element of `dtype` at an address.
  static Scalar at(DType dtype, const void* element);
  /// The complex number with these parts, which are both f32 or both f64.
  static Scalar from_parts(Scalar real, Scalar imag);

  /// The element, as it would lie in an array.
  void* data() { return reinterpret_cast<char*>(this) + offsetof(Scalar, bits); }
  const void* data() const { return reinterpret_cast<const char*>(this) + offsetof(Scalar, bits); }

  /// Its parts. A real number is its own real part.
  Scalar real() const;
  Scalar imag() const;

  /// Converts as `Array::astype` does.
  Scalar astype(DType target) const;

  /// The value, converted to `T`.
  template <Number T>
  T as() const {
    const Scalar converted = astype(dtype_of<T>());
    T value;
    std::memcpy(static_cast<void*>(&value), converted.data(), sizeof value);
    return value;
  }

  /// The order serves maps, and is not that of the numbers.
  friend auto operator<=>(const Scalar&, const Scalar&) = default;
};

/// The shortest text that reads back as the same number.
std::string format_as(const Scalar& scalar);

/// A dense row-major array in host memory that somebody else owns.
struct View {
  const Type& type;
  void* data;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

}  // namespace weft::ir
