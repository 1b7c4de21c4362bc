#include "weft/ir/type.h"

#include <charconv>
#include <cmath>
#include <ostream>

#include <fmt/format.h>

#include "weft/base/float_state.h"
#include "weft/ir/eval/elements.h"

namespace weft::ir {
namespace {

std::string shortest_half(const Scalar& scalar) {
  const auto value = scalar.as<double>();
  for (int digits = 1;; ++digits) {
    const std::string text = fmt::format("{:.{}g}", value, digits);
    double rounded = 0;
    std::from_chars(text.data(), text.data() + text.size(), rounded);
    // Five digits identify any half. More are tried only while subnormals are being flushed.
    if (Scalar::of(rounded).astype(scalar.dtype) == scalar || digits == 9) {
      return fmt::to_string(rounded);
    }
  }
}

}  // namespace

std::string format_as(const Type& type) {
  return std::string(format_as(type.dtype)) + format_as(type.shape);
}

std::ostream& operator<<(std::ostream& out, const Type& type) { return out << format_as(type); }

Scalar Scalar::at(DType dtype, const void* element) {
  Scalar scalar{dtype};
  std::memcpy(scalar.data(), element, itemsize(dtype));
  return scalar;
}

Scalar Scalar::from_parts(Scalar real, Scalar imag) {
  return real.dtype == f32 ? Scalar{c64, real.bits | imag.bits << 32}
                           : Scalar{c128, real.bits, imag.bits};
}

Scalar Scalar::real() const { return at(real_dtype(dtype), data()); }

Scalar Scalar::imag() const { return {real_dtype(dtype), dtype == c64 ? bits >> 32 : more_bits}; }

Scalar Scalar::astype(DType target) const {
  if (target == dtype) return *this;
  const detail::FloatScope own_floats;
  // Byte arrays may be accessed as any element type, which `bits` may not.
  alignas(8) unsigned char source[16], wide[16], converted[16];
  std::memcpy(source, data(), sizeof source);
  widen(dtype, source, 1, 1, wide);
  narrow(wide_dtype(dtype), wide, 1, target, converted);
  return at(target, converted);
}

std::string format_as(const Scalar& scalar) {
  const detail::FloatScope own_floats;
  if (is_complex(scalar.dtype)) {
    return fmt::format("complex({},{})", format_as(scalar.real()), format_as(scalar.imag()));
  }
  if (scalar.dtype == bool_) return scalar.as<bool>() ? "true" : "false";
  if (is_signed_integer(scalar.dtype)) return fmt::to_string(scalar.as<std::int64_t>());
  if (is_unsigned_integer(scalar.dtype)) return fmt::to_string(scalar.as<std::uint64_t>());
  if (std::isnan(scalar.as<double>())) return "nan";
  if (scalar.dtype == f64) return fmt::to_string(scalar.as<double>());
  if (scalar.dtype == f32) return fmt::to_string(scalar.as<float>());
  return shortest_half(scalar);
}

}  // namespace weft::ir
