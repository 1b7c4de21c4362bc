// The types of the factorisations, the solves and the determinants.
#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "weft/ir/define.h"
#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/primitives/complex_determinant.h"
#include "weft/ir/primitives/elimination.h"
#include "weft/ir/primitives/matrices.h"
#include "weft/ir/primitives/orthogonal.h"

namespace weft::ir {
namespace {

using detail::fail;

/// LAPACK counts a workspace of up to 64 elements for each column in 32 bits.
constexpr int kMaxColumns = std::numeric_limits<int>::max() / 64;

Matrices expect_matrices(const Type& type) {
  const DType part = real_dtype(type.dtype);
  if (part != f32 && part != f64) fail("LAPACK takes f32 or f64, but got {}", type);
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

const Type& expect_real(const Type& type) {
  if (is_complex(type.dtype)) fail("expected f32 or f64, but got {}", type);
  return type;
}

/// The type with one number for each row of each matrix.
Type per_row(const Type& matrices, DType dtype) {
  return {dtype, subrange(matrices.shape, 0, matrices.rank() - 1)};
}

std::vector<Type> square_type(const Op& op, Types operands) {
  return {expect_real(only_square(op, operands))};
}

std::vector<Type> eigh_type(const Op& op, Types operands) {
  // LAPACK counts a workspace of 2 n^2 + 6 n + 1 elements in 32 bits.
  constexpr int kMaxRows = 32'766;
  const Type& a = only_square(op, operands);
  if (Matrices(a).rows > kMaxRows) fail("LAPACK takes at most {} rows, but got {}", kMaxRows, a);
  return {per_row(a, real_dtype(a.dtype)), a};
}

std::vector<Type> eig_type(const Op& op, Types operands) {
  const Type& a = only_square(op, operands);
  const DType dtype = complex_dtype(a.dtype);
  return {per_row(a, dtype), {dtype, a.shape}};
}

std::vector<Type> svd_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 1);
  const Type& a = operands[0];
  const auto [batch, rows, columns] = expect_matrices(a);
  const auto [vectors, complete] = op.as<Svd>();
  if (complete && !vectors) fail("only vectors can be complete");
  // LAPACK counts a workspace of up to 5 k^2 + 7 k elements in 32 bits.
  constexpr int kMaxValues = 20'000;
  const int k = std::min(rows, columns);
  if (k > kMaxValues || (complete && std::max(rows, columns) > kMaxColumns)) {
    fail("{} is too large for LAPACK", a);
  }
  const Type values{real_dtype(a.dtype), join(batch, {k})};
  if (!vectors) return {values};
  return {values,
          {a.dtype, join(batch, {rows, complete ? rows : k})},
          {a.dtype, join(batch, {complete ? columns : k, columns})}};
}

std::vector<Type> lu_type(const Op& op, Types operands) {
  const Type& a = expect_real(only_square(op, operands));
  return {a, per_row(a, i32)};
}

std::vector<Type> determinant_type(const Op& op, Types operands) {
  const Type& a = only_square(op, operands);
  const Shape batch = Matrices(a).batch;
  if (op.is(kDet)) return {{a.dtype, batch}};
  return {{a.dtype, batch}, {real_dtype(a.dtype), batch}};
}

void evaluate_determinant(const Op& op, Views operands, Views results) {
  if (is_complex(operands[0].type.dtype))
    return evaluate_complex_determinant(op, operands, results);
  eliminate_each_matrix<Elimination>(op, operands, results);
}

std::vector<Type> qr_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 1);
  const auto [batch, rows, columns] = expect_matrices(operands[0]);
  const int inner = op.as<Qr>().complete ? rows : std::min(rows, columns);
  if (std::max(inner, columns) > kMaxColumns) fail("{} is too large for LAPACK", operands[0]);
  return {{operands[0].dtype, join(batch, {rows, inner})},
          {operands[0].dtype, join(batch, {inner, columns})}};
}

void expect_system(const Type& a, const Type& b) {
  const Matrices left = expect_square(expect_real(a)), right = expect_matrices(b);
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

constexpr Primitive::Definition on_host(decltype(Primitive::Definition::type) type,
                                        decltype(Primitive::Definition::evaluate) evaluate) {
  return {.family = Family::kHost, .type = type, .evaluate = evaluate};
}

constexpr Primitive::Definition by_elimination(decltype(Primitive::Definition::type) type) {
  return on_host(type, eliminate_each_matrix<Elimination>);
}

}  // namespace

const Primitive kCholesky("cholesky", by_elimination(square_type));
const Primitive kEigh("eigh", on_host(eigh_type, evaluate_eigh));
const PrimitiveWith<Qr> kQr("qr", on_host(qr_type, evaluate_qr));
const PrimitiveWith<Svd> kSvd("svd", on_host(svd_type, evaluate_svd));
const Primitive kEig("eig", on_host(eig_type, evaluate_eig));
const Primitive kDet("det", on_host(determinant_type, evaluate_determinant));
const Primitive kSlogdet("slogdet", on_host(determinant_type, evaluate_determinant));
const Primitive kCofactors("cofactors", by_elimination(square_type));
const Primitive kLu("lu", by_elimination(lu_type));
const PrimitiveWith<Solve> kTriangularSolve("triangular_solve",
                                            by_elimination(triangular_solve_type));
const PrimitiveWith<Solve> kLuSolve("lu_solve", by_elimination(lu_solve_type));

}  // namespace weft::ir
