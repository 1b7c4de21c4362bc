// An array that is f32 only by default has, where it meets f64, the value that f64 would have
// given.

#include <cmath>
#include <tuple>
#include <utility>
#include <vector>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

/// A few roundings of f64. One of f32 is a hundred million times more.
constexpr Tolerance kExact{.rtol = 1e-15, .atol = 0};
constexpr const char* kLost = "has lost digits";

Array doubles() { return ones({4}, f64); }
/// 0.1, 0.2, 0.3, 0.4 as a default f32 that is not weak.
Array tenths() { return linspace(0.1, 0.4, 4); }

/// `f` of each of those numbers, in C++.
template <class F>
Array expected(const F& f) {
  return array({f(0.1), f(0.2), f(0.3), f(0.4)});
}
Array exact_tenths() { return array({0.1, 0.2, 0.3, 0.4}); }

/// The expression is f32, and gives `values` when it meets f64, both eagerly and compiled.
#define EXPECT_WIDENS(expression, values) \
  EXPECT_EQ((expression).dtype(), f32);   \
  EXPECT_GIVES((expression) * doubles(), broadcast_to(values, {4}), kExact)

TEST(DefaultFloats, OfEveryOrigin) {
  EXPECT_WIDENS(0.1 * arange(1, 5), exact_tenths());
  EXPECT_WIDENS(tenths(), exact_tenths());
  EXPECT_WIDENS(arange(0.1, 0.45, 0.1), exact_tenths());
  EXPECT_WIDENS(arange(1, 5) / 10, exact_tenths());
  EXPECT_WIDENS(full({4}, 0.1), 0.1);
  EXPECT_WIDENS(0.1 * (doubles() > 0), 0.1);
  EXPECT_WIDENS(Array(1) / Array(3), 1.0 / 3);
  EXPECT_WIDENS(sqrt(Array(2)), std::sqrt(2.0));
  EXPECT_WIDENS(ones({4}) / 3, 1.0 / 3);
  EXPECT_WIDENS(zeros_like(tenths()) + 0.1, 0.1);
  EXPECT_WIDENS(mean(array({true, false, false})), 1.0 / 3);
  EXPECT_WIDENS(0.1 * nn::one_hot(array(0), 2)[0], 0.1);
  EXPECT_GIVES(matmul(0.1 * eye(4), doubles()), full({4}, 0.1, f64), kExact);
}

TEST(DefaultFloats, ThroughOperations) {
  EXPECT_WIDENS(sin(tenths()), expected([](double t) { return std::sin(t); }));
  EXPECT_WIDENS(pow(tenths(), 3), expected([](double t) { return t * t * t; }));
  EXPECT_WIDENS(flip(tenths())[1], 0.3);
  EXPECT_WIDENS(mean(tenths()), 0.25);
  EXPECT_WIDENS(where(arange(4) < 2, tenths(), 0.7), array({0.1, 0.2, 0.7, 0.7}));
  EXPECT_WIDENS(pad(full({2}, 0.1), 1, {.constant_values = 0.7}), array({0.7, 0.1, 0.1, 0.7}));
  EXPECT_WIDENS(zeros({4}).at(slice()).set(0.1), 0.1);
  EXPECT_WIDENS(linalg::inv(3 * eye(4))[0][0], 1.0 / 3);
  EXPECT_WIDENS(optim::clip_by_value(ones({4}), 0.1), 0.1);
  EXPECT_WIDENS(optim::clip_by_global_norm(ones({4}), 0.2), 0.1);
  EXPECT_WIDENS(nn::softmax(zeros({3}))[0], 1.0 / 3);
  EXPECT_GIVES(concatenate({tenths()[slice(3)], array({0.4})}), exact_tenths(), kExact);
  EXPECT_GIVES(tenths().astype(f64), exact_tenths(), kExact);
  EXPECT_GIVES(full({4}, 0.1) == array(0.1), full({4}, true));
}

TEST(DefaultFloats, BecomeF64WhenOneIsSetIntoThem) {
  const Array tenth = array(0.1);
  EXPECT_GIVES(zeros({2}).at(1).set(tenth), array({0.0, 0.1}));
  EXPECT_GIVES(full({2}, 0.7).at(1).add(tenth), array({0.7, 0.7 + 0.1}));
  EXPECT_GIVES(dynamic_update_slice(zeros({2}), tenth[newaxis], {1}), array({0.0, 0.1}));
  EXPECT_GIVES(zeros({2}, f32).at(1).set(tenth), array({0.f, 0.1f}));
}

