// Arithmetic, logic and bits.
#include <cmath>
#include <cstdlib>
#include <optional>

#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"

namespace weft {

using namespace detail;

namespace {

/// Beyond this, the rounding errors of multiplications outgrow those of the `pow` primitive.
constexpr std::int64_t kMaxMultipliedExponent = 16;

using BinaryOperation = Array (*)(Operand, Operand);

/// Makes the whole `operation` one step of the recipe of its result, so that the choices inside it
/// are made again in f64.
Array as_one_step(BinaryOperation operation, Array result, const Array& x, const Array& y) {
  return made_by(std::move(result), std::array{x, y}, [operation](std::span<const Array> wide) {
    return Arrays{operation(wide[0].astype(f64), wide[1].astype(f64))};
  });
}

/// The two operands of an operation, in one dtype.
class Promoted {
 public:
  /// `adjust` turns the common dtype into the one that the operation works in.
  Promoted(const Operand& left, const Operand& right, DType (*adjust)(DType) = nullptr)
      : promotion_(left, right), operands_(converted(left, right, adjust)) {}

  const Array& x() const { return operands_[0]; }
  const Array& y() const { return operands_[1]; }
  DType dtype() const { return x().dtype(); }

  Array result(Array value) const { return promotion_.mark(std::move(value)); }
  /// The same for an operation that chooses between results.
  Array result_of(BinaryOperation operation, Array value) const {
    return result(is_default(value) ? as_one_step(operation, std::move(value), x(), y()) : value);
  }
  Array apply(const ir::Primitive& primitive) const { return result(test(primitive)); }
  /// For a primitive that gives bools, which are never weak.
  Array test(const ir::Primitive& primitive) const { return bind_one(primitive, operands_); }

 private:
  std::array<Array, 2> converted(const Array& left, const Array& right,
                                 DType (*adjust)(DType)) const {
    if (left.shape() != right.shape()) broadcast_shape(left.type(), right.type());
    const DType common = adjust ? adjust(promotion_.dtype()) : promotion_.dtype();
    return {promotion_.convert(left, common), promotion_.convert(right, common)};
  }

