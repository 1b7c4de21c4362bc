// Statistics, the small numerical functions and `associative_scan`, with NumPy's answers.
#include <utility>

#include "tests/support/expect.h"
#include "tests/support/numbers.h"

namespace weft::testing {
namespace {

TEST(Quantile, InterpolatesAsNumPyDoes) {
  const Array x = floats({7, 1, 4, 2, 10, 3}), m = x.reshape({2, 3});
  EXPECT_GIVES(median(x), array(3.5F));
  EXPECT_GIVES(median(m, {.axis = 1, .keepdims = true}), array({{4.F}, {3.F}}));
  EXPECT_GIVES(median(array({1, 2})), array(1.5F));
  EXPECT_GIVES(quantile(m, floats({0, 0.25, 1}), {.axis = -1}),
               array({{1.F, 2.F}, {2.5F, 2.5F}, {7.F, 10.F}}));
  EXPECT_GIVES(quantile(x, 0.7, {.method = "lower"}), array(4.F));
  EXPECT_GIVES(quantile(x, 0.7, {.method = "higher"}), array(7.F));
  EXPECT_GIVES(quantile(x, 0.75, {.method = "midpoint"}), array(5.5F));
  EXPECT_GIVES(quantile(x, 0.5, {.method = "nearest"}), array(3.F));
  EXPECT_GIVES(grad(median)(x), floats({0, 0, 0.5, 0, 0, 0.5}));
  check_grads([](Array y, Array q) { return quantile(y, q); },
              std::tuple(x.astype(f64), array(0.3)));
}

TEST(Quantile, TakesNanInfinitiesAndNothing) {
  EXPECT_GIVES(median(floats({1, kNan, 2, 1, 5, 2}).reshape({2, 3}), {.axis = 1}),
               floats({kNan, 2}));
  EXPECT_GIVES(median(floats({1, 2, kInf})), array(2.F));
  EXPECT_GIVES(median(floats({1, kInf})), floats({kInf})[0]);
  EXPECT_GIVES(median(floats({-0x1.8p127, 0x1.8p127})), array(0.F));
  EXPECT_GIVES(median(zeros({2, 0}), {.axis = 1}), floats({kNan, kNan}));
  EXPECT_ERROR(quantile(ones({2}), 1.5), "between 0 and 1");
  EXPECT_ERROR(quantile(ones({2}), 0.5, {.method = "mean"}), "nearest");
}

TEST(Cov, HasNumPysOptions) {
  const Array a = array({1., 2., 6.}), b = array({3., 1., 2.}), m = stack({a, b});
  const Array expected = array({{7., -0.5}, {-0.5, 1.}});
  EXPECT_GIVES(cov(m), expected, kClose64);
  EXPECT_GIVES(cov(a, b), expected, kClose64);
  EXPECT_GIVES(cov(m.T(), {.rowvar = false, .bias = true}), expected * 2 / 3, kClose64);
  EXPECT_GIVES(cov(a, {.fweights = array({2, 1, 1})}), array(17. / 3), kClose64);
  EXPECT_GIVES(cov(a, {.aweights = array({2, 1, 1})}), array(6.8), kClose64);
  EXPECT_GIVES(cov(a.astype(f32) + 1e7), array(7.F), kClose);
  EXPECT_GIVES(cov(a[slice(1)]), array(kNan));
  EXPECT_GIVES(cov(zeros({0}, f64)), array(kNan));
  EXPECT_GIVES(cov(to_complex(array({1., -1.}), array({2., -2.}))),
               to_complex(array(10.), array(0.)));
  EXPECT_ERROR(cov(a, b[slice(2)]), "number of observations");
  check_grads([](Array x) { return cov(x); }, m);
}

TEST(Bincount, CountsAndWeighs) {
  const Array x = array({1, 3, 1});
  EXPECT_GIVES(bincount(x), array({0, 2, 0, 1}));
  EXPECT_GIVES(bincount(x, {.weights = floats({1, 2, 4}), .minlength = 5}),
               floats({0, 5, 0, 2, 0}));
  EXPECT_GIVES(bincount(zeros({0}, i32)), zeros({0}, i32));
  EXPECT_TRUE(gives([](Array n) { return bincount(n, {.length = 2}); }, {x}, array({0, 2})));
  EXPECT_ERROR(jit([](Array n) { return bincount(n); })(x), ".length = n");
  EXPECT_ERROR(bincount(-x), "cannot be negative");
  EXPECT_ERROR(bincount(ones({2})), "vector of integers");
}

TEST(Histogram, ClosesOnlyItsLastBin) {
  const Array x = floats({0, 1, 1, 2.5, 4}), odd = floats({kNan, -1, 0.5, 2, kInf});
  EXPECT_GIVES(histogram(x, 4).first, array({1, 2, 1, 1}));
  EXPECT_GIVES(histogram(x, {.bins = 2}).second, floats({0, 2, 4}));
  EXPECT_GIVES(histogram(x, array({0, 1, 3}), {.density = true}).first, floats({0.25, 0.375}));
  EXPECT_GIVES(histogram(odd, 2, {.range = {0, 2}, .weights = x}).first, floats({1, 2.5}));
  EXPECT_GIVES(histogram(array({3, 3}), 2).second, floats({2.5, 3, 3.5}));
  EXPECT_GIVES(histogram(zeros({0}), 2).second, floats({0, 0.5, 1}));
  EXPECT_GIVES(sum(histogram(linspace(0.1, 0.7, 9)).first), array(std::int64_t{9}));
  EXPECT_ERROR(histogram(odd), "must be finite");
  EXPECT_ERROR(histogram(x, floats({2, 1})), "must be ascending");
  EXPECT_ERROR(histogram(x, 0), "0 bins");
}

TEST(Convolve, HasThreeModesInAnyOrder) {
  for (const DType dtype : {f32, i32}) {
    const Array a = array({1, 2, 3}, dtype), b = array({1, 10}, dtype);
    EXPECT_GIVES(convolve(a, b), array({1, 12, 23, 30}, dtype));
    EXPECT_GIVES(convolve(b, a, {.mode = "same"}), array({1, 12, 23}, dtype));
    EXPECT_GIVES(convolve(a, b, {.mode = "valid"}), array({12, 23}, dtype));
  }
  EXPECT_GIVES(convolve(floats({1, kNan, 3}), floats({1, 2})), floats({1, kNan, kNan, 6}));
  EXPECT_GIVES(convolve(floats({1, 2, 3}), floats({1, kNan})), floats({1, kNan, kNan, kNan}));
  EXPECT_GIVES(convolve(floats({1, 2, 3, 4}), floats({kNan, 1, 2}), {.mode = "same"}),
               floats({kNan, kNan, kNan, 10}));
  EXPECT_ERROR(convolve(ones({2}), zeros({0})), "not empty");
  check_grads([](Array a, Array b) { return convolve(a, b); },
              std::tuple(array({1., 2., 4.}), array({3., 5.})));
}

TEST(Kron, PutsBlocksSideBySide) {
  EXPECT_GIVES(kron(array({{1}, {2}}), array({1, 10})), array({{1, 10}, {2, 20}}));
  EXPECT_GIVES(kron(array({{1, 2}}), array({{1, 10}, {5, 7}})),
               array({{1, 10, 2, 20}, {5, 7, 10, 14}}));
  EXPECT_GIVES(kron(ones({2, 0}), ones({3, 2})), ones({6, 0}));
}

TEST(Polyval, StartsFromTheHighestPower) {
  EXPECT_GIVES(polyval(array({3, 0, 1}), array({5, -1})), array({76, 4}));
  EXPECT_GIVES(polyval(zeros({0}), floats({5})), floats({0}));
  EXPECT_GIVES(polyval(ones({200}, f64), 0.5), array(2.0), kClose64);
  EXPECT_GIVES(grad([](Array x) { return polyval(floats({3, 0, 1}), x); })(array(2.F)),
               array(12.F));
}

TEST(Trapezoid, TakesStepsOrPositions) {
  const Array y = array({{1, 2, 3}, {3, 2, 5}});
  EXPECT_GIVES(trapezoid(y), floats({4, 6}));
  EXPECT_GIVES(trapezoid(y, {.dx = 0.5, .axis = 0}), floats({1, 1, 2}));
  EXPECT_GIVES(trapezoid(y, array({0., 1., 3.})), array({6.5, 9.5}));
  EXPECT_GIVES(trapezoid(y, y, {.axis = 0}), floats({4, 0, 8}));
  EXPECT_GIVES(trapezoid(zeros({0})), array(0.F));
  EXPECT_ERROR(trapezoid(y, ones({2})), "3 samples need as many positions");
}

TEST(AssociativeScan, KeepsTheOrderOfTrees) {
  using Map = std::pair<Array, Array>;
  const auto compose = [](Map f, Map g) {
    return Map(f.first * g.first, f.second * g.first + g.second);
  };
  for (const int n : {0, 1, 2, 7, 12}) {
    std::vector<int> expected;
    for (int i = 0, y = 0; i < n; ++i) expected.push_back(y = 2 * y + i);
    EXPECT_GIVES(associative_scan(compose, Map(full({n}, 2, i32), arange(n))).second,
                 array(expected));
  }
  const Array x = array({{1, 2, 3}, {4, 5, 6}});
  EXPECT_GIVES(associative_scan(add, x, {.reverse = true, .axis = -1}),
               array({{6, 5, 3}, {15, 11, 6}}));
  EXPECT_GIVES(associative_scan(logical_or, bools({0, 1, 0})), bools({0, 1, 1}));
  EXPECT_GIVES(associative_scan(multiply, floats({-0.0, 1, -1})), floats({-0.0, -0.0, 0}));
  EXPECT_ERROR(associative_scan(compose, Map(ones({2}), ones({3}))), "differ along axis 0");
  EXPECT_ERROR(associative_scan([](Array a, Array) { return sum(a); }, x), "keep their shape");
}

TEST(AssociativeScan, HasAShortProgram) {
  const auto totals = [](Array x) { return associative_scan(add, x); };
  EXPECT_LT(make_ir(totals)(zeros({1 << 16})).equations().size(), 16 * 16);
  EXPECT_GIVES(grad([&](Array x) { return sum(totals(x)); })(ones({5})), floats({5, 4, 3, 2, 1}));
}

}  // namespace
}  // namespace weft::testing
