// Which dtype operands have in common, and how they get there.
#include <algorithm>
#include <string>
#include <utility>

#include "weft/core/ops/internal.h"
#include "weft/core/trace/trace.h"
#include "weft/ir/eval/elements.h"

namespace weft {
namespace {

/// Bools yield to integers, integers to floats, and floats to complex numbers.
int rank_of(DType dtype) {
  return is_complex(dtype) ? 3 : is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0;
}

/// The dtype of this kind that is twice as wide as `narrow`, or f64 if there is none.
DType twice_as_wide(detail::DTypeKind kind, DType narrow) {
  for (const detail::DTypeTraits& row : detail::kDTypeTable) {
    if (row.kind == kind && row.bytes == 2 * itemsize(narrow)) return row.dtype;
  }
  return f64;
}

bool is_negative(ir::Scalar value) {
  return is_signed_integer(value.dtype) && value.as<std::int64_t>() < 0;
}

}  // namespace

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (is_complex(a) || is_complex(b)) {
    return detail::is_double(a) || detail::is_double(b) ? c128 : c64;
  }
  if (rank_of(a) != rank_of(b)) return rank_of(a) > rank_of(b) ? a : b;
  if (is_signed_integer(a) != is_signed_integer(b)) {
    const auto [with_sign, without] = is_signed_integer(a) ? std::pair(a, b) : std::pair(b, a);
    if (itemsize(with_sign) > itemsize(without)) return with_sign;
    return twice_as_wide(detail::DTypeKind::kSignedInteger, without);
  }
  // Of f16 and bf16, neither holds the other.
  if (itemsize(a) == itemsize(b)) return twice_as_wide(detail::traits_of(a).kind, a);
  return itemsize(a) > itemsize(b) ? a : b;
}

