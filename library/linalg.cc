#include "weft/library/linalg.h"

#include <cmath>
#include <optional>

#include "weft/core/interpreter.h"
#include "weft/core/ops/internal.h"
#include "weft/core/ops/ops.h"
#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/ir/fail.h"
#include "weft/transforms/matrices.h"

namespace weft::linalg {
namespace {

using detail::bind_one;
using detail::CallSite;
using detail::fail;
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

// Norms.

constexpr int kRows = -2, kColumns = -1;

/// The greatest along the last axis for a positive order, and else the least.
Array extreme(const Array& magnitudes, double order) {
  if (order < 0) return min(magnitudes, {.axis = -1});
  if (magnitudes.shape(-1) == 0) return sum(magnitudes, {.axis = -1});
  return max(magnitudes, {.axis = -1});
}

Array vector_norm(const Array& x, double order) {
  const ReduceOptions last{.axis = -1};
  if (std::isinf(order)) return extreme(abs(x), order);
  if (order == 0) return sum((x != 0).astype(x.dtype()), last);
  if (order == 1) return sum(abs(x), last);
  return pow(sum(pow(abs(x), order), last), 1 / order);
}

/// The singular values of matrices that are not wide: the greater half of the eigenvalues of
/// [[0, a], [a^T, 0]]. Those of a^T a would lose the small ones.
Array singular_values(const Array& tall) {
  const std::int64_t n = tall.shape(kColumns);
  const Array a = tall.shape(kRows) > n ? qr(tall).second : tall;
  const Array nothing = zeros_like(a);
  const Array both = concatenate({concatenate({nothing, a}, {.axis = kColumns}),
                                  concatenate({transposed(a), nothing}, {.axis = kColumns})},
                                 {.axis = kRows});
  return abs(eigvalsh(both)[{ellipsis, slice(n, none)}]);
}

Array matrix_norm(const Array& x, const NormOrder& ord) {
  const auto tall = [&] { return x.shape(kRows) < x.shape(kColumns) ? transposed(x) : x; };
  if (const auto* name = std::get_if<std::string>(&ord.value)) {
    detail::choose("ord", *name, {"fro", "nuc"});
    return sum(singular_values(tall()), {.axis = -1});
  }
  const double order = std::get<double>(ord.value);
  if (std::isinf(order)) return extreme(sum(abs(x), {.axis = kColumns}), order);
  if (std::fabs(order) == 1) return extreme(sum(abs(x), {.axis = kRows}), order);
  if (order == -2) return extreme(singular_values(tall()), order);
  if (order != 2)
    fail("matrices have no norm of order {}; use 1, 2, infinity or their negatives", order);
  // This needs no QR, so it has a derivative at any rank.
  const Array a = tall();
  return sqrt(extreme(eigvalsh(matmul(transposed(a), a)), order));
}

bool is_euclidean(const NormOrder& ord, int axes) {
  if (const auto* name = std::get_if<std::string>(&ord.value)) return axes == 2 && *name == "fro";
  if (const auto* order = std::get_if<double>(&ord.value)) return axes == 1 && *order == 2;
  return true;
}

Array norm_over(const Array& x, const Dims& axes, const NormOrder& ord) {
  if (is_euclidean(ord, axes.size())) return sqrt(sum(x * x, {.axis = axes}));
  const Array moved = transpose(x, ir::join(ir::drop(Dims::range(0, x.ndim()), axes), axes));
  if (axes.size() == 2) return matrix_norm(moved, ord);
  if (const auto* name = std::get_if<std::string>(&ord.value)) {
    fail("vectors have no norm \"{}\"; give a number as ord, or two axes", *name);
  }
  return vector_norm(moved, std::get<double>(ord.value));
}

}  // namespace

Array cholesky(Operand a) { return cholesky(std::move(a), {}); }

Array cholesky(Operand a, const CholeskyOptions& options) {
  const CallSite site("cholesky", a.location());
  const Array lower = bind_one(ir::kCholesky, {square_for_lapack(a)});
  return options.upper ? transposed(lower) : lower;
}

Array solve(Operand a, Operand b) {
  const CallSite site("solve", a.location());
  return solve_with(detail::solve_by_lu, a, b, b.ndim() == 1);
}

Array solve_triangular(Operand a, Operand b) {
  return solve_triangular(std::move(a), std::move(b), {});
}

Array solve_triangular(Operand a, Operand b, const TriangularOptions& options) {
  const CallSite site("solve_triangular", a.location());
  const ir::Op op = ir::kTriangularSolve({options.trans, options.lower, options.unit_diagonal});
  const auto solver = [&](const Array& left, const Array& right) {
    return bind_one(op, {left, right});
  };
  return solve_with(solver, a, b, b.ndim() == 1 || b.ndim() == a.ndim() - 1);
}

Array inv(Operand a) {
  const CallSite site("inv", a.location());
  return detail::inverse(square_for_lapack(a));
}

Array det(Operand a) {
  const CallSite site("det", a.location());
  const Array matrices = square_for_lapack(a);
  // Small determinants are polynomials that fuse, and have all their derivatives when singular.
  const auto row = [&](int i) { return matrices[{ellipsis, i, slice()}]; };
  switch (matrices.shape(-1)) {
    case 1:
      return detail::unborrowed(squeeze(matrices, {.axis = {kRows, kColumns}}));
    case 2:
      return cross(row(0), row(1));
    case 3:
      return sum(row(0) * cross(row(1), row(2)), {.axis = -1});
    default:
      return bind_one(ir::kDet, {matrices});
  }
}

std::pair<Array, Array> slogdet(Operand a) {
  const CallSite site("slogdet", a.location());
  return bind_two(ir::kSlogdet, square_for_lapack(a));
}

std::pair<Array, Array> qr(Operand a) { return qr(std::move(a), {}); }

std::pair<Array, Array> qr(Operand a, const QrOptions& options) {
  const CallSite site("qr", a.location());
  const bool complete = detail::choose("mode", options.mode, {"reduced", "complete"}) == 1;
  return bind_two(ir::kQr({complete}), for_lapack(a));
}

std::pair<Array, Array> eigh(Operand a) {
  const CallSite site("eigh", a.location());
  return bind_two(ir::kEigh, square_for_lapack(a));
}

Array eigvalsh(Operand a) {
  const CallSite site("eigvalsh", a.location());
  return eigh(std::move(a)).first;
}

Array norm(Operand x) { return norm(std::move(x), {}); }

Array norm(Operand x, const NormOptions& options) {
  const CallSite site("norm", x.location());
  const std::optional<Dims>& given = options.axis.list();
  const Dims axes = given ? detail::normalize_axes(*given, x.type()) : Dims::range(0, x.ndim());
  const bool is_plain = !given && std::holds_alternative<None>(options.ord.value);
  if (!is_plain && axes.size() != 1 && axes.size() != 2) {
    fail("a norm is over one axis or two, but got {} axes of {}", axes.size(), x.type());
  }
  const Array result = detail::strict::convert(norm_over(for_lapack(x), axes, options.ord),
                                               detail::float_dtype(x.dtype()));
  return options.keepdims ? result.reshape(detail::with_unit_axes(x.shape(), axes)) : result;
}

NormOrder::NormOrder(None absent) : value(absent) {}
NormOrder::NormOrder(const char* name) : value(std::string(name)) {}

}  // namespace weft::linalg
