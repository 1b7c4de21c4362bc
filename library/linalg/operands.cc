#include "weft/library/linalg/operands.h"

#include <optional>

#include "weft/core/ops/internal.h"

namespace weft::detail {
namespace {

void check_matrices(const Array& a) {
  if (a.ndim() < 2) fail("expected a matrix or a batch of them, but got {}", a.type());
}

Shape batch_of(const Array& matrices) {
  return ir::subrange(matrices.shape(), 0, matrices.ndim() - 2);
}

}  // namespace

void check_square(const Array& a) {
  if (a.ndim() < 2 || a.shape(-1) != a.shape(-2)) {
    fail("expected a square matrix or a batch of them, but got {}", a.type());
  }
}

Array as_matrices(const Array& a) {
  check_matrices(a);
  return in_accumulator(as_float(a));
}

Array as_square_matrices(const Array& a) {
  check_square(a);
  return as_matrices(a);
}

Array solve_with(const SystemSolver& solver, const Operand& a, const Operand& b,
                 bool b_holds_vectors) {
  check_matrices(a);
  if (b.ndim() == 0) fail("the right-hand side {} must be a vector or a matrix", b.type());
  const Array sides = b_holds_vectors ? expand_dims(b, -1) : Array(b);
  if (sides.shape(-2) != a.shape(-2)) {
    fail("cannot solve {} for the right-hand side {}: {} != {}", a.type(), b.type(), a.shape(-2),
         sides.shape(-2));
  }
  const std::optional<Shape> batch = ir::broadcast_shapes(batch_of(a), batch_of(sides));
  if (!batch) {
    fail("cannot solve {} for the right-hand side {}: the leading axes do not broadcast", a.type(),
         b.type());
  }
  const Promotion promotion(a, b);
  const DType dtype = accumulator_dtype(float_dtype(promotion.dtype()));
  const Array x = solver(promotion.convert(a, dtype),
                         strict::broadcast(promotion.convert(sides, dtype),
                                           ir::join(*batch, {sides.shape(-2), sides.shape(-1)})));
  return b_holds_vectors ? squeeze(x, {.axis = -1}) : x;
}

}  // namespace weft::detail
