// Loops whose rows are independent run by blocks of rows, each block in a thread.
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/lowering/program_case.h"
#include "tests/random/checks.h"
#include "weft/base/lists.h"
#include "weft/base/team.h"
#include "weft/ir/analysis/independent_trips.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/pipeline.h"
#include "weft/lowering/plan/threaded_loops.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using Pair = std::pair<Array, Array>;

constexpr const char* kTargets[] = {"x86-64-v3", "x86-64-v4", "sm_80"};
/// No block divides it.
constexpr int kRows = 1101;

int threaded_loops(const Case& subject, const char* target) {
  const std::string report = subject.listing(target).report;
  int count = 0;
  for (std::size_t at = 0; (at = report.find("in threads", at + 1)) != std::string::npos;) ++count;
  return count;
}

/// Expects this many loops to run in threads on each target, and the evaluator's results.
void expect_threaded(int loops, const detail::FlatFunction& f, const Arrays& arguments) {
  const Case subject(f, arguments);
  for (const char* target : kTargets) {
    EXPECT_EQ(threaded_loops(subject, target), loops) << target << "\n"
                                                      << subject.listing(target).report;
  }
  EXPECT_TRUE(subject.matches_evaluator());
}

template <class Step>
Array repeat(int trips, const Array& start, const Step& step) {
  return fori_loop(0, trips, [&](Array, Array y) { return step(y); }, start);
}

Pair filter(Array start, Array xs) {
  const auto step = [](Array state, Array x) {
    const Array next = tanh(0.5 * state + x);
    return Pair(next, next - state);
  };
  return scan(step, start, xs);
}

Arrays filter_rows(Inputs x) { return tree_leaves(vmap(filter)(x[0], x[1])); }

template <class T>
void expect_filter_equals_plain_loop(int rows, int length) {
  const Array start = data({rows}, 1).astype(dtype_of<T>()),
              xs = data({rows, length}).astype(dtype_of<T>());
  std::vector<T> states = start.to_vector<T>(), ys = xs.to_vector<T>();
  for (int row = 0; row < rows; ++row) {
    for (int t = 0; t < length; ++t) {
      T& y = ys[row * length + t];
      const T next = std::tanh(states[row] / 2 + y);
      y = next - std::exchange(states[row], next);
    }
  }
  const Arrays actual = Case(filter_rows, {start, xs}).run();
  const Tolerance tolerance = dtype_of<T>() == f32 ? Tolerance{1e-5, 1e-5} : kClose64;
  EXPECT_TRUE(is_close(actual[0], array(states), tolerance)) << rows << " by " << length;
  EXPECT_TRUE(is_close(actual[1], array(ys, {rows, length}), tolerance))
      << rows << " by " << length;
}

TEST(LoopsByRows, AScanUnderVmapEqualsAPlainLoop) {
  for (const auto& [rows, length] :
       {std::pair(2, 3), {5, 300}, {1024, 40}, {1025, 41}, {1087, 40}}) {
    expect_filter_equals_plain_loop<float>(rows, length);
    expect_filter_equals_plain_loop<double>(rows, length);
  }
}

TEST(LoopsByRows, IsShownInTheReportAndTheLoops) {
  const Case subject(filter_rows, {data({1024}), data({1024, 100})});
  EXPECT_THAT(subject.listing("x86-64-v3").report, HasSubstr("in threads, 64 rows at a time"));
  EXPECT_THAT(subject.listing("x86-64-v4").loops, HasSubstr("in threads, 128 rows at a time"));
  EXPECT_THAT(subject.listing("sm_80").report, HasSubstr("in threads, row by row"));
  for (const char* target : kTargets) {
    EXPECT_THAT(subject.listing(target).report, HasSubstr("planned bytes: 0\n")) << target;
  }
}

TEST(LoopsByRows, ACpuTransposesRowsThatAreWholePagesApart) {
  const Case subject(filter_rows, {data({620}), data({620, 1024})});
  EXPECT_EQ(threaded_loops(subject, "cpu"), 1);
  EXPECT_GE(subject.planned_bytes(), 2 * 620 * 1024 * 4);
  EXPECT_THAT(subject.listing("sm_80").report, HasSubstr("planned bytes: 0\n"));
  EXPECT_TRUE(subject.matches_evaluator());
}

TEST(LoopsByRows, ACpuLeavesASharedMatrixToTheLibrary) {
  const auto run = [](Inputs x) {
    return Arrays{repeat(20, x[0], [&](Array h) { return tanh(matmul(h, x[1]) / 4); })};
  };
  const Case subject(run, {data({kRows, 4}), data({4, 4}, 1)});
  EXPECT_EQ(threaded_loops(subject, "x86-64-v3"), 0);
  EXPECT_EQ(threaded_loops(subject, "sm_80"), 1);
  EXPECT_TRUE(subject.matches_evaluator());
}

