#include "weft/library/linalg.h"

#include <optional>

#include "weft/base/fail.h"
#include "weft/core/bind.h"
#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"
#include "weft/core/ops/ops.h"
#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/transforms/rules/matrices.h"

namespace weft::linalg {
namespace {

using detail::bind_one;
using detail::fail;
using detail::public_call;
using detail::transposed;

DType lapack_dtype(DType dtype) { return detail::accumulator_dtype(detail::float_dtype(dtype)); }

Array for_lapack(const Array& a) { return detail::in_accumulator(detail::as_float(a)); }

void check_square(const Array& a) {
  if (a.ndim() < 2 || a.shape(-1) != a.shape(-2)) {
    fail("expected a square matrix or a batch of them, but got {}", a.type());
  }
}

Array square_for_lapack(const Array& a) {
  check_square(a);
  return for_lapack(a);
}

std::pair<Array, Array> bind_two(const ir::Op& op, const Array& a) {
  const detail::Arrays results = detail::bind_all(op, {&a, 1});
  return {results[0], results[1]};
}

Shape batch_of(const Array& matrices) {
  return ir::subrange(matrices.shape(), 0, matrices.ndim() - 2);
}

/// Brings a system to the form that the primitives take, and gives it to `solver(a, b)`.
template <class Solver>
Array solve_with(Solver solver, const Operand& a, const Operand& b, bool b_holds_vectors) {
  check_square(a);
  if (b.ndim() == 0) fail("the right-hand side {} must be a vector or a matrix", b.type());
  const Array sides = b_holds_vectors ? expand_dims(b, -1) : Array(b);
  if (sides.shape(-2) != a.shape(-1)) {
    fail("cannot solve {} for the right-hand side {}: {} != {}", a.type(), b.type(), a.shape(-1),
         sides.shape(-2));
  }
  const std::optional<Shape> batch = ir::broadcast_shapes(batch_of(a), batch_of(sides));
  if (!batch) {
    fail("cannot solve {} for the right-hand side {}: the leading axes do not broadcast", a.type(),
         b.type());
  }
  const detail::Promotion promotion(a, b);
  const DType dtype = lapack_dtype(promotion.dtype());
  const Array x =
      solver(promotion.convert(a, dtype),
             detail::strict::broadcast(promotion.convert(sides, dtype),
                                       ir::join(*batch, {sides.shape(-2), sides.shape(-1)})));
  return b_holds_vectors ? squeeze(x, {.axis = -1}) : x;
}

}  // namespace

Array cholesky(Operand a) { return cholesky(std::move(a), {}); }

Array cholesky(Operand a, const CholeskyOptions& options) {
  return public_call("cholesky", a.location(), [&] {
    const Array lower = bind_one(ir::kCholesky, {square_for_lapack(a)});
    return options.upper ? transposed(lower) : lower;
  });
}

Array solve(Operand a, Operand b) {
  return public_call("solve", a.location(),
                     [&] { return solve_with(detail::solve_by_lu, a, b, b.ndim() == 1); });
}

Array solve_triangular(Operand a, Operand b) {
  return solve_triangular(std::move(a), std::move(b), {});
}

Array solve_triangular(Operand a, Operand b, const TriangularOptions& options) {
  return public_call("solve_triangular", a.location(), [&]() -> Array {
    const ir::Op op = ir::kTriangularSolve({options.trans, options.lower, options.unit_diagonal});
    const auto solver = [&](const Array& left, const Array& right) {
      return bind_one(op, {left, right});
    };
    return solve_with(solver, a, b, b.ndim() == 1 || b.ndim() == a.ndim() - 1);
  });
}

Array inv(Operand a) {
  return public_call("inv", a.location(), [&] { return detail::inverse(square_for_lapack(a)); });
}

Array det(Operand a) {
  return public_call("det", a.location(), [&]() -> Array {
    const Array matrices = square_for_lapack(a);
    if (matrices.shape(-1) == 1) return detail::unborrowed(squeeze(matrices, {.axis = {-2, -1}}));
    // Large batches are compiled, which expands small determinants into arithmetic.
    return detail::as_one_operation(matrices,
                                    [](const Array& m) { return bind_one(ir::kDet, {m}); });
  });
}

std::pair<Array, Array> slogdet(Operand a) {
  return public_call("slogdet", a.location(),
                     [&] { return bind_two(ir::kSlogdet, square_for_lapack(a)); });
}

std::pair<Array, Array> qr(Operand a) { return qr(std::move(a), {}); }

std::pair<Array, Array> qr(Operand a, const QrOptions& options) {
  return public_call("qr", a.location(), [&] {
    const bool complete = detail::choose("mode", options.mode, {"reduced", "complete"}) == 1;
    return bind_two(ir::kQr({complete}), for_lapack(a));
  });
}

std::pair<Array, Array> eigh(Operand a) {
  return public_call("eigh", a.location(),
                     [&] { return bind_two(ir::kEigh, square_for_lapack(a)); });
}

Array eigvalsh(Operand a) {
  return public_call("eigvalsh", a.location(), [&] { return eigh(std::move(a)).first; });
}

}  // namespace weft::linalg
