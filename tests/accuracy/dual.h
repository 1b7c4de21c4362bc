// The arithmetic of the references: long doubles that carry their slope in one direction.
#pragma once

#include <cmath>
#include <vector>

namespace weft::testing {

/// It has 11 more bits than f64, and so wide a range that no reference needs to scale.
using Real = long double;

struct Dual {
  Dual(Real number = 0, Real derivative = 0) : value(number), slope(derivative) {}

  friend Dual operator-(Dual a) { return {-a.value, -a.slope}; }
  friend Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
  friend Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
  friend Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, a.slope * b.value + a.value * b.slope};
  }
  friend Dual operator/(Dual a, Dual b) {
    const Real quotient = a.value / b.value;
    return {quotient, (a.slope - quotient * b.slope) / b.value};
  }
  friend bool operator<(Dual a, Dual b) { return a.value < b.value; }

  friend Dual abs(Dual a) { return a.value < 0 ? -a : a; }
  friend Dual sqrt(Dual a) { return {std::sqrt(a.value), a.slope / (2 * std::sqrt(a.value))}; }
  friend Dual exp(Dual a) { return {std::exp(a.value), a.slope * std::exp(a.value)}; }
  friend Dual log(Dual a) { return {std::log(a.value), a.slope / a.value}; }
  friend Dual log1p(Dual a) { return {std::log1p(a.value), a.slope / (1 + a.value)}; }
  friend Dual pow(Dual a, Real exponent) {
    const Real power = std::pow(a.value, exponent);
    return {power, a.slope == 0 ? 0 : a.slope * exponent * power / a.value};
  }

  Real value, slope;
};

using Duals = std::vector<Dual>;

}  // namespace weft::testing
