// Rules for the factorisations and solves. Each derivative is written with these same primitives,
// so it can be differentiated again.

#include <algorithm>
#include <utility>

#include "weft/core/ops/ops.h"
#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/matrices.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

Array symmetric_part(const Array& a) { return (a + adjoint(a)) * 0.5; }

Array rows(const Array& a, std::int64_t first, std::int64_t last) {
  return strict::slice_axis(a, a.ndim() - 2, first, last - first);
}

Array columns(const Array& a, std::int64_t first, std::int64_t last) {
  return strict::slice_axis(a, a.ndim() - 1, first, last - first);
}

// Factorisations.

std::vector<Dual> jvp_cholesky(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [a, da] = operands[0];
  const Array l = bind_one(op, {a});
  // l^-1 da l^-T is the sum of l^-1 dl, which is lower triangular, and its transpose.
  const Array half_solved = solve_triangle({.lower = true}, l, symmetric_part(da));
  const Array both = solve_triangle({.lower = true}, l, transposed(half_solved));
  // Taking the upper half gives reverse mode a solve that can skip the zeros of a triangle.
  const Array upper = where(on_diagonal(l), both * 0.5, triu(both));
  return {{l, tril(matmul(l, transposed(upper)))}};
}

/// `x / gaps` off the diagonal, and 0 on it. The eigenvectors of a repeated eigenvalue have no
/// derivative, so a gap of 0 gives infinity. But 0 stays 0, which keeps them out of the gradient of
/// a function that does not use them.
Array over_gaps(const Array& x, const Array& gaps) {
  const Array is_diagonal = on_diagonal(gaps), is_tie = gaps == 0;
  // Twice this factor makes any other number overflow.
  const Array huge = scalar_of(is_double(x.dtype()) ? 0x1p1023 : 0x1p127, real_dtype(x.dtype()));
  const Array factor = where(is_tie && !is_diagonal, huge, 1);
  return where(is_diagonal, 0, x / where(is_tie, 1, gaps) * factor * factor);
}

/// In row i and column j, value j less value i.
Array gaps_between(const Array& values) {
  return expand_dims(values, -2) - expand_dims(values, -1);
}

std::vector<Dual> jvp_eigh(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [a, da] = operands[0];
  const Arrays results = bind_all(op, {&a, 1});
  const Array &values = results[0], &vectors = results[1];
  const Array rotated = matmul(adjoint(vectors), matmul(symmetric_part(da), vectors));
  return {{values, real(diagonal_of(rotated))},
          {vectors, matmul(vectors, over_gaps(rotated, gaps_between(values)))}};
}

/// Adds to the tangent of each column a multiple of that column, so that its length stays 1 and its
/// greatest element stays real.
Array keeping_normalised(const Array& vectors, const Array& tangents) {
  const auto down_columns = [](const Array& x) { return sum(x, {.axis = -2, .keepdims = true}); };
  const Array greatest = argmax(abs(real(vectors)), {.axis = -2, .keepdims = true});
  const Array is_greatest = expand_dims(arange(vectors.shape(-2)), -1) == greatest;
  const Array growth = down_columns(real(conj(vectors) * tangents));
  const Array turn = down_columns(where(is_greatest, imag(tangents), 0)) /
                     down_columns(where(is_greatest, real(vectors), 0));
  return tangents - vectors * to_complex(growth, turn);
}

std::vector<Dual> jvp_eig(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [a, da] = operands[0];
  if (a.size() == 0) return jvp_zero(op, operands);
  const Arrays results = bind_all(op, {&a, 1});
  const Array &values = results[0], &vectors = results[1];
  const Array rotated = solve_by_lu(vectors, matmul(da, vectors));
  const Array mixed = matmul(vectors, over_gaps(rotated, gaps_between(values)));
  return {{values, diagonal_of(rotated)}, {vectors, keeping_normalised(vectors, mixed)}};
}

