// What makes long loops over large arrays fast: that each mechanism is used, and keeps the values.
#include <chrono>
#include <cmath>
#include <limits>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/lowering/program_case.h"
#include "tests/support/expect.h"
#include "weft/base/min_cut.h"
#include "weft/base/team.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/cpu/crew.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::testing {
namespace {

using namespace lowering;
using ::testing::HasSubstr;
using ::testing::Not;
using Pair = std::pair<Array, Array>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The lines of a plan that lie in its loops.
std::string in_loops(const std::string& plan) {
  std::string lines;
  for (std::size_t at = plan.find("\n  "); at != std::string::npos; at = plan.find("\n  ", at + 1))
    lines += plan.substr(at, plan.find('\n', at + 1) - at);
  return lines;
}

Array with_non_finite(const Array& x) {
  return ravel(x)
      .at(array({0, 70, -1}))
      .set(array({kInfinity, std::nan(""), -kInfinity}).astype(x.dtype()))
      .reshape(x.shape());
}

// Carries.

TEST(CarriesThatTradePlaces, EndInTheirOwnBuffersAfterAnyNumberOfTrips) {
  using State = std::tuple<Array, Array, Array, Array>;
  // The oldest is overwritten in place, or is read by neighbours and so needs a spare buffer.
  for (const int shift : {0, 1}) {
    const auto history = [=](Inputs x) {
      const auto step = [&](const State& s) {
        const auto& [oldest, old, now, trips] = s;
        return State{old, now, 3 * now - old + roll(oldest, shift), trips - 1};
      };
      const auto [a, b, c, trips] = while_loop([](const State& s) { return std::get<3>(s) > 0; },
                                               step, State{x[0], x[0] * 2, x[0] + 5, x[1]});
      return Arrays{a, b, c};
    };
    EXPECT_THAT(Case(history, {arange(301), array(1)}).listing().loops,
                HasSubstr("carries 0, 1, 2 trade places"));
    for (int trips = 0; trips < 6; ++trips) {
      EXPECT_TRUE(Case(history, {arange(301), array(trips)}).matches_evaluator(std::nullopt))
          << trips;
    }
  }
}

TEST(CarriesThatTradePlaces, NeedNoSpareBufferForASwap) {
  const auto swaps = [](Inputs x) {
    const auto [a, b] = fori_loop(
        0, 3, [](const Array&, const Pair& s) { return Pair{s.second, s.first - s.second}; },
        Pair{x[0], x[1]});
    return Arrays{a, b};
  };
  const Case one(swaps, {data({1000}), data({1000}, 1)});
  EXPECT_EQ(one.planned_bytes(), 0);
  EXPECT_TRUE(one.matches_evaluator(std::nullopt));
}

TEST(Carries, AreNotCopiedToSetABoundaryBeforeAStencil) {
  const auto heat = [](Inputs x) {
    return Arrays{fori_loop(
        0, 3,
        [](const Array&, const Array& u) {
          const Array bounded = u.at(0).set(1);
          return roll(bounded, 1) + roll(bounded, -1);
        },
        x[0])};
  };
  const Case one(heat, {data({1000})});
  EXPECT_THAT(in_loops(one.listing().report), Not(HasSubstr("copy")));
  EXPECT_TRUE(one.matches_evaluator(std::nullopt));
}

TEST(RowsOfYs, AreWrittenByTheKernelThatComputesThem) {
  const auto saves = [](Inputs x) {
    const auto [last, ys] = scan(
        [](const Array& h, const Array& row) {
          const Array next = tanh(h + row);
          return std::pair{next, std::tuple{h, next, next * row}};
        },
        x[0][0], x[0], {.reverse = true});
    return Arrays{last, std::get<0>(ys), std::get<1>(ys), std::get<2>(ys)};
  };
  const Case one(saves, {with_non_finite(data({5, 7, 30}))});
  EXPECT_EQ(count_in(in_loops(one.listing().report), "kernel over [7,30]"), 1);
  EXPECT_THAT(in_loops(one.listing().report), Not(HasSubstr("kernel over [1,7,30]")));
  EXPECT_TRUE(one.matches_evaluator());
}

// Stencils.

Arrays upwind_stages(Inputs x) {
  Array y = x[0];
  for (int stage = 0; stage < 4; ++stage)
    y = x[0] + x[1] * concatenate({ones({1}, y.dtype()), y[slice(0, -1)]}) - y;
  return {y};
}

TEST(ChainsOfStencils, AreOneKernelIfTheyAreLargeAndCheap) {
  for (const std::int64_t size :
       {kMinStencilElements - 1, kMinStencilElements, kMinStencilElements + 5}) {
    for (const DType dtype : {f32, f64}) {
      const Case one(upwind_stages,
                     {with_non_finite(data({size}).astype(dtype)), data({size}, 1).astype(dtype)});
      EXPECT_EQ(one.kernels() == 1, size >= kMinStencilElements) << one.listing().report;
      EXPECT_THAT(one.listing().mlir, Not(HasSubstr("gather")));
      EXPECT_TRUE(one.matches_evaluator());
    }
  }
}

TEST(ChainsOfStencils, StoreWhatIsCostly) {
  const auto costly = [](Inputs x) {
    const Array y = tanh(x[0] * x[1]);
    return Arrays{roll(y, 1) + y + roll(y, -1)};
  };
  EXPECT_EQ(Case(costly, {data({kMinStencilElements}), data({kMinStencilElements})}).kernels(), 2);
}

TEST(Borders, InTheFirstAndLastVectorNeedNoGather) {
  const auto shifts = [](Inputs x) {
    const Array padded = pad(x[0], 3);
    return Arrays{roll(x[0], 2, {.axis = 1}) + 2 * roll(x[0], -3, {.axis = 1}) +
                  3 * roll(x[0], 1, {.axis = 0}) + 5 * padded[{slice(1, -5), slice(5, -1)}]};
  };
  for (const int length : {23, 24, 47, 48, 95, 96, 101}) {
    for (const DType dtype : {i32, f64}) {
      const Case one(shifts, {arange(4 * length).reshape({4, length}).astype(dtype)});
      EXPECT_TRUE(one.matches_evaluator(std::nullopt)) << length;
      if (length > 48) EXPECT_THAT(one.listing().mlir, Not(HasSubstr("gather"))) << length;
    }
  }
}

TEST(DeepChainsOnShortArrays, AreOneVector) {
  const auto deep = [](Inputs x) { return Arrays{tanh(nn::sigmoid(tanh(x[0])))}; };
  for (const int size : {9, 14, 16, 17}) {
    const Case one(deep, {data({size}).astype(f64)});
    const std::string line = "[" + std::to_string(size) + "] by " + std::to_string(size);
    EXPECT_EQ(count_in(one.listing("x86-64-v3").loops, line), size * 8 <= kMaxStackBuffer ? 1 : 0);
    EXPECT_TRUE(one.matches_evaluator());
  }
}

// Threads.

TEST(SmallSteps, ShareTheTeamOfALargerOneAndKeepTheirBits) {
  const auto iterate = [](bool has_large_step) {
    return [=](Inputs x) {
      return Arrays{fori_loop(
          0, 3,
          [&](const Array&, const Array& v) {
            const Array unit = v / sqrt(sum(v * v));
            return has_large_step ? sin(unit) + cos(unit) : unit;
          },
          x[0])};
    };
  };
  const Array start = data({kChunkSize}).astype(f64);
  EXPECT_THAT(Case(iterate(false), {start}).listing("x86-64-v4").mlir,
              Not(HasSubstr("weft_parallel_for")));
  const Case shared(iterate(true), {start});
  EXPECT_THAT(shared.listing("x86-64-v4").loops, HasSubstr("accumulate in 8 chunks"));
  EXPECT_TRUE(shared.matches_evaluator());
  const Array by_team = shared.run()[0];
  const detail::TeamScope alone(1);
  EXPECT_TRUE(equals(shared.run()[0], by_team));
}

TEST(Teams, StayTogetherForALoopThatCallsNoLibrary) {
  const auto loop = [](std::int64_t trips, bool solves) {
    const auto f = [=](Inputs x) {
      const auto step = [&](const Array&, const Pair& s) {
        // The second result is a large copy.
        return Pair{sin(solves ? linalg::solve(s.first, s.second) : s.first + s.second.T()), x[0]};
      };
      return Arrays{fori_loop(0, trips, step, Pair{x[0], 2 * x[0]}).first};
    };
    return Case(f, {data({400, 400})});
  };
  EXPECT_THAT(loop(4, false).listing().mlir, HasSubstr("weft_keep_team"));
  EXPECT_THAT(loop(3, false).listing().mlir, Not(HasSubstr("weft_keep_team")));
  EXPECT_THAT(loop(4, true).listing().mlir, Not(HasSubstr("weft_keep_team")));
  EXPECT_TRUE(loop(4, false).matches_evaluator());
}

TEST(Teams, DoEachTaskOnceAlsoAfterSleepingAndWithMoreThreadsThanCores) {
  for (const int threads : {1, 2, 7}) {
    const detail::TeamScope team(threads);
    std::vector<int> visits(20);
    runtime::Crew::keep_during([&] {
      for (int tasks = 1; tasks <= 20; ++tasks) {
        if (tasks % 5 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
        runtime::parallel_for(tasks, [&](std::int64_t begin, std::int64_t end) {
          if (begin > 0 && tasks % 7 == 0)
            std::this_thread::sleep_for(std::chrono::milliseconds(2));
          for (std::int64_t task = begin; task < end; ++task) ++visits[task];
        });
      }
    });
    for (int task = 0; task < 20; ++task) EXPECT_EQ(visits[task], 20 - task) << threads;
  }
}

// Scatters at constant indices.

/// Unsorted entries of a matrix with one crowded row, empty rows, and some rows out of range.
struct Entries {
  Entries(int count, int size) {
    for (int i = 0; i < count; ++i) {
      rows.push_back(i % 9 == 0 ? 5 : static_cast<int>(std::int64_t{i} * i % (size + 6)) - 3);
      columns.push_back(i * 7 % size);
      values.push_back(std::sin(i) / count);
    }
  }
  std::vector<int> rows, columns;
  std::vector<double> values;
};

Arrays sparse_powers(Inputs x, std::int64_t trips) {
  return {fori_loop(
      0, trips,
      [&](const Array&, const Array& v) {
        return v + segment_sum(x[2] * v[x[1]], x[0], v.shape(0));
      },
      x[3])};
}

TEST(ScattersAtConstants, AddInTheOrderOfAPlainLoop) {
  for (const auto& [entries, size, trips, is_gathered] :
       {std::tuple{kMinGatheredUpdates, kMinGatheringRows + 500, kMinTripsToGather, true},
        {kMinGatheredUpdates - 1, kMinGatheringRows, kMinTripsToGather, false},
        {kMinGatheredUpdates, kMinGatheringRows - 1, kMinTripsToGather, false},
        {kMinGatheredUpdates, kMinGatheringRows, kMinTripsToGather - 1, false},
        {kMaxPlainTerms * kMinGatheringRows, kMinGatheringRows, kMinTripsToGather, true},
        {kMaxPlainTerms * kMinGatheringRows + 1, kMinGatheringRows, kMinTripsToGather, false}}) {
    const Entries a(static_cast<int>(entries), static_cast<int>(size));
    std::vector<double> expected(size, 1);
    for (int trip = 0; trip < trips; ++trip) {
      std::vector<double> sums(size);
      for (int i = 0; i < entries; ++i) {
        if (a.rows[i] >= 0 && a.rows[i] < size)
          sums[a.rows[i]] += a.values[i] * expected[a.columns[i]];
      }
      for (int row = 0; row < size; ++row) expected[row] += sums[row];
    }
    const Case one([trips](Inputs x) { return sparse_powers(x, trips); },
                   {array(a.rows), array(a.columns), array(a.values), ones({size}, f64)});
    EXPECT_EQ(count_in(one.listing().report, "while"), is_gathered ? 1 : 0)
        << entries << ' ' << size;
    if (!is_gathered && entries >= kMinUpdatesInCopies) {  // Each copy has a sum of its own.
      EXPECT_LT(max(abs(one.run()[0] - array(expected))).item<double>(), 1e-14);
    } else {
      EXPECT_TRUE(equals(one.run()[0], array(expected))) << entries << ' ' << size;
    }
  }
}

TEST(ScattersAtConstants, AreOrderedOnlyOnceAWhileHasGoneOnForLong) {
  const Entries a(kMinGatheredUpdates, kMinGatheringRows);
  const auto powers = [](Inputs x) {
    const auto step = [&](const Pair& s) {
      return Pair{s.first + segment_sum(x[2] * s.first[x[1]], x[0], kMinGatheringRows),
                  s.second - 1};
    };
    return Arrays{
        while_loop([](const Pair& s) { return s.second > 0; }, step, Pair{x[3], x[4]}).first};
  };
  constexpr int kPlain = kMinTripsToGather / 2;
  for (const int trips : {0, 2, kPlain, kPlain + 1, 3 * kPlain}) {
    const Case one(powers, {array(a.rows), array(a.columns), array(a.values),
                            ones({kMinGatheringRows}, f64), array(trips)});
    EXPECT_EQ(count_in(one.listing().report, "cond"), 1);
    EXPECT_TRUE(one.matches_evaluator(kClose64)) << trips;
  }
}

TEST(ScattersAtConstants, KeepNonFiniteValuesAndNegativeZerosInTheirRows) {
  const Entries a(5000, 1000);
  const auto f = [](Inputs x) {
    const auto step = [&](const Array&, const Pair& s) {
      return Pair{s.first.at(x[0]).add(x[1] * abs(s.second[0])), s.second.at(x[0]).max(x[1])};
    };
    const auto [sums, greatest] = fori_loop(0, kMinTripsToGather, step, Pair{x[2], x[2]});
    return Arrays{sums, 1 / sums, greatest};
  };
  const Array zeros_and_worse =
      with_non_finite(-zeros({5000}, f64)).at(0).set(-0.0).at(9).set(kInfinity);
  const Case one(f, {array(a.rows), zeros_and_worse, -zeros({1000}, f64)});
  EXPECT_EQ(count_in(one.listing().report, "while"), 2);
  EXPECT_TRUE(one.matches_evaluator(std::nullopt));
}

TEST(ScattersAtConstants, TakeWideRowsAndIndicesOfSeveralAxes) {
  const Entries a(6000, 40);
  const auto f = [](Inputs x) {
    const auto step = [&](const Array&, const Pair& s) {
      const Array i = x[0].reshape({-1, 3}), j = x[1].reshape({-1, 3});
      return Pair{s.first.at({i, j}).add(s.first[{j, i}] + 1),
                  s.second.at(x[0] * x[1]).add(x[1][{slice(), newaxis}] * s.second[x[1]])};
    };
    const auto [grid, rows] = fori_loop(0, kMinTripsToGather, step, Pair{x[2], x[3]});
    return Arrays{grid, rows};
  };
  const Case one(f, {array(a.rows), array(a.columns), arange(1600).reshape({40, 40}),
                     arange(4500).reshape({900, 5})});
  EXPECT_EQ(count_in(one.listing().report, "while"), 2);
  EXPECT_TRUE(one.matches_evaluator(std::nullopt));
}

TEST(ScattersAtConstants, KeepTheDigitsOfACrowdedRow) {
  constexpr int kRows = 4096, kUpdates = 50 * kRows;
  const auto f = [](Inputs x) {
    const auto step = [&](const Array&, const Array& v) {
      return segment_sum(v[x[0]] + 0.1F, x[0] - 1, kRows);
    };
    return Arrays{fori_loop(0, kMinTripsToGather, step, x[1])[0]};
  };
  const Array total = Case(f, {ones({kUpdates}, i32), zeros({kRows})}).run()[0];
  EXPECT_NEAR(total.item<double>() / (kUpdates * double{0.1F}), 1, 1e-5);
}

// Scatters at any indices.

TEST(ScattersInCopies, AreThreadedAndGiveTheSameBitsOnOneThread) {
  for (const auto& [updates, rows, is_threaded] :
       {std::tuple{kMinUpdatesInCopies, std::int64_t{7}, true},
        {kMinUpdatesInCopies + 3, 7, true},
        {kMinUpdatesInCopies - 2, 7, false},
        {kMinUpdatesInCopies, kMinUpdatesInCopies / 2 / kMinUpdatesForCopiedRow, true},
        {kMinUpdatesInCopies, kMinUpdatesInCopies / 2 / kMinUpdatesForCopiedRow + 1, false}}) {
    const Entries a(static_cast<int>(updates), static_cast<int>(rows));
    const auto deposit = [](Inputs x) { return Arrays{x[2].at(x[0]).add(exp(x[1]))}; };
    const Case one(deposit, {array(a.rows), with_non_finite(array(a.values)), -zeros({rows}, f64)});
    EXPECT_EQ(count_in(one.listing().loops, "| thread i0") > 0, is_threaded) << one.listing().loops;
    EXPECT_TRUE(one.matches_evaluator(kClose64));
    const Array by_team = one.run()[0];
    const detail::TeamScope alone(1);
    EXPECT_TRUE(equals(one.run()[0], by_team));
  }
}

TEST(ScattersInCopies, KeepNegativeZerosAndTakeIndicesThatBroadcast) {
  const Entries a(kMinUpdatesInCopies, 30);
  const auto f = [](Inputs x) {
    const Array i = x[0][{slice(), newaxis}], j = array({3, 0, 99});
    return Arrays{x[2].at({i, j}).min(x[1][{slice(), newaxis}] * j),
                  x[2].at(x[0]).add(x[2][0] * abs(x[1][{slice(), newaxis}]))};
  };
  EXPECT_TRUE(Case(f, {array(a.rows), array(a.values), -zeros({30, 5}, f64)})
                  .matches_evaluator(std::nullopt));
}

// Products.

Arrays recurrent_gradients(Inputs x) {
  const auto loss = [&](const std::vector<Array>& w) {
    const auto step = [&](const Array& h, const Array& row) {
      const Array next = tanh(matmul(row, w[0]) + matmul(h, w[1].T()));
      return Pair{next, matmul(next, w[2])};
    };
    return sum(square(scan(step, x[0][0], x[0]).second));
  };
  return grad(loss)(std::vector{x[1], x[2], x[3]});
}

TEST(ProductsInScans, StayOnlyIfTheNextStepWaitsForThem) {
  // 300 steps take their sums in f64, and have 600 terms.
  for (const std::int64_t steps : {kMinTripsToPrepare - 1, kMinTripsToPrepare, std::int64_t{300}}) {
    const auto weight = [](int seed) { return data({64, 64}, seed) / 16; };
    const Case one(recurrent_gradients,
                   {data({steps, 2, 64}) / 8, weight(1), weight(2), weight(3)});
    const std::string plan = one.listing().report;
    EXPECT_EQ(count_in(in_loops(plan), "kernel over [64,64]") == 0, steps >= kMinTripsToPrepare)
        << plan;
    EXPECT_TRUE(one.matches_evaluator()) << steps;
  }
}

TEST(ProductsInScans, StayIfTheirSumIsRead) {
  const auto f = [](Inputs x) {
    const auto step = [&](const Array& total, const Array& row) {
      return Pair{total + matmul(row.T(), row), total[{1, 2}]};
    };
    const auto [total, seen] = scan(step, zeros({64, 64}), x[0]);
    return Arrays{total, seen};
  };
  EXPECT_TRUE(Case(f, {data({kMinTripsToPrepare, 2, 64})}).matches_evaluator());
}

TEST(ProductsInScans, StayIfStackingTheirRowsTakesTooMuchMemory) {
  constexpr std::int64_t kWidth = 1024, kSteps = kMaxStackedBytes / kWidth / 4;
  const auto f = jit([](const Array& xs, const Array& w) {
    return scan([&](const Array& h, const Array& x) { return Pair{tanh(h + matmul(x, w)), h[0]}; },
                w[0], xs)
        .first;
  });
  const auto stacks = [&](std::int64_t steps) {
    return count_in(f.lower(zeros({steps, 4}), zeros({4, kWidth})).report(),
                    std::to_string(steps) + ",1024]") > 0;
  };
  EXPECT_TRUE(stacks(kSteps));
  EXPECT_FALSE(stacks(kSteps + 1));
}

// Tapes.

TEST(LongTapes, KeepOneRowForAllStagesOfAStep) {
  constexpr std::int64_t kSize = 1024, kRowBytes = 8 * kSize;
  for (const std::int64_t steps :
       {kMinShortenedTape / kRowBytes / 4, kMinShortenedTape / kRowBytes / 2}) {
    const auto gradient = [=](Inputs x) {
      return Arrays{grad([&](const Array& rate) {
        const auto step = [&](const Array&, const Array& y) {
          const Array a = y - 0.01 * (rate * y), b = y - 0.01 * (rate * a);
          return y - 0.01 * (rate * b);
        };
        return sum(fori_loop(0, steps, step, ones_like(rate)));
      })(x[0])};
    };
    const Case one(gradient, {with_non_finite(data({kSize}).astype(f64))});
    EXPECT_EQ(one.planned_bytes() / (steps * kRowBytes),
              3 * steps * kRowBytes < kMinShortenedTape ? 3 : 1);
    EXPECT_TRUE(one.matches_evaluator(Tolerance{1e-12, 1e-12}));
  }
}

TEST(LongTapes, GiveTheSlopeOfAMaximumToTheElementThatWon) {
  const auto gradient = [](Inputs x) {
    return Arrays{grad([&](const Array& rate) {
      const auto step = [&](const Array&, const Array& y) {
        const Array z = sin(y) * rate + y * y / 4;
        return z / max(z);
      };
      return sum(fori_loop(0, 40, step, rate));
    })(x[0])};
  };
  EXPECT_TRUE(
      Case(gradient, {1 + data({4096}).astype(f64) / 4}).matches_evaluator(Tolerance{1e-9, 1e-9}));
}

TEST(MinCut, TakesTheFewestChoicesOfTheLeastCost) {
  for (const double cost_of_both : {3.0, 5.0, 7.0}) {
    detail::MinCut cut(3);
    cut.charge(cut.always(), 0, 2);
    cut.charge(cut.always(), 1, 3);
    cut.charge(0, 2, detail::MinCut::kForbidden);
    cut.charge(1, 2, detail::MinCut::kForbidden);
    cut.charge(2, cut.never(), cost_of_both);
    EXPECT_EQ(std::move(cut).solve(), std::vector<bool>(3, cost_of_both < 5));
  }
}

}  // namespace
}  // namespace weft::testing
