#include "weft/transforms/linear_solve.h"

#include "weft/transforms/staging/bind_solve.h"
#include "weft/transforms/staging/posed.h"

namespace weft::detail {
namespace {

/// A solver is the user's code, which may hand its operator arrays of other dtypes.
FlatFunction solving_with(const FlatSolver& solver, const FlatFunction& apply, const Arrays& like) {
  const FlatFunction converting = [&](std::span<const Array> v) {
    check_like("the solver", types_of(v), like);
    return apply(converted_like({v.begin(), v.end()}, like));
  };
  return [&solver, converting](std::span<const Array> b) {
    const Arrays x = solver(converting, b);
    check_like("the solver", types_of(x), b);
    return converted_like(x, b);
  };
}

}  // namespace

Arrays linear_solve_flat(const FlatFunction& apply, const Arrays& b, const FlatSolver& solve,
                         const FlatSolver& transposed_solve) {
  const Posed problem = posed_operator("the operator", apply, b, std::ssize(b));
  const FlatFunction& forward = problem.function;
  const FlatFunction backward = transpose_of_square(forward);
  const FlatFunction inverse = solving_with(solve, forward, problem.start);
  const FlatFunction transposed_inverse =
      transposed_solve ? solving_with(transposed_solve, backward, problem.start)
                       : transpose_of_square(inverse);
  return bind_linear_solve({inverse, forward, inverse, transposed_inverse}, problem.start);
}

}  // namespace weft::detail