/// The tangent of all columns of `complete`, given that of its first ones. The others are any basis
/// of what is left, so they get the least change that keeps them at right angles.
Array completed_tangent(const Array& complete, const Array& tangent) {
  const std::int64_t k = tangent.shape(-1), all = complete.shape(-1);
  if (k == all) return tangent;
  const Array overlap = matmul(adjoint(tangent), columns(complete, k, all));
  return concatenate({tangent, -matmul(columns(complete, 0, k), overlap)}, {.axis = -1});
}

std::vector<Dual> jvp_svd(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [a, da] = operands[0];
  if (a.size() == 0) return jvp_zero(op, operands);
  const auto [u, s, vh] = SingularFactors::of(a, op.as<ir::Svd>().complete);
  const std::int64_t k = s.shape(-1);
  const SingularFactors thin{columns(u, 0, k), s, rows(vh, 0, k)};
  if (!op.as<ir::Svd>().vectors) {
    return {{s, real(sum(conj(u) * matmul(da, adjoint(vh)), {.axis = -2}))}};
  }

  const Array rotated = thin.rotated(da), is_zero = s == 0;
  // The vectors of 0 are any basis of a null space, so among themselves they need not turn.
  const Array is_null = expand_dims(is_zero, -2) && expand_dims(is_zero, -1);
  const Array together = over_gaps(where(is_null, 0, symmetric_part(rotated)), gaps_between(s));
  const Array apart = thin.relative_turn(rotated) * 0.5;
  Array du = matmul(thin.u, together + apart), dvh = matmul(adjoint(together - apart), thin.vh);
  if (a.shape(-2) > k) du = du + thin.tilt_of_u(da, rotated);
  if (a.shape(-1) > k) dvh = dvh + thin.tilt_of_vh(da, rotated);
  return {{s, real(diagonal_of(rotated))},
          {u, completed_tangent(u, du)},
          {vh, adjoint(completed_tangent(adjoint(vh), adjoint(dvh)))}};
}

/// The tangents of a reduced q and r.
std::pair<Array, Array> reduced_qr_tangents(const Array& q, const Array& r, const Array& da) {
  // The first k columns decide q. As q^T dq is antisymmetric and dr r^-1 is upper triangular, they
  // can be told apart in their sum, q^T da r^-1.
  const std::int64_t k = q.shape(-1);
  const Array scaled = transposed(
      solve_triangle({.transpose = true}, columns(r, 0, k), transposed(columns(da, 0, k))));
  const Array both = matmul(adjoint(q), scaled);
  const Array below = tril(both, -1);
  Array rotation = below - adjoint(below);
  // The diagonal of r is real.
  if (is_complex(q.dtype())) rotation = rotation + where(on_diagonal(both), times_i(imag(both)), 0);
  return {scaled + matmul(q, rotation - both), triu(matmul(adjoint(q), da) - matmul(rotation, r))};
}

/// The tangent of the columns q2 that complete q1, which has k. A product of k reflections differs
/// from the identity [e1 e2] by rank k, so q2 = e2 + (q1 - e1) w, and q1^T q2 = 0 fixes w.
Array completion_tangent(const Array& q1, const Array& dq1) {
  const std::int64_t m = q1.shape(-2), k = q1.shape(-1);
  const Array shifted = q1 - eye(m, k, 0, q1.dtype());
  const Array system = adjoint(rows(shifted, 0, k));
  const Array w = solve_by_lu(system, adjoint(rows(q1, k, m)));
  const Array dw =
      solve_by_lu(system, adjoint(rows(dq1, k, m)) - matmul(adjoint(rows(dq1, 0, k)), w));
  return matmul(dq1, w) + matmul(shifted, dw);
}