namespace detail {
namespace {

/// Throws when the code runs, unless the scalar `holds` is true. The check is a call on the host,
/// so it goes in a branch, which a loop passes quickly.
void check_when_run(const Array& holds, const std::string& message) {
  const auto branch = [&](bool fails) {
    const auto body = [&](std::span<const Array> /*inputs*/) {
      return fails ? bind_all(ir::kCheck({message}), Arrays{false}) : Arrays();
    };
    return trace(current_site().operation, body, {}).program;
  };
  bind_all(ir::Op(ir::kCond).with_programs({branch(true), branch(false)}),
           Arrays{strict::convert(holds, i32)});
}

/// `check_fits` for each element of an integer array, which may be traced.
void check_all_fit(const Array& x, DType dtype) {
  if (const ir::Scalar* value = literal_value(x)) return check_fits(*value, dtype);
  if (x.size() == 0) return;
  if (!is_tracer(x) && !is_tracing()) {
    for (const Array& extreme : {min(x), max(x)}) {
      const bool is_signed = is_signed_integer(x.dtype());
      check_fits(is_signed ? ir::Scalar::of(extreme.item<std::int64_t>())
                           : ir::Scalar::of(extreme.item<std::uint64_t>()),
                 dtype);
    }
    return;
  }
  const Array values = with_weakness(x, false), converted = strict::convert(x, dtype);
  check_when_run(
      all(strict::convert(converted, x.dtype()) == values && (converted < 0) == (values < 0)),
      "a traced number does not fit in " + std::string(format_as(dtype)) +
          "; use a wider dtype, or convert it with astype");
}

}  // namespace

DType wider_dtype(DType a, DType b) {
  const DType wider = promote_types(a, b);
  return is_integer(a) && is_integer(b) && !is_integer(wider) ? i64 : wider;
}

Promotion::Promotion(std::span<const Array> arrays) {
  for (const Array& array : arrays) add(array);
}

Promotion& Promotion::add(const Array& x, Firmness firmness) {
  DType dtype = x.dtype();
  if (is_inexact(dtype) && !is_double(dtype)) {
    (detail::is_default(x) ? has_default_
     : x.is_weak()         ? has_weak_float_
                           : has_chosen_float_) = true;
  }
  if (firmness > firmness_) {
    std::swap(dtype, dtype_);
    std::swap(firmness, firmness_);
  }
  if (firmness == firmness_) {
    dtype_ = firmness == kStrong ? promote_types(dtype, dtype_) : wider_dtype(dtype, dtype_);
  } else if (is_complex(dtype) && is_float(dtype_)) {
    dtype_ = complex_dtype(dtype_);
  } else if (rank_of(dtype) > rank_of(dtype_)) {
    // A strong array cannot say how wide a higher kind should be, so that takes the default.
    dtype_ = firmness_ != kStrong ? dtype
             : is_complex(dtype)  ? complex_dtype(float_dtype(dtype_))
             : is_float(dtype)    ? float_dtype(dtype_)
                                  : i32;
    firmness_ = kWeak;
  }
  return *this;
}

Array Promotion::convert(const Array& x, DType dtype) const {
  return is_single(dtype) && is_default() ? to_default(x, dtype) : promote_to(x, dtype);
}

void check_fits(ir::Scalar value, DType dtype) {
  if (!is_integer(value.dtype) || !is_integer(dtype)) return;
  const ir::Scalar converted = value.astype(dtype);
  if (converted.astype(value.dtype) != value || is_negative(converted) != is_negative(value)) {
    fail("{} does not fit in {}; use a wider dtype", format_as(value), format_as(dtype));
  }
}

void check_keeps_imaginary_parts(const ir::Type& type, DType dtype) {
  if (!is_complex(type.dtype) || is_complex(dtype) || dtype == bool_) return;
  fail("{} would lose its imaginary parts as {}; use real, imag or abs, or a complex dtype", type,
       dtype);
}

void check_real(const Array& x) {
  if (is_complex(x.dtype())) fail("takes real numbers, not {}; use real, imag or abs", x.type());
}

Array promote_to(const Array& x, DType dtype) {
  if (x.dtype() == dtype && !x.is_weak() && !is_default(x)) return x;
  if (is_single(x.dtype()) && is_double(dtype)) return strict::convert(widen(x), dtype);
  if (x.is_weak() && is_integer(x.dtype()) && is_integer(dtype) && !ir::covers(dtype, x.dtype())) {
    check_all_fit(x, dtype);
  }
  return as_chosen(strict::convert(x, dtype));
}

std::pair<Array, Array> promote_for_update(const Array& x, const Array& values) {
  const Promotion promotion = Promotion().add(x).add(values);
  check_keeps_imaginary_parts(values.type(), x.dtype());
  if (is_single(x.dtype()) && is_double(values.dtype()) && !values.is_weak()) {
    if (is_default(x)) return {widen(x), strict::convert(values, double_of(x.dtype()))};
    note_promotion();
  }
  if (!is_default(x) || !promotion.is_default())
    return {as_chosen(x), promote_to(values, x.dtype())};
  return {x, to_default(values, x.dtype())};
}

bool meets_integers(const Array& number, const Array& array) {
  return number.is_weak() && is_float(number.dtype()) && !is_default(number) && !array.is_weak() &&
         !is_float(array.dtype()) && float_dtype(array.dtype()) == f32;
}

DType float_dtype(DType dtype) {
  return is_inexact(dtype) ? dtype : itemsize(dtype) == 8 ? f64 : f32;
}

Array as_float(const Array& x) {
  if (is_inexact(x.dtype())) return x;
  return weak_like(float_dtype(x.dtype()) == f32 ? to_default(x) : strict::convert(x, f64), x);
}

Array as_complex(const Array& x) {
  const Array floats = as_float(x);
  return weak_like(Promotion().add(floats).convert(floats, complex_dtype(floats.dtype())), floats);
}

DType total_dtype(DType dtype, std::int64_t count) {
  if (dtype == bool_) return index_dtype(count);
  // A u64 would turn into f64 beside a signed integer.
  return is_inexact(dtype) || dtype == u64 ? dtype : i64;
}

DType accumulator_dtype(DType dtype) { return dtype == f16 || dtype == bf16 ? f32 : dtype; }

Array in_accumulator(const Array& x) { return strict::convert(x, accumulator_dtype(x.dtype())); }

}  // namespace detail
}  // namespace weft
