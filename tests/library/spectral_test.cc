// `svd` and what builds on it, `eig`, `expm`, and all of `linalg` on complex matrices. Values come
// from closed forms and defining equations, and derivatives from finite differences.
#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "weft/weft.h"

namespace weft::linalg {
namespace {

using namespace std::complex_literals;
using testing::equals;
using testing::is_close;
using Function = std::function<Array(Array)>;

constexpr testing::Tolerance kSharp{1e-10, 1e-11};
const bool kHasDevices = (set_cpu_device_count(2), true);

/// Matrices of full rank with no structure.
Array general(const Shape& shape, DType dtype = f64) {
  const Array count = arange(ir::Type{f64, shape}.size(), f64).reshape(shape);
  const Array re = sin(count * count + 1);
  return (is_complex(dtype) ? to_complex(re, cos(count * count * 3 + 2)) : re).astype(dtype);
}

Array adjoint(const Array& a) { return conj(swapaxes(a, -1, -2)); }
Array identity_like(const Array& a) { return zeros_like(a) + eye(a.shape(-1), a.dtype()); }
Array dominant(const Array& a) { return a + 5 * identity_like(a); }
Array diagonals(const Array& a) { return diagonal(a, {.axis1 = -2, .axis2 = -1}); }
Array joined(std::vector<Array> parts) {
  for (Array& part : parts) part = ravel(part);
  return concatenate(parts);
}

/// With the singular values `s`.
Array with_values(const Array& s, std::int64_t rows, DType dtype = f64) {
  const std::int64_t n = s.size();
  return matmul(qr(general({rows, n}, dtype)).first * s, qr(general({n, n}, dtype)).first);
}

Array of_rank_two(const Array& a) { return matmul(a[{slice(), slice(2)}], a[{slice(2), slice()}]); }

TEST(Svd, FactorsAreOrthonormalAndMultiplyBack) {
  for (const DType dtype : {f64, c128}) {
    for (const Shape& shape :
         {Shape{2, 5, 3}, Shape{3, 5}, Shape{1, 1}, Shape{3, 0}, Shape{0, 3}, Shape{0, 2, 2}}) {
      for (const bool full : {false, true}) {
        const Array a = general(shape, dtype);
        const auto [u, s, vt] = full ? svd(a) : svd(a, {.full_matrices = false});
        const std::int64_t k = std::min(a.shape(-2), a.shape(-1));
        EXPECT_EQ(u.shape(-1), full ? a.shape(-2) : k);
        EXPECT_EQ(vt.shape(-2), full ? a.shape(-1) : k);
        for (const Array& gram : {matmul(adjoint(u), u), matmul(vt, adjoint(vt))}) {
          EXPECT_TRUE(is_close(gram, identity_like(gram), kSharp));
        }
        const Array scaled = u[{ellipsis, slice(k)}] * expand_dims(s, -2);
        EXPECT_TRUE(is_close(matmul(scaled, vt[{ellipsis, slice(k), slice()}]), a, kSharp));
        EXPECT_TRUE(is_close(svdvals(a), s, kSharp));
      }
    }
  }
}

TEST(Svd, FindsSmallValues) {
  const Array s = array({1.0, 1e-6, 1e-12, 0.0}), a = with_values(s, 6);
  EXPECT_GIVES(svdvals(a), s, testing::Tolerance{0, 2e-15});
}

TEST(Svd, HasGradientsBesideRepeatedAndZeroValues) {
  const Array a = eye(4, 3, 0, f64) * array({2.0, 2.0, 0.0});
  EXPECT_GIVES(grad([](Array x) { return sum(square(svdvals(x))); })(a), 2 * a, kSharp);
  const Function leading = [](Array x) {
    const auto [u, s, vt] = svd(x);
    return outer(u[{slice(), 0}], vt[0]) * s[0];
  };
  check_grads(leading, eye(4, 3, 0, f64) * array({2.0, 0.0, 0.0}));
}

TEST(NuclearNorm, IsSmoothWhereValuesMeet) {
  const Function nuclear = [](Array x) { return norm(x, {.ord = "nuc"}); };
  for (const Array& a : {eye(3, f64), eye(4, 2, 0, f64), eye(2, 3, 0, c128)}) {
    check_grads(nuclear, a, {.order = 2});
  }
}

TEST(LeastSquares, MeetPenrosesConditionsAtLowRank) {
  for (const DType dtype : {f64, c128}) {
    for (const Shape& shape : {Shape{5, 3}, Shape{3, 5}}) {
      const Array a = of_rank_two(general(shape, dtype)), p = pinv(a), b = general({shape[0], 2});
      EXPECT_TRUE(is_close(matmul(a, matmul(p, a)), a, kSharp));
      EXPECT_TRUE(is_close(matmul(p, matmul(a, p)), p, kSharp));
      EXPECT_TRUE(is_close(matmul(a, p), adjoint(matmul(a, p)), kSharp));
      EXPECT_TRUE(is_close(matmul(p, a), adjoint(matmul(p, a)), kSharp));
      EXPECT_TRUE(is_close(lstsq(a, b), matmul(p, b), kSharp));
    }
  }
  EXPECT_GIVES(lstsq(array({{1, 0}, {1, 1}, {1, 2}}), array({6, 0, 0})), array({5.F, -3.F}),
               testing::kClose);
  EXPECT_TRUE(is_close(pinv(diag(array({2.0, 0.01})), {.rcond = 0.1}), diag(array({0.5, 0.0}))));
  EXPECT_EQ(lstsq(general({2, 1, 4, 3}), general({5, 4, 2})).shape(), (Shape{2, 5, 3, 2}));
}

TEST(LeastSquares, LeaveATinyResidualForABadCondition) {
  const Array a = with_values(array({1.0, 1e-4, 1e-8, 1e-12}), 6), b = matmul(a, general({4}));
  EXPECT_TRUE(is_close(matmul(a, lstsq(a, b)), b, {0, 1e-14}));
}

TEST(LeastSquares, AreSmoothWhereValuesMeet) {
  const Function both = [](Array a) { return joined({pinv(a), lstsq(a, general({3}))}); };
  check_grads(both, eye(3, 2, 0, f64), {.order = 3});
}

TEST(Eig, SolvesItsEquation) {
  const auto [turning, axes] = eig(array({{0.0, -2.0}, {2.0, 0.0}}));
  EXPECT_TRUE(is_close(turning, array({2i, -2i}), kSharp));
  for (const DType dtype : {f32, f64, c64, c128}) {
    const Array a = general({2, 5, 5}, dtype);
    const auto [values, vectors] = eig(a);
    const testing::Tolerance tolerance =
        real_dtype(dtype) == f64 ? kSharp : testing::Tolerance{0, 1e-5};
    EXPECT_TRUE(is_close(matmul(a, vectors), vectors * expand_dims(values, -2), tolerance));
    EXPECT_TRUE(is_close(norm(vectors, {.axis = -2}), ones({2, 5}, real_dtype(dtype)), tolerance));
  }
}

TEST(Expm, AgreesWithClosedForms) {
  const Array angles = array({0.0, 1e-3, 1.0, 300.0}).reshape({4, 1, 1});
  const Array turn = array({{0.0, -1.0}, {1.0, 0.0}}), mirror = array({{0.0, 1.0}, {1.0, 0.0}});
  EXPECT_GIVES(expm(angles * turn), cos(angles) * eye(2, f64) + sin(angles) * turn, kSharp);
  EXPECT_GIVES(expm(1i * angles * mirror), cos(angles) * eye(2, f64) + 1i * sin(angles) * mirror,
               kSharp);
  const double e = std::exp(1.0);
  EXPECT_TRUE(is_close(expm(array({{1.0, 1e8}, {0.0, -1.0}})),
                       array({{e, 1e8 * std::sinh(1.0)}, {0.0, 1 / e}}), {1e-13, 1e-20}));
  EXPECT_TRUE(is_close(expm(1e12 * (mirror - eye(2, f64) * 2)), zeros({2, 2}, f64), kSharp));
  EXPECT_TRUE(is_close(expm(eye(3, 3, 1, f32) * 2),
                       array({{1.F, 2.F, 2.F}, {0.F, 1.F, 2.F}, {0.F, 0.F, 1.F}})));
  check_grads(expm, zeros({2, 2}, f64), {.order = 2});
}

TEST(ComplexMatrices, FactorsMultiplyBack) {
  const Array a = general({2, 4, 4}, c128), positive = dominant(matmul(a, adjoint(a)));
  const Array b = general({2, 4, 3}, c128), l = cholesky(positive);
  EXPECT_TRUE(is_close(matmul(l, adjoint(l)), positive, kSharp));
  EXPECT_TRUE(equals(abs(imag(diagonals(l))), zeros({2, 4}, f64)));
  EXPECT_TRUE(is_close(cholesky(positive, {.upper = true}), adjoint(l), kSharp));
  EXPECT_TRUE(is_close(matmul(positive, cho_solve(l, b)), b, kSharp));
  EXPECT_TRUE(is_close(matmul(a, solve(a, b)), b, kSharp));
  EXPECT_TRUE(is_close(matmul(a, inv(a)), identity_like(a), kSharp));
  const auto [values, vectors] = eigh(a);
  EXPECT_TRUE(is_close(matmul(vectors * expand_dims(values, -2), adjoint(vectors)),
                       (a + adjoint(a)) / 2, kSharp));
  const auto [q, r] = qr(b, {.mode = "complete"});
  EXPECT_TRUE(is_close(matmul(q, r), b, kSharp));
  EXPECT_TRUE(is_close(matmul(q, adjoint(q)), identity_like(q), kSharp));
  for (int flags = 0; flags < 8; ++flags) {
    const TriangularOptions options{(flags & 1) != 0, (flags & 2) != 0, (flags & 4) != 0};
    Array part = options.lower ? tril(a) : triu(a);
    if (options.unit_diagonal) part = where(eye(4) == 1, 1, part);
    const Array system = options.trans ? swapaxes(part, -1, -2) : part;
    EXPECT_TRUE(is_close(matmul(system, solve_triangular(a, b, options)), b, kSharp));
  }
}

TEST(ComplexMatrices, HaveDeterminantsAndNorms) {
  const Array a = array({{1.0 + 0i, 2i}, {3.0 + 0i, 4.0 + 0i}});
  EXPECT_GIVES(det(a), array(4.0 - 6i, c128), kSharp);
  EXPECT_GIVES(slogdet(a).first * exp(slogdet(a).second), array(4.0 - 6i, c128), kSharp);
  EXPECT_TRUE(equals(slogdet(0 * a).second, full({}, -INFINITY, f64)));
  EXPECT_TRUE(is_close(det(zeros({0, 0}, c128)), ones({}, c128)));
  check_grads(det, of_rank_two(general({3, 3}, c128)), {.order = 2});
  check_grads(det, general({9, 9}, c128) / 2);
  const auto is = [](const Array& x, const NormOrder& ord, double expected) {
    return is_close(norm(x, {.ord = ord}), full({}, expected, f64), kSharp);
  };
  EXPECT_TRUE(is(a, none, std::sqrt(30)) && is(a, 1, 6) && is(a[0], 0, 2) && is(a[0], 1, 3));
  const Array known = with_values(array({5.0, 3.0}), 3, c128);
  EXPECT_TRUE(is(known, 2, 5) && is(known, -2, 3) && is(known, "nuc", 8));
}

TEST(Spectral, NanStaysInItsOwnMatrix) {
  const Array good = general({3, 3});
  const Function functions[] = {svdvals,
                                [](Array a) { return pinv(a); },
                                eigvals,
                                expm,
                                [](Array a) { return lstsq(a, ones({3})); },
                                [](Array a) { return std::get<0>(svd(a)); }};
  for (const Function& f : functions) {
    for (const double bad : {NAN, INFINITY}) {
      const Array result = f(stack({good, where(eye(3, 3, 2) == 1, bad, good)}));
      EXPECT_TRUE(is_close(result[0], f(good), kSharp));
      EXPECT_TRUE(all(isnan(result[1])));
    }
  }
}

TEST(Spectral, TakesEmptyAndZeroMatrices) {
  EXPECT_TRUE(equals(abs(pinv(zeros({2, 3}))), zeros({3, 2})));
  EXPECT_EQ(pinv(zeros({0, 3})).shape(), (Shape{3, 0}));
  EXPECT_TRUE(equals(lstsq(zeros({0, 3}), zeros({0})), zeros({3})));
  EXPECT_EQ(lstsq(zeros({3, 0}), ones({3})).shape(), (Shape{0}));
  EXPECT_EQ(eig(zeros({0, 0})).second.type(), (ir::Type{c64, {0, 0}}));
  EXPECT_EQ(expm(zeros({2, 0, 0})).shape(), (Shape{2, 0, 0}));
  EXPECT_EQ(inv(zeros({0, 0}, c64)).shape(), (Shape{0, 0}));
  EXPECT_TRUE(equals(norm(zeros({0, 2}), {.ord = 2}), zeros({})));
  EXPECT_FALSE(any(isfinite(solve(ones({2, 2}, c128), array({1.0, 2.0})))));
}

TEST(Spectral, KeepsTheDigitsOfADefaultFloat) {
  const Array a = eye(2) / 3, one = ones({}, f64);
  EXPECT_TRUE(is_close(pinv(a) * one, 3 * eye(2, f64), kSharp));
  EXPECT_TRUE(is_close(lstsq(a, ones({2})) * one, full({2}, 3, f64), kSharp));
  EXPECT_TRUE(is_close(expm(a) * one, std::exp(1.0 / 3) * eye(2, f64), kSharp));
}

TEST(Spectral, ErrorsNameTheShapes) {
  EXPECT_ERROR(svd(ones({3})), "a matrix or a batch of them, but got f32[3]");
  EXPECT_ERROR(pinv(ones({3})), "f32[3]");
  EXPECT_ERROR(pinv(eye(2), {.rcond = NAN}), "rcond");
  EXPECT_ERROR(lstsq(ones({3, 2}), ones({2})), "3 != 2");
  EXPECT_ERROR(cho_solve(ones({3, 2}), ones({3})), "square");
  EXPECT_ERROR(eig(ones({2, 3})), "square");
  EXPECT_ERROR(expm(ones({2, 3})), "square");
}

TEST(Spectral, ASplitBatchStaysSplit) {
  const Sharding rows(Mesh(devices(), {{"x", 2}}), {"x"});
  const auto f = jit(grad([](Array a) { return sum(pinv(a) * expm(a)) + sum(abs(eigvals(a))); }));
  const Array a = 3 * general({3, 3, 3}), split = f(device_put(a, rows));
  EXPECT_TRUE(is_close(split, f(a), {1e-9, 1e-9}));
  EXPECT_EQ(split.sharding(), rows);
}

struct Case {
  std::string name;
  Shape shape;
  std::vector<DType> dtypes;
  Function f;
};

void PrintTo(const Case& tested, std::ostream* out) { *out << tested.name; }

class Transformed : public ::testing::TestWithParam<Case> {};

TEST_P(Transformed, DerivativesAgreeWithFiniteDifferences) {
  const auto& [name, shape, dtypes, f] = GetParam();
  for (const DType dtype : dtypes) check_grads(f, general(shape, dtype), {.order = 2});
}

TEST_P(Transformed, CompiledAndMappedAgreeWithALoop) {
  const auto& [name, shape, dtypes, f] = GetParam();
  const Function slope = grad([&f = f](Array a) { return sum(sin(real(f(a)))); });
  const Array a = general(shape, dtypes.back()), batch = stack({a, a * a + 0.5});
  EXPECT_TRUE(is_close(jit(vmap(slope))(batch), stack({slope(a), slope(batch[1])}), {1e-8, 1e-9}));
}

/// What does not depend on the phases of the vectors, or on the basis that completes them.
Array invariants_of_svd(const Array& a) {
  const auto [u, s, vt] = svd(a);
  const Array thin_u = u[{slice(), slice(s.size())}], thin_vt = vt[slice(s.size())];
  const Array left = u[{slice(), slice(1, none)}], right = vt[slice(1, none)];
  return joined({s, matmul(thin_u * arange(s.size()), thin_vt), matmul(left, adjoint(left)),
                 matmul(adjoint(right), right)});
}

Array both(const std::pair<Array, Array>& parts) { return joined({parts.first, parts.second}); }

std::vector<Case> cases() {
  return {
      {"svd_tall", {4, 2}, {c128, f64}, invariants_of_svd},
      {"svd_wide", {2, 4}, {f64, c128}, invariants_of_svd},
      {"svdvals", {2, 3, 2}, {c128, f64}, svdvals},
      {"pinv", {4, 3}, {c128, f64}, [](Array a) { return pinv(of_rank_two(a), {.rcond = 1e-9}); }},
      {"lstsq",
       {3, 4},
       {c128, f64},
       [](Array a) { return lstsq(of_rank_two(a), a[{slice(), 3}], {.rcond = 1e-9}); }},
      {"eig", {4, 4}, {c128, f64}, [](Array a) { return both(eig(a)); }},
      {"expm", {3, 3}, {c128, f64}, [](Array a) { return expm(4 * a - 5 * eye(3)); }},
      {"cho_solve",
       {3, 3},
       {f64, c128},
       [](Array a) { return cho_solve(cholesky(dominant(a)), a[0]); }},
      {"eigh",
       {3, 3},
       {c128},
       [](Array a) { return both({eigh(a).first, square(abs(eigh(a).second))}); }},
      {"qr", {4, 2}, {c128}, [](Array a) { return both(qr(a, {.mode = "complete"})); }},
      {"determinants", {3, 3}, {c128}, [](Array a) { return joined({det(a), both(slogdet(a))}); }},
      {"norms", {3, 2}, {c128}, [](Array a) { return norm(a) + norm(a, {.ord = "nuc"}); }},
  };
}

INSTANTIATE_TEST_SUITE_P(Spectral, Transformed, ::testing::ValuesIn(cases()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::linalg