TEST(DefaultFloats, LeaveNarrowProgramsAsTheyAre) {
  const Array data = array({1.f, 1.f, 1.f, 1.f});
  EXPECT_EQ((ones({4}, bf16) * (0.1 * arange(4))).dtype(), bf16);
  EXPECT_GIVES(data * full({4}, 0.1) * doubles(), full({4}, double{0.1f}, f64));
  EXPECT_GIVES(full({4}, 0.1, f32) * doubles(), full({4}, double{0.1f}, f64));
  EXPECT_GIVES(full({4}, 0.1).astype(f32) * doubles(), full({4}, double{0.1f}, f64));
  const std::string program = jit([](const Array& x) { return sin(x) + x; }).lower(tenths()).ir();
  EXPECT_EQ(program.find("f64"), std::string::npos) << program;
}

TEST(DefaultFloats, WithTooLongAHistoryRefuseToMeetF64) {
  Array x = tenths();
  for (int i = 0; i < 1000; ++i) x += 0.1;
  EXPECT_ERROR(x * doubles(), kLost);
  EXPECT_TRUE(throws([&] { jit(multiply)(x, doubles()); }, kLost));
  EXPECT_TRUE(throws([&] { vmap(multiply)(x, doubles()); }, kLost));
  EXPECT_EQ((x.astype(f32) * doubles()).dtype(), f64);
  EXPECT_EQ(x.astype(f64)[0].item<double>(), x[0].item<float>());
}

TEST(DefaultFloats, ThatKeepMeetingF64NeverLoseTheirHistory) {
  const auto step = [](const Array& t) { return std::pair{t + 0.1, t * array(1.0)}; };
  const auto compiled = jit(step);
  Array eager = zeros({}), jitted = zeros({});
  double time = 0;
  for (int i = 0; i < 1000; ++i, time += 0.1) {
    eager = step(eager).first;
    jitted = compiled(jitted).first;
  }
  EXPECT_TRUE(equals(step(eager).second, array(time)));
  EXPECT_TRUE(equals(compiled(jitted).second, array(time)));
}

TEST(DefaultFloats, AsArguments) {
  const auto f = [](const Array& t, const Array& x) { return t * t * x; };
  const Array squares = expected([](double t) { return t * t; });
  EXPECT_GIVES(jit(f)(tenths(), doubles()), squares, kExact);
  EXPECT_GIVES(jit(f)(0.1 * arange(1, 5), doubles()), squares, kExact);
  EXPECT_GIVES(vmap(f)(tenths(), doubles()), squares, kExact);
  EXPECT_GIVES(vmap(f, {.in_axes = {none, 0}})(tenths(), doubles())[0], squares, kExact);
  EXPECT_GIVES(pmap(f)(tenths()[newaxis], doubles()[newaxis])[0], squares, kExact);
  EXPECT_GIVES(checkpoint(f)(tenths(), doubles()), squares, kExact);
  EXPECT_GIVES(cond(array(true), f, f, tenths(), doubles()), squares, kExact);
  EXPECT_GIVES(eval(make_ir(f)(tenths(), doubles()), {tenths(), doubles()})[0], squares, kExact);
  EXPECT_GIVES(jit(vmap(jit(f)))(tenths(), doubles()), squares, kExact);
  const auto custom = custom_jvp(
      f, [&](Array t, Array x, Array, Array dx) { return std::pair(f(t, x), f(t, dx)); });
  EXPECT_GIVES(
      jvp([&](const Array& x) { return custom(tenths(), x); }, doubles(), doubles()).second,
      squares, kExact);
}

