// The hyperbolic tangent and the inverse functions follow Kahan, "Branch cuts for complex
// elementary functions". Code has no branches, so each formula computes all cases and chooses.
#include "weft/lowering/passes/complex/functions.h"

#include <limits>
#include <numbers>

#include "weft/base/fail.h"
#include "weft/ir/rule_table.h"
#include "weft/lowering/passes/float_formulas.h"

namespace weft::lowering {
namespace {

using std::numbers::ln2, std::numbers::pi;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
/// Beside this, 1 is lost even in f64. Its square is in range even in f32.
constexpr double kHuge = 0x1p60;

Symbol is(Symbol x, auto y) { return x.equals(y); }
Symbol is_zero(Parts z) { return is(z.re, 0) & is(z.im, 0); }
Symbol has_part_above(Parts z, double limit) { return (abs(z.re) > limit) | (abs(z.im) > limit); }
/// Whether a sum of its parts could overflow.
Symbol is_near_overflow(Parts z) { return has_part_above(z, by_dtype(z.re, 0x1p126, 0x1p1022)); }

// Quotients and roots.

/// Smith's method. It divides by the greater part of `b`, which a quarter turn makes the real one.
Parts quotient(Parts a, Parts b) {
  const auto headroom = [](Parts z) {
    return number_if(is_near_overflow(z), 0.5, z.re.constant(1));
  };
  const Symbol room_a = headroom(a), room_b = headroom(b);
  const Symbol turns = abs(b.re) < abs(b.im), by_zero = is_zero(b);
  const auto [p, q] = choice(turns, a.over_i(), a).scaled(room_a);
  const auto [c, d] = choice(turns, b.over_i(), b).scaled(room_b);
  const Symbol ratio = choice(is_infinite(c) & is_infinite(d), sign_of(c) * sign_of(d), d / c);
  const Parts numerator = choice(by_zero, Parts{p, q}, Parts{p + q * ratio, q - p * ratio});
  const Symbol divisor = choice(by_zero, c, c + d * ratio), scale = room_b / room_a;
  return numerator.each([&](Symbol part) { return part / divisor * scale; });
}

Parts sqrt(Parts z) {
  const auto [x, y] = z;
  const Symbol is_large = is_near_overflow(z);
  const Symbol is_tiny = !has_part_above(z, by_dtype(x, 0x1p-100, 0x1p-1000));
  const auto by_size = [&](double large, double tiny) {
    return number_if(is_large, large, number_if(is_tiny, tiny, x.constant(1)));
  };
  const Parts w = z.scaled(by_size(0x1p-2, 0x1p80));
  const Symbol mean = (abs(w.re) + w.re.apply(ir::kHypot, w.im)) * 0.5;
  const Symbol greater = mean.apply(ir::kSqrt) * by_size(2, 0x1p-40);
  const Symbol lesser = number_if(is(greater, 0), 0, abs(y) / (greater * 2));
  const Parts root = choice(x < 0, Parts{lesser, greater}, Parts{greater, lesser});
  return choice(is_infinite(y), Parts{abs(y), y}, Parts{root.re, copysign(root.im, y)});
}

// Exponentials.

/// cos(y) + i sin(y), to be multiplied by a function of `x`. An infinity stays one at any angle.
Parts direction(Symbol x, Symbol y) {
  return {number_if(is_infinite(x) & !is_finite(y), 1, y.apply(ir::kCos)), y.apply(ir::kSin)};
}

/// A product in which 0 outweighs infinity and NaN.
Symbol times(Symbol a, Symbol b) {
  return choice(is(a, 0) | is(b, 0), sign_of(a) * sign_of(b) * 0, a * b);
}

/// From here on, a power may overflow where its product with a sine does not.
Symbol is_large_exponent(Symbol x) { return x > by_dtype(x, 80, 700); }

/// `power` of x, turned by an angle.
Parts polar(const ir::Primitive& power, Symbol x, Symbol angle) {
  const Symbol in_halves = is_large_exponent(x);
  const Symbol size = choice(in_halves, x * 0.5, x).apply(power);
  const Symbol again = choice(in_halves, size, x.constant(1));
  const auto [cosine, sine] = direction(x, angle);
  const Symbol is_on_axis = is(angle, 0);
  const Symbol im = number_if(is(x, -kInfinity) & is_nan(sine), 0, size * sine * again);
  return {size * cosine * again, choice(is_on_axis, angle, im)};
}

Parts exp(Parts z) { return polar(ir::kExp, z.re, z.im); }
Parts exp2(Parts z) { return polar(ir::kExp2, z.re, z.im * ln2); }

Parts expm1(Parts z) {
  const Parts power = exp(z);
  const Symbol sine = (z.im * 0.5).apply(ir::kSin);
  const Symbol near_zero = z.re.apply(ir::kExpm1) * z.im.apply(ir::kCos) - sine * sine * 2;
  return {choice(abs(z.re) < 1, near_zero, power.re - 1), power.im};
}

/// cosh(x) cos(y) + i sinh(x) sin(y), or with the two functions of x the other way round.
Parts hyperbolic(const ir::Primitive& in_real, const ir::Primitive& in_imag, Parts z) {
  const Symbol x = z.re, is_large = is_large_exponent(abs(x));
  const Symbol root = choice(is_large, (abs(x) * 0.5).apply(ir::kExp), x.constant(1));
  const auto part = [&](const ir::Primitive& function, Symbol factor) {
    const Symbol half = &function == &ir::kSinh ? copysign(root * 0.5, x) : root * 0.5;
    return times(times(choice(is_large, half, x.apply(function)), factor), root);
  };
  const auto [cosine, sine] = direction(x, z.im);
  return {part(in_real, cosine), part(in_imag, sine)};
}

Parts cosh(Parts z) { return hyperbolic(ir::kCosh, ir::kSinh, z); }
Parts sinh(Parts z) { return hyperbolic(ir::kSinh, ir::kCosh, z); }

Parts tanh(Parts z) {
  const auto [x, y] = z;
  const Symbol t = y.apply(ir::kTan), s = x.apply(ir::kSinh), beta = t * t + 1;
  const Symbol divisor = beta * s * s + 1;
  const Parts near{beta * (s * s + 1).apply(ir::kSqrt) * s / divisor, t / divisor};
  const Symbol tail = t / beta * 4 * (abs(x) * -2).apply(ir::kExp);
  const Parts far{number_if(is_nan(t) & is_finite(x), kNan, sign_of(x)),
                  number_if(is_nan(t) & is_infinite(x), 0, tail)};
  const Parts w = choice(abs(x) > by_dtype(x, 11, 22), far, near);
  return {choice(is(x, 0), x, w.re), choice(is(y, 0), y, w.im)};
}

// Logarithms.

Symbol log_of_magnitude(Parts z) {
  const Symbol a = abs(z.re).apply(ir::kMax, abs(z.im)), b = abs(z.re).apply(ir::kMin, abs(z.im));
  const Symbol is_near_one = (a > 0.5) & (a < 2), ratio = number_if(is(a, b), 1, b / a);
  const Symbol excess = choice(is_near_one, (a - 1) * (a + 1) + b * b, ratio * ratio);
  const Symbol sum = number_if(is_near_one, 0, a.apply(ir::kLog)) + excess.apply(ir::kLog1p) * 0.5;
  return number_if(is_infinite(z.re) | is_infinite(z.im), kInfinity, sum);
}

Parts log(Parts z) { return {log_of_magnitude(z), z.im.apply(ir::kAtan2, z.re)}; }

Parts log1p(Parts z) {
  const auto [x, y] = z;
  const Parts plain = log({x + 1, y});
  const Symbol near_zero = (x * (x + 2) + y * y).apply(ir::kLog1p) * 0.5;
  return {choice((abs(x) < 0.5) & (abs(y) < 0.5), near_zero, plain.re), plain.im};
}

/// `exp` magnifies the rounding of a logarithm, so that is taken in f64.
Parts power(Parts x, Parts y) {
  const Parts w = exp(y.convert(f64) * log(x.convert(f64))).convert(x.re.type().dtype);
  const Symbol of_zero = number_if(y.re > 0, 0, y.re.constant(kNan));
  return choice(is_zero(y), Parts{y.re.constant(1), y.re.constant(0)},
                choice(is_zero(x), Parts{of_zero, of_zero}, w));
}

// Inverse functions.

/// What asin and acos share. Their imaginary parts differ only in sign.
struct Arc {
  explicit Arc(Parts z)
      : below(sqrt({-z.re + 1, -z.im})),
        above(sqrt({z.re + 1, z.im})),
        is_huge(has_part_above(z, kHuge)) {
    const Symbol near = (below.re * above.im - below.im * above.re).apply(ir::kAsinh);
    height = copysign(choice(is_huge, log_of_magnitude(z) + ln2, near), z.im);
  }

