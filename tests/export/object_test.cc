// What exported functions compute. WEFT_SEEDS chooses other random programs.
#include <cmath>
#include <limits>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/export/linked.h"
#include "tests/random/checks.h"
#include "tests/support/expect.h"
#include "weft/base/lists.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/lowering/thresholds.h"

namespace weft::testing {
namespace {

using detail::Arrays;
using ::testing::HasSubstr;

Array normal(int seed, const Shape& shape, DType dtype = f64) {
  return random::normal(random::key(seed), shape).astype(dtype);
}

/// The exported function gives what the reference evaluator does.
void expect_agreement(const ArraysFunction& f, const Arrays& arguments, Tolerance tolerance,
                      const std::string& target = runnable_targets().back()) {
  const auto [status, results] = Linked(f, arguments, target).run(arguments);
  ASSERT_EQ(status, 0);
  const Arrays expected = evaluate(f, arguments);
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(is_close(results[i], expected[i], tolerance)) << target << ", result " << i;
}

constexpr Tolerance kExactly{0, 0}, kNearly{1e-9, 1e-9};

// Random programs.

ir::Program without_callbacks(const ir::Program& program) {
  return ir::replace_equations(program, [](ir::Rewriter&, const ir::Op& op, const ir::Vars&) {
    return op.is(ir::kCallback) ? std::optional(ir::Vars()) : std::nullopt;
  });
}

/// The second of the two calls is in place.
Fault check_exported(RandomProgram subject, std::uint64_t seed, const std::string& target) try {
  subject.program = without_callbacks(subject.program);
  const Linked linked([&](const Arrays& x) { return eval(subject.program, x); }, subject.inputs,
                      target);
  int calls = 0;
  return compare_with_evaluator(subject, seed, [&](const Arrays& inputs) {
    const auto [status, results] = linked.run(inputs, /*is_in_place=*/calls++ > 0);
    return status == 0 ? results : Arrays();
  });
} catch (const std::exception& error) {
  return error.what();
}

TEST(RandomPrograms, AgreeWithTheEvaluator) {
  constexpr std::pair<Flavour, Extensions> kKinds[] = {{Flavour::kMixed, {}},
                                                       {Flavour::kNonFinite, {}},
                                                       {Flavour::kPatterns, {}},
                                                       {Flavour::kMixed, kWithComplex}};
  const std::vector<std::string> targets = runnable_targets();
  const auto [first, last] = seed_range(20);
  for (std::uint64_t seed = first; seed < last; ++seed) {
    const auto [flavour, extensions] = kKinds[seed % std::size(kKinds)];
    const std::uint64_t own_seed = seed / std::size(kKinds);
    const std::string& target = targets[own_seed % targets.size()];
    const RandomProgram subject = random_program(own_seed, flavour, kMaxSteps, {}, extensions);
    if (const Fault fault = check_exported(subject, seed, target))
      ADD_FAILURE() << "seed " << seed << " for " << target << ": " << *fault;
  }
}

// What the runtime does for `jit`.

TEST(Exported, Factorises) {
  const auto f = [](const Arrays& x) -> Arrays {
    const Array a = x[0], gram = matmul(a, a.T()) + eye(20, f64);
    const auto [q, r] = linalg::qr(a);
    const auto [values, vectors] = linalg::eigh(gram);
    const auto [u, s, vt] = linalg::svd(a);
    return {linalg::solve(a, x[1]),
            linalg::cholesky(gram),
            matmul(q, r),
            abs(r),
            values,
            abs(vectors),
            s,
            matmul(u * s, vt),
            linalg::slogdet(a).second};
  };
  expect_agreement(f, {normal(0, {20, 20}), normal(1, {20})}, kNearly);
}

TEST(Exported, MultipliesConvolvesAndTransforms) {
  const auto f = [](const Arrays& x) -> Arrays {
    const auto energy = [&](Array kernel) { return sum(square(nn::conv(x[1], kernel))); };
    return {matmul(x[0], x[0].T()), grad(energy)(x[2]), fft::rfft(x[0][0])};
  };
  expect_agreement(f, {normal(0, {300, 300}), normal(1, {2, 9, 9, 3}), normal(2, {3, 3, 3, 4})},
                   kNearly);
}

TEST(Exported, SortsStably) {
  const Array ties = round(3 * normal(0, {3, 1025})).at({0, 7}).set(NAN);
  const auto f = [](const Arrays& x) -> Arrays {
    return {argsort(x[0]), argsort(x[1], {.descending = true}), top_k(x[0][1], 5).second};
  };
  expect_agreement(f, {ties, ties[1].astype(i8)}, kExactly);
}

TEST(Exported, DrawsAndSolves) {
  const auto f = [](const Arrays& x) -> Arrays {
    const Array b = random::uniform(x[0], {8}).astype(f64);
    return {solvers::cg([](Array v) { return 3 * v + roll(v, 1) + roll(v, -1); }, b).value};
  };
  expect_agreement(f, {random::key(1)}, kNearly);
}

TEST(Exported, HoldsCapturedArrays) {
  const Array table = normal(0, {50}), turns = to_complex(normal(1, {2}), normal(2, {2}));
  const Array nothing = zeros({0}, f64);
  const auto f = [&](const Arrays& x) -> Arrays {
    return {table, x[0] * turns + table[3], concatenate({nothing, x[0]})};
  };
  expect_agreement(f, {normal(3, {2})}, kNearly);
}

TEST(Exported, HoldsArraysOfLoopsAndBranches) {
  const Array table = normal(0, {4});
  const Primitive<> shift("shift_by_table",
                          {.expand = [table](Array x) -> Array { return x + table; }});
  const auto f = [&](const Arrays& x) -> Arrays {
    const auto trip = [&](Array i, Array y) {
      return cond(i % 2 == 0, [&] { return shift(y); }, [&] { return 2 * y; });
    };
    return {while_loop([](Array y) { return sum(abs(y)) < 500; },
                       [&](Array y) { return fori_loop(0, 3, trip, y); }, x[0])};
  };
  expect_agreement(f, {normal(1, {4})}, kNearly);
}

TEST(Exported, MultipliesComplexWindows) {
  const auto f = [](const Arrays& x) -> Arrays { return {x[0].at(x[1]).multiply(x[0][0])}; };
  expect_agreement(f, {to_complex(normal(0, {4, 3}), normal(1, {4, 3})), array({{2, 1}, {2, 3}})},
                   kNearly);
}

TEST(Exported, RunsALoopThatIsTooLongForOneFunction) {
  const auto f = [](const Arrays& x) -> Arrays {
    const auto trip = [](Array, Array y) {
      for (int i = 0; i < lowering::kMaxInlinedControl / 2; ++i) y = cumsum(y) % 1000;
      return y;
    };
    return {fori_loop(0, x[1], trip, x[0])};
  };
  expect_agreement(f, {arange(400, i64), array(3)}, kExactly);
}

TEST(Exported, TakesNoArgumentsAndGivesNoResults) {
  expect_agreement([](const Arrays&) { return Arrays{arange(3)}; }, {}, kExactly);
  EXPECT_EQ(Linked([](const Arrays&) { return Arrays(); }, {}).run({}).status, 0);
}

// The setting of a call.

TEST(Exported, GivesAStatusThatTheHeaderExplains) {
  const int line = __LINE__ + 3;
  const auto f = [](const Arrays& x) -> Arrays {
    const auto halve = [](Array y) { return y / 2; };
    const Array small = while_loop([](Array y) { return y > 1; }, halve, x[0], {.max_steps = 4});
    return {solvers::root([&](Array y) { return y * y - small; }, ones({}, f64)).value};
  };
  const auto given = [](double x) { return Arrays{array(x, f64)}; };
  const Linked linked(f, given(0));
  EXPECT_EQ(linked.run(given(16)).status, 0);
  const auto explanation = [&](double x) {
    const std::size_t start =
        linked.header().find(fmt::format("/* {} */", linked.run(given(x)).status));
    return linked.header().substr(start, linked.header().find('\n', start) - start);
  };
  EXPECT_THAT(explanation(17), HasSubstr(fmt::format("object_test.cc:{}: ", line)));
  EXPECT_THAT(explanation(17), HasSubstr("max_steps"));
  EXPECT_THAT(explanation(-1), HasSubstr("did not converge: after ? steps"));
}

TEST(Exported, HasTheSubnormalsOfJit) {
  const auto f = [](const Arrays& x) -> Arrays { return {x[0] / 4}; };
  const Arrays wide = {array(0x1p-1022, f64)}, narrow = {array(0x1p-126F, f32)};
  EXPECT_EQ(Linked(f, wide).run(wide).results[0].item<double>(), 0x1p-1024);
  EXPECT_EQ(Linked(f, narrow).run(narrow).results[0].item<float>(), 0);
}

TEST(Exported, MayOverwriteItsArguments) {
  const Arrays x = {arange(1000), -arange(1000)};
  const Linked crossed([](const Arrays& y) -> Arrays { return {flip(y[0]), flip(y[1])}; }, x);
  const Arrays results = crossed.run(x, /*is_in_place=*/true).results;
  EXPECT_TRUE(equals(results[0], 999 - x[0]));
  EXPECT_TRUE(equals(results[1], x[0] - 999));
  const Linked plain([](const Arrays& y) -> Arrays { return {y[0] + y[1]}; }, x);
  EXPECT_EQ(plain.workspace_bytes(), 64);
}

TEST(Exported, KeepsItsLoopsRolled) {
  const auto size_for = [](int steps) {
    const auto last = [=](Array x) {
      return fori_loop(0, steps, [](Array, Array y) { return sin(y); }, x);
    };
    const Linked linked([&](const Arrays& x) { return Arrays{grad(last)(x[0])}; }, {ones({}, f64)});
    return std::filesystem::file_size(linked.object());
  };
  EXPECT_LT(size_for(20'000), 2 * size_for(200));
}

// Instructions that the first x86-64 processors lack.

TEST(TheLeastTarget, ConvertsEveryF16) {
  const Array halves = arange(65536).astype(u16), floats = bitcast(halves, f16).astype(f32);
  const Array between = bitcast(
      bitcast(floats, u32)[{slice(), newaxis}] + array({0x0, 0xfff, 0x1000, 0x1001}).astype(u32),
      f32);
  const auto f = [](const Arrays& x) -> Arrays {
    return {bitcast(x[0], f16).astype(f32), x[1].astype(f16), (x[1] * 0.75).astype(f16)};
  };
  const Arrays results =
      Linked(f, {halves, between}, runnable_targets()[0]).run({halves, between}).results;
  const Arrays expected = evaluate(f, {halves, between});
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(equals(results[i], expected[i])) << i;
}

TEST(TheLeastTarget, RoundsAndTakesRemainders) {
  constexpr double kMax = std::numeric_limits<double>::max();
  const Array sizes = array({0.0, 1e-30, 0.3, 0.5, 0.7, 1.0, 1.5, 2.5, 0x1p23 - 0.5, 0x1p23 + 1,
                             0x1p52 - 0.5, 0x1p52 + 1, 1e30, kMax / 3, kMax, HUGE_VAL, 0.0 + NAN},
                            f64);
  const auto f = [](const Arrays& x) -> Arrays {
    return {floor(x[0]), ceil(x[0]), trunc(x[0]), round(x[0]),
            fmod(x[0][{slice(), newaxis}], x[0])};
  };
  for (const DType dtype : {f32, f64}) {
    const Arrays x = {concatenate({sizes, -sizes}).astype(dtype)};
    const Arrays results = Linked(f, x, runnable_targets()[0]).run(x).results;
    const Arrays expected = evaluate(f, x);
    for (int i = 0; i < 5; ++i) EXPECT_TRUE(equals(results[i], expected[i])) << dtype << " " << i;
  }
}

}  // namespace
}  // namespace weft::testing
