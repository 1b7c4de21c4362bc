// The types of the factorisations, and the loops over their batches.
#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "weft/base/blas_memory.h"
#include "weft/base/large_stack.h"
#include "weft/base/team.h"
#include "weft/ir/define.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/factorisations.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/primitives/lapack.h"

namespace weft::ir {
namespace {

using detail::fail;

/// The shape of a batch of matrices.
struct Matrices {
  explicit Matrices(const Type& type)
      : batch(subrange(type.shape, 0, type.rank() - 2)),
        rows(static_cast<int>(type.shape[type.rank() - 2])),
        columns(static_cast<int>(type.shape.back())) {}

  Shape batch;
  int rows, columns;
};

Matrices expect_matrices(const Type& type) {
  if (type.dtype != f32 && type.dtype != f64) fail("LAPACK takes f32 or f64, but got {}", type);
  if (type.rank() < 2) fail("expected a matrix or a batch of them, but got {}", type);
  if (std::max(type.shape[type.rank() - 2], type.shape.back()) > std::numeric_limits<int>::max()) {
    fail("{} is too large for LAPACK", type);
  }
  return Matrices(type);
}

Matrices expect_square(const Type& type) {
  Matrices matrices = expect_matrices(type);
  if (matrices.rows != matrices.columns) {
    fail("expected square matrices, but got {}: {} != {}", type, matrices.rows, matrices.columns);
  }
  return matrices;
}

const Type& only_square(const Op& op, Types operands) {
  expect_operand_count(op, operands, 1);
  expect_square(operands[0]);
  return operands[0];
}

/// The type with one number for each row of each matrix.
Type per_row(const Type& matrices, DType dtype) {
  return {dtype, subrange(matrices.shape, 0, matrices.rank() - 1)};
}

std::vector<Type> square_type(const Op& op, Types operands) { return {only_square(op, operands)}; }

std::vector<Type> eigh_type(const Op& op, Types operands) {
  // LAPACK counts a workspace of 2 n^2 + 6 n + 1 elements in 32 bits.
  constexpr int kMaxRows = 32'766;
  const Type& a = only_square(op, operands);
  if (Matrices(a).rows > kMaxRows) fail("LAPACK takes at most {} rows, but got {}", kMaxRows, a);
  return {per_row(a, a.dtype), a};
}

std::vector<Type> lu_type(const Op& op, Types operands) {
  const Type& a = only_square(op, operands);
  return {a, per_row(a, i32)};
}

template <int kResults>
std::vector<Type> determinant_type(const Op& op, Types operands) {
  const Type& a = only_square(op, operands);
  return std::vector(kResults, Type{a.dtype, Matrices(a).batch});
}

std::vector<Type> qr_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 1);
  const auto [batch, rows, columns] = expect_matrices(operands[0]);
  // LAPACK counts a workspace of up to 64 elements for each column in 32 bits.
  constexpr int kMaxColumns = std::numeric_limits<int>::max() / 64;
  const int inner = op.as<Qr>().complete ? rows : std::min(rows, columns);
  if (std::max(inner, columns) > kMaxColumns) fail("{} is too large for LAPACK", operands[0]);
  return {{operands[0].dtype, join(batch, {rows, inner})},
          {operands[0].dtype, join(batch, {inner, columns})}};
}

void expect_system(const Type& a, const Type& b) {
  const Matrices left = expect_square(a), right = expect_matrices(b);
  if (a.dtype != b.dtype || left.rows != right.rows ||
      broadcast_shapes(left.batch, right.batch) != right.batch) {
    fail("cannot solve {} for the right-hand side {}", a, b);
  }
}

std::vector<Type> triangular_solve_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 2);
  expect_system(operands[0], operands[1]);
  return {operands[1]};
}

std::vector<Type> lu_solve_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 4);
  expect_system(operands[0], operands[3]);
  expect_system(operands[1], operands[3]);
  const Type pivots = per_row(operands[1], i32);
  expect_same_types("the pivots", operands.subspan(2, 1), {&pivots, 1});
  return {operands[3]};
}

/// One position in a batch, which finds its part of each array.
template <class T>
struct Item {
  const Shape& batch;
  std::int64_t index;

  /// The array's last `rank` axes make one item, and its other axes broadcast to the batch.
  template <class Element = T>
  Element* of(const View& view, int rank = 2) const {
    const int batch_rank = view.type.rank() - rank;
    std::int64_t stride = product(subrange(view.type.shape, batch_rank, view.type.rank()));
    std::int64_t offset = 0, rest = index;
    for (int back = 1; back <= batch_rank; ++back) {
      const std::int64_t extent = view.type.shape[batch_rank - back];
      offset += rest % extent * stride;
      rest /= batch[batch.size() - back];
      stride *= extent;
    }
    return view.as<Element>() + offset;
  }
};

/// From how many elements of a matrix a routine gets OpenBLAS's threads. In some routines those
/// spin for each other at every panel, which gains little, and costs a time slice on a busy
/// machine.
constexpr std::int64_t kMinThreaded = 1 << 14, kMinThreadedInPanels = 1 << 22;

