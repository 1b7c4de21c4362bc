// One step of a differential equation, by an explicit or an implicit method. Internal.
#pragma once

#include <functional>

#include "weft/library/solvers/vector.h"

namespace weft::detail::solving {

/// dy/dt.
using Field = std::function<Vector(const Vector& y, const Array& t)>;

struct Stepped {
  Vector y, error;
  /// The field at the new y, if the method starts from that.
  Vector slope;
};

/// A step of size 0 gives y back, and has the right derivative in that size.
struct Stepper {
  Stepped (*step)(const Field& f, const Vector& y, const Vector& slope, const Array& t,
                  const Array& size);
  /// The power of the size by which the error's estimate grows.
  int order;
  bool starts_from_slope;
};

/// Dormand and Prince's Runge-Kutta pair of orders 5 and 4.
extern const Stepper kDormandPrince;
/// Hairer and Wanner's RODAS, a Rosenbrock pair of orders 4 and 3. It is L-stable, and solves
/// linear systems with one matrix where other implicit methods iterate.
extern const Stepper kRodas;

}  // namespace weft::detail::solving
