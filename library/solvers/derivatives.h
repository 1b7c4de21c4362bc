// The derivatives that searches use, and those that their results get. Internal.
#pragma once

#include <functional>

#include "weft/library/solvers/krylov.h"

namespace weft::detail::solving {

struct DenseDerivative {
  Array value;
  /// The transposed Jacobian, with a row for each element of the argument.
  Array slopes;
};
/// Of a function between arrays of one axis. It uses forward mode, unless a `custom_vjp` is in it.
DenseDerivative dense_derivative(const std::function<Array(const Array&)>& f, const Array& x);
/// The same for the ravelled function, in the dtype of `x`.
DenseDerivative dense_derivative(const VectorFunction& f, const Vector& x);

/// A function's value at a point, and products with its Jacobian there.
struct Linearised {
  Vector value;
  VectorFunction times, transposed_times;
};
Linearised linearised(const VectorFunction& f, const Vector& x);

/// The value and the gradient of a function that gives one scalar.
std::pair<Array, Vector> value_and_slope(const VectorFunction& f, const Vector& x);

/// What holds at a solver's result, and how derivatives invert its Jacobian.
struct Condition {
  /// It is zero there, and gives a vector like the one that it takes.
  VectorFunction equation;
  /// Empty for a dense matrix.
  std::optional<Krylov> method;
};

/// The result of `search`, with the derivatives that the condition implies.
FlatSolution implicit_solution(const char* solver,
                               const std::function<Outcome(const Vector& start)>& search,
                               const RealProblem& problem, const Condition& condition,
                               const solvers::Options& options);

}  // namespace weft::detail::solving