/// Calls `f(lapack, item, rows, columns)` for each matrix of `a`.
template <std::int64_t kMinElementsForTeam = kMinThreaded, class F>
void for_each_matrix(const View& a, F f) {
  const Matrices matrices(a.type);
  const auto run = [&]<class T>(Lapack<T> lapack) {
    for (std::int64_t index = 0; index < product(matrices.batch); ++index) {
      f(lapack, Item<T>{matrices.batch, index}, matrices.rows, matrices.columns);
    }
  };
  const bool is_large = std::int64_t{matrices.rows} * matrices.columns >= kMinElementsForTeam;
  const detail::BlasMemory memory(1);
  const detail::BlasTeam team(is_large ? detail::team_size() : 1);
  detail::on_large_stack(
      [&] { a.type.dtype == f32 ? run(Lapack<float>{}) : run(Lapack<double>{}); });
}

/// The same, for the ops that have nothing to write if the matrices are empty.
template <std::int64_t kMinElementsForTeam = kMinThreaded, class F>
void for_each_nonempty_matrix(const View& a, F f) {
  if (a.type.size() > 0) for_each_matrix<kMinElementsForTeam>(a, f);
}

void evaluate_cholesky(const Op& /*op*/, Views operands, Views results) {
  for_each_nonempty_matrix<kMinThreadedInPanels>(
      operands[0], [&](auto lapack, auto item, int n, int /*columns*/) {
        lapack.cholesky(n, item.of(operands[0]), item.of(results[0]));
      });
}

void evaluate_eigh(const Op& /*op*/, Views operands, Views results) {
  for_each_nonempty_matrix<kMinThreadedInPanels>(
      operands[0], [&](auto lapack, auto item, int n, int /*columns*/) {
        lapack.eigh(n, item.of(operands[0]), item.of(results[0], 1), item.of(results[1]));
      });
}

void evaluate_qr(const Op& /*op*/, Views operands, Views results) {
  // A complete q is the identity if the matrix has no columns.
  if (results[0].type.size() == 0) return;
  const int inner = Matrices(results[0].type).columns;
  for_each_matrix<kMinThreadedInPanels>(operands[0], [&](auto lapack, auto item, int m, int n) {
    lapack.qr(m, n, inner, item.of(operands[0]), item.of(results[0]), item.of(results[1]));
  });
}

void evaluate_det(const Op& /*op*/, Views operands, Views results) {
  for_each_matrix(operands[0], [&](auto lapack, auto item, int n, int /*columns*/) {
    *item.of(results[0], 0) = lapack.determinant(n, item.of(operands[0])).value;
  });
}

void evaluate_slogdet(const Op& /*op*/, Views operands, Views results) {
  for_each_matrix(operands[0], [&](auto lapack, auto item, int n, int /*columns*/) {
    const auto determinant = lapack.determinant(n, item.of(operands[0]));
    *item.of(results[0], 0) = determinant.sign;
    *item.of(results[1], 0) = determinant.log_magnitude;
  });
}

void evaluate_cofactors(const Op& /*op*/, Views operands, Views results) {
  for_each_nonempty_matrix(operands[0], [&](auto lapack, auto item, int n, int /*columns*/) {
    lapack.cofactors(n, item.of(operands[0]), item.of(results[0]));
  });
}

void evaluate_lu(const Op& /*op*/, Views operands, Views results) {
  for_each_nonempty_matrix(operands[0], [&](auto lapack, auto item, int n, int /*columns*/) {
    lapack.lu(n, item.of(operands[0]), item.of(results[0]),
              item.template of<std::int32_t>(results[1], 1));
  });
}

void evaluate_triangular_solve(const Op& op, Views operands, Views results) {
  copy_bytes(operands[1], results[0]);
  for_each_nonempty_matrix(results[0], [&](auto lapack, auto item, int n, int k) {
    lapack.triangular_solve(op.as<Solve>(), n, k, item.of(operands[0]), item.of(results[0]));
  });
}

void evaluate_lu_solve(const Op& op, Views operands, Views results) {
  copy_bytes(operands[3], results[0]);
  for_each_nonempty_matrix(results[0], [&](auto lapack, auto item, int n, int k) {
    lapack.lu_solve(op.as<Solve>(), n, k, item.of(operands[1]),
                    item.template of<std::int32_t>(operands[2], 1), item.of(results[0]));
  });
}

constexpr Primitive::Definition on_host(decltype(Primitive::Definition::type) type,
                                        decltype(Primitive::Definition::evaluate) evaluate) {
  return {.family = Family::kHost, .type = type, .evaluate = evaluate};
}

}  // namespace

const Primitive kCholesky("cholesky", on_host(square_type, evaluate_cholesky));
const Primitive kEigh("eigh", on_host(eigh_type, evaluate_eigh));
const PrimitiveWith<Qr> kQr("qr", on_host(qr_type, evaluate_qr));
const Primitive kDet("det", on_host(determinant_type<1>, evaluate_det));
const Primitive kSlogdet("slogdet", on_host(determinant_type<2>, evaluate_slogdet));
const Primitive kCofactors("cofactors", on_host(square_type, evaluate_cofactors));
const Primitive kLu("lu", on_host(lu_type, evaluate_lu));
const PrimitiveWith<Solve> kTriangularSolve("triangular_solve", on_host(triangular_solve_type,
                                                                        evaluate_triangular_solve));
const PrimitiveWith<Solve> kLuSolve("lu_solve", on_host(lu_solve_type, evaluate_lu_solve));

}  // namespace weft::ir
