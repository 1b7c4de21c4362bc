// Sparse matrices against dense ones, and sparse derivatives against dense ones and closed forms.
#include <functional>
#include <string>
#include <vector>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/numbers.h"

namespace weft::testing {
namespace {

using sparse::from_triplets, sparse::Matrix;
using Function = std::function<Array(Array)>;

const bool kHasDevices = (set_cpu_device_count(2), true);

Array head(const Array& x) { return x[slice(-1)]; }
Array tail(const Array& x) { return x[slice(1, none)]; }
Array point(std::int64_t size) {
  return random::uniform(random::key(3), {size}, {.minval = 0.5, .maxval = 1.5, .dtype = f64});
}

/// (0, 2) comes twice, and row 1 is empty.
Matrix example() {
  return from_triplets(array({2, 0, 0, 2, 0}), array({1, 2, 0, 3, 2}), floats({1, 2, 3, 4, 5}),
                       {3, 4});
}
Array dense_example() { return array({{3, 0, 7, 0}, {0, 0, 0, 0}, {0, 1, 0, 4}}, f32); }

TEST(Matrix, KeepsTheOrderOfItsTripletsAndAddsRepeats) {
  const Matrix a = example();
  EXPECT_TRUE(equals(a.values, floats({1, 7, 3, 4})));
  EXPECT_TRUE(equals(a.rows(), array({2, 0, 0, 2})));
  EXPECT_TRUE(equals(a.columns(), array({1, 2, 0, 3})));
  EXPECT_GIVES(to_dense(example()), dense_example());
  EXPECT_GIVES(to_dense(transpose(a)), dense_example().T());
  EXPECT_GIVES(to_dense(from_triplets(arange(2), arange(2), 5, {2, 2})), array({{5, 0}, {0, 5}}));
}

TEST(Matrix, MultipliesAsADenseOneDoes) {
  const Matrix a = example();
  const Array x = arange(24, f32).reshape({2, 4, 3});
  EXPECT_GIVES(matmul(a, floats({1, 2, 3, 4})), floats({24, 0, 18}));
  EXPECT_GIVES(matmul(a, x), matmul(dense_example(), x));
  EXPECT_GIVES(matmul(x, a), matmul(x, dense_example()));
  EXPECT_GIVES(matmul(floats({1, 2, 3}), a), floats({3, 3, 7, 12}));
  EXPECT_GIVES(matmul(a, floats({1, kNan, 1, 1})), floats({10, 0, kNan}));
}

TEST(Matrix, IsATreeWhoseGradientHasItsPattern) {
  const auto loss = [](const Matrix& a, Array x) { return sum(matmul(a, x)); };
  const auto slopes = jit(grad<0, 1>(loss));
  const auto [da, dx] = slopes(example(), floats({1, 2, 3, 4}));
  EXPECT_TRUE(da.pattern == example().pattern);
  EXPECT_TRUE(equals(da.values, floats({2, 3, 1, 4})));
  EXPECT_TRUE(equals(dx, floats({3, 1, 7, 4})));
  slopes(example(), floats({4, 3, 2, 1}));
  EXPECT_EQ(slopes.trace_count(), 1);
  const Matrix other = from_triplets(array({0, 1, 2, 2}), arange(4), floats({1, 2, 3, 4}), {3, 4});
  EXPECT_TRUE(equals(std::get<1>(slopes(other, dx)), floats({1, 2, 3, 4})));
}

TEST(Matrix, TakesTracedIndicesInsideATrace) {
  const auto product = jit([](Array rows, Array x) {
    return matmul(from_triplets(rows, arange(3), floats({1, 2, 3}), {2, 3}), x);
  });
  EXPECT_TRUE(equals(product(array({1, 0, 1}), floats({1, 1, 1})), floats({2, 4})));
  EXPECT_TRUE(throws([&] { product(array({1, 2, 1}), floats({1, 1, 1})).to_vector<float>(); },
                     "a row of the sparse matrix is out of range"));
}

TEST(Matrix, MayBeEmpty) {
  const Array nothing = zeros({0}, i32);
  EXPECT_GIVES(matmul(from_triplets(nothing, nothing, zeros({0}), {2, 0}), zeros({0})), zeros({2}));
  EXPECT_GIVES(to_dense(from_triplets(nothing, nothing, zeros({0}), {2, 3})), zeros({2, 3}));
}

TEST(Matrix, RefusesWhatDoesNotFit) {
  const Array i = array({0, 2}), v = floats({1, 2});
  EXPECT_ERROR(from_triplets(i, i, v, {2, 3}), "row 2 is out of range for a matrix of 2 rows");
  EXPECT_ERROR(from_triplets(i, -i, v, {3, 3}), "column -2 is out of range");
  EXPECT_ERROR(from_triplets(i, v, v, {3, 3}), "must be integers");
  EXPECT_ERROR(from_triplets(i, i, ones({3}), {3, 3}), "2 entries need as many values");
  EXPECT_ERROR(from_triplets(i, i, v, {3}), "two extents");
  EXPECT_ERROR(matmul(example(), v), "[3,4] and f32[2]");
  EXPECT_ERROR(to_dense(Matrix{v, example().pattern}), "has 4 entries");
  EXPECT_ERROR(to_dense(Matrix()), "no pattern");
}

TEST(Matrix, IsSavedWithItsPattern) {
  const auto path = fresh_folder() / "a.safetensors";
  io::save(path, example());
  EXPECT_TRUE(equals(to_dense(io::load(path, Matrix())), dense_example()));
  const Matrix other = from_triplets(arange(4), arange(4), ones({4}), {9, 9});
  EXPECT_TRUE(equals(to_dense(io::load(path, other)), dense_example()));
  auto arrays = io::load(path);
  arrays.at("pattern.rows") += 1;
  io::save(path, arrays);
  EXPECT_ERROR(io::load(path, Matrix()), "row 3 is out of range");
}

/// The sparse derivative has the values of the dense one, and at most `surplus` entries that are 0.
void expect_dense(const Matrix& actual, const Array& dense, int surplus) {
  EXPECT_TRUE(is_close(to_dense(actual), dense.reshape(actual.shape()), kClose64));
  EXPECT_LE(actual.values.size(), sum(dense != 0).item<int>() + surplus);
}

struct Case {
  const char* name;
  Function f;
  int surplus = 0;
};

Array by_trips(Array x) {
  const auto step = [&](Array i, Array y) { return y.at(i).set(x[i] * sin(x[i - 1])); };
  return fori_loop(1, 8, step, zeros_like(x));
}

Array until_large(Array x, const LoopOptions& options) {
  const auto step = [](Array y) { return y + sin(flip(y)) * 0.1 + 1; };
  return while_loop([](Array y) { return sum(y) < 20; }, step, x, options);
}

const Primitive<> kNeighbours("neighbours", {.expand = [](Array x) { return head(x) * tail(x); }});

std::vector<Case> cases() {
  const Array band = array({{1, 2, 0, 0}, {0, 0, 0, 0}, {0, 3, 0, 4}}, f64);
  const Array edges = array({0, 7, 3, 3, 5});
  const auto rolls = custom_jvp([](Array x) { return x; },
                                [](Array x, Array dx) { return std::pair(x, roll(dx * x, 1)); });
  return {
      {"shapes", [](Array x) { return pad(x.reshape({2, 4}).T()[slice(3)], 1) * x[0]; }},
      {"sums", [](Array x) { return sum(sin(x).reshape({2, 2, 2}), {.axis = {0, 2}}); }},
      {"cumsum", [](Array x) { return cumsum(x.reshape({2, 4}), {.axis = 1, .reverse = true}); }},
      {"cumprod", [](Array x) { return cumprod(x); }},
      {"gather", [=](Array x) { return x[edges] * x[edges >> 1]; }},
      {"scatter",
       [=](Array x) { return x.at(edges + 1).set(exp(x[slice(5)])).at(edges).add(x[1]); }},
      {"constant zeros", [=](Array x) { return matmul(band, exp(x).reshape({4, 2})); }},
      {"on the right", [=](Array x) { return matmul(exp(x).reshape({2, 4}), band.T()); }},
      {"batched product",
       [](Array x) { return matmul(x.reshape({2, 2, 2}), x.reshape({2, 2, 2})); }},
      {"masks", [](Array x) { return where(arange(8) % 2 == 0, x, flip(x)) * (arange(8) < 6); }},
      {"rounded mask", [](Array x) { return where(linspace(-1, 0.4, 8) > 0, x, flip(x)); }},
      {"choice", [](Array x) { return where(x > 1, x, flip(x)); }, 12},
      {"table", [](Array x) { return interp(x, linspace(0, 2, 5), array({1., 3., 2., 5., 4.})); }},
      {"convolution", [](Array x) { return convolve(x * x, array({1., 0., 2.})); }},
      {"solve",
       [](Array x) { return linalg::solve(x.reshape({2, 2, 2}) + 2 * eye(2), array({1., 2.})); }},
      {"arrow", [](Array x) { return concatenate({x * x[0], sum(x * x).reshape({1})}); }},
      {"counted loop", by_trips},
      {"scan",
       [](Array x) {
         const auto step = [](Array last, Array row) { return std::pair(row, last * row); };
         return scan(step, x[0], x, {.reverse = true}).second;
       }},
      {"bounded loop", [](Array x) { return until_large(x, {.max_steps = 9}); }},
      {"branch",
       [](Array x) {
         return cond(x[0] > 0, [](Array y) { return y * y; }, [](Array y) { return flip(y); }, x);
       },
       24},
      {"custom_jvp", [=](Array x) { return rolls(x); }},
      {"stop_gradient", [](Array x) { return x * stop_gradient(sum(x)); }},
      {"primitive", [](Array x) { return checkpoint([](Array y) { return kNeighbours(y); })(x); }},
      {"fft", [](Array x) { return abs(fft::fft(x.reshape({2, 4}))); }},
      {"complex", [](Array x) { return abs(to_complex(x, roll(x, 1))); }},
      {"root",
       [](Array x) { return solvers::root([&](Array y) { return y * y - sum(x); }, 1.0).value; }},
      {"constant", [](Array x) { return ones_like(x); }},
  };
}

TEST(Jacobian, KeepsImaginaryPartsInDenseRows) {
  const auto f = [](Array x) { return to_complex(sum(x), sum(x * x)); };
  const Array x = point(8);
  EXPECT_GIVES(sparse::jacobian(f)(x).values, to_complex(ones_like(x), 2 * x));
  EXPECT_ERROR(sparse::jacobian([](Array z) { return conj(z); })(x.astype(c128)), "not a float");
}

TEST(Jacobian, HasTheEntriesOfTheDenseOne) {
  const Array x = point(8);
  for (const auto& [name, f, surplus] : cases()) {
    SCOPED_TRACE(name);
    expect_dense(sparse::jacobian(f)(x), jacfwd(f)(x), surplus);
  }
}

TEST(Hessian, HasTheEntriesOfTheDenseOne) {
  const Array x = point(8);
  for (const auto& [name, f, surplus] : cases()) {
    SCOPED_TRACE(name);
    const Function loss = [g = f](Array y) { return sum(exp(g(y) / 4)); };
    expect_dense(sparse::hessian(loss)(x), hessian(loss)(x), surplus);
  }
}

TEST(Jacobian, UsesWhicheverModeTheFunctionAllows) {
  const Array x = point(8);
  const Function unbounded = [](Array y) {
    return concatenate({until_large(y, {}), sum(y * y).reshape({1})});
  };
  expect_dense(sparse::jacobian(unbounded)(x), jacfwd(unbounded)(x), 0);
  const Function reversed =
      custom_vjp([](Array y) { return y; }, [](Array y) { return std::pair(y, y); },
                 [](Array y, Array dy) { return y * roll(dy, 1); });
  expect_dense(sparse::jacobian(reversed)(x), jacrev(reversed)(x), 0);
  const Function loss = [&](Array y) { return sum(sin(reversed(y))); };
  expect_dense(sparse::hessian(loss)(x), jacrev(grad(loss))(x), 0);
}

TEST(Jacobian, HoldsForOtherInputsWithOneTrace) {
  const auto slopes = sparse::jacobian([](Array x) { return maximum(x, flip(x)); });
  EXPECT_TRUE(equals(to_dense(slopes(floats({1, 0}))), array({{1, 0}, {1, 0}}, f32)));
  EXPECT_TRUE(equals(to_dense(slopes(floats({0, 1}))), array({{0, 1}, {0, 1}}, f32)));
  EXPECT_EQ(slopes.trace_count(), 1);
}

TEST(Jacobian, RefusesIndicesThatDependOnAnArgument) {
  const Array x = point(4);
  EXPECT_ERROR(sparse::jacobian([](Array y) { return y[argmax(y)]; })(x), "depend on an argument");
  EXPECT_ERROR(sparse::hessian([](Array y) { return prod(sort(y)); })(x), "depend on an argument");
  const auto put = [](Array y, Array i) { return y.at(i).add(y[0]); };
  EXPECT_TRUE(throws([&] { sparse::jacobian(put)(x, 1); }, "known when tracing"));
  EXPECT_ERROR(sparse::jacobian([](Array y) { return y; })(arange(3)), "not a float");
  EXPECT_ERROR(sparse::hessian([](Array y) { return y; })(x), "must give a float scalar");
}

TEST(Jacobian, TakesTreesEmptyArraysAndDefaultFloats) {
  const auto f = [](Array a, Array b) { return std::pair(a * b, b); };
  EXPECT_TRUE(equals(to_dense(sparse::jacobian<0, 1>(f)(floats({2, 3}), array(5.F))),
                     array({{5, 0, 2}, {0, 5, 3}, {0, 0, 1}}, f32)));
  const Function scaled = [](Array x) { return x * x * array(0.5); };
  EXPECT_EQ(sparse::jacobian(scaled)(zeros({0})).shape(), Shape({0, 0}));
  EXPECT_TRUE(is_close(sparse::jacobian(scaled)(linspace(0.1, 0.3, 3)).values,
                       array({0.1, 0.2, 0.3}), kClose64));
}

TEST(Hessian, ComposesWithJitVmapAndGrad) {
  const auto curvature = [](Array x, Array scale) {
    const Array next = (arange(3) + 1) % 3;
    return sparse::hessian([&](Array y) { return scale * sum(y * y * y[next]); })(x);
  };
  const Array x = array({1., 2., 3.}), dense = array({{4, 2, 6}, {2, 6, 4}, {6, 4, 2}}, f64);
  EXPECT_TRUE(equals(to_dense(jit(curvature)(x, 1.0)), dense));
  const Matrix batch = vmap(curvature)(stack({x, x + x}), array({1., 3.}));
  EXPECT_TRUE(equals(to_dense(batch), stack({dense, 6 * dense})));
  check_grads([&](Array y, Array scale) { return matmul(curvature(y, scale), y); },
              std::tuple(x, array(2.0)));
}

TEST(Hessian, StaysLinearBesideDenseRowsAndReductions) {
  const std::int64_t n = Device().platform() == "cpu" ? 100'000 : 300;
  const Array x = point(n);
  const Function arrow = [](Array y) { return sum(head(y) * tail(y)) + y[0] * sum(y * y); };
  const Matrix h = sparse::hessian(arrow)(x);
  EXPECT_EQ(h.values.size(), 5 * n - 6);
  EXPECT_TRUE(is_close(matmul(h, flip(x)), jvp(grad(arrow), x, flip(x)).second, {.rtol = 1e-10}));

  const Function coupled = [](Array y) { return sum(y * sum(y[slice(0, none, 2)])); };
  EXPECT_TRUE(is_close(sparse::jacobian(coupled)(x).values, grad(coupled)(x), {.rtol = 1e-10}));
}

TEST(Jacobian, TakesManyColoursSomeAtATime) {
  if (Device().platform() != "cpu") GTEST_SKIP() << "it takes too many elements";
  const Function block = [](Array y) { return y.at(slice(150)).add(sum(square(y[slice(150)]))); };
  const Array x = point(40'000);
  const Matrix j = sparse::jacobian(block)(x);
  EXPECT_EQ(j.values.size(), 40'000 + 150 * 149);
  EXPECT_TRUE(is_close(matmul(j, flip(x)), jvp(block, x, flip(x)).second, kClose64));
}

TEST(Sparse, WorksAcrossDevices) {
  NEEDS_DEVICES(2);
  const Sharding rows(Mesh({devices()[0], devices()[1]}, {{"x", 2}}), {"x"});
  const Array x = point(8), split = device_put(x, rows);
  const Function products = [](Array y) { return y * roll(y, 1); };
  const Matrix j = sparse::jacobian(products)(split);
  expect_dense(j, jacfwd(products)(x), 0);
  EXPECT_TRUE(is_close(matmul(device_put(j, rows), split), 2 * products(x), kClose64));

  const Function by_hand = [](Array y) {
    const auto swap = [](Array part) { return part * pshuffle(part, "i", {1, 0}); };
    return pmap(swap, {.axis_name = "i"})(y.reshape({2, 4}));
  };
  expect_dense(sparse::jacobian(by_hand)(x), jacfwd(by_hand)(x), 0);
}

}  // namespace
}  // namespace weft::testing
