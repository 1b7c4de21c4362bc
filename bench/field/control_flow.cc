// GradBench's problems that loop and recurse, written from their definitions.
#include <functional>
#include <vector>

#include "bench/field/doubles.h"
#include "bench/field/topics.h"

namespace bench::field {
namespace {

using namespace weft;
using doubles::uniform;

// ode: Runge-Kutta from time 0 to 2, where y[0]' = x[0] and y[i]' = x[i] y[i - 1].

Array ode(Array x, int steps) {
  const double h = 2.0 / steps;
  const auto field = [&](Array y) { return x * concatenate({ones({1}, f64), y[slice(0, -1)]}); };
  return fori_loop(
      0, steps,
      [&](Array, Array y) {
        const Array a = field(y), b = field(y + h / 2 * a), c = field(y + h / 2 * b),
                    d = field(y + h * c);
        return y + h / 6 * (a + 2 * b + 2 * c + d);
      },
      zeros_like(x));
}

// det: expansion by minors along the first row. Large minors take turns, which bounds the memory.

Array by_minors(Array a) {
  const int n = a.shape(0);
  if (n == 1) return a[{0, 0}];
  const Array kept = arange(n - 1) + (arange(n - 1) >= arange(n)[{slice(), newaxis}]);
  const Array minors = swapaxes(a[{slice(1, none), kept}], 0, 1);
  const Array dets = n < 8    ? vmap(by_minors)(minors)
                     : n == 8 ? sequential_map(checkpoint(by_minors), minors)
                              : sequential_map(by_minors, minors);
  return sum((1 - arange(n) % 2 * 2) * a[0] * dets);
}

// particle and saddle: gradient descent on functions that differentiate, and loop, themselves.
// JAX has no reverse mode through a while loop, so the outer derivatives are forward.

using Scalar = std::function<Array(Array)>;

struct Descent {
  Array x, value, slope, rate, streak;
};

/// The rate doubles after ten good steps in a row, and halves after a bad one.
Array descend(const Scalar& f, const Scalar& slope, Array start) {
  const auto unfinished = [](const Descent& s) {
    const Array size = linalg::norm(s.slope);
    return size > 1e-5 && s.rate * size > 1e-5;
  };
  const auto step = [&](const Descent& s) {
    const Array x = s.x - s.rate * s.slope, value = f(x);
    return cond(
        value < s.value,
        [&] {
          return Descent{x, value, slope(x), where(s.streak == 9, 2 * s.rate, s.rate),
                         (s.streak + 1) % 10};
        },
        [&] { return Descent{s.x, s.value, s.slope, s.rate / 2, zeros_like(s.streak)}; });
  };
  return while_loop(unfinished, step,
                    Descent{start, f(start), slope(start), full({}, 1e-5, f64), zeros({}, i32)})
      .x;
}

struct Flight {
  Array position, velocity;
};

Array particle(Array w0) {
  const auto miss = [](Array w) {
    const Array charges = array({{10.0, 10.0}, {10.0, 0.0}}) - w * array({{0.0, 1.0}, {0.0, 0.0}});
    const auto potential = [&](Array x) { return sum(1 / linalg::norm(x - charges, {.axis = 1})); };
    const Flight last =
        while_loop([](const Flight& s) { return s.position[1] + 0.1 * s.velocity[1] > 0; },
                   [&](const Flight& s) {
                     return Flight{s.position + 0.1 * s.velocity,
                                   s.velocity - 0.1 * grad(potential)(s.position)};
                   },
                   Flight{array({0.0, 8.0}), array({0.75, 0.0})});
    return square(last.position[0] - last.position[1] / last.velocity[1] * last.velocity[0]);
  };
  return descend(miss, jacfwd(miss), w0);
}

Array saddle(Array start) {
  const auto payoff = [](Array x, Array y) { return sum(x * x) - sum(y * y); };
  const auto regret = [&](Array x) { return [=](Array y) { return -payoff(x, y); }; };
  const auto worst = [&](Array x) { return payoff(x, descend(regret(x), grad(regret(x)), start)); };
  const Array x = descend(worst, jacfwd(worst), start);
  return concatenate({x, descend(regret(x), jacfwd(regret(x)), start)});
}

}  // namespace

std::vector<Workload> control_flow_workloads() {
  return {
      // GradBench differentiates the last element, which is 0 at all its sizes. The sum is not.
      {"ode_chain_grad",
       [] { return jitted(grad([](Array x) { return sum(ode(x, 100)); }), uniform(0, {10000})); }},
      {"det_grad", [] { return jitted(grad(by_minors), uniform(0, {9, 9})); }},
      {"particle", [] { return jitted(particle, zeros({1}, f64)); }},
      {"saddle", [] { return jitted(saddle, ones({2}, f64)); }},
  };
}

}  // namespace bench::field
