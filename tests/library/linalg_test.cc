// Factorisations must multiply back, and their derivatives must agree with finite differences.
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "weft/weft.h"

namespace weft::linalg {
namespace {

using testing::equals;
using testing::gives;
using testing::is_close;

using Function = std::function<Array(Array)>;

constexpr testing::Tolerance kSharp{1e-10, 1e-11};
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Matrices of full rank with no structure.
Array general(const Shape& shape) {
  const Array count = arange(ir::Type{f64, shape}.size(), f64).reshape(shape);
  return sin(count * count + 1);
}

Array flipped(const Array& a) { return swapaxes(a, -1, -2); }
Array identity_like(const Array& a) { return zeros_like(a) + eye(a.shape(-1), a.dtype()); }
Array dominant(const Array& a) { return a + 5 * identity_like(a); }
Array joined(const std::pair<Array, Array>& parts) {
  return concatenate({ravel(parts.first), ravel(parts.second)});
}

TEST(Linalg, FactorsMultiplyBack) {
  for (const DType dtype : {f32, f64}) {
    const testing::Tolerance tolerance = dtype == f64 ? kSharp : testing::Tolerance{1e-4, 1e-4};
    for (const Shape& shape : {Shape{1, 1}, Shape{2, 5, 5}, Shape{0, 3, 3}, Shape{2, 0, 0}}) {
      const Array a = general(shape).astype(dtype), positive = dominant(matmul(a, flipped(a)));
      const Array l = cholesky(positive);
      EXPECT_TRUE(is_close(matmul(l, flipped(l)), positive, tolerance));
      EXPECT_TRUE(equals(l, tril(l)));
      const auto [values, vectors] = eigh(a);
      EXPECT_TRUE(is_close(matmul(vectors * expand_dims(values, -2), flipped(vectors)),
                           (a + flipped(a)) / 2, tolerance));
      EXPECT_TRUE(equals(values, sort(values)));
      EXPECT_TRUE(is_close(matmul(a, inv(a)), identity_like(a), tolerance));
      EXPECT_TRUE(is_close(det(positive), prod(eigvalsh(positive), {.axis = -1}), tolerance));
    }
  }
}

TEST(Linalg, QrOfElementsNearTheGreatestFloat) {
  const Array a = array({{2.F, 1.F}, {2.F, -1.F}, {1.F, 0.5F}});
  const auto [q, r] = qr(a * 1e38F);
  EXPECT_TRUE(is_close(matmul(q, r * 1e-19F * 1e-19F), a));
}

TEST(Linalg, QrOfEveryShape) {
  for (const Shape& shape : {Shape{2, 5, 3}, Shape{3, 5}, Shape{3, 0}, Shape{0, 3}}) {
    for (const std::string mode : {"reduced", "complete"}) {
      const Array a = general(shape);
      const auto [q, r] = qr(a, {.mode = mode});
      const Array gram = matmul(flipped(q), q);
      EXPECT_EQ(q.shape(-1), mode == "complete" ? a.shape(-2) : std::min(a.shape(-2), a.shape(-1)));
      EXPECT_TRUE(is_close(gram, identity_like(gram), kSharp));
      EXPECT_TRUE(is_close(matmul(q, r), a, kSharp));
      EXPECT_TRUE(equals(r, triu(r)));
    }
  }
}

TEST(Linalg, SolveBroadcastsBatchesAndTakesVectors) {
  const Array a = general({2, 1, 4, 4}), b = general({3, 4, 2}), v = general({4});
  EXPECT_TRUE(is_close(matmul(a, solve(a, b)), broadcast_to(b, {2, 3, 4, 2}), kSharp));
  EXPECT_TRUE(is_close(sum(a * expand_dims(solve(a, v), -2), {.axis = -1}),
                       broadcast_to(v, {2, 1, 4}), kSharp));
  EXPECT_EQ(solve(a, general({4, 0})).shape(), (Shape{2, 1, 4, 0}));
  EXPECT_TRUE(gives([](Array x, Array y) { return solve(x, y); },
                    {array({{0, 2}, {4, 0}}), array({2, 2})}, array({0.5F, 1.F})));
}

TEST(Linalg, TriangularSolveReadsOnlyItsPart) {
  const Array a = dominant(general({2, 3, 3})), b = general({2, 3, 2});
  for (int flags = 0; flags < 8; ++flags) {
    const TriangularOptions options{(flags & 1) != 0, (flags & 2) != 0, (flags & 4) != 0};
    Array part = options.lower ? tril(a) : triu(a);
    if (options.unit_diagonal) part = where(identity_like(a), 1, part);
    const auto f = [&](Array x, Array y) { return solve_triangular(x, y, options); };
    EXPECT_TRUE(is_close(matmul(options.trans ? flipped(part) : part, f(a, b)), b, kSharp));
    EXPECT_TRUE(is_close(f(a, b[{ellipsis, 0}]), f(a, b)[{ellipsis, 0}], kSharp));
    check_grads(f, std::tuple(a, b), {.order = 2});
  }
}

TEST(Linalg, TriangularSolveKeepsTheUnknownsBeforeANan) {
  const Array a = tril(ones({4, 4})) + eye(4);
  const Array b = array({2.f, 3.f, NAN, 1.f}), x = array({1.f, 1.f, NAN, NAN});
  for (const int columns : {1, 2, 3, 4, 8, 9}) {
    const auto repeated = [&](const Array& v) {
      return broadcast_to(v.reshape({4, 1}), {4, columns});
    };
    const auto expect = [&](const Array& solved, const Array& expected) {
      EXPECT_TRUE(allclose(solved, repeated(expected), {.equal_nan = true})) << solved;
    };
    expect(linalg::solve_triangular(a, repeated(b), {.lower = true}), x);
    expect(linalg::solve_triangular(transpose(a), repeated(b), {.trans = true}), x);
    expect(linalg::solve_triangular(transpose(a), repeated(flip(b))), flip(x));
    expect(linalg::solve_triangular(a, repeated(flip(b)), {.trans = true, .lower = true}), flip(x));
    expect(linalg::solve_triangular(a, repeated(b), {.lower = true, .unit_diagonal = true}),
           array({2.f, 1.f, NAN, NAN}));
  }
}

TEST(Linalg, SolveKeepsAnInfinityWithAnyNumberOfColumns) {
  // The inverse of this matrix is positive throughout.
  const Array a = 5 * eye(3) - 1;
  for (const int columns : {1, 2, 3, 4, 8, 9}) {
    const Array b = broadcast_to(array({1.f, INFINITY, 1.f}).reshape({3, 1}), {3, columns});
    EXPECT_TRUE(all(solve(a, b) == kInf).item<bool>()) << solve(a, b);
  }
}

TEST(Linalg, SolveKeepsTheColumnsBesideANan) {
  const Array a = general({5, 5}), b = general({5, 2});
  const Array with_nan = concatenate({b, full({5, 1}, kNan, f64)}, {.axis = 1});
  const auto first_two = [](const Array& x) { return x[{slice(), slice(0, 2)}]; };
  EXPECT_TRUE(is_close(matmul(a, first_two(solve(a, with_nan))), b, kSharp));
  // The gradient solves with the transpose.
  const Array transposed =
      grad([&](const Array& x) { return sum(solve(a, x) * with_nan); })(zeros_like(with_nan));
  EXPECT_TRUE(is_close(matmul(transpose(a), first_two(transposed)), b, kSharp));
}

TEST(Linalg, DeterminantsOfVandermondeMatrices) {
  double expected = 1;
  for (int n = 1; n <= 5; ++n) {
    // The product of the differences of the points 0, -1, -2 and so on.
    for (int gap = 1; gap < n; ++gap) expected *= -gap;
    const Array a = pow(-arange(n, f64).reshape({n, 1}), arange(n, f64));
    EXPECT_TRUE(is_close(det(a), full({}, expected, f64), kSharp));
    EXPECT_TRUE(is_close(joined(slogdet(a)),
                         array({std::copysign(1.0, expected), std::log(std::fabs(expected))}),
                         kSharp));
  }
  EXPECT_TRUE(is_close(det(diag(array({1e30F, 1e30F, 1e-30F, 1e-30F}))), ones({})));
}

TEST(Linalg, GradientOfDetIsTheCofactorsAtAnyRank) {
  const Array shift = eye(4, 4, 1, f64), a = general({4, 4});
  const Array repeated = a[array({0, 0, 2, 3})];
  EXPECT_TRUE(is_close(grad(det)(shift), -eye(4, 4, -3, f64), kSharp));
  EXPECT_TRUE(is_close(grad(det)(zeros_like(a)), zeros_like(a), kSharp));
  check_grads(det, repeated);
}

TEST(Linalg, BadMatricesGiveNanOrInfinity) {
  const Array singular = array({{1.0, 2.0}, {2.0, 4.0}});
  EXPECT_TRUE(equals(cholesky(-singular), array({{kNan, 0.0}, {kNan, kNan}})));
  EXPECT_TRUE(equals(joined(slogdet(singular)), array({0.0, -kInf})));
  EXPECT_FALSE(any(isfinite(inv(singular))));
  EXPECT_TRUE(all(isnan(joined(eigh(singular * kNan)))));
  EXPECT_TRUE(all(isnan(solve(full({5, 5}, kNan), ones({5})))));
}

TEST(Linalg, PromotesToWhatLapackTakes) {
  EXPECT_EQ(inv(eye(2, f16)).dtype(), f32);
  EXPECT_EQ(det(eye(2, i64)).dtype(), f64);
  EXPECT_EQ(solve(eye(2), ones({2}, f64)).dtype(), f64);
  EXPECT_TRUE(equals(norm(array({300, 400}, f16)), full({}, 500, f16)));
}

TEST(Linalg, Norms) {
  const auto is = [](const Array& x, const NormOrder& ord, double expected) {
    return is_close(norm(x, {.ord = ord}), full({}, expected, f64), kSharp);
  };
  const Array v = array({3.0, 0.0, -4.0});
  EXPECT_TRUE(is(v, none, 5) && is(v, 0, 2) && is(v, 1, 7) && is(v, 3, std::cbrt(91)));
  EXPECT_TRUE(is(v, kInf, 4) && is(v, -kInf, 0) && is(zeros({0}, f64), kInf, 0));
  // Its singular values are 5 and 3.
  const Array a = array({{3.0, 2.0, 2.0}, {2.0, 3.0, -2.0}});
  EXPECT_TRUE(is(a, "fro", std::sqrt(34)) && is(a, "nuc", 8) && is(a, 2, 5) && is(a, -2, 3));
  EXPECT_TRUE(is(a, 1, 5) && is(a, -1, 4) && is(a, kInf, 7));
  EXPECT_TRUE(equals(norm(a, {.ord = 1, .axis = {1, 0}, .keepdims = true}), full({1, 1}, 7, f64)));
  EXPECT_TRUE(equals(norm(a, {.ord = 1, .axis = 0}), array({5.0, 5.0, 4.0})));
  EXPECT_TRUE(equals(grad(norm)(zeros({2})), zeros({2})));
}

TEST(Linalg, ErrorsNameTheShapes) {
  EXPECT_ERROR(cholesky(ones({2, 3})), "square matrix or a batch of them, but got f32[2,3]");
  EXPECT_ERROR(qr(ones({3})), "f32[3]");
  EXPECT_ERROR(qr(eye(2), {.mode = "raw"}), "raw");
  EXPECT_ERROR(solve(eye(3), ones({2})), "3 != 2");
  EXPECT_ERROR(solve(ones({2, 3, 3}), ones({4, 3, 1})), "do not broadcast");
  EXPECT_ERROR(norm(eye(2), {.ord = 3}), "no norm of order 3");
  EXPECT_ERROR(norm(ones({2}), {.ord = "fro"}), "vectors have no norm");
  EXPECT_ERROR(norm(ones({2, 2, 2}), {.ord = 1}), "one axis or two");
}

struct Case {
  std::string name;
  Shape shape;
  Function f;
};

void PrintTo(const Case& tested, std::ostream* out) { *out << tested.name; }

class Transformed : public ::testing::TestWithParam<Case> {};

TEST_P(Transformed, DerivativesAgreeWithFiniteDifferences) {
  check_grads(GetParam().f, general(GetParam().shape), {.order = 2});
}

TEST_P(Transformed, CompiledAndMappedAgreeWithALoop) {
  const auto& [name, shape, f] = GetParam();
  const Function slope = grad([&](Array a) { return sum(sin(f(a))); });
  const Function both = [&](Array a) { return joined({f(a), slope(a)}); };
  const Array batch = stack({general(shape), cos(3 * general(shape))});
  const Array expected = stack({both(batch[0]), both(batch[1])});
  EXPECT_TRUE(is_close(vmap(both)(batch), expected, {1e-8, 1e-9}));
  EXPECT_TRUE(is_close(jit(vmap(both))(batch), expected, {1e-8, 1e-9}));
}

TEST_P(Transformed, EmptyBatchesHaveEmptyGradients) {
  const auto& [name, shape, f] = GetParam();
  const Array empty = stack({general(shape)})[slice(0)];
  EXPECT_TRUE(equals(grad([&](Array a) { return sum(vmap(f)(a)); })(empty), empty));
}

std::vector<Case> cases() {
  return {
      {"cholesky", {2, 3, 3}, [](Array a) { return cholesky(dominant(a), {.upper = true}); }},
      {"eigh", {2, 3, 3}, [](Array a) { return joined(eigh(a)); }},
      {"qr_tall", {2, 4, 2}, [](Array a) { return joined(qr(a)); }},
      {"qr_wide", {2, 4}, [](Array a) { return joined(qr(a)); }},
      {"qr_complete", {5, 2}, [](Array a) { return joined(qr(a, {.mode = "complete"})); }},
      {"det_small", {2, 3, 3}, [](Array a) { return det(a); }},
      {"det", {2, 4, 4}, [](Array a) { return det(a); }},
      {"slogdet", {2, 3, 3}, [](Array a) { return joined(slogdet(dominant(a))); }},
      {"inv", {2, 3, 3}, [](Array a) { return inv(dominant(a)); }},
      {"solve_matrix", {3, 3}, [](Array a) { return solve(dominant(a), general({2, 3, 2})); }},
      {"solve_side", {2, 3, 2}, [](Array b) { return solve(dominant(general({3, 3})), b); }},
      {"solve_triangular", {3, 3}, [](Array a) { return solve_triangular(dominant(a), a[0]); }},
      {"norm", {4, 2}, [](Array a) { return norm(a, {.ord = "nuc"}) + norm(a, {.ord = 2}); }},
      {"no_rows",
       {0, 0},
       [](Array a) { return joined({det(a) + joined(qr(cholesky(a))), joined(eigh(inv(a)))}); }},
  };
}

INSTANTIATE_TEST_SUITE_P(Linalg, Transformed, ::testing::ValuesIn(cases()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::linalg
