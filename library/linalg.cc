#include "weft/library/linalg.h"

#include "weft/core/bind.h"
#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"
#include "weft/ir/factorisations.h"
#include "weft/library/linalg/operands.h"
#include "weft/transforms/rules/matrices.h"

namespace weft::linalg {

using namespace detail;

namespace {

std::pair<Array, Array> bind_two(const ir::Op& op, const Array& a) {
  const Arrays results = bind_all(op, {&a, 1});
  return {results[0], results[1]};
}

/// The rule of SciPy's solvers for triangles.
bool holds_vectors(const Array& b, const Array& a) {
  return b.ndim() == 1 || b.ndim() == a.ndim() - 1;
}

}  // namespace

Array cholesky(Operand a) { return cholesky(std::move(a), {}); }

Array cholesky(Operand a, const CholeskyOptions& options) {
  return public_call("cholesky", a.location(), [&] {
    const Array lower = lower_root(as_square_matrices(a));
    return options.upper ? adjoint(lower) : lower;
  });
}

Array solve(Operand a, Operand b) {
  return public_call("solve", a.location(), [&] {
    check_square(a);
    return solve_with(solve_by_lu, a, b, b.ndim() == 1);
  });
}

Array solve_triangular(Operand a, Operand b) {
  return solve_triangular(std::move(a), std::move(b), {});
}

Array solve_triangular(Operand a, Operand b, const TriangularOptions& options) {
  return public_call("solve_triangular", a.location(), [&]() -> Array {
    check_square(a);
    const auto solver = [&](const Array& left, const Array& right) {
      return solve_triangle({options.trans, options.lower, options.unit_diagonal}, left, right);
    };
    return solve_with(solver, a, b, holds_vectors(b, a));
  });
}

Array cho_solve(Operand lower, Operand b) {
  return public_call("cho_solve", lower.location(), [&] {
    check_square(lower);
    const auto solver = [](const Array& l, const Array& right) {
      const Array half_solved = solve_triangle({.lower = true}, l, right);
      return solve_triangle({.transpose = true, .lower = true}, conj(l), half_solved);
    };
    return solve_with(solver, lower, b, holds_vectors(b, lower));
  });
}

Array inv(Operand a) {
  return public_call("inv", a.location(), [&] { return inverse(as_square_matrices(a)); });
}

Array det(Operand a) {
  return public_call("det", a.location(), [&]() -> Array {
    const Array matrices = as_square_matrices(a);
    if (matrices.shape(-1) == 1) return unborrowed(squeeze(matrices, {.axis = {-2, -1}}));
    // Large batches are compiled, which expands small determinants into arithmetic.
    return as_one_operation(matrices, [](const Array& m) { return bind_one(ir::kDet, {m}); });
  });
}

std::pair<Array, Array> slogdet(Operand a) {
  return public_call("slogdet", a.location(),
                     [&] { return bind_two(ir::kSlogdet, as_square_matrices(a)); });
}

std::pair<Array, Array> qr(Operand a) { return qr(std::move(a), {}); }

std::pair<Array, Array> qr(Operand a, const QrOptions& options) {
  return public_call("qr", a.location(), [&] {
    const bool complete = choose("mode", options.mode, {"reduced", "complete"}) == 1;
    return bind_two(ir::kQr({complete}), as_matrices(a));
  });
}

std::pair<Array, Array> eigh(Operand a) {
  return public_call("eigh", a.location(),
                     [&] { return bind_two(ir::kEigh, as_square_matrices(a)); });
}

Array eigvalsh(Operand a) {
  return public_call("eigvalsh", a.location(), [&] { return eigh(std::move(a)).first; });
}

std::pair<Array, Array> eig(Operand a) {
  return public_call("eig", a.location(),
                     [&] { return bind_two(ir::kEig, as_square_matrices(a)); });
}

Array eigvals(Operand a) {
  return public_call("eigvals", a.location(), [&] { return eig(std::move(a)).first; });
}

std::tuple<Array, Array, Array> svd(Operand a) { return svd(std::move(a), {}); }

std::tuple<Array, Array, Array> svd(Operand a, const SvdOptions& options) {
  return public_call("svd", a.location(), [&] {
    const auto [u, s, vh] = SingularFactors::of(as_matrices(a), options.full_matrices);
    return std::tuple(u, s, vh);
  });
}

Array svdvals(Operand a) {
  return public_call("svdvals", a.location(),
                     [&] { return bind_one(ir::kSvd({.vectors = false}), {as_matrices(a)}); });
}

}  // namespace weft::linalg
