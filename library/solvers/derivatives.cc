#include "weft/library/solvers/derivatives.h"

#include <utility>

#include "weft/ir/analysis/motion.h"
#include "weft/ir/wrappers.h"
#include "weft/library/linalg.h"
#include "weft/transforms/grad.h"
#include "weft/transforms/linear.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/staging/bind_solve.h"

namespace weft::detail::solving {
namespace {

/// `f` of each row of the identity matrix.
std::vector<Batched> on_basis(const FlatFunction& f, const Array& like) {
  return batch_flat(f, one_mapped(eye(like.size(), like.dtype())), {like.size(), ""});
}

Arrays by_forward_mode(const FlatFunction& f, const Array& x) {
  const auto push = [&](std::span<const Array> tangent) {
    const auto [value, slope] = jvp_flat(f, {{x, tangent[0]}})[0];
    return Arrays{value, or_zeros(slope, value.type())};
  };
  const std::vector<Batched> both = on_basis(push, x);
  return {both[0].mapped ? both[0].value[0] : both[0].value, with_batch_axis(both[1], x.size())};
}

DenseDerivative by_reverse_mode(const FlatFunction& f, const Array& x) {
  const auto [values, map] = LinearMap::derivative(f, {&x, 1});
  const auto rows = on_basis(std::bind_front(&LinearMap::transpose, map), values[0]);
  return {values[0], with_batch_axis(rows[0], values[0].size()).T()};
}

Vector solve_densely(const VectorFunction& f, const Vector& x, const Vector& b,
                     bool is_transposed) {
  const Array slopes = dense_derivative(f, x).slopes;
  return unravelled(linalg::solve(is_transposed ? slopes : slopes.T(), ravelled(b, b.dtype())), b);
}

}  // namespace

DenseDerivative dense_derivative(const std::function<Array(const Array&)>& f, const Array& x) {
  const FlatFunction flat = [&](std::span<const Array> at) { return Arrays{f(at[0])}; };
  const Traced forward =
      trace(current_site().operation,
            [&](std::span<const Array>) { return by_forward_mode(flat, x); }, {});
  if (ir::any_op(forward.program, [](const ir::Op& op) { return op.is(ir::kCustomLinear); })) {
    return by_reverse_mode(flat, x);
  }
  const Arrays both = eval(forward.program, forward.captured);
  return {both[0], both[1]};
}

DenseDerivative dense_derivative(const VectorFunction& f, const Vector& x) {
  return dense_derivative(
      [&](const Array& flat) { return ravelled(f(unravelled(flat, x)), x.dtype()); },
      ravelled(x, x.dtype()));
}

Linearised linearised(const VectorFunction& f, const Vector& x) {
  auto [values, map] = LinearMap::derivative(on_arrays(f), x.leaves);
  return {{std::move(values)},
          on_vectors(std::bind_front(&LinearMap::apply, map)),
          on_vectors(std::bind_front(&LinearMap::transpose, map))};
}

std::pair<Array, Vector> value_and_slope(const VectorFunction& f, const Vector& x) {
  const Linearised at = linearised(f, x);
  const Array& value = at.value.leaves[0];
  return {strict::convert(value, f64), at.transposed_times({{scalar_of(1, value.dtype())}})};
}

FlatSolution implicit_solution(const char* solver,
                               const std::function<Outcome(const Vector& start)>& search,
                               const RealProblem& problem, const Condition& condition,
                               const solvers::Options& options) {
  const Vector start{problem.start};
  if (start.size() == 0) return solution_from(solver, problem, solved_at_once(start), options);
  const std::int64_t unknowns = std::ssize(start.leaves);
  const auto inverse = [&](bool is_transposed, std::span<const Array> inputs) {
    const Vector x{before(inputs, unknowns)}, b{joined(inputs.last(unknowns))};
    if (!condition.method) return solve_densely(condition.equation, x, b, is_transposed).leaves;
    const Linearised at = linearised(condition.equation, x);
    const bool needs_transpose = is_transposed && condition.method == Krylov::kGmres;
    return solve_for_derivative(solver, *condition.method,
                                needs_transpose ? at.transposed_times : at.times, b,
                                default_linear_limits(b), options.must_converge)
        .leaves;
  };
  const SolveFunctions functions{
      [&](std::span<const Array> x) { return tree_leaves(search({joined(x)})); },
      [&](std::span<const Array> results) {
        return condition.equation({before(results, unknowns)}).leaves;
      },
      std::bind_front(inverse, false), std::bind_front(inverse, true)};
  return solution_from(solver, problem, outcome_from(bind_root(functions, start.leaves)), options);
}

}  // namespace weft::detail::solving