TEST(LoopsByRows, CarriesAreNotInTheArena) {
  const auto swing = [](Array y, Array k) {
    return repeat(200, y, [&](Array v) { return v + 0.01 * stack({v[1], -k * sin(v[0])}); });
  };
  const Case subject([&](Inputs x) { return Arrays{vmap(swing)(x[0], x[1])}; },
                     {data({kRows, 2}), data({kRows}, 1)});
  for (const char* target : kTargets) {
    EXPECT_THAT(subject.listing(target).report, HasSubstr("planned bytes: 0\n")) << target;
  }
  EXPECT_TRUE(subject.matches_evaluator());
}

TEST(LoopsByRows, TheRewrittenProgramMeansTheSameAndReadsBack) {
  const Array start = data({kRows}), xs = data({kRows, 50}, 1);
  const ir::Program program = ir::inline_calls(make_ir(vmap(filter))(start, xs));
  const Arrays expected = tree_leaves(vmap(filter)(start, xs));
  for (const char* target : kTargets) {
    const ir::Program blocks =
        ir::parse(format_as(lowering::optimise(program, lowering::target_named(target))));
    const auto is_independent = [](const ir::Equation& equation) {
      return ir::find_independent_trips(equation.op).has_value();
    };
    EXPECT_EQ(std::ranges::count_if(blocks.equations(), is_independent), 1) << target;
    const Case subject([&](Inputs x) { return eval(blocks, x); }, {start, xs});
    EXPECT_TRUE(subject.matches_evaluator()) << target;
    EXPECT_TRUE(is_close(subject.run()[1], expected[1], {1e-5, 1e-5})) << target;
  }
}

TEST(LoopsByRows, ResultsDoNotDependOnTheNumberOfThreads) {
  const Case subject(filter_rows, {data({kRows}), data({kRows, 60})});
  const Arrays expected = subject.run();
  for (const int threads : {1, 3, 7, 40}) {
    const detail::TeamScope team(threads);
    const Arrays actual = subject.run();
    EXPECT_TRUE(equals(actual[0], expected[0]) && equals(actual[1], expected[1])) << threads;
  }
}

TEST(LoopsByRows, BothLoopsOfAGradientFit) {
  const auto loss = [](Array start, Array xs) { return sum(square(filter(start, xs).second)); };
  expect_threaded(2, [&](Inputs x) { return tree_leaves(vmap(grad<0, 1>(loss))(x[0], x[1])); },
                  {data({kRows}), data({kRows, 200}, 1)});
}

TEST(LoopsByRows, EachThreadOfAGpuEndsItsOwnWhile) {
  const auto collatz_steps = [](Array start) {
    const auto step = [](Pair state) {
      const Array next = cond(
          state.first % 2 == 0, [](Array n) { return n >> 1; }, [](Array n) { return 3 * n + 1; },
          state.first);
      return Pair(next, state.second + 1);
    };
    return while_loop([](Pair state) { return state.first != 1; }, step,
                      Pair(start, zeros_like(start)))
        .second;
  };
  const Case subject([&](Inputs x) { return Arrays{vmap(collatz_steps)(x[0])}; },
                     {arange(kRows) + 1});
  EXPECT_EQ(threaded_loops(subject, "sm_80"), 1);
  EXPECT_EQ(threaded_loops(subject, "cpu"), 0);
  std::vector<int> expected(kRows);
  for (int row = 0; row < kRows; ++row) {
    for (int n = row + 1; n != 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) ++expected[row];
  }
  EXPECT_TRUE(equals(subject.run()[0], array(expected)));
}

TEST(LoopsByRows, BranchesAndInnerLoopsRunInTheThread) {
  const auto step = [](Array i, Array y) {
    return cond(
        i % 3 == 0, [](Array v) { return repeat(4, v, [](Array w) { return cos(w); }); },
        [](Array v) { return tanh(v + 0.5); }, y);
  };
  expect_threaded(1, [&](Inputs x) { return Arrays{fori_loop(0, 30, step, x[0])}; },
                  {data({kRows})});
}

TEST(LoopsByRows, AWhileWhoseTestAllRowsShareRunsInTheThread) {
  const auto run = [](Inputs x) {
    const auto step = [](Pair state) { return Pair(cos(state.first), state.second / 2); };
    return tree_leaves(
        while_loop([](Pair state) { return state.second > 1; }, step, Pair(x[0], x[1])));
  };
  expect_threaded(1, run, {data({kRows}), array(1000.F)});
}

TEST(LoopsByRows, AScanWithNoCarrySharesOutItsRows) {
  const auto run = [](Inputs x) {
    const auto settle = [](Array unused, Array y) {
      return Pair(unused, repeat(200, y, [](Array v) { return cos(v); }));
    };
    return Arrays{scan(settle, array(0), x[0]).second};
  };
  expect_threaded(1, run, {data({300})});
}

TEST(LoopsByRows, RowsKnowTheirNumbersAndIndexTheirOwnData) {
  const auto walk = [](Inputs x) {
    const auto step = [&](Array, Array at) {
      const Array seen = vmap([](Array row, Array i) { return row[i]; })(x[0], at);
      return ((sin(seen) > 0).astype(i32) + at + arange(kRows)) % 300;
    };
    return Arrays{fori_loop(0, 50, step, zeros({kRows}, i32))};
  };
  expect_threaded(1, walk, {data({kRows, 300})});
}

