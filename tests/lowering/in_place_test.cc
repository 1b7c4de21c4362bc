// A loop that touches a few elements at each trip does work in proportion to them, and so do its
// gradient and its batch. The values are those of the same loop in C++, and of forward mode.
#include <algorithm>
#include <functional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/expect.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/pipeline.h"

namespace weft::testing {
namespace {

using lowering::Launch, lowering::Place, lowering::Plan, lowering::Step;

bool shares_memory(const Plan& plan, ir::Var written, ir::Var read) {
  const Place to = plan.memory.places[written], from = plan.memory.places[read];
  return to == from || (to.kind == Place::Kind::kOutput && from.kind == Place::Kind::kInput &&
                        plan.memory.reuse.allows(to.index, from.index));
}

/// The most elements that a step visits or copies, among those in loops or, if `counts`, all.
std::int64_t largest_step(const Plan& plan, bool counts) {
  std::int64_t most = 0;
  for (const Step& step : plan.steps) {
    const auto* loop = step.as<lowering::Loop>();
    const Launch* launch = step.as<Launch>();
    for (const Plan& body : step.bodies())
      most = std::max(most, largest_step(body, counts || loop));
    if (counts && launch) most = std::max(most, ir::product(launch->kernel.domain));
    for (std::size_t j = 0; j < step.writes.size() && !launch; ++j) {
      const auto is_source = [&](ir::Var read) {
        return shares_memory(plan, step.writes[j], read);
      };
      const bool is_copied = loop ? loop->spare_offsets[j].has_value()
                                  : counts && std::ranges::none_of(step.reads, is_source);
      if (is_copied) most = std::max(most, plan.types[step.writes[j]].size());
    }
  }
  return most;
}

template <class F>
std::int64_t largest_step(const F& f, const Array& x, bool counts_outside_loops = false) {
  const ir::Program program = ir::eliminate_dead_code(ir::inline_calls(make_ir(f)(x)));
  return largest_step(lowering::lower(program, lowering::host_target()), counts_outside_loops);
}

struct State {
  Array rows, total;
};
/// From the loop's argument, the trip's number and the state to the next state.
using Body = std::function<State(const Array&, const Array&, const State&)>;
struct Case {
  const char* name;
  Body body;
};
void PrintTo(const Case& one, std::ostream* out) { *out << one.name; }

Array filled(const Array& rows, const Array& i) { return rows.at(i).set(sin(rows[i - 1])); }

#define BODY(...)                                                        \
  [](const Array& x, const Array& i, const State& s) -> State {          \
    [[maybe_unused]] const Array &q = s.rows, &t = s.total, &unused = x; \
    __VA_ARGS__;                                                         \
  }

const Case kCases[] = {
    {"ReadsARow", BODY(return {q, t / 2 + sum(sin(x[i]))})},
    {"ReadsAnUnchangedCarry", BODY(return {q, t / 2 + sum(sin(q[i]))})},
    {"ReadsSeveralElements", BODY(return {q, t / 2 + x[{i, 0}] * x[{i - 1, 1}] + x[i + 1][2]})},
    {"ReadsAWindow", BODY(return {q, t / 2 + sum(square(x[i + arange(3)]))})},
    {"ReadsATransposition",
     BODY(return {q.at(i).set(sin(q.T()[{slice(), i - 1}])), t / 2 + q.T()[2][i]})},
    {"ReadsWithSteps",
     BODY(return {q.at({i, slice(0, 4, 2)}).set(sin(q[{i - 1, slice(3, none, -2)}])),
                  t / 2 + sum(sin(q[slice(none, none, -3)][i + arange(2)]))})},
    {"ReadsAFlatView", BODY(return {filled(q, i), t / 2 + sin(q.reshape({-1})[3 * i])})},
    {"ReadsInABranch", BODY(return {q, cond(
                                           i % 3 == 0, [&] { return t * sin(x[i][0]); },
                                           [&] { return t + x[i][1]; })})},
    {"ReadsInACall",
     BODY(return {q, t / 2 + jit([](Array y, Array j) { return sum(sin(y[j])); })(x, i)})},
    {"ReadsInACheckpoint",
     BODY(return {q, t / 2 + checkpoint([](Array y, Array j) { return sum(sin(y[j])); })(x, i)})},
    {"ReadsInAnInnerLoop",
     BODY(return {
         q.at(i).set(t),
         fori_loop(
             0, 3, [&](Array j, Array u) { return u / 2 + sin(q[{i - j, j}]) * x[{i, j}]; }, t)})},
    {"ReadsInABoundedLoop",
     BODY(return {
         q.at(i).set(fori_loop(0, i % 3, [&](Array j, Array u) { return sin(u + q[i - j]); }, x[i],
                               {.max_steps = 4})),
         t})},
    {"FillsInABoundedLoop",
     BODY(return {fori_loop(0, i % 3, [&](Array j, Array r) { return r.at(i - j).add(sin(r[i])); },
                            q, {.max_steps = 4}),
                  t})},
    {"HasAHighInnerBound",
     BODY(return {q, fori_loop(0, i % 3, [&](Array j, Array u) { return sin(u + x[i - j][0]); }, t,
                               {.max_steps = 100'000})})},
    {"MultipliesTwoRows", BODY(return {q.at(stack({i, i - 1})).multiply(cos(x[i])), t})},
    {"FillsARow", BODY(return {filled(q, i), t})},
    {"FillsFromAColumn", BODY(return {q.at({i, 1}).set(sin(q[{i - 1, 1}]) + q[0][2]), t})},
    {"FillsInAnInnerLoop",
     BODY(return {
         fori_loop(
             0, 3, [&](Array j, Array r) { return r.at({i, j}).add(sin(r[{i - 1, j}])); }, q),
         t / 2 + q[i][0]})},
    {"ReadsAfterTheUpdate",
     BODY(const Array next = filled(q, i); return {next, t / 2 + sum(q[i] * next[i])})},
    {"Swaps", BODY(return {q.at(i).set(sin(q[i + 1])).at(i + 1).set(q[i]), t})},
    {"SetsRepeatedPlaces", BODY(return {q.at(i + array({0, 1, 0})).set(sin(x[i + arange(3)])), t})},
    {"KeepsAMaximum", BODY(return {q.at(i % 5).max(sin(x[i])), t})},
    {"MasksAnUpdate", BODY(return {where(i % 3 != 0, filled(q, i), q), t})},
    {"MasksDependentUpdates",
     BODY(return {where(i % 3 == 0, q, filled(filled(q, i), i + 1).at(i).multiply(0.5)), t})},
    {"MasksColumns", BODY(return {where(arange(4) < i % 4, filled(q, i), q), t})},
    {"MasksTwice", BODY(return {where(i % 2 == 0, where(i % 3 == 0, filled(q, i), q), q), t})},
    {"ChoosesBetweenUpdates",
     BODY(return {where(i % 3 == 0, filled(q, i), q.at(i + 1).add(q[i])), t})},
    {"UpdatesInABranch", BODY(return {cond(
                                          sin(40 * t) > 0, [&] { return filled(q, i); },
                                          [&] { return q.at(i).add(x[i]); }),
                                      t / 2 + q[i][0]})},
};

enum class Loop { kPlain, kCounted, kBounded };
constexpr int kTrips = 12;

/// The bounded loop's trips depend on `x`, so that they differ between the rows of a batch.
Array run(const Body& body, Loop loop, const Array& x) {
  const auto step = [&](Array i, State state) { return body(x, i, state); };
  const Array end = kTrips - 3 * (x[{0, 0}] > 0).astype(i32);
  State state{cos(x), zeros({}, f64)};
  if (loop == Loop::kCounted) state = fori_loop(1, kTrips, step, state);
  if (loop == Loop::kBounded) state = fori_loop(1, end, step, state, {.max_steps = 1000});
  for (int i = 1; loop == Loop::kPlain && i < kTrips; ++i) state = step(array(i), state);
  return state.total + sum(sin(state.rows));
}

Array rows_of(int seed, double first, std::int64_t count = 64) {
  return random::normal(random::key(seed), {count, 4}, f64).at({0, 0}).set(first);
}

class Loops : public ::testing::TestWithParam<Case> {
 protected:
  static auto as(Loop loop) {
    return [loop, body = GetParam().body](Array x) { return run(body, loop, x); };
  }
  static constexpr Tolerance kTight{.rtol = 1e-10, .atol = 1e-11};
};

TEST_P(Loops, HaveTheValueAndTheDerivativeOfAPlainLoop) {
  const Array x = rows_of(1, -1), direction = rows_of(2, 1);
  const auto [value, slope] = jvp(as(Loop::kPlain), x, direction);
  for (const Loop loop : {Loop::kPlain, Loop::kCounted, Loop::kBounded}) {
    const auto [actual, gradient] = jit(value_and_grad(as(loop)))(x);
    EXPECT_TRUE(is_close(actual, value, kTight));
    EXPECT_TRUE(is_close(sum(gradient * direction), slope, kTight));
  }
}

TEST_P(Loops, GiveEachRowOfABatchItsOwnGradient) {
  const auto f = as(Loop::kBounded);
  const Array batch = stack({rows_of(1, -1), rows_of(3, 1)});
  const auto alone = jit(grad(f));
  const Array expected = stack({alone(batch[0]), alone(batch[1])});
  EXPECT_TRUE(is_close(jit(vmap(grad(f)))(batch), expected, kTight));
  EXPECT_TRUE(
      is_close(jit(grad([&](Array b) { return sum(vmap(f)(b)); }))(batch), expected, kTight));
}

TEST_P(Loops, TouchNoWholeArrayAtEachTrip) {
  constexpr std::int64_t kRows = 500;
  const Array x = rows_of(1, -1, kRows);
  for (const Loop loop : {Loop::kCounted, Loop::kBounded}) {
    EXPECT_LT(largest_step(as(loop), x), kRows);
    EXPECT_LT(largest_step(grad(as(loop)), x), kRows);
  }
}

TEST_P(Loops, TouchNoWholeArrayAtEachTripOfABatch) {
  constexpr std::int64_t kRows = 500;
  const Array batch = stack({rows_of(1, -1, kRows), rows_of(3, 1, kRows)});
  for (const Loop loop : {Loop::kCounted, Loop::kBounded}) {
    const auto f = as(loop);
    EXPECT_LT(largest_step(vmap(f), batch), kRows);
    EXPECT_LT(largest_step(vmap(grad(f)), batch), kRows);
    EXPECT_LT(largest_step(grad([&](Array b) { return sum(vmap(f)(b)); }), batch), kRows);
  }
}

INSTANTIATE_TEST_SUITE_P(All, Loops, ::testing::ValuesIn(kCases),
                         ::testing::PrintToStringParamName());

TEST(Invariants, AreDifferentiatedOnce) {
  const Body body = BODY(return {q, t / 2 + sum(sin(transpose(exp(roll(x, 1)))[{slice(), i}]))});
  const auto gradient = [&](Loop loop) {
    return grad([=](Array x) { return run(body, loop, x); });
  };
  const Array x = rows_of(1, -1, 500);
  for (const Loop loop : {Loop::kCounted, Loop::kBounded}) {
    EXPECT_TRUE(is_close(gradient(loop)(x), gradient(Loop::kPlain)(x), kClose64));
    EXPECT_LT(largest_step(gradient(loop), x), 500);
  }
}

Array squared_thrice(Array x) {
  const auto step = [](std::pair<Array, Array> s) {
    return std::pair{s.first + 1, s.second * s.second};
  };
  const auto goes_on = [](std::pair<Array, Array> s) { return s.first < 3; };
  return while_loop(goes_on, step, std::pair{array(0), x}, {.max_steps = 100'000}).second;
}

TEST(BoundedLoops, CostOnlyTheStepsThatRan) {
  const Array x = array(1.5);
  EXPECT_TRUE(is_close(jit(grad(squared_thrice))(x), 8 * pow(x, 7)));
  EXPECT_TRUE(is_close(grad(grad(squared_thrice))(x), 56 * pow(x, 6)));
  EXPECT_LT(largest_step(grad(squared_thrice), x, true), 100);
  EXPECT_LT(largest_step(vmap(grad(squared_thrice)), ones({4}), true), 100);
  const auto nested = [](Array y) {
    return fori_loop(0, 50, [](Array, Array z) { return squared_thrice(z); }, y);
  };
  EXPECT_LT(largest_step(grad(nested), x, true), 100);
}

TEST(NoTrips, LeaveTheBodyOutOfTheGradient) {
  const auto bounded = [](Array x, Array n) {
    return fori_loop(0, n, [&](Array, Array s) { return s + x / n; }, x, {.max_steps = 4});
  };
  EXPECT_TRUE(gives(grad(bounded), {array(1.f), array(0)}, array(1.f)));
  EXPECT_TRUE(gives(vmap(grad(bounded)), {ones({2}), array({0, 2})}, array({1.f, 2.f})));
  const auto counted = [](Array x) {
    return fori_loop(0, 0, [&](Array, Array s) { return s + log(x); }, x);
  };
  EXPECT_TRUE(gives(grad(counted), {array(0.f)}, array(1.f)));
}

TEST(SumsOfCotangents, DoNotStallInACarry) {
  constexpr int kTrips = 1024;
  const auto fill = [](Array x) {
    const auto step = [](Array i, Array a) { return a.at(i).set(a[0]); };
    return sum(fori_loop(1, kTrips, step, x).astype(f32));
  };
  const Array expected = full({}, kTrips, bf16);
  EXPECT_TRUE(equals(grad(fill)(ones({kTrips}, bf16))[0], expected));

  const auto add = [](State s) { return State{s.rows, s.total + s.rows.astype(f32)}; };
  const auto total = [](auto step, Array x, Array trips) {
    return fori_loop(0, trips, step, State{x, zeros({}, f32)}, {.max_steps = kTrips}).total;
  };
  const auto saving = [&](Array, State s) { return checkpoint(add)(s); };
  const auto branching = [&](Array i, State s) {
    return cond(i + s.total >= 0, add, std::identity(), s);
  };
  const auto in_a_batch = [&](auto step) {
    return grad([=](Array x) {
      return sum(vmap([&](Array trips) { return total(step, x, trips); })(array({0, kTrips})));
    })(ones({}, bf16));
  };
  EXPECT_TRUE(equals(in_a_batch(saving), expected));
  EXPECT_TRUE(equals(in_a_batch(branching), expected));
}

TEST(WidePadding, TakesNoMoreOperationsForMoreWidth) {
  const Array x = arange(3.0), positions = arange(-1000, 504);
  const std::pair<const char*, Array> periods[] = {{"wrap", x},
                                                   {"reflect", array({0., 1., 2., 1.})},
                                                   {"symmetric", array({0., 1., 2., 2., 1., 0.})}};
  for (const auto& [mode, period] : periods) {
    const auto padded = [mode = mode](Array y) { return pad(y, {1000, 501}, {.mode = mode}); };
    EXPECT_TRUE(
        equals(padded(x).astype(f64), period[remainder(positions, period.size())].astype(f64)));
    const auto wider = [mode = mode](Array y) { return pad(y, {9000, 501}, {.mode = mode}); };
    EXPECT_EQ(make_ir(wider)(x).equations().size(), make_ir(padded)(x).equations().size());
  }
}

TEST(FewExtremes, ShareTheDerivativeBetweenTies) {
  const auto [of_array, of_values] = grad([](std::pair<Array, Array> x) {
    return sum(x.first.at(array({0, 0, 0, 1, 2, 999})).max(x.second));
  })(std::pair{ones({200}), array({1.f, 1.f, 0.f, 2.f, 0.f, 5.f})});
  EXPECT_TRUE(is_close(of_array[slice(0, 4)], array({1 / 3.f, 0.f, 1.f, 1.f})));
  EXPECT_TRUE(is_close(of_values, array({1 / 3.f, 1 / 3.f, 0.f, 1.f, 0.f, 0.f})));
}

TEST(ManyReads, ShareOneScatter) {
  constexpr int kRows = 200;
  using Read = std::function<Array(const Array&, int)>;
  const Array x = random::normal(random::key(0), {kRows, kRows}, f64);
  const Array column = arange(kRows), row = column[{slice(), none}];
  const std::pair<Read, Array> reads[] = {
      {[](const Array& y, int i) { return y[i]; }, row >= 0},
      {[](const Array& y, int i) { return y[array(i)]; }, row >= 0},
      {[](const Array& y, int i) { return y[{i, slice(0, i + 1)}]; }, column <= row},
      {[](const Array& y, int i) { return y[{slice(none, none, -2), i}]; }, row % 2 == 1},
  };
  for (const auto& [read, is_read] : reads) {
    const auto gradient = grad([&read = read](Array y) {
      Array total = 0.0;
      for (int i = 0; i < kRows; ++i) total += sum(square(read(y, i)));
      return total;
    });
    EXPECT_TRUE(is_close(gradient(x), where(is_read, 2 * x, 0), kClose64));
    const ir::Program program = make_ir(gradient)(x);
    const auto is_whole = [&](const ir::Equation& equation) {
      return program.type(equation.outputs[0]).size() == x.size();
    };
    EXPECT_LT(std::ranges::count_if(program.equations(), is_whole), 20);
  }
}

TEST(SumsOfCotangents, DoNotDriftOverTripsOrUses) {
  const auto over_trips = [](int trips, std::function<Array(const Array&)> read) {
    return jit(grad([=](Array x) {
      const auto step = [&](Array, Array s) { return s + 0.125f * read(x).astype(f32); };
      return 0.8f * fori_loop(0, trips, step, zeros({}, f32));
    }));
  };
  const auto whole = [](const Array& x) { return sum(x); };
  const auto first = [](const Array& x) { return x[array(0)]; };
  EXPECT_TRUE(is_close(over_trips(1'000'000, whole)(ones({1}, f32))[0], array(1e5f)));
  EXPECT_TRUE(is_close(over_trips(1'000'000, first)(ones({1000}, f32))[0], array(1e5f)));
  EXPECT_TRUE(equals(over_trips(1280, first)(ones({1000}, bf16))[0], full({}, 128, bf16)));

  const auto often = grad([](Array x) {
    Array total = zeros({}, f32);
    for (int i = 0; i < 1024; ++i) total += x.astype(f32);
    return total;
  });
  EXPECT_TRUE(equals(often(ones({}, bf16)), full({}, 1024, bf16)));
}

}  // namespace
}  // namespace weft::testing
