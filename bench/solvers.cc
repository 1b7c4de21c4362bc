#include "bench/solvers.h"

namespace bench {
namespace {

using namespace weft;

/// Two peaks on a decaying background.
Array spectrum(Array b) {
  const Array x = arange(1, 251, f64);
  return b[0] * exp(-b[1] * x) + b[2] * exp(-square((x - b[3]) / b[4])) +
         b[5] * exp(-square((x - b[6]) / b[7]));
}

Array fit(Array start, Array measured) {
  return solvers::least_squares([&](Array b) { return spectrum(b) - measured; }, start).value;
}

Call fit_call() {
  const Array truth = array({99., 0.011, 100., 107., 23., 72., 153., 19.});
  const Array measured = spectrum(truth) + 2.5 * random::normal(random::key(0), {250}, f64);
  return jitted(fit, array({96., 0.009, 103., 96., 18., 72., 161., 18.}), measured);
}

/// Lotka and Volterra's hunters and prey.
Array populations_loss(Array k) {
  const auto f = [&](Array y, Array /*t*/) {
    return stack({y[0] * (k[0] - k[1] * y[1]), y[1] * (k[2] * y[0] - k[3])});
  };
  return sum(square(solvers::odeint(f, ones({2}, f64), arange(41, f64) / 2, {.rtol = 1e-9})));
}

/// Robertson's reactions, whose rates span nine orders of magnitude.
Array reactions_loss(Array log_rates) {
  const Array k = exp(log_rates);
  const auto f = [&](Array y, Array /*t*/) {
    const Array first = k[0] * y[0], second = k[1] * y[1] * y[1], third = k[2] * y[1] * y[2];
    return stack({third - first, first - second - third, second});
  };
  const Array times = array({0., 1e-2, 1e-1, 1., 1e1, 1e2, 1e3, 1e4});
  return sum(square(solvers::odeint(f, array({1., 0., 0.}), times, {.rtol = 1e-8, .stiff = true})));
}

}  // namespace

void add_solver_workloads(std::vector<Workload>& list) {
  const auto add = [&](const char* name, Call (*set_up)()) {
    list.push_back({name, set_up, false, "solvers"});
  };
  add("solvers_fit", fit_call);
  add("solvers_ode_grad", [] { return jitted(grad(populations_loss), array({1.5, 1., 1., 3.})); });
  add("solvers_stiff_grad",
      [] { return jitted(grad(reactions_loss), log(array({0.04, 3e7, 1e4}))); });
}

}  // namespace bench