TEST(DefaultFloats, AsResults) {
  const auto f = [](const Array& t) { return t / 3; };
  const Array thirds = expected([](double t) { return t / 3; });
  const Array captured = tenths();
  EXPECT_WIDENS(jit(f)(tenths()), thirds);
  EXPECT_WIDENS(jit([&] { return f(captured); })(), thirds);
  EXPECT_WIDENS(jit([](const Array& i) { return i / 30; })(array({1, 2, 3, 4})), thirds);
  EXPECT_WIDENS(jit([](const Array& x) { return mean(x > 0); })(array({1.f, 0.f, 0.f})), 1.0 / 3);
  EXPECT_WIDENS(vmap(f)(tenths()), thirds);
  EXPECT_WIDENS(vmap([](const Array& i) { return (i + 1) / 30; })(arange(4)), thirds);
  EXPECT_WIDENS(checkpoint(f)(tenths()), thirds);
  EXPECT_WIDENS(cond(array(true), f, negative, tenths()), thirds);
  EXPECT_WIDENS(cond(array(false), [] { return ones({}); }, [] { return 0.1; }), 0.1);
  EXPECT_WIDENS(sequential_map(f, tenths()), thirds);
  EXPECT_WIDENS(device_put(f(tenths()), Device()), thirds);
  EXPECT_TRUE(throws([&] { pmap(f)(tenths()[newaxis]) * doubles(); }, kLost));
}

TEST(DefaultFloats, YieldToABranchThatGivesF64) {
  EXPECT_GIVES(cond(array(true), tenths, doubles), exact_tenths(), kExact);
}

TEST(DefaultFloats, ShareATraceWithChosenOnesUnlessTheyMeetF64) {
  const Array data = array({0.1f, 0.2f, 0.3f, 0.4f}), rounded = data.astype(f64);
  const auto negated = jit(negative);
  EXPECT_TRUE(is_close(negated(tenths()) * doubles(), -exact_tenths(), kExact));
  EXPECT_TRUE(equals(negated(data) * doubles(), -rounded));
  EXPECT_EQ(negated.trace_count(), 1);

  const auto chosen_first = jit(negative);
  chosen_first(data);
  EXPECT_ERROR(chosen_first(tenths()) * doubles(), kLost);
  EXPECT_EQ(chosen_first.trace_count(), 1);

  const auto inner = jit(multiply);
  inner(data, doubles());
  const auto outer = jit([&](const Array& t) { return inner(t, doubles()); });
  EXPECT_TRUE(equals(outer(data), rounded));
  EXPECT_TRUE(is_close(outer(tenths()), exact_tenths(), kExact));
  EXPECT_TRUE(equals(outer(data), rounded));
}

TEST(DefaultCarries, BecomeF64IfTheBodyGivesThat) {
  const Array x = doubles(), plus_two = expected([](double t) { return t + 1 + 1; });
  const auto add = [&](const Array& c) { return c + x; };
  EXPECT_GIVES(fori_loop(0, 2, [&](Array, Array c) { return add(c); }, tenths()), plus_two, kExact);
  EXPECT_GIVES(while_loop([](Array c) { return c[0] < 2; }, add, tenths()), plus_two, kExact);
  EXPECT_GIVES(fori_loop(0, 2, [](Array, Array) { return tenths(); }, x), exact_tenths(), kExact);
  const auto fill = [](const Array& i, const Array& c) { return c.at(i).set(exact_tenths()[i]); };
  EXPECT_GIVES(fori_loop(0, 4, fill, zeros({4})), exact_tenths());
}

TEST(DefaultCarries, ThatStayF32StillMeetF64Exactly) {
  const auto step = [](const Array& t) { return std::pair(t + 0.1, t * array(1.0)); };
  EXPECT_GIVES(scan(step, full({}, 0.1), none, {.length = 4}).second, exact_tenths(), kExact);
  EXPECT_WIDENS(scan(step, full({}, 0.1), none, {.length = 4}).first, 0.5);

  // In f32, 0.1 + 0.1 is above the double 0.2.
  const auto is_early = [](const Array& t) { return t <= array(0.2); };
  EXPECT_WIDENS(while_loop(is_early, [](Array t) { return t + 0.1; }, full({}, 0.1)), 0.3);
}

TEST(DefaultCarries, AndRowsOfAScan) {
  const auto step = [](const Array& total, const Array& t) { return std::pair(total + t, none); };
  EXPECT_GIVES(scan(step, array(0.0), tenths() / 3).first, array(1.0 / 3), kExact);
  EXPECT_WIDENS(scan(step, 0.0, tenths() / 3).first, 1.0 / 3);
  EXPECT_WIDENS(fori_loop(0, 3, [](Array i, Array c) { return c + 0.1 * i; }, zeros({})), 0.3);
}