std::vector<Dual> jvp_qr(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [a, da] = operands[0];
  const Arrays results = bind_all(op, {&a, 1});
  const Array &q = results[0], &r = results[1];
  const std::int64_t k = std::min(a.shape(-2), a.shape(-1)), extra = q.shape(-1) - k;
  const Array q1 = columns(q, 0, k);
  auto [dq, dr] = reduced_qr_tangents(q1, rows(r, 0, k), da);
  if (extra > 0) {
    dq = concatenate({dq, completion_tangent(q1, dq)}, {.axis = -1});
    dr = pad_axis(dr, scalar_of(0, r.dtype()), r.ndim() - 2, 0, extra);
  }
  return {{q, dq}, {r, dr}};
}

// Determinants.

/// For each element of each matrix, the matrix without that element's row and column.
Array minors_of(const Array& a) {
  const std::int64_t n = a.shape(-1);
  const Array kept = arange(n - 1), others = kept + (kept >= expand_dims(arange(n), 1));
  const Array narrowed = take(a, others, {.axis = -1, .mode = "clip"});
  return swapaxes(take(narrowed, others, {.axis = -3, .mode = "clip"}), -3, -2);
}

Array with_alternating_signs(const Array& a) {
  return where(diagonal_numbers(a.shape(-2), a.shape(-1)) % 2 == 0, a, -a);
}

/// Complex ones have no primitive. Minors hold at any rank, but take n^5 steps.
Array cofactors_of(const Array& a, const Array& determinant) {
  constexpr std::int64_t kMaxRowsForComplexMinors = 8;
  if (!is_complex(a.dtype())) return bind_one(ir::kCofactors, {a});
  if (a.shape(-1) < 2) return ones_like(a);
  if (a.shape(-1) <= kMaxRowsForComplexMinors) {
    return with_alternating_signs(bind_one(ir::kDet, {minors_of(a)}));
  }
  return expand_dims(determinant, {-2, -1}) * transposed(inverse(a));
}

std::vector<Dual> jvp_det(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [a, da] = operands[0];
  const Array determinant = bind_one(op, {a});
  return {{determinant, inner_product(cofactors_of(a, determinant), da)}};
}

std::vector<Dual> jvp_slogdet(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [a, da] = operands[0];
  const Arrays results = bind_all(op, {&a, 1});
  const Array growth = inner_product(transposed(inverse(a)), da);
  if (!is_complex(a.dtype())) return {{results[0], {}}, {results[1], growth}};
  return {{results[0], results[0] * times_i(imag(growth))}, {results[1], real(growth)}};
}

/// Each cofactor is the determinant of a minor. This holds at any rank, but takes n^5 steps.
Array cofactors_tangent_by_minors(const Array& a, const Array& da) {
  return with_alternating_signs(
      inner_product(bind_one(ir::kCofactors, {minors_of(a)}), minors_of(da)));
}

/// The cofactors are det(a) a^-T.
Array cofactors_tangent_by_inverse(const Array& a, const Array& cofactors, const Array& da) {
  const Array inverse_transpose = transposed(inverse(a));
  const Array growth = expand_dims(inner_product(inverse_transpose, da), {-2, -1});
  return growth * cofactors - matmul(inverse_transpose, matmul(transposed(da), cofactors));
}

std::vector<Dual> jvp_cofactors(const ir::Op& op, std::span<const Dual> operands) {
  constexpr std::int64_t kMaxRowsForMinors = 16;
  const auto& [a, da] = operands[0];
  if (a.shape(-1) < 2) return jvp_zero(op, operands);
  const Array cofactors = bind_one(op, {a});
  return {{cofactors, a.shape(-1) <= kMaxRowsForMinors
                          ? cofactors_tangent_by_minors(a, da)
                          : cofactors_tangent_by_inverse(a, cofactors, da)}};
}

// Solves. The first operand is the matrix, and the last is the right-hand side.

/// What a solve reads of its matrix, apart from a unit diagonal.
Array part_in_use(const ir::Op& op, const Array& a) {
  const auto& solve = op.as<ir::Solve>();
  const int skipped = solve.unit_diagonal ? 1 : 0;
  const Array part = op.is(ir::kLuSolve) ? a : solve.lower ? tril(a, -skipped) : triu(a, skipped);
  return solve.transpose ? transposed(part) : part;
}

