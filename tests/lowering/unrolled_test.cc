// Programs on small arrays become unrolled kernels, with a row for each lane if there is a batch.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/lowering/program_case.h"
#include "tests/random/checks.h"
#include "weft/base/lists.h"
#include "weft/base/team.h"
#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/pipeline.h"
#include "weft/lowering/plan/report.h"
#include "weft/lowering/thresholds.h"

namespace weft::testing {
namespace {

using namespace lowering;
using ::testing::HasSubstr, ::testing::Not, ::testing::StartsWith;
using Pair = std::pair<Array, Array>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr Tolerance kNear64{1e-9, 1e-9};

Array doubles(const Shape& shape, int seed = 0) { return data(shape, seed).astype(f64); }

/// Of the plan alone, which spares the machine code.
std::string report_of(const detail::FlatFunction& f, const Arrays& arguments,
                      const char* target = "cpu") {
  const ir::Program program = detail::trace("test", f, detail::types_of(arguments)).program;
  return report(lower(ir::eliminate_dead_code(ir::inline_calls(program)), target_named(target)));
}

bool is_unrolled(const detail::FlatFunction& f, const Arrays& arguments,
                 const char* target = "cpu") {
  return report_of(f, arguments, target).find("unrolled") != std::string::npos;
}

void expect_one_kernel(const detail::FlatFunction& f, const Arrays& arguments,
                       std::optional<Tolerance> tolerance = kNear64) {
  for (const char* target : {"x86-64-v3", "x86-64-v4"}) {
    const std::string text = report_of(f, arguments, target);
    EXPECT_THAT(text, StartsWith("unrolled kernel")) << target;
    EXPECT_THAT(text, HasSubstr("\nkernels: 1\n")) << target;
  }
  EXPECT_TRUE(Case(f, arguments).matches_evaluator(tolerance));
}

Array swing(Array y, Array push) { return y + 0.1 * stack({y[1], push - sin(y[0])}); }

Array effort(Array pushes, Array start) {
  const auto step = [](Array y, Array push) { return Pair(swing(y, push), y); };
  return sum(square(scan(step, start, pushes).second));
}

Arrays effort_gradients(Inputs x) { return {vmap(grad(effort))(x[0], x[1])}; }

TEST(Unrolled, ARolloutAndItsGradientEqualPlainLoops) {
  for (const auto& [rows, length] : {std::pair(4, 9), {7, 40}, {37, 37}, {301, 700}}) {
    const Arrays inputs = {doubles({rows, length}) / 8, doubles({rows, 2}, 1)};
    std::vector<double> expected = inputs[0].to_vector<double>();
    const std::vector<double> starts = inputs[1].to_vector<double>();
    for (std::int64_t row = 0; row < rows; ++row) {
      double* pushes = &expected[row * length];
      std::vector<double> q = {starts[2 * row]}, v = {starts[2 * row + 1]};
      for (int t = 0; t < length; ++t) {
        q.push_back(q[t] + 0.1 * v[t]);
        v.push_back(v[t] + 0.1 * (pushes[t] - std::sin(q[t])));
      }
      double dq = 0, dv = 0;
      for (int t = length - 1; t >= 0; --t) {
        pushes[t] = 0.1 * dv;
        const double earlier_dq = dq - 0.1 * std::cos(q[t]) * dv + 2 * q[t];
        dv += 0.1 * std::exchange(dq, earlier_dq) + 2 * v[t];
      }
    }
    EXPECT_TRUE(is_unrolled(effort_gradients, inputs)) << rows;
    EXPECT_TRUE(is_close(Case(effort_gradients, inputs).run()[0], array(expected, {rows, length}),
                         {1e-5, 1e-5}))
        << rows;
  }
}

TEST(Unrolled, BothLoopsOfAGradientShareAKernelAndKeepTheirTapeOnTheStack) {
  const Arrays inputs = {doubles({1001, 30}), doubles({1001, 2}, 1)};
  expect_one_kernel(effort_gradients, inputs);
  const Case subject(effort_gradients, inputs);
  EXPECT_EQ(subject.planned_bytes(), 0);
  EXPECT_THAT(subject.listing("x86-64-v3").report, HasSubstr("over 1001 rows, 8 at a time"));
  EXPECT_THAT(subject.listing("x86-64-v3").loops, HasSubstr("loop 1 of 30 trips"));
  EXPECT_FALSE(is_unrolled(effort_gradients, inputs, "sm_80"));
}

TEST(Unrolled, ResultsDoNotDependOnTheNumberOfThreads) {
  const Case subject(effort_gradients, {data({1101, 500}) / 8, data({1101, 2}, 1)});
  EXPECT_GT(subject.planned_bytes(), kMaxScratchOnStack);
  const Array expected = subject.run()[0];
  for (const int threads : {1, 3, 40}) {
    const detail::TeamScope team(threads);
    EXPECT_TRUE(equals(subject.run()[0], expected)) << threads;
  }
}

TEST(Unrolled, TheGradientOfSharedParametersHasATotalForEachRow) {
  const auto loss = [](Array gains, Array bias, Array starts) {
    const auto rollout = [&](Array start) {
      const auto step = [&](Array y) {
        return Pair(swing(y, dot(gains, y) + bias[1] * bias[0]), y);
      };
      return sum(square(scan(step, start, none, {.length = 70}).second));
    };
    return mean(vmap(rollout)(starts));
  };
  const auto gradients = [&](Inputs x) { return tree_leaves(grad<0, 1>(loss)(x[0], x[1], x[2])); };
  for (const DType dtype : {f32, f64}) {
    const Arrays inputs = {-abs(data({2})).astype(dtype), data({2}, 1).astype(dtype),
                           data({99, 2}, 2).astype(dtype)};
    EXPECT_THAT(report_of(gradients, inputs), Not(HasSubstr("scan")));
    EXPECT_TRUE(
        Case(gradients, inputs).matches_evaluator(dtype == f64 ? kNear64 : Tolerance{1e-4, 1e-4}));
  }
}

TEST(Unrolled, ATotalThatTheRowsReadStaysShared) {
  const auto run = [](Inputs x) {
    const auto step = [](Array, Pair state) {
      const auto [y, total] = state;
      return Pair(sin(roll(y, 1, {.axis = 1}) + total), total + sum(y, {.axis = 0}) / 64);
    };
    return tree_leaves(fori_loop(0, 5, step, Pair(x[0], x[1])));
  };
  const Arrays inputs = {doubles({99, 3}), doubles({3})};
  EXPECT_THAT(report_of(run, inputs), HasSubstr("scan"));
  EXPECT_TRUE(Case(run, inputs).matches_evaluator(kNear64));
}

TEST(Unrolled, EachBlockEndsItsOwnWhile) {
  const auto euclid = [](Array pair) {
    return while_loop([](Array p) { return p[1] != 0; },
                      [](Array p) { return stack({p[1], p[0] % p[1]}); }, pair)[0];
  };
  const auto run = [&](Inputs x) { return Arrays{vmap(euclid)(x[0])}; };
  std::vector<int> pairs, expected;
  for (int row = 0; row < 203; ++row) {
    pairs.insert(pairs.end(), {row * row + 6, row % 17 * 12});
    expected.push_back(std::gcd(row * row + 6, row % 17 * 12));
  }
  const Array input = array(pairs, {203, 2});
  EXPECT_THAT(report_of(run, {input}), Not(HasSubstr("while")));
  EXPECT_TRUE(equals(Case(run, {input}).run()[0], array(expected)));
}

TEST(Unrolled, AWhileInALoopThatNeverRunsIsNotHoisted) {
  const auto run = [](Inputs x) {
    const auto forever = [](Array start) {
      return while_loop([](Array p) { return p[0] == p[0]; }, [](Array p) { return flip(p); },
                        start);
    };
    const auto step = [&](Array y) { return y + sort(vmap(forever)(x[0])); };
    return Arrays{while_loop([](Array y) { return sum(y) < -1e9; }, step, x[1])};
  };
  const Arrays inputs = {data({40, 2}), data({40, 2}, 1)};
  EXPECT_TRUE(is_unrolled(run, inputs));
  EXPECT_TRUE(equals(Case(run, inputs).run()[0], inputs[1]));
}

TEST(Unrolled, AFitLoopsOverItsPointsAndFindsTheParameters) {
  const auto fit = [](Array y, Array t) {
    const auto errors = [&](Array p) { return p[0] * exp(-p[1] * t) - y; };
    const auto step = [&](Array, Array p) {
      const Array j = jacfwd(errors)(p);
      return p - linalg::solve(matmul(j.T(), j), matmul(errors(p), j));
    };
    return fori_loop(0, 8, step, ones({2}, y.dtype()));
  };
  const auto run = [&](Inputs x) {
    return Arrays{vmap([&](Array y) { return fit(y, x[1]); })(x[0])};
  };
  const Array truth = 1 + data({50, 2}) / 4;
  for (const int points : {11, 33, 200}) {
    const Array t = arange(points, f32) / points;
    const Array y = truth[{slice(), slice(0, 1)}] * exp(-truth[{slice(), slice(1, 2)}] * t);
    EXPECT_THAT(report_of(run, {y, t}), Not(HasSubstr("scan"))) << points;
    EXPECT_TRUE(is_close(Case(run, {y, t}).run()[0], truth, {1e-4, 1e-4})) << points;
  }
}

TEST(Unrolled, LongSumsKeepTheirDigits) {
  const auto run = [](Inputs x) {
    const auto step = [&](Array, Array y) { return flip(y) * 0 + sum(x[1] * y[0]) / 4000; };
    return Arrays{vmap([&](Array y) { return fori_loop(0, 2, step, y); })(x[0])};
  };
  const Arrays inputs = {full({64, 2}, 1.1F), ones({4000})};
  EXPECT_TRUE(is_unrolled(run, inputs));
  EXPECT_TRUE(is_close(Case(run, inputs).run()[0], inputs[0], {1e-6, 0}));
}

Array rotated(Array p) {
  const Array q = p[slice(4)] / linalg::norm(p[slice(4)]), v = p[slice(4, 7)], u = q[slice(1, 4)];
  return v + 2 * cross(u, cross(u, v) + q[0] * v);
}

TEST(Unrolled, NanAndInfinitySpreadThroughTheZerosOfAJacobiansSeeds) {
  std::vector<double> values = doubles({300, 7}).to_vector<double>();
  for (int i = 0; i < 7; ++i) values[i * 15] = kNan, values[140 + i * 15] = kInf;
  const Array points = array(values, {300, 7});
  expect_one_kernel([](Inputs x) { return Arrays{vmap(jacfwd(rotated))(x[0])}; }, {points});
  expect_one_kernel([](Inputs x) { return Arrays{vmap(jacrev(rotated))(x[0])}; }, {points});
}

TEST(Unrolled, GathersItsRowsAndWritesThePiecesOfAConcatenationInPlace) {
  const auto run = [](Inputs x) {
    const Array seen = vmap(rotated)(x[0][x[1]]);
    return Arrays{concatenate({ravel(seen), sum(seen, {.axis = 1})})};
  };
  const Arrays inputs = {doubles({19, 7}), arange(333) * 7 % 41 - 20};
  expect_one_kernel(run, inputs);
  EXPECT_EQ(Case(run, inputs).planned_bytes(), 0);
}

TEST(Unrolled, RowsThatReadEachOtherAreInDifferentKernels) {
  const auto run = [](Inputs x) {
    const Array first = concatenate({x[0][{slice(), slice(4)}], vmap(rotated)(x[0])}, {.axis = 1});
    return Arrays{vmap(rotated)(first[x[1]] + roll(first, 1, {.axis = 0}) / 4)};
  };
  const Arrays inputs = {doubles({300, 7}), arange(300) * 7 % 300};
  EXPECT_TRUE(is_unrolled(run, inputs));
  EXPECT_TRUE(Case(run, inputs).matches_evaluator(kNear64));
}

/// The sum of the products along all ways to take one element from each row and column.
Array permanent(Array a) {
  const auto n = a.shape(0);
  if (n == 1) return a[{0, 0}];
  const Array kept = arange(n - 1) + (arange(n - 1) >= arange(n)[{slice(), newaxis}]);
  return dot(a[0], vmap(permanent)(swapaxes(a[{slice(1, none), kept}], 0, 1)));
}

TEST(Unrolled, TakesOneOfTheShortAxesOfNestedBatchesAsItsRows) {
  const auto run = [](Inputs x) { return Arrays{grad(permanent)(x[0])}; };
  EXPECT_THAT(report_of(run, {ones({6, 6})}), HasSubstr("unrolled kernel over 6 rows"));
  EXPECT_TRUE(equals(Case(run, {ones({6, 6})}).run()[0], full({6, 6}, 120.F)));
  EXPECT_TRUE(Case(run, {doubles({7, 7})}).matches_evaluator(kNear64));
}

TEST(Unrolled, LeavesAnUpdateOfALongArrayInPlace) {
  const auto run = [](Inputs x) {
    const auto fill = [](Array y, Array history) {
      const auto step = [](Array i, Pair s) {
        return Pair(swing(s.first, s.first[0]), s.second.at(i).set(s.first[1]));
      };
      return fori_loop(0, 9, step, Pair(y, history)).second;
    };
    return Arrays{vmap(fill)(x[0], x[1])};
  };
  const Arrays inputs = {doubles({40, 2}), doubles({40, kMaxSmallAxis})};
  EXPECT_THAT(report_of(run, inputs), Not(HasSubstr("scan")));
  EXPECT_TRUE(Case(run, inputs).matches_evaluator(kNear64));
  EXPECT_THAT(report_of(run, {inputs[0], doubles({40, kMaxSmallAxis + 1})}), HasSubstr("scan"));
}

TEST(Unrolled, ReadsAnInputBothByRowsAndByIndices) {
  expect_one_kernel([](Inputs x) { return Arrays{vmap(rotated)(x[0] - x[0][x[1]] / 4)}; },
                    {doubles({300, 7}), arange(300) * 7 % 300});
}

TEST(Unrolled, TakesAVeryLongChainOfViews) {
  const auto run = [](Inputs x) {
    Array y = x[0] * 2;
    for (int i = 0; i < 9001; ++i) y = flip(y, {.axis = 1});
    return Arrays{y};
  };
  const Array x = data({300, 3});
  EXPECT_TRUE(is_unrolled(run, {x}));
  EXPECT_TRUE(equals(Case(run, {x}).run()[0], flip(x * 2, {.axis = 1})));
}

Arrays riccati(Inputs x) {
  const auto solve = [](Array a, Array b) {
    const auto step = [&](Array, Array p) {
      const Array bp = matmul(b.T(), p), l = linalg::cholesky(matmul(bp, b) + eye(b.shape(1), f64));
      const Array w = linalg::solve_triangular(l, matmul(bp, a), {.lower = true});
      return matmul(matmul(a.T(), p), a) - matmul(w.T(), w) + eye(a.shape(0), f64);
    };
    return fori_loop(0, 40, step, matmul(a, a.T()));
  };
  return {x[0].ndim() == 2 ? solve(x[0], x[1]) : vmap(solve)(x[0], x[1])};
}

TEST(Unrolled, SmallProductsAndSolvesNeedNoLibraryWithOrWithoutABatch) {
  for (const auto& [n, m] : {std::pair(3, 2), {7, 5}, {13, 4}}) {
    for (const Shape& batch : {Shape{}, Shape{19}}) {
      const Arrays inputs = {doubles(ir::join(batch, {n, n})) / n,
                             doubles(ir::join(batch, {n, m}), 1)};
      expect_one_kernel(riccati, inputs);
    }
  }
}

/// Matrices that need pivots. Some are singular, and some have an element that is not finite.
Array awkward_matrices(std::int64_t count, std::int64_t n, bool is_positive) {
  const Array a = doubles({count, n, n}) / n;
  const Array diagonal = is_positive ? eye(n, f64) : roll(eye(n, f64), 1, {.axis = 0});
  std::vector<double> values = (a + 3 * diagonal).to_vector<double>();
  double* next = values.data();
  for (const double bad : {kNan, kInf, -kInf, -1000.0}) {
    for (const std::int64_t at : Dims{0, n - 1, n * n / 2, n * n - 1}) (next += n * n)[at] = bad;
  }
  for (const std::int64_t row : Dims{0, n / 2, n - 1}) std::fill_n((next += n * n) + row * n, n, 0);
  return array(values, {count, n, n});
}

TEST(Unrolled, FactorisationsAndSolvesEqualTheReferenceOnAwkwardMatrices) {
  const auto of_any = [](Inputs x) {
    Arrays results = ir::Op(ir::kLu)(x.first(1));
    for (const bool transpose : {false, true}) {
      results.push_back(ir::kLuSolve({transpose})(Arrays{x[0], results[0], results[1], x[1]})[0]);
    }
    return results;
  };
  const auto of_positive = [](Inputs x) {
    return Arrays{ir::Op(ir::kCholesky)(x[0]), ir::kTriangularSolve({true, true})(x[0], x[1]),
                  ir::kTriangularSolve({false, false, true})(x[0], x[1])};
  };
  for (const auto& [n, k, dtype] : {std::tuple(1, 1, f64), {2, 3, f32}, {5, 1, f64}, {9, 6, f32}}) {
    for (const bool is_positive : {false, true}) {
      const detail::FlatFunction f = is_positive ? detail::FlatFunction(of_positive) : of_any;
      const auto in_turn = [&](Inputs x) {
        const auto step = [&](Array count, Arrays item) { return std::pair(count, f(item)); };
        return scan(step, array(0), Arrays(x.begin(), x.end())).second;
      };
      const std::int64_t count = (n < 9 ? kMinUnrolledRuns : kMaxUnrolledLength) + 1;
      const Arrays inputs = {awkward_matrices(count, n, is_positive).astype(dtype),
                             data({count, n, k}).astype(dtype)};
      for (const detail::FlatFunction& each : {f, detail::FlatFunction(in_turn)}) {
        EXPECT_TRUE(is_unrolled(each, inputs));
        EXPECT_TRUE(Case(each, inputs).matches_evaluator()) << n << " rows, " << is_positive;
      }
    }
  }
}

TEST(Unrolled, IsChosenOnlyWhereItPays) {
  const auto factor = [](Inputs x) { return Arrays{linalg::cholesky(x[0])}; };
  EXPECT_TRUE(is_unrolled(factor, {zeros({kMinUnrolledRuns, 3, 3})}));
  EXPECT_FALSE(is_unrolled(factor, {zeros({kMinUnrolledRuns - 1, 3, 3})}));
  EXPECT_TRUE(is_unrolled(factor, {zeros({999, kMaxEliminatedRows, kMaxEliminatedRows})}));
  EXPECT_FALSE(is_unrolled(factor, {zeros({999, kMaxEliminatedRows + 1, kMaxEliminatedRows + 1})}));
  EXPECT_FALSE(
      is_unrolled([](Inputs x) { return Arrays{matmul(x[0], x[0])}; }, {zeros({999, 3, 3})}));
  EXPECT_FALSE(is_unrolled(softmax, {zeros({999, 10})}));
  EXPECT_TRUE(is_unrolled(effort_gradients, {zeros({kMinLaneRows, 50}), zeros({kMinLaneRows, 2})}));
  EXPECT_FALSE(
      is_unrolled(effort_gradients, {zeros({kMinLaneRows - 1, 50}), zeros({kMinLaneRows - 1, 2})}));
}

TEST(Unrolled, TheOptimisedProgramMeansTheSameAndReadsBack) {
  const Arrays inputs = {doubles({50, 30}), doubles({50, 2}, 1)};
  const ir::Program program = ir::inline_calls(make_ir(vmap(grad(effort)))(inputs[0], inputs[1]));
  const ir::Program read = ir::parse(format_as(optimise(program, host_target())));
  EXPECT_TRUE(is_close(eval(read, inputs)[0], effort_gradients(inputs)[0], kNear64));
}

/// A random program becomes the body of a scan, beside a small product that makes it worth
/// unrolling.
void check_random_bodies(const Shape& batch, Flavour flavour, int least) {
  int unrolled = 0;
  const auto [first, end] = seed_range(200);
  for (std::uint64_t seed = first; seed < end; ++seed) {
    const RandomProgram body = random_program(seed, flavour, 2 + static_cast<int>(seed % 9));
    const auto is_large = [](const Array& x) { return x.size() > 200; };
    if (body.program.has_effects() || std::ranges::any_of(body.inputs, is_large)) continue;
    Dice dice(seed);
    const Shape outer = ir::join(batch, {batch.empty() ? 33 : 3});
    Arrays xs = detail::each(body.inputs, [&](const Array& x) {
      return random_input({x.dtype(), ir::join(outer, x.shape())}, flavour, dice);
    });
    xs.push_back(random_input({i32, ir::join(outer, {2, 2})}, flavour, dice));
    const auto step = [&](Array last, Arrays x) {
      return std::pair(matmul(last, x.back()),
                       eval(body.program, detail::before(x, std::ssize(x) - 1)));
    };
    const ArraysFunction one = [&](const Arrays& row) {
      const auto [product, ys] = scan(step, row.back()[0], row);
      return detail::joined(ys, Arrays{product});
    };
    const ArraysFunction f = batch.empty() ? one : ArraysFunction(vmap(one));
    if (!is_unrolled([&](Inputs x) { return f(Arrays(x.begin(), x.end())); }, xs)) continue;
    ++unrolled;
    const Fault fault = check_equal(f, f, xs, detail::joined(body.tolerances, std::vector{0.0}));
    EXPECT_FALSE(fault) << "seed " << seed << ": " << fault.value_or("") << "\n" << body.program;
  }
  EXPECT_GE(unrolled, least);
}

TEST(Unrolled, RandomBodiesEqualTheEvaluatorInLanes) {
  check_random_bodies({19}, Flavour::kMixed, 20);
}

TEST(Unrolled, RandomBodiesEqualTheEvaluatorWithNoBatch) {
  check_random_bodies({}, Flavour::kNonFinite, 20);
}

TEST(Unrolled, ACostlyBranchStaysABranch) {
  const auto run = [](bool solves) {
    return [=](Inputs x) {
      const auto rarely = [&](const Array& s) {
        return solves ? linalg::solve(x[1] + s, x[0]) : -s;
      };
      const auto step = [&](const Array& i, const Array& s) {
        return cond(
            i % 10 == 9, rarely, [](const Array& same) { return same; }, tanh(matmul(s, x[0])));
      };
      return Arrays{fori_loop(0, 100, step, x[0])};
    };
  };
  const Arrays arguments{doubles({3, 3}), 4 * eye(3, f64)};
  EXPECT_THAT(report_of(run(true), arguments), HasSubstr("cond"));
  EXPECT_THAT(report_of(run(false), arguments), Not(HasSubstr("cond")));
  for (const bool solves : {false, true})
    EXPECT_TRUE(Case(run(solves), arguments).matches_evaluator(kNear64));
}

TEST(Unrolled, TermsOfASharedGradientAreNotStored) {
  const auto slopes = [](Inputs x) {
    const auto likelihood = [&](const Pair& p) {
      const Array z = (x[2][{slice(), newaxis}] - p.first) * exp(-p.second);
      return sum(logsumexp(-sum(z * z / 2 + p.second, {.axis = -1}), {.axis = 1}));
    };
    return tree_leaves(grad(likelihood)(Pair{x[0], x[1]}));
  };
  const Case subject(slopes, {doubles({7, 12}), doubles({7, 12}, 1), doubles({5003, 12}, 2)});
  EXPECT_LT(subject.planned_bytes(), 5003 * 7 * 12 * 8);
  EXPECT_TRUE(subject.matches_evaluator(kNear64));
}

TEST(Unrolled, LongCodeNeedsManyRows) {
  const auto invert = [](Inputs x) { return Arrays{linalg::inv(x[0])}; };
  EXPECT_FALSE(is_unrolled(invert, {zeros({300, 12, 12}, f64)}));
  EXPECT_TRUE(is_unrolled(invert, {zeros({kMaxUnrolledLength, 12, 12}, f64)}));
}

}  // namespace
}  // namespace weft::testing