  Promotion promotion_;
  std::array<Array, 2> operands_;
};

DType numeric_dtype(DType dtype) { return dtype == bool_ ? i32 : dtype; }

DType bits_dtype(DType dtype) {
  if (is_inexact(dtype))
    fail("takes integers or bools, not {}; use astype or bitcast", format_as(dtype));
  return dtype;
}

DType shift_dtype(DType dtype) { return numeric_dtype(bits_dtype(dtype)); }
DType truth_dtype(DType /*dtype*/) { return bool_; }

/// Whether f32 would round 32-bit integers before a weak float of at least `least` cancels their
/// leading digits, as in `seconds - 1.7e9`.
bool would_cancel(const Array& x, const Array& y, double least) {
  if (x.is_weak() == y.is_weak()) return false;
  const Array &number = x.is_weak() ? x : y, &array = x.is_weak() ? y : x;
  if (!meets_integers(number, array) || itemsize(array.dtype()) < 4) return false;
  const ir::Scalar* literal = literal_value(number);
  return !literal || std::abs(literal->as<double>()) >= least;
}

/// A smaller term cannot cancel much of an integer that f32 rounds.
constexpr double kLeastCancellingTerm = 0x1p22;

/// The f32 result of an operation that is done in f64.
Array rounded_once(const char* name, BinaryOperation operation, const Operand& x,
                   const Operand& y) {
  return public_call(name, x.location(), [&] {
    const Promotion promotion(x, y);
    const Array result = operation(strict::convert(x, f64), strict::convert(y, f64)).astype(f32);
    return promotion.mark(promotion.is_default() ? as_one_step(operation, result, x, y) : result);
  });
}

Array unary(const char* name, const ir::Primitive& primitive, const Operand& x) {
  return public_call(name, x.location(), [&] { return weak_like(bind_one(primitive, {x}), x); });
}

Array binary(const char* name, const ir::Primitive& primitive, const Operand& x, const Operand& y,
             DType (*adjust)(DType) = nullptr) {
  return public_call(name, x.location(), [&] { return Promoted(x, y, adjust).apply(primitive); });
}

Array logical(const char* name, const ir::Primitive& primitive, const Operand& x,
              const Operand& y) {
  return public_call(name, x.location(),
                     [&] { return Promoted(x, y, truth_dtype).test(primitive); });
}

/// Where truncating division left a remainder that rounding down would not have.
Array rounded_up(const Array& truncated_remainder, const Array& y) {
  return truncated_remainder != 0 && (truncated_remainder < 0) != (y < 0);
}

/// As in NumPy, an integer modulo 0 is 0.
Array modulus(const Array& y) { return is_float(y.dtype()) ? y : where(y == 0, 1, y); }

/// `x`, with the sign of `y` where it is a zero. Only -0 + -0 and -0 - 0 are -0.
Array with_zeros_signed_as(const Array& x, const Array& y) {
  return is_float(x.dtype()) ? where(y < 0, -(0 - x), x + 0) : x;
}

/// floor(x / y) can be one too great, when the division rounds up to a whole number.
Array floored_quotient(const Array& x, const Array& y) {
  const Array rest = bind_one(ir::kRem, {x, y});
  // A division by 0 leaves NaN as the rest, but its quotient is infinite.
  const Array truncated = round(where(y == 0, x, x - rest) / y);
  const Array size = abs(where(rounded_up(rest, y), truncated - 1, truncated));
  return where(signbit(x) == signbit(y), size, -size);
}

Array multiply_repeatedly(const Array& x, std::uint64_t count) {
  if (count == 0) return ones_like(x);
  if (count == 1) return x;
  const Array half = multiply_repeatedly(x, count / 2);
  return count % 2 == 0 ? half * half : half * half * x;
}

/// 1 / x^count rounds least, but the product may leave the range, and the slope goes through its
/// square. (1 / x)^count does neither.
Array inverse_power(const Array& x, std::uint64_t count) {
  if (count == 1) return 1 / x;
  return as_one_operation(x, [count](const Array& base) {
    const Array smooth = multiply_repeatedly(1 / base, count);
    const Array product = multiply_repeatedly(strict::stop_gradient(base), count);
    return with_slopes_of(smooth, where(product == 0 || isinf(product), smooth, 1 / product));
  });
}

Array constant_power(const Array& x, std::int64_t exponent) {
  if (exponent < 0 && !is_inexact(x.dtype())) {
    fail("cannot raise {} to the negative power {}; convert it to a float first",
         format_as(x.type()), exponent);
  }
  const Array base = in_accumulator(x);
  return strict::convert(
      exponent < 0 ? inverse_power(base, -exponent) : multiply_repeatedly(base, exponent),
      x.dtype());
}

/// An integer exponent cannot vary smoothly, so x^0 is a constant even at x = 0. And it must keep
/// its parity, which a narrow float would round away.
Array float_to_integer_power(const Array& x, const Array& exponent) {
  const Array base = where(exponent == 0, 1, as_chosen(x));
  const DType exact = promote_types(x.dtype(), itemsize(exponent.dtype()) < 4 ? f32 : f64);
  const Array power =
      bind_one(ir::kPow, {strict::convert(base, exact), strict::convert(exponent, exact)})
          .astype(x.dtype());
  if (!is_default(x)) return power;
  return made_by(power, std::array{x, exponent}, [](std::span<const Array> wide) {
    return Arrays{float_to_integer_power(wide[0], wide[1])};
  });
}

/// Squares and multiplies once for each bit of the exponent.
Array integer_power(const Array& x, const Array& exponent) {
  Array result = where((exponent & 1) != 0, x, 1), square = x;
  for (int bit = 1; bit < 8 * itemsize(x.dtype()); ++bit) {
    square *= square;
    result = where(((exponent >> bit) & 1) != 0, result * square, result);
  }
  // A negative power is a fraction, which truncates to 0, unless the base is 1 or -1.
  return where(exponent < 0 && abs(x) != 1, 0, result);
}

/// The exponent, if multiplications should stand in for it.
std::optional<std::int64_t> multiplied_exponent(const Operand& y, DType dtype) {
  if (!detail::is_bare_number(y) || is_complex(y.dtype())) return {};
  const auto exponent = literal_value(y)->as<double>();
  if (is_float(y.dtype())) return exponent == 2 ? std::optional(2) : std::nullopt;
  const double limit = is_inexact(dtype) ? kMaxMultipliedExponent : 0x1p53;
  if (std::abs(exponent) >= limit + 1) return {};
  return static_cast<std::int64_t>(exponent);
}

Array complex_magnitude(const Array& z) {
  const Array real_part = real(z);
  return hypot(real_part, imag(z));
}

Array complex_sign(const Array& z) {
  // Halved, a finite number has a finite magnitude.
  const Array factor = where(isinf(abs(z)), 0.5, ones_like(real(z)));
  const Array scaled = part_by_part(z, [&](const Array& part) { return part * factor; });
  const Array size = where(z == 0, 1, abs(scaled));
  return part_by_part(
      scaled, [&](const Array& part) { return where(isinf(part), sign(part), part / size); });
}

}  // namespace

Array add(Operand x, Operand y) {
  if (would_cancel(x, y, kLeastCancellingTerm)) return rounded_once("add", add, x, y);
  return public_call("add", x.location(), [&] {
    const Promoted both(x, y);
    return both.apply(both.dtype() == bool_ ? ir::kOr : ir::kAdd);
  });
}

Array subtract(Operand x, Operand y) {
  if (would_cancel(x, y, kLeastCancellingTerm)) return rounded_once("subtract", subtract, x, y);
  return public_call("subtract", x.location(), [&] {
    const Promoted both(x, y);
    if (both.dtype() == bool_)
      fail("bools have no subtraction; use ^, or convert them with astype");
    return both.apply(ir::kSub);
  });
}

Array multiply(Operand x, Operand y) {
  return public_call("multiply", x.location(), [&] {
    const Promoted both(x, y);
    return both.apply(both.dtype() == bool_ ? ir::kAnd : ir::kMul);
  });
}

Array divide(Operand x, Operand y) { return binary("divide", ir::kDiv, x, y, float_dtype); }
Array maximum(Operand x, Operand y) { return binary("maximum", ir::kMax, x, y); }
Array minimum(Operand x, Operand y) { return binary("minimum", ir::kMin, x, y); }

Array floor_divide(Operand x, Operand y) {
  if (would_cancel(x, y, 0)) return rounded_once("floor_divide", floor_divide, x, y);
  return public_call("floor_divide", x.location(), [&]() -> Array {
    const Promoted both(x, y, numeric_dtype);
    if (is_unsigned_integer(both.dtype())) return both.apply(ir::kDiv);
    if (is_float(both.dtype())) {
      const Array quotient = floored_quotient(in_accumulator(both.x()), in_accumulator(both.y()));
      return both.result_of(floor_divide, strict::convert(quotient, both.dtype()));
    }
    const Array rest = both.apply(ir::kRem), quotient = both.apply(ir::kDiv);
    return both.result(
        where(rest != 0 && sign(both.x()) != sign(both.y()), quotient - 1, quotient));
  });
}

Array fmod(Operand x, Operand y) {
  if (would_cancel(x, y, 0)) return rounded_once("fmod", fmod, x, y);
  return public_call("fmod", x.location(), [&] {
    const Promoted both(x, y, numeric_dtype);
    return both.result(bind_one(ir::kRem, {both.x(), modulus(both.y())}));
  });
}

Array remainder(Operand x, Operand y) {
  if (would_cancel(x, y, 0)) return rounded_once("remainder", remainder, x, y);
  return public_call("remainder", x.location(), [&]() -> Array {
    const Promoted both(x, y, numeric_dtype);
    const Array divisor = modulus(both.y());
    const Array rest = bind_one(ir::kRem, {both.x(), divisor});
    if (is_unsigned_integer(both.dtype())) return both.result(rest);
    return both.result_of(remainder, where(rounded_up(rest, divisor), rest + divisor,
                                           with_zeros_signed_as(rest, divisor)));
  });
}

Array pow(Operand x, Operand y) {
  return public_call("pow", x.location(), [&]() -> Array {
    const Promoted both(x, y, numeric_dtype);
    if (const std::optional<std::int64_t> exponent = multiplied_exponent(y, both.dtype())) {
      return both.result(constant_power(both.x(), *exponent));
    }
    if (!is_inexact(both.dtype())) return both.result(integer_power(both.x(), both.y()));
    if (is_inexact(y.dtype())) return both.apply(ir::kPow);
    return both.result(float_to_integer_power(both.x(), y));
  });
}

Array power(Operand x, Operand y) { return pow(std::move(x), std::move(y)); }

Array negative(Operand x) {
  return public_call("negative", x.location(), [&] {
    if (x.dtype() == bool_) fail("bools have no sign; use ! or ~, or convert them with astype");
    return unary("negative", ir::kNeg, x);
  });
}

Array abs(Operand x) {
  if (is_complex(x.dtype())) {
    return public_call("abs", x.location(), [&] { return complex_magnitude(x); });
  }
  return x.dtype() == bool_ ? unborrowed(std::move(x)) : unary("abs", ir::kAbs, x);
}
Array sign(Operand x) {
  if (is_complex(x.dtype())) {
    return public_call("sign", x.location(), [&] { return complex_sign(x); });
  }
  return x.dtype() == bool_ ? unborrowed(std::move(x)) : unary("sign", ir::kSign, x);
}
Array square(Operand x) { return binary("square", ir::kMul, x, x, numeric_dtype); }

Array reciprocal(Operand x) {
  return public_call("reciprocal", x.location(), [&] { return 1 / Array(std::move(x)); });
}

Array clip(Operand x, Operand low, Operand high) {
  return public_call("clip", x.location(), [&] {
    return minimum(maximum(std::move(x), std::move(low)), std::move(high));
  });
}

Array clip(Operand x, Operand low, None /*high*/) { return binary("clip", ir::kMax, x, low); }
Array clip(Operand x, None /*low*/, Operand high) { return binary("clip", ir::kMin, x, high); }

Array where(Operand condition, Operand on_true, Operand on_false) {
  return public_call("where", condition.location(), [&] {
    const Promoted both(on_true, on_false);
    return both.result(strict::select(strict::convert(condition, bool_), both.x(), both.y()));
  });
}

Array logical_not(Operand x) {
  return public_call("logical_not", x.location(),
                     [&] { return bind_one(ir::kNot, {strict::convert(x, bool_)}); });
}

Array logical_and(Operand x, Operand y) { return logical("logical_and", ir::kAnd, x, y); }
Array logical_or(Operand x, Operand y) { return logical("logical_or", ir::kOr, x, y); }
Array logical_xor(Operand x, Operand y) { return logical("logical_xor", ir::kXor, x, y); }

Array bitwise_not(Operand x) {
  return public_call("bitwise_not", x.location(), [&] {
    bits_dtype(x.dtype());
    return unary("bitwise_not", ir::kNot, x);
  });
}

Array bitwise_and(Operand x, Operand y) {
  return binary("bitwise_and", ir::kAnd, x, y, bits_dtype);
}
Array bitwise_or(Operand x, Operand y) { return binary("bitwise_or", ir::kOr, x, y, bits_dtype); }
Array bitwise_xor(Operand x, Operand y) {
  return binary("bitwise_xor", ir::kXor, x, y, bits_dtype);
}
Array left_shift(Operand x, Operand count) {
  return binary("left_shift", ir::kShiftLeft, x, count, shift_dtype);
}
Array right_shift(Operand x, Operand count) {
  return binary("right_shift", ir::kShiftRight, x, count, shift_dtype);
}

Array bitcast(Operand x, DType dtype) {
  return public_call("bitcast", x.location(),
                     [&] { return unborrowed(as_chosen(strict::bitcast(x, dtype))); });
}

}  // namespace weft
