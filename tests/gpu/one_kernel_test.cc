// Loops that a GPU runs in one kernel, with all that is inside them, alone and under `vmap`.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/gpu/simulator.h"
#include "tests/support/expect.h"
#include "weft/lowering/thresholds.h"

namespace weft::testing {
namespace {

using Pair = std::pair<Array, Array>;
using ::testing::HasSubstr, ::testing::Not;

/// Numbers between -1 and 1 with no pattern.
Array noise(const Shape& shape, DType dtype = f32) {
  std::vector<double> values(zeros(shape).size());
  for (int i = 0; i < std::ssize(values); ++i) values[i] = std::sin(0.37 * i * i + i + 1);
  return array(values, shape).astype(dtype);
}

/// Expects the CPU's results, which come from other loops and from LAPACK, in so many launches.
template <class F, class... Args>
void expect_launches(std::uint64_t most, const F& function, const Args&... args) {
  const auto f = jit(function);
  const std::vector<Array> expected = tree_leaves(f(device_put(args, devices("cpu")[0])...));
  const std::vector<Array> actual = tree_leaves(f(args...));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double error = expected[i].dtype() == f64 ? 1e-11 : 1e-4;
    const auto largest = max(abs(expected[i].astype(f64))).template item<double>();
    EXPECT_TRUE(is_close(actual[i], expected[i], {.rtol = 0, .atol = error * largest})) << i;
  }
  if (!is_simulated()) return;
  const WeftSimTotals cost = cost_of([&] { f(args...); });
  EXPECT_LE(cost.kernels.launches + cost.cublas_calls, most);
  // Only a check needs any: its flag is cleared, and read.
  EXPECT_LE(cost.host_synchronisations, 1);
  EXPECT_LE(cost.copies, 2);
}

template <class F, class... Args>
std::string report_of(const F& f, const Args&... args) {
  return jit(f, {.target = "sm_80"}).lower(args...).report();
}

template <class Step>
Array repeat(int trips, const Array& start, const Step& step) {
  return fori_loop(0, trips, [&](Array, Array y) { return step(y); }, start);
}

/// Minus twice the log-likelihood of the observations, which are of the first states.
Array kalman(Array dynamics, Array observations) {
  const Array a = dynamics / std::sqrt(dynamics.shape(0)), identity = eye(a.shape(0), a.dtype());
  const Array h = identity[slice(observations.shape(1))];
  const auto step = [&](Pair state, Array y) {
    const Array x = matmul(a, state.first), p = matmul(matmul(a, state.second), a.T()) + identity;
    const Array s = matmul(matmul(h, p) + h, h.T()), surprise = y - matmul(h, x);
    const Array gain = linalg::solve(s, matmul(h, p)).T();
    return std::pair(Pair(x + matmul(gain, surprise), p - matmul(gain, matmul(h, p))),
                     dot(surprise, linalg::solve(s, surprise)) + linalg::slogdet(s).second);
  };
  return sum(scan(step, Pair(identity[0], identity), observations).second);
}

constexpr int kLineOfNewtonsLoop = __LINE__ + 5;
Array newton(Array b, Array mix, int max_steps) {
  const auto residual = [&](Array x) { return matmul(mix, x) / 10 + x + x * x * x - b; };
  const auto is_off = [&](Array x) { return max(abs(residual(x))) > 1e-9; };
  const auto step = [&](Array x) { return x - linalg::solve(jacfwd(residual)(x), residual(x)); };
  return while_loop(is_off, step, b, {.max_steps = max_steps});
}

/// A pendulum after one second, by steps that are halved when they are too rough.
Array adaptive(Array start, Array k) {
  struct State {
    Array time, y, step;
  };
  const auto slope = [&](Array y) { return stack({y[1], -k * sin(y[0])}); };
  const auto attempt = [&](State s) {
    const Array a = slope(s.y), b = slope(s.y + s.step * a);
    const auto accept = [&](State t) {
      return State{t.time + t.step, t.y + t.step * (a + b) / 2, t.step * 1.25};
    };
    const auto reject = [](State t) { return State{t.time, t.y, t.step / 2}; };
    return cond(max(abs(a - b)) * s.step < 0.01, accept, reject, s);
  };
  const State first{zeros_like(k), start, zeros_like(k) + 0.125};
  return while_loop([](State s) { return s.time < 1; }, attempt, first, {.max_steps = 100}).y;
}

Array rnn(Array weights, Array xs) {
  const auto step = [&](Array h, Array x) {
    const Array next = tanh(matmul(h, weights) / 8 + x);
    return Pair(next, next);
  };
  return sum(square(scan(step, zeros_like(xs[0]), xs).second));
}

Array chain_of_pendulums(Array start, int trips) {
  const auto leap = [](Array, Pair s) {
    const Array q = s.first, p = s.second + 0.01 * (roll(q, 1) + roll(q, -1) - 2 * q - sin(q));
    return Pair(q + 0.01 * p / (1 + mean(p * p)), p);
  };
  return sum(square(fori_loop(0, trips, leap, Pair(start, zeros_like(start))).first));
}

TEST(OneBlock, AKalmanFilterAndItsGradients) {
  for (const int length : {2, 40}) {
    expect_launches(1, kalman, noise({4, 4}), noise({length, 2}));
    expect_launches(1, kalman, noise({12, 12}), noise({length, 6}));
    expect_launches(1, grad(kalman), noise({8, 8}, f64), noise({length, 5}, f64));
    const auto steepness = [](Array a, Array ys) { return sum(square(grad(kalman)(a, ys))); };
    expect_launches(1, grad(steepness), noise({4, 4}, f64), noise({length, 2}, f64));
  }
}

TEST(OneBlock, NewtonsMethodInsideAnotherLoop) {
  const auto follow = [](Array b, Array mix) {
    return sum(repeat(5, b, [&](Array y) { return newton(y + 1, mix, 30); }));
  };
  expect_launches(1, value_and_grad<0, 1>(follow), noise({4}, f64), noise({4, 4}, f64));
}

TEST(OneBlock, AdaptiveStepsWithABranch) {
  const auto angle = [](Array y, Array k) { return adaptive(y, k)[0]; };
  expect_launches(1, value_and_grad<0, 1>(angle), noise({2}, f64), array(3.0));
}

TEST(OneBlock, WideCarriesAtAnyLength) {
  for (const auto& [size, trips] : {std::pair(100, 3), {100, 1000}, {1000, 200}, {1001, 7}}) {
    const auto energy = [&](Array q) { return chain_of_pendulums(q, trips); };
    expect_launches(4, grad(energy), noise({size}, f64));
  }
  const auto costly = [](Array x) {
    const auto mix = [](Array y) { return erfinv(tanh(lgamma(2 + sin(y)) + pow(2 + cos(y), y))); };
    return repeat(30, x, [&](Array y) { return tanh(mix(mix(roll(y, 1)) / 4)) / 4; });
  };
  expect_launches(1, costly, noise({1000}, f64));
}

TEST(OneBlock, CheckpointedLoops) {
  const auto stretch = [](Array y) {
    return repeat(30, y, [](Array z) { return sin(z) + roll(z, 1) / 10; });
  };
  const auto total = [&](Array y) { return sum(repeat(20, y, checkpoint(stretch))); };
  expect_launches(1, grad(total), noise({100}, f64));
}

TEST(OneBlock, ProductsAndTranspositions) {
  expect_launches(5, grad(rnn), noise({32, 32}), noise({30, 8, 32}));
  expect_launches(8, grad(rnn), noise({48, 48}), noise({30, 16, 48}));
  expect_launches(5, grad(rnn), noise({100, 100}), noise({30, 100}));
  const auto fold = [](Array y) {
    return repeat(9, y, [](Array a) { return nn::softmax(a.T().reshape({65, 70}) * 9) + a / 2; });
  };
  expect_launches(1, fold, noise({65, 70}));
}

TEST(OneBlock, RandomNumbersGathersAndScatters) {
  const auto shuffle = [](Array x, Array key) {
    const auto step = [&](Array i, Array y) {
      const Array to = random::randint(random::fold_in(key, i), y.shape(), 0, 100);
      const Array drawn = random::normal(random::fold_in(key, i + 50), y.shape(), f64);
      return tanh(cumsum(y.at(to).add(drawn).at(to >> 1).set(y))[to] / 10);
    };
    return fori_loop(0, 9, step, x);
  };
  expect_launches(1, shuffle, noise({300}, f64), random::key(1));
}

TEST(OneBlock, SortsAreStableWithNanLast) {
  for (const int length : {2, 3, 32, 33, 1000}) {
    std::vector<float> values = round(noise({3, length}) * 4).to_vector<float>();
    values[1] = NAN;
    std::vector<int> expected(values.size());
    for (int first = 0; first < 3 * length; first += length) {
      const auto row = expected.begin() + first;
      std::iota(row, row + length, 0);
      std::stable_sort(row, row + length, [&](int i, int j) {
        const float a = values[first + i], b = values[first + j];
        return a < b || (!std::isnan(a) && std::isnan(b));
      });
    }
    const auto each_in_turn = [](Array rows) {
      return scan([](Array n, Array row) { return Pair(n + 1, argsort(row)); }, array(0), rows);
    };
    const Array rows = array(values, {3, length});
    EXPECT_TRUE(equals(jit(each_in_turn)(rows).second, array(expected, {3, length}))) << length;
    expect_launches(1, each_in_turn, rows);
  }
}

TEST(OneBlock, EveryFactorisation) {
  const auto step = [](Array y) {
    const Array s = matmul(y, y.T()) + eye(y.shape(0));
    const auto [q, r] = linalg::qr(y);
    const auto [values, vectors] = linalg::eigh(s);
    const Array cofactors = grad([](Array a) { return linalg::det(a); })(y);
    return tanh(q + r + matmul(vectors * sqrt(values), vectors.T()) + linalg::inv(s) +
                linalg::cholesky(s) + cofactors / linalg::det(s));
  };
  for (const int n : {2, 4, 7}) {
    expect_launches(1, [&](Array a) { return repeat(3, a, step); }, noise({n, n}, f64));
  }
}

TEST(OneBlock, LeavesLargeStepsToTheWholeGpu) {
  const auto smooth = [](Array x) { return repeat(9, x, [](Array y) { return y + roll(y, 1); }); };
  EXPECT_THAT(report_of(smooth, zeros({10'000})), HasSubstr("in one block"));
  EXPECT_THAT(report_of(smooth, zeros({200'000})), Not(HasSubstr("in one block")));
  const auto power = [](Array x) { return repeat(9, x, [](Array y) { return matmul(y, y); }); };
  EXPECT_THAT(report_of(power, zeros({31, 31})), HasSubstr("in one block"));
  EXPECT_THAT(report_of(power, zeros({32, 32})), HasSubstr("dot"));
  const auto mix = [](Array x) { return repeat(9, x, [](Array y) { return sort(sin(y)); }); };
  EXPECT_THAT(report_of(mix, zeros({lowering::kMaxSortInLoop})), Not(HasSubstr("argsort")));
  EXPECT_THAT(report_of(mix, zeros({lowering::kMaxSortInLoop + 1})), HasSubstr("argsort"));
}

TEST(OneBlock, TemporariesThatDoNotFitSharedMemory) {
  const auto step = [](Array y) {
    const Array pairs = sin(outer(y, y));
    return sum(pairs * pairs.T(), {.axis = 0}) / 100 + max(pairs, {.axis = 1});
  };
  const auto run = [&](Array x) { return repeat(3, x, step); };
  expect_launches(1, run, noise({60}, f64));
  expect_launches(1, vmap(run), noise({5, 60}, f64));
}

TEST(OneBlock, NutsTakesAFewLaunchesAndWaits) {
  SKIP_UNLESS_SIMULATED();
  const auto density = [](Array x) { return -sum(square(x - array({1.F, 2.F, 3.F}))) / 2; };
  for (const int draws : {20, 400}) {
    Array positions;
    const WeftSimTotals cost = cost_of([&] {
      positions =
          mcmc::sample(density, zeros({3}), random::key(0), {.warmup = draws, .draws = draws})
              .draws;
    });
    EXPECT_LE(cost.kernels.launches, 5);
    EXPECT_LE(cost.host_synchronisations, 5);
    const Array error = mean(positions.reshape({-1, 3}), {.axis = 0}) - array({1.F, 2.F, 3.F});
    EXPECT_LT(max(abs(error)).item<float>(), 6 / std::sqrt(draws));
  }
}

// Checks.

void expect_newton_fails(const std::function<void()>& run, int max_steps) {
  EXPECT_TRUE(throws(run, "max_steps = " + std::to_string(max_steps) + " steps"));
  EXPECT_TRUE(throws(run, "one_kernel_test.cc:" + std::to_string(kLineOfNewtonsLoop)));
}

TEST(ChecksInKernels, TheOneThatFailsIsNamedAndTheNextCallWorks) {
  const Array mix = noise({4, 4}, f64);
  const auto f = jit([&](Array first, Array second) {
    return repeat(5, first, [&](Array y) { return newton(newton(y, mix, 11) + second, mix, 12); });
  });
  const Array easy = noise({4}, f64), hard = easy * 1e9;
  expect_newton_fails([&] { f(hard, easy); }, 11);
  expect_newton_fails([&] { f(easy, hard); }, 12);
  EXPECT_TRUE(all(isfinite(f(easy, easy))).item<bool>());
}

TEST(ChecksInKernels, AFailureEndsALoopThatWouldGoOnForEver) {
  const Array mix = noise({4, 4}, f64);
  const auto f = jit([&](Array b) {
    return while_loop([](Array y) { return y[0] != -7; },
                      [&](Array y) { return y * 2 + newton(y, mix, 10); }, b);
  });
  expect_newton_fails([&] { f(ones({4}, f64)); }, 10);
}

TEST(ChecksInKernels, OneRowOfManyFails) {
  const auto halvings = [](Array x) {
    return while_loop([](Array y) { return y > 1; }, [](Array y) { return y / 2; }, x,
                      {.max_steps = 9});
  };
  const auto f =
      jit(vmap([&](Array x) { return repeat(4, x, [&](Array y) { return halvings(y * 3); }); }));
  for (const std::int64_t rows :
       Dims{3, lowering::kMaxRowsInBlock, lowering::kMaxRowsInBlock + 1}) {
    EXPECT_TRUE(throws([&] { f(ones({rows}).at(rows - 2).set(1e9)); }, "max_steps = 9")) << rows;
    EXPECT_TRUE(equals(f(ones({rows})), full({rows}, 81.F / 128))) << rows;
  }
}

TEST(ChecksInKernels, ShowTheValuesOfARowThatFails) {
  const auto doubled = [](Array y) {
    ir::kCheck({"{} is not below {}"})({y < 100, y, array(100)});
    return 2 * y;
  };
  const auto f = jit(vmap([&](Array x) { return repeat(4, x, doubled); }));
  for (const std::int64_t rows : Dims{3, lowering::kMaxRowsInBlock + 1}) {
    EXPECT_TRUE(throws([&] { f(ones({rows}).at(rows - 2).set(25.25)); }, "101 is not below 100"));
    EXPECT_TRUE(equals(f(ones({rows})), full({rows}, 16.F))) << rows;
  }
}

// Under vmap.

TEST(ByRows, FiltersAndTheirGradientsAreOneKernel) {
  for (const int rows : {3, 300}) {
    expect_launches(1, vmap(kalman), noise({rows, 6, 6}), noise({rows, 5, 3}));
    expect_launches(1, vmap(grad(kalman)), noise({rows, 4, 4}, f64), noise({rows, 5, 2}, f64));
  }
}

TEST(ByRows, EachRowEndsItsOwnSolverAndItsGradient) {
  const Array mix = noise({4, 4}, f64);
  const auto root = [&](Array b) { return sum(newton(b, mix, 40)); };
  const auto angle = [](Array y, Array k) { return adaptive(y, k)[0]; };
  for (const int rows : {5, 1100}) {
    expect_launches(1, vmap(root), noise({rows, 4}, f64));
    expect_launches(1, vmap(grad(root)), noise({rows, 4}, f64));
    expect_launches(1, vmap(grad(angle)), noise({rows, 2}, f64), noise({rows}, f64) + 2);
  }
}

TEST(ByRows, ARowRunsOnlyItsOwnBranch) {
  // The loop would never end for a row that is not positive.
  const auto doubled_up = [](Array y) {
    return while_loop([](Array v) { return v < 100; }, [](Array v) { return v * 2; }, y);
  };
  const auto step = [&](Array y) {
    const auto fall = [&](Array v) { return 1 - doubled_up(v) / 128; };
    return cond(y > 0, fall, [](Array v) { return v + 0.3; }, y);
  };
  for (const int rows : {2, 3000}) {
    expect_launches(1, vmap([&](Array x) { return repeat(9, x, step); }), noise({rows}, f64));
  }
}

TEST(ByRows, BranchesThatUseASharedMatrix) {
  const Array shared = noise({4, 4}, f64);
  const auto filter = [&](Array readings) {
    const auto step = [&](Array y, Array reading) {
      const auto correct = [&](Array v) { return linalg::solve(shared + 5 * eye(4), v + reading); };
      return Pair(cond(reading > 0, correct, [&](Array v) { return matmul(shared, v) / 2; }, y), y);
    };
    return sum(square(scan(step, readings[slice(4)], readings).second));
  };
  for (const int length : {4, 12})
    expect_launches(5, vmap(grad(filter)), noise({2000, length}, f64));
}

TEST(ByRows, MoreRowsThanBlocks) {
  const Array weights = noise({24, 24});
  const auto run = vmap([&](Array xs) { return rnn(weights, xs); });
  const Array xs = noise({lowering::kMaxRowBlocks + 3, 2, 24});
  EXPECT_THAT(report_of(run, xs), HasSubstr("in blocks, row by row"));
  expect_launches(1, run, xs);
}

TEST(ByRows, GradientsInSharedParametersAreSummedAfterTheLoop) {
  for (const int length : {4, 30}) {
    const auto loss = [](Array weights, Array xs) {
      return sum(vmap([&](Array row) { return rnn(weights, row); })(xs));
    };
    expect_launches(8, grad(loss), noise({16, 16}), noise({700, length, 16}));
    const auto misfit = [&](Array k, Array starts) {
      const auto swing = [&](Array y) {
        return y + stack({y[1], -k[0] * sin(y[0]) - k[1] * y[1]}) / 50;
      };
      return mean(square(vmap([&](Array y) { return repeat(length, y, swing); })(starts)));
    };
    expect_launches(8, grad(misfit), array({3.0, 0.5}), noise({20'000, 2}, f64));
  }
}

TEST(ByRows, ASumOverRowsStartsOnceAndMayNotBeLookedAt) {
  const auto with_total = [](const auto& next_total) {
    return [=](Array x, Array start) {
      const auto step = [&](Array, Pair s) {
        return Pair(cos(s.first), next_total(s.second, s.first));
      };
      return fori_loop(0, 20, step, Pair(x, start));
    };
  };
  const Array x = noise({2000}, f64), start = array(1000.0);
  const auto expect_by_rows = [&](bool is_by_rows, const auto& next_total) {
    const auto f = with_total(next_total);
    EXPECT_EQ(report_of(f, x, start).find("row by row") != std::string::npos, is_by_rows);
    expect_launches(3, f, x, start);
  };
  expect_by_rows(true, [](Array total, Array y) { return total - sum(y); });
  expect_by_rows(true, [](Array total, Array y) { return dot(y, y) - total; });
  expect_by_rows(false, [](Array total, Array y) { return total + sum(y) + 1; });
  expect_by_rows(false, [](Array total, Array y) { return total + max(y); });
  expect_by_rows(false, [](Array total, Array y) { return total + sin(sum(y)); });
  expect_by_rows(false, [](Array total, Array y) { return total + sum(y * sum(y)); });
}

}  // namespace
}  // namespace weft::testing
