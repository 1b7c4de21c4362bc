// Functions of real numbers, rounding, and the tests for special values.
#include <limits>

#include "weft/core/ops/internal.h"

namespace weft {

using namespace detail;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Array real_function(const char* name, const ir::Op& op, const Operand& x) {
  return public_call(name, x.location(), [&] { return weak_like(bind_one(op, {as_float(x)}), x); });
}

Array rounding(const char* name, const ir::Op& op, const Operand& x) {
  return is_inexact(x.dtype()) ? real_function(name, op, x) : unborrowed(x);
}

/// `compute` on the operands as floats. It works in at least f32, and its result is rounded once.
template <class Compute>
Array real_function(const char* name, const Operand& x, const Operand& y, const Compute& compute) {
  return public_call(name, x.location(), [&] {
    const Promotion promotion(x, y);
    const DType dtype = float_dtype(promotion.dtype());
    const Array a = in_accumulator(promotion.convert(x, dtype));
    const Array b = in_accumulator(promotion.convert(y, dtype));
    return promotion.mark(strict::convert(compute(a, b), dtype));
  });
}

double greatest_finite(DType dtype) {
  if (dtype == f16) return 0x1.ffcp15;
  if (dtype == bf16) return 0x1.fep127;
  return dtype == f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

}  // namespace

Array floor(Operand x) { return rounding("floor", ir::kFloor, x); }
Array ceil(Operand x) { return rounding("ceil", ir::kCeil, x); }
Array trunc(Operand x) { return rounding("trunc", ir::kTrunc, x); }

Array round(Operand x) {
  return is_complex(x.dtype()) ? round(std::move(x), 0) : rounding("round", ir::kRound, x);
}

Array sqrt(Operand x) { return real_function("sqrt", ir::kSqrt, x); }
Array cbrt(Operand x) { return real_function("cbrt", ir::kCbrt, x); }
Array exp(Operand x) { return real_function("exp", ir::kExp, x); }
Array exp2(Operand x) { return real_function("exp2", ir::kExp2, x); }
Array expm1(Operand x) { return real_function("expm1", ir::kExpm1, x); }
Array log(Operand x) { return real_function("log", ir::kLog, x); }
Array log2(Operand x) { return real_function("log2", ir::kLog2, x); }
Array log10(Operand x) { return real_function("log10", ir::kLog10, x); }
Array log1p(Operand x) { return real_function("log1p", ir::kLog1p, x); }
Array sin(Operand x) { return real_function("sin", ir::kSin, x); }
Array cos(Operand x) { return real_function("cos", ir::kCos, x); }
Array tan(Operand x) { return real_function("tan", ir::kTan, x); }
Array asin(Operand x) { return real_function("asin", ir::kAsin, x); }
Array acos(Operand x) { return real_function("acos", ir::kAcos, x); }
Array atan(Operand x) { return real_function("atan", ir::kAtan, x); }
Array sinh(Operand x) { return real_function("sinh", ir::kSinh, x); }
Array cosh(Operand x) { return real_function("cosh", ir::kCosh, x); }
Array tanh(Operand x) { return real_function("tanh", ir::kTanh, x); }
Array asinh(Operand x) { return real_function("asinh", ir::kAsinh, x); }
Array acosh(Operand x) { return real_function("acosh", ir::kAcosh, x); }
Array atanh(Operand x) { return real_function("atanh", ir::kAtanh, x); }
Array erf(Operand x) { return real_function("erf", ir::kErf, x); }
Array erfc(Operand x) { return real_function("erfc", ir::kErfc, x); }
Array erfinv(Operand x) { return real_function("erfinv", ir::kErfinv, x); }
Array lgamma(Operand x) { return real_function("lgamma", ir::kLgamma, x); }
Array digamma(Operand x) { return real_function("digamma", ir::kPolygamma({0}), x); }

Array round(Operand x, int decimals) {
  return public_call("round", x.location(), [&]() -> Array {
    if (is_complex(x.dtype())) {
      return part_by_part(x, [&](const Array& part) { return round(part, decimals); });
    }
    if (decimals == 0 || (decimals > 0 && !is_float(x.dtype()))) return round(std::move(x));
    const Array wide = strict::convert(x, f64);
    const double scale = std::pow(10.0, std::min(std::abs(static_cast<double>(decimals)), 308.0));
    const Array rounded = decimals > 0 ? round(wide * scale) / scale : round(wide / scale) * scale;
    // A number that overflows when it is scaled has no digits that far down.
    const Array result = weak_like(where(isfinite(rounded), rounded, wide).astype(x.dtype()), x);
    if (!is_default(x)) return result;
    return made_by(result, std::array<Array, 1>{x}, [decimals](std::span<const Array> operands) {
      return Arrays{round(operands[0], decimals)};
    });
  });
}

Array rsqrt(Operand x) {
  return real_function("rsqrt", x, 1,
                       [](const Array& a, const Array& one) { return one / sqrt(a); });
}

Array atan2(Operand y, Operand x) {
  return real_function("atan2", y, x,
                       [](const Array& a, const Array& b) { return bind_one(ir::kAtan2, {a, b}); });
}

Array hypot(Operand x, Operand y) {
  return real_function("hypot", x, y,
                       [](const Array& a, const Array& b) { return bind_one(ir::kHypot, {a, b}); });
}

Array logaddexp(Operand x, Operand y) {
  return real_function("logaddexp", x, y, [](const Array& a, const Array& b) {
    // Unlike `maximum` and `abs`, a choice of one branch has the right derivatives where a == b.
    const Array in_order = a >= b;
    const Array greater = where(in_order, a, b), lesser = where(in_order, b, a);
    // Infinities are kept out of the subtractions, where WEFT_DEBUG_NANS would stop at them.
    const Array is_tie = a == b && isinf(a);
    const Array gap = where(is_tie, 0, lesser) - where(is_tie, 0, greater);
    const Array is_finite = isfinite(gap) && !is_tie;
    const auto finite = [&](const Array& v) { return where(is_finite, v, 0); };
    // `exp` magnifies the rounding of a wide gap, so what that lost is put back.
    const Array lost = strict::stop_gradient((finite(lesser) - finite(gap)) - finite(greater));
    const Array ratio = exp(gap);
    return greater + log1p(ratio + ratio * where(abs(lost) < 1e-3, lost, 0));
  });
}

Array copysign(Operand x, Operand y) {
  // Halves stay halves, as a GPU's conversion would lose the sign of a NaN.
  return public_call("copysign", x.location(), [&] {
    const Promotion promotion(x, y);
    const DType dtype = float_dtype(promotion.dtype());
    const Array a = promotion.convert(x, dtype), b = promotion.convert(y, dtype);
    return promotion.mark(where(signbit(a) == signbit(b), a, -a));
  });
}

Array isnan(Operand x) {
  return public_call("isnan", x.location(), [&] { return bind_one(ir::kNotEqual, {x, x}); });
}

Array isinf(Operand x) {
  return public_call("isinf", x.location(), [&] {
    if (is_complex(x.dtype())) return isinf(real(x)) || isinf(imag(x));
    return is_float(x.dtype()) ? abs(x) == kInfinity : zeros_like(x, bool_);
  });
}

Array isfinite(Operand x) {
  return public_call("isfinite", x.location(), [&] {
    if (is_complex(x.dtype())) return isfinite(real(x)) && isfinite(imag(x));
    return is_float(x.dtype()) ? abs(x) < kInfinity : ones_like(x, bool_);
  });
}

Array signbit(Operand x) {
  return public_call("signbit", x.location(), [&]() -> Array {
    if (!is_float(x.dtype())) return x < 0;
    const int bytes = itemsize(x.dtype());
    return strict::bitcast(strict::stop_gradient(x), bytes == 2 ? i16 : bytes == 4 ? i32 : i64) < 0;
  });
}

Array nan_to_num(Operand x) { return nan_to_num(std::move(x), {}); }

Array nan_to_num(Operand x, const NanToNumOptions& options) {
  return public_call("nan_to_num", x.location(), [&]() -> Array {
    if (is_complex(x.dtype())) {
      return part_by_part(x, [&](const Array& part) { return nan_to_num(part, options); });
    }
    if (!is_float(x.dtype())) return unborrowed(std::move(x));
    const double greatest = greatest_finite(x.dtype());
    Array result = where(isnan(x), options.nan, x);
    result = where(x == kInfinity, options.posinf.value_or(greatest), result);
    result = where(x == -kInfinity, options.neginf.value_or(-greatest), result);
    if (!is_default(x)) return result;
    // What is infinite in f32 may not be in f64.
    return made_by(result, std::array<Array, 1>{x}, [options](std::span<const Array> wide) {
      return Arrays{nan_to_num(wide[0], options)};
    });
  });
}

Array isclose(Operand x, Operand y, const CloseOptions& options) {
  return public_call("isclose", x.location(), [&]() -> Array {
    // In f64, integers keep more digits and the tolerances do not underflow.
    const DType common = Promotion(x, y).dtype();
    const auto in_f64 = [&](const Array& operand) {
      const bool are_floats = is_inexact(x.dtype()) && is_inexact(y.dtype());
      return strict::convert(are_floats ? operand.astype(common) : operand, double_of(common));
    };
    broadcast_shape(x.type(), y.type());
    const Array a = in_f64(x), b = in_f64(y);
    const Array is_near = abs(a - b) <= options.atol + options.rtol * abs(b);
    const Array close = a == b || (is_near && isfinite(b));
    return options.equal_nan ? close || (isnan(a) && isnan(b)) : close;
  });
}

bool allclose(Operand x, Operand y, const CloseOptions& options) {
  return public_call("allclose", x.location(), [&] {
    return all(isclose(std::move(x), std::move(y), options)).item<bool>();
  });
}

bool array_equal(Operand x, Operand y) {
  return public_call("array_equal", x.location(),
                     [&] { return x.shape() == y.shape() && all(x == y).item<bool>(); });
}

}  // namespace weft
