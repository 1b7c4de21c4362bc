// Optimisers against their formulas as plain loops, clipping, and schedules.
#include <cmath>

#include "tests/support/expect.h"
#include "tests/support/numbers.h"

namespace weft::testing {
namespace {

struct Model {
  Array w, count;
};

constexpr int kSteps = 4;

/// Where an optimiser takes w from 1, on the loss w^3 / 3.
void expect_descent(const optim::Optimizer& optimizer, double expected) {
  const auto step = [&](const Model& model, const optim::State<Model>& state) {
    return optimizer.update(model, Model{square(model.w), model.count}, state);
  };
  const auto compiled = jit(step);
  for (const bool is_compiled : {false, true}) {
    Model model{ones(2, f64), array(7)};
    optim::State<Model> state = optimizer.init(model);
    for (int i = 0; i < kSteps; ++i) {
      std::tie(model, state) = is_compiled ? compiled(model, state) : step(model, state);
    }
    EXPECT_TRUE(is_close(model.w, full({2}, expected, f64), kClose64));
    EXPECT_TRUE(equals(model.count, array(7)));
    EXPECT_TRUE(equals(state.step, array(kSteps)));
  }
  EXPECT_EQ(compiled.trace_count(), 1);
}

double plain_sgd(double momentum, bool nesterov) {
  double w = 1, velocity = 0;
  for (int i = 0; i < kSteps; ++i) {
    velocity = w * w + momentum * velocity;
    w -= 0.1 * (nesterov ? w * w + momentum * velocity : velocity);
  }
  return w;
}

double plain_adam(double b1, double weight_decay) {
  double w = 1, m = 0, v = 0;
  for (int t = 1; t <= kSteps; ++t) {
    m = b1 * m + (1 - b1) * w * w;
    v = 0.999 * v + 0.001 * w * w * w * w;
    w -= 0.1 * (m / (1 - std::pow(b1, t)) / (std::sqrt(v / (1 - std::pow(0.999, t))) + 1e-8) +
                weight_decay * w);
  }
  return w;
}

TEST(Optimizers, Sgd) {
  expect_descent(optim::sgd(0.1), plain_sgd(0, false));
  expect_descent(optim::sgd(0.1, {.momentum = 0.9}), plain_sgd(0.9, false));
  expect_descent(optim::sgd(0.1, {.momentum = 0.9, .nesterov = true}), plain_sgd(0.9, true));
}

TEST(Optimizers, Adam) {
  expect_descent(optim::adam(0.1), plain_adam(0.9, 0));
  expect_descent(optim::adamw(0.1, {.b1 = 0.5, .weight_decay = 0.2}), plain_adam(0.5, 0.2));
}

TEST(Optimizers, FollowASchedule) {
  expect_descent(optim::sgd([](const Array& step) { return where(step == 0, 0.25, 0.0); }), 0.75);
}

TEST(Optimizers, KeepHalfPrecisionParameters) {
  const optim::Optimizer adam = optim::adam(0.5);
  const Array w = ones(2, f16), gradient = array({1e-4, 0}, f16);
  EXPECT_GIVES(adam.update(w, gradient, adam.init(w)).first, array({0.5, 1}, f16));
}

TEST(Optimizers, MapOverLearningRates) {
  const auto after_one_step = [](const Array& rate) {
    const optim::Optimizer sgd = optim::sgd(rate);
    return sgd.update(ones({}), ones({}), sgd.init(ones({}))).first;
  };
  EXPECT_GIVES(vmap(after_one_step)(floats({0.25, 0.5})), floats({0.75, 0.5}));
}

TEST(Optimizers, Errors) {
  const optim::Optimizer sgd = optim::sgd(0.1), adam = optim::adam(0.1);
  const Array w = ones(2);
  EXPECT_ERROR(sgd.update(w, ones(1), sgd.init(w)), "f32[2] has the gradient f32[1]");
  EXPECT_ERROR(adam.update(w, w, sgd.init(w)), "get it from init()");
  EXPECT_ERROR(adam.update(w, w, adam.init(ones(1))), "has the state f32[1]");
  EXPECT_ERROR(optim::linear_schedule(1, 0, 0), "at least one step");
}

TEST(Clipping, LimitsTheNormOrEachElement) {
  const std::pair gradients{floats({3, 0}), floats({-4})};
  EXPECT_GIVES(optim::global_norm(gradients), array(5.F));
  EXPECT_GIVES(optim::clip_by_global_norm(gradients, 2.5).second, floats({-2}));
  EXPECT_GIVES(optim::clip_by_global_norm(gradients, 6).second, floats({-4}));
  EXPECT_GIVES(optim::clip_by_global_norm(zeros(2), 1), zeros(2));
  EXPECT_GIVES(optim::clip_by_value(gradients, 1).first, floats({1, 0}));
}

TEST(Schedules, FollowTheirCurves) {
  const Array steps = array({0, 1, 2, 4, 9});
  const double cosine = (1 + std::sqrt(0.5)) / 2;
  EXPECT_GIVES(optim::linear_schedule(8, 4, 4)(steps), array({8, 7, 6, 4, 4}, f64));
  EXPECT_GIVES(optim::exponential_decay(8, 2, 0.25)(steps), array({8, 4, 2, 0.5, 1. / 64}),
               kClose64);
  EXPECT_GIVES(optim::exponential_decay(8, 2, 0.5, {.staircase = true})(steps),
               array({8, 8, 4, 2, 0.5}), kClose64);
  EXPECT_GIVES(optim::cosine_decay_schedule(2, 4, 0.5)(steps), array({2, 1 + cosine, 1.5, 1, 1}),
               kClose64);
  EXPECT_GIVES(optim::warmup_cosine_decay_schedule(0, 4, 2, 6, 1)(steps), array({0, 2, 4, 2.5, 1}),
               kClose64);
  EXPECT_GIVES(optim::piecewise_constant_schedule(8, {{2, 0.5}, {5, 0.25}})(steps),
               array({8, 8, 4, 4, 1}, f64));
}

}  // namespace
}  // namespace weft::testing
