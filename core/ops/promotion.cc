// Which dtype operands have in common, and how they get there.
#include <algorithm>
#include <utility>

#include "weft/core/ops/internal.h"

namespace weft {
namespace {

/// Bools yield to integers, and integers to floats.
int kind_of(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

DType promote_mixed_signs(DType signed_dtype, DType unsigned_dtype) {
  if (itemsize(signed_dtype) > itemsize(unsigned_dtype)) return signed_dtype;
  return unsigned_dtype == u8    ? i16
         : unsigned_dtype == u16 ? i32
         : unsigned_dtype == u32 ? i64
                                 : f64;
}

bool is_negative(ir::Scalar value) {
  return is_signed_integer(value.dtype) && value.as<std::int64_t>() < 0;
}

}  // namespace

DType promote_types(DType a, DType b) {
  // Dtypes are declared by kind and then by width, with the signed integers first.
  const auto [low, high] = std::minmax(a, b);
  if (low == f16 && high == bf16) return f32;
  if (is_signed_integer(low) && is_unsigned_integer(high)) return promote_mixed_signs(low, high);
  return high;
}

namespace detail {

DType wider_dtype(DType a, DType b) {
  const DType wider = promote_types(a, b);
  return is_integer(a) && is_integer(b) && !is_integer(wider) ? i64 : wider;
}

Promotion::Promotion(std::span<const Array> arrays) {
  for (const Array& array : arrays) add(array);
}

Promotion& Promotion::add(DType dtype, Firmness firmness) {
  if (firmness > firmness_) {
    std::swap(dtype, dtype_);
    std::swap(firmness, firmness_);
  }
  if (firmness == firmness_) {
    dtype_ = firmness == kStrong ? promote_types(dtype, dtype_) : wider_dtype(dtype, dtype_);
  } else if (kind_of(dtype) > kind_of(dtype_)) {
    // A strong array cannot say how wide a higher kind should be, so that takes the default.
    dtype_ = firmness_ != kStrong ? dtype : is_float(dtype) ? f32 : i32;
    firmness_ = kWeak;
  }
  return *this;
}

void check_fits(ir::Scalar value, DType dtype) {
  if (!is_integer(value.dtype) || !is_integer(dtype)) return;
  const ir::Scalar converted = value.astype(dtype);
  if (converted.astype(value.dtype) != value || is_negative(converted) != is_negative(value)) {
    fail("{} does not fit in {}; use a wider dtype", format_as(value), format_as(dtype));
  }
}

Array promote_to(const Array& x, DType dtype) {
  if (x.is_weak() && x.dtype() != dtype) {
    if (const ir::Scalar* value = literal_value(x)) check_fits(*value, dtype);
  }
  return strict::convert(x, dtype);
}

DType float_dtype(DType dtype) {
  return is_float(dtype) ? dtype : itemsize(dtype) == 8 ? f64 : f32;
}

Array as_float(const Array& x) { return weak_like(strict::convert(x, float_dtype(x.dtype())), x); }

DType accumulator_dtype(DType dtype) { return dtype == f16 || dtype == bf16 ? f32 : dtype; }

}  // namespace detail
}  // namespace weft