/// From a x = b follows a dx = db - da x.
std::vector<Dual> jvp_solve(const ir::Op& op, std::span<const Dual> operands) {
  Arrays primals = primals_of(operands);
  const Array x = bind_one(op, primals);
  const Array& da = operands.front().tangent;
  const Array through_a = is_absent(da) ? Array() : -matmul(part_in_use(op, da), x);
  primals.back() = add_tangents(operands.back().tangent, through_a);
  return {{x, is_absent(primals.back()) ? Array() : bind_one(op, primals)}};
}

Arrays transpose_solve(const ir::Op& op, std::span<const Array> cotangents,
                       std::span<const LinearOperand> x) {
  Arrays operands;
  for (const LinearOperand& fixed : x.first(x.size() - 1)) {
    operands.push_back(fixed_operand(op, fixed));
  }
  operands.push_back(cotangents[0]);
  ir::Solve solve = op.as<ir::Solve>();
  solve.transpose = !solve.transpose;
  Arrays results(x.size());
  results.back() = bind_one(op.with(solve), operands);
  return results;
}

/// With one matrix for all rows, their right-hand sides become the columns of one solve.
Array solve_side_by_side(const ir::Op& op, std::span<const Batched> x) {
  const int last = x.back().value.ndim() - 1;
  const Array apart = strict::move_axis(x.back().value, 0, last);
  Shape together = ir::subrange(apart.shape(), 0, last);
  together[last - 1] *= apart.shape().back();
  Arrays operands;
  for (const Batched& operand : x) operands.push_back(operand.value);
  operands.back() = strict::reshape(apart, together);
  return strict::move_axis(strict::reshape(bind_one(op, operands), apart.shape()), last, 0);
}

std::vector<Batched> batch_solve(const ir::Op& op, std::span<const Batched> x,
                                 const BatchAxis& axis) {
  const std::span<const Batched> matrices = x.first(x.size() - 1);
  if (std::ranges::none_of(matrices, &Batched::mapped))
    return one_mapped(solve_side_by_side(op, x));
  const int rank = row_type(x.back()).rank();
  Arrays operands;
  for (const Batched& operand : matrices) {
    const bool is_pivots = operand.value.dtype() == i32;
    const Batched mapped{with_batch_axis(operand, axis.size), true};
    operands.push_back(aligned(mapped, is_pivots ? rank - 1 : rank));
  }
  operands.push_back(with_batch_axis(x.back(), axis.size));
  return one_mapped(bind_one(op, operands));
}

}  // namespace

void add_factorisation_rules(Rules& rules) {
  rules.jvp.add({
      {ir::kCholesky, jvp_cholesky},
      {ir::kEigh, jvp_eigh},
      {ir::kQr, jvp_qr},
      {ir::kSvd, jvp_svd},
      {ir::kEig, jvp_eig},
      {ir::kDet, jvp_det},
      {ir::kSlogdet, jvp_slogdet},
      {ir::kCofactors, jvp_cofactors},
      {ir::kLu, jvp_zero},
      {ir::kTriangularSolve, jvp_solve},
      {ir::kLuSolve, jvp_solve},
  });
  rules.transpose.add({{ir::kTriangularSolve, transpose_solve}, {ir::kLuSolve, transpose_solve}});
  rules.batch.add({
      {ir::kCholesky, batch_unchanged},
      {ir::kEigh, batch_unchanged},
      {ir::kQr, batch_unchanged},
      {ir::kSvd, batch_unchanged},
      {ir::kEig, batch_unchanged},
      {ir::kDet, batch_unchanged},
      {ir::kSlogdet, batch_unchanged},
      {ir::kCofactors, batch_unchanged},
      {ir::kLu, batch_unchanged},
      {ir::kTriangularSolve, batch_solve},
      {ir::kLuSolve, batch_solve},
  });
}

}  // namespace weft::detail