TEST(DefaultCarries, AreChosenOnceTheyTakeInData) {
  const Array data = array(0.1f);
  const auto step = [&](const Array& h) { return std::pair(h + data, h); };
  EXPECT_GIVES(scan(step, zeros({}), none, {.length = 2}).second * array(1.0),
               array({0.0, double{0.1f}}));
}

TEST(DefaultPrimals, HaveF64GradientsIfTheyMeetF64) {
  const auto loss = [](const Array& t) { return sum(doubles() * (t * t)); };
  const Array slopes = 2 * exact_tenths();
  EXPECT_GIVES(grad(loss)(tenths()), slopes, kExact);
  EXPECT_GIVES(jit(grad(loss))(tenths()), slopes, kExact);
  EXPECT_GIVES(grad(jit(loss))(tenths()), slopes, kExact);
  EXPECT_GIVES(jacfwd(loss)(tenths()), slopes, kExact);
  EXPECT_GIVES(jacrev(loss)(tenths()), slopes, kExact);
  EXPECT_GIVES(jvp(loss, tenths(), tenths()).second, array(0.6), kExact);
  EXPECT_GIVES(linearize(loss, tenths()).second(tenths()), array(0.6), kExact);
  EXPECT_EQ(grad(loss)(ones({4}, f32)).dtype(), f32);
}

TEST(DefaultPrimals, HaveDefaultDerivativesOtherwise) {
  const auto cubes = [](const Array& t) { return sum(t * t * t); };
  const Array slopes = expected([](double t) { return 3 * t * t; });
  EXPECT_WIDENS(grad(cubes)(tenths()), slopes);
  EXPECT_WIDENS(vmap(grad(cubes))(tenths()), slopes);
  EXPECT_WIDENS(jacfwd(cubes)(tenths()), slopes);
  EXPECT_WIDENS(diag(hessian(cubes)(tenths())), 6 * exact_tenths());
  EXPECT_WIDENS(jvp(cubes, tenths(), ones({4})).second, 0.9);
  EXPECT_WIDENS(value_and_grad(cubes)(tenths()).first, 0.1);
  EXPECT_TRUE(throws([&] { vjp(cubes, tenths()).second(1) * doubles(); }, kLost));
}

TEST(DefaultPrimals, ABareDoubleKeepsTheDigitsOfItsGradient) {
  EXPECT_GIVES(grad([](const Array& x) { return x * tenths()[0]; })(3.0), array(0.1), kExact);
}

TEST(DefaultPrimals, BecomeF64BesideAnF64Tangent) {
  const auto [value, slope] = jvp([](Array w) { return w * w; }, tenths(), 0.1 * doubles());
  EXPECT_TRUE(is_close(value, expected([](double w) { return w * w; }), kExact));
  EXPECT_TRUE(is_close(slope, expected([](double w) { return 2 * w * 0.1; }), kExact));
}

TEST(DefaultLeaves, AreUnravelledInTheVectorsF64) {
  const auto [flat, unravel] = tree_ravel(std::pair(doubles(), zeros({4})));
  EXPECT_TRUE(equals(unravel(flat + 0.1).second, 0.1 * doubles()));
}

TEST(DefaultElements, AreSortedByTheirF64Values) {
  const Array close = 1 + 1e-9 * array({2, 0, 3, 1});
  const Array in_order = array({1., 1 + 1e-9, 1 + 2e-9, 1 + 3e-9});
  EXPECT_TRUE(is_close(sort(close) * doubles(), in_order, kExact));
  EXPECT_TRUE(is_close(top_k(close, 4).first * doubles(), flip(in_order), kExact));
}

TEST(DefaultPrimals, TrainInF64OnF64Data) {
  const auto loss = [](const Array& w) { return sum(square(w - exact_tenths())); };
  const auto optimizer = optim::sgd(0.5);
  Array w = zeros({4});
  auto state = optimizer.init(w);
  for (int i = 0; i < 2; ++i) std::tie(w, state) = optimizer.update(w, grad(loss)(w), state);
  EXPECT_TRUE(is_close(w, exact_tenths(), kExact));
}

}  // namespace
}  // namespace weft::testing
