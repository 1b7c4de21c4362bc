#include "weft/ir/primitives/complex_math.h"

#include <limits>
#include <numbers>

#include "weft/ir/primitives/combiners.h"

namespace weft::ir {
namespace {

/// 1, or 1 / 2 if a sum of the parts could overflow.
double headroom(WideComplex z) {
  return std::abs(z.real()) >= 0x1p1023 || std::abs(z.imag()) >= 0x1p1023 ? 0.5 : 1;
}

}  // namespace

WideComplex complex_quotient(WideComplex a, WideComplex b) {
  if (b == 0.0) return a / b.real();
  const double scale = headroom(b) / headroom(a);
  a *= headroom(a);
  b *= headroom(b);
  if (std::abs(b.real()) < std::abs(b.imag())) {
    const double ratio = b.real() / b.imag();
    return WideComplex(a.real() * ratio + a.imag(), a.imag() * ratio - a.real()) /
           (b.imag() + b.real() * ratio) * scale;
  }
  const bool are_infinite = std::isinf(b.real()) && std::isinf(b.imag());
  const double ratio = are_infinite ? std::copysign(1, b.real() * b.imag()) : b.imag() / b.real();
  return WideComplex(a.real() + a.imag() * ratio, a.imag() - a.real() * ratio) /
         (b.real() + b.imag() * ratio) * scale;
}

WideComplex complex_power(WideComplex x, WideComplex y) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if (y == 0.0) return 1;
  if (x == 0.0) return y.real() > 0 ? 0 : WideComplex(kNan, kNan);
  return std::exp(Multiply{}(y, std::log(x)));
}

WideComplex complex_exp2(WideComplex z) {
  return WideComplex(std::exp(std::complex<long double>(z) * std::numbers::ln2_v<long double>));
}

WideComplex complex_expm1(WideComplex z) {
  const WideComplex power = std::exp(z);
  if (!(std::abs(z.real()) < 1)) return power - 1.0;
  const double sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * sine * sine, power.imag()};
}

WideComplex complex_log1p(WideComplex z) {
  const WideComplex logarithm = std::log(z + 1.0);
  const double x = z.real(), y = z.imag();
  if (!(std::abs(x) < 0.5 && std::abs(y) < 0.5)) return logarithm;
  return {std::log1p(x * (2 + x) + y * y) / 2, logarithm.imag()};
}

}  // namespace weft::ir