TEST(LoopsByRows, WhatTheRowsShareComesOutToo) {
  const auto run = [](Inputs x) {
    const auto step = [](Pair state, Array shared) {
      const Array total = state.second + shared;
      const Array next = tanh(state.first + total);
      return std::pair(Pair(next, total), Pair(next, total));
    };
    return tree_leaves(scan(step, Pair(x[0], array(0.F)), x[1], {.reverse = true}));
  };
  expect_threaded(1, run, {data({kRows}), data({80}, 1)});
}

TEST(LoopsByRows, ResultsOfAFewBytesAreStillShared) {
  const auto run = [](Array start) {
    const auto step = [](Array y) { return Pair(cos(3 * y), y > 0); };
    return scan(step, start, none, {.length = 4}).second;
  };
  const Case subject([&](Inputs x) { return Arrays{vmap(run)(x[0])}; }, {data({5})});
  EXPECT_EQ(threaded_loops(subject, "sm_80"), 1);
  EXPECT_TRUE(subject.matches_evaluator(std::nullopt));
}

TEST(LoopsByRows, MayBeInsideALoopThatMixesTheRows) {
  const auto run = [](Inputs x) {
    const auto settle = [](Array y) { return repeat(50, y, [](Array v) { return cos(v + 0.1); }); };
    return Arrays{repeat(3, x[0], [&](Array y) { return settle(y) + roll(y, 1); })};
  };
  expect_threaded(1, run, {data({kRows})});
  const Case few(run, {data({3})});
  EXPECT_THAT(few.listing("sm_80").report, HasSubstr("in one thread"));
  EXPECT_TRUE(few.matches_evaluator());
}

TEST(LoopsByRows, OnlyAGpuSortsInTheThread) {
  const auto step = [](Array y) { return cos(sort(y)); };
  const Case subject([&](Inputs x) { return Arrays{repeat(40, x[0], step)}; }, {data({kRows, 2})});
  EXPECT_EQ(threaded_loops(subject, "cpu"), 0);
  EXPECT_EQ(threaded_loops(subject, "sm_80"), 1);
  EXPECT_TRUE(subject.matches_evaluator());
}

TEST(LoopsByRows, LeavesAloneWhatMixesRowsOrDoesNotFit) {
  const auto expect_refused = [](const Shape& shape, const auto& step) {
    expect_threaded(0, [&](Inputs x) { return Arrays{repeat(40, x[0], step)}; }, {data(shape)});
  };
  expect_refused({kRows}, [](Array y) { return cos(y) - mean(y); });
  expect_refused({kRows}, [](Array y) { return cos(roll(y, 1)); });
  expect_refused({640, 600}, [](Array y) { return 0.5 * (y + flip(y, {.axis = 1})); });
}

/// A random program becomes the body of a scan under `vmap`, so that every op gets into a thread.
TEST(LoopsByRows, RandomBodiesEqualTheEvaluator) {
  const bool is_gpu = Device().platform() != "cpu";
  const int rows = is_gpu ? 3 : 620, length = 12;
  int threaded = 0;
  // On a CPU, unrolled kernels take many of these loops.
  const auto [first, end] = seed_range(is_gpu ? 300 : 600);
  for (std::uint64_t seed = first; seed < end; ++seed) {
    const RandomProgram body =
        random_program(seed, Flavour::kMixed, 2 + static_cast<int>(seed % 5));
    const auto is_large = [](const Array& x) { return x.size() > 30; };
    if (body.inputs.empty() || body.program.has_effects() ||
        std::ranges::any_of(body.inputs, is_large)) {
      continue;
    }
    Dice dice(seed);
    const Arrays xs = detail::each(body.inputs, [&](const Array& x) {
      return random_input({x.dtype(), ir::join({rows, length}, x.shape())}, Flavour::kMixed, dice);
    });
    const auto step = [&](Array count, Arrays x) {
      return std::pair(count, eval(body.program, x));
    };
    const ArraysFunction f = vmap([&](Arrays row) { return scan(step, array(0), row).second; });
    const ir::Program program = ir::inline_calls(make_ir(f)(xs));
    const lowering::Target target = lowering::target_named(is_gpu ? "sm_80" : "cpu");
    if (runner_of_rows(lowering::lower(program, target)) == lowering::RowRunner::kNone) continue;
    ++threaded;
    const Fault fault = check_equal(f, f, xs, body.tolerances);
    EXPECT_FALSE(fault) << "seed " << seed << ": " << fault.value_or("") << "\n" << body.program;
  }
  EXPECT_GE(threaded, 20);
}

TEST(LoopsByRows, ACheckStillFails) {
  const auto grow = [](Array y) {
    ir::kCheck({"too large"})(Arrays{y < 100});
    return y + exp(-abs(y)) + 1;
  };
  const auto run = jit(vmap([&](Array y) { return repeat(200, y, grow); }));
  EXPECT_TRUE(throws([&] { block_until_ready(run(data({kRows}))); }, "too large"));
}

}  // namespace
}  // namespace weft::testing
