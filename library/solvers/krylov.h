// Linear solvers that need only products with the operator. Internal.
#pragma once

#include "weft/library/solvers/convergence.h"

namespace weft::detail::solving {

enum class Krylov : bool { kConjugateGradients, kGmres };

struct LinearLimits : Limits {
  /// Whether a residual that is as small as rounding lets it be is enough too.
  bool allows_rounding;
};

/// Searches from 0 for the x with `apply(x) = b`.
Outcome solve_linear(Krylov method, const VectorFunction& apply, const Vector& b,
                     const LinearLimits& limits);

/// What `cg` and `gmres` do by default.
LinearLimits default_linear_limits(const Vector& b);

/// A solve for a derivative of `solver`, which throws if it does not converge and `must_converge`.
Vector solve_for_derivative(const char* solver, Krylov method, const VectorFunction& apply,
                            const Vector& b, const LinearLimits& limits, bool must_converge);

}  // namespace weft::detail::solving