  Parts below, above;
  Symbol is_huge, height = {};
};

Parts asin(Parts z) {
  const Arc arc(z);
  const Symbol run = choice(arc.is_huge, abs(z.im), (arc.below * arc.above).re);
  return {choice(is(z.re, 0), z.re, z.re.apply(ir::kAtan2, run)), arc.height};
}

Parts acos(Parts z) {
  const Arc arc(z);
  const Symbol angle = choice(arc.is_huge, abs(z.im).apply(ir::kAtan2, z.re),
                              arc.below.re.apply(ir::kAtan2, arc.above.re) * 2);
  return {number_if(is(z.re, 0), pi / 2, angle), -arc.height};
}

Parts acosh(Parts z) {
  const Parts w = acos(z);
  return {abs(w.im), copysign(w.re, z.im)};
}

Parts atanh(Parts z) {
  const Symbol x = abs(z.re), y = z.im, gap = -x + 1;
  const Symbol plain = (x * 4 / (gap * gap + y * y)).apply(ir::kLog1p) * 0.25;
  const Symbol at_pole = (abs(y).apply(ir::kLog) - ln2) * -0.5;
  const Parts near{choice(is(x, 1) & (abs(y) < 0x1p-30), at_pole, plain),
                   (y * 2).apply(ir::kAtan2, gap * (x + 1) - y * y) * 0.5};
  const Symbol size = x.apply(ir::kHypot, y);
  const Parts far{number_if(is_infinite(size), 0, x / size / size),
                  number_if(is_nan(y) | is_nan(size), kNan, copysign(x.constant(pi / 2), y))};
  const Parts w = choice(has_part_above(z, kHuge), far, near);
  return {copysign(number_if(is(x, 0), 0, w.re), z.re), w.im};
}

/// From a hyperbolic function to a circular one, or back.
template <Parts (*kOdd)(Parts)>
Parts mirrored(Parts z) {
  return kOdd(z.swapped()).swapped();
}

}  // namespace

Parts complex_function(const ir::Primitive& primitive, std::span<const Parts> operands) {
  if (&primitive == &ir::kMul) return operands[0] * operands[1];
  if (&primitive == &ir::kDiv) return quotient(operands[0], operands[1]);
  if (&primitive == &ir::kPow) return power(operands[0], operands[1]);
  static const auto& functions = *new ir::RuleTable<Parts (*)(Parts)>{
      {ir::kSqrt, sqrt},
      {ir::kExp, exp},
      {ir::kExp2, exp2},
      {ir::kExpm1, expm1},
      {ir::kLog, log},
      {ir::kLog2, [](Parts z) { return log(z).scaled(std::numbers::log2e); }},
      {ir::kLog10, [](Parts z) { return log(z).scaled(std::numbers::log10e); }},
      {ir::kLog1p, log1p},
      {ir::kSinh, sinh},
      {ir::kCosh, cosh},
      {ir::kTanh, tanh},
      {ir::kSin, mirrored<sinh>},
      {ir::kCos, [](Parts z) { return cosh(z.times_i()); }},
      {ir::kTan, mirrored<tanh>},
      {ir::kAsin, asin},
      {ir::kAcos, acos},
      {ir::kAtan, mirrored<atanh>},
      {ir::kAsinh, mirrored<asin>},
      {ir::kAcosh, acosh},
      {ir::kAtanh, atanh},
  };
  const auto* function = functions.find(primitive);
  detail::invariant(function != nullptr, "each function of complex numbers has a formula");
  return (*function)(operands[0]);
}

}  // namespace weft::lowering
