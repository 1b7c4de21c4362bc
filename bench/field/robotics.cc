// Control and filtering: long loops over small matrices.
#include "bench/field/robotics.h"

#include <tuple>
#include <utility>
#include <vector>

#include "bench/field/doubles.h"
#include "bench/field/topics.h"

namespace bench::field {
namespace {

using namespace weft;
using doubles::column;
using doubles::normal;

// A planar arm of n point masses, in absolute angles.

using Solver = Array (*)(Array, Array);

Array cholesky_solve(Array a, Array b) {
  const Array l = linalg::cholesky(a);
  return linalg::solve_triangular(l, linalg::solve_triangular(l, b, {.lower = true}),
                                  {.trans = true, .lower = true});
}

Array lu_solve(Array a, Array b) { return linalg::solve(a, b); }

Array arm_step(Solver solve, Array x, Array u) {
  const auto n = u.shape(0);
  const Array q = x[slice(0, n)], v = x[slice(n, none)], i = arange(n, f64);
  const Array weights = n - maximum(column(i), i), d = column(q) - q;
  const Array bias = matmul(weights * sin(d), v * v) + 9.81 * (n - i) * sin(q) + 0.1 * v;
  const Array next_v = v + 0.01 * solve(weights * cos(d), u - bias);
  return concatenate({q + 0.01 * next_v, next_v});
}

auto arm_cost(Solver solve) {
  return [=](Array us, Array x0) {
    auto step = [&](Array x, Array u) {
      x = arm_step(solve, x, u);
      return std::pair{x, sum(x * x) + 0.01 * sum(u * u)};
    };
    return sum(scan(step, x0, us).second);
  };
}

/// Five iterations of iLQR with full steps. The cost is (x'x + 0.01 u'u) / 2.
Array ilqr(Array us, Array x0) {
  using Pair = std::pair<Array, Array>;
  using Four = std::tuple<Array, Array, Array, Array>;
  const auto n = x0.shape(0), m = us.shape(1);
  const auto f = [](Array x, Array u) { return arm_step(cholesky_solve, x, u); };
  const auto backward = [&](Pair value, Four at) {
    const auto [vx, vxx] = value;
    const auto [x, u, a, b] = at;
    const Array qu = 0.01 * u + matmul(b.T(), vx), qux = matmul(b.T(), matmul(vxx, a));
    const Array quu = 0.01 * eye(m, f64) + matmul(b.T(), matmul(vxx, b));
    const Array gains = -cholesky_solve(quu, concatenate({column(qu), qux}, {.axis = 1}));
    const Array k = gains[{slice(), 0}], big_k = gains[{slice(), slice(1, none)}];
    const Array next = eye(n, f64) + matmul(a.T(), matmul(vxx, a)) + matmul(qux.T(), big_k);
    return std::pair{Pair{x + matmul(a.T(), vx) + matmul(qux.T(), k), (next + next.T()) / 2},
                     Pair{k, big_k}};
  };
  const auto forward = [&](Array x, Four at) {
    const auto [old_x, old_u, k, big_k] = at;
    const Array u = old_u + k + matmul(big_k, x - old_x);
    return std::pair{f(x, u), Pair{x, u}};
  };
  const auto iterate = [&](Array, Pair path) {
    const auto [xs, us] = path;
    const Four linear{xs, us, vmap(jacfwd<0>(f))(xs, us), vmap(jacfwd<1>(f))(xs, us)};
    const auto [ks, big_ks] =
        scan(backward, Pair{zeros({n}, f64), zeros({n, n}, f64)}, linear, {.reverse = true}).second;
    return scan(forward, x0, Four{xs, us, ks, big_ks}).second;
  };
  const Array xs = scan([&](Array x, Array u) { return std::pair{f(x, u), x}; }, x0, us).second;
  return fori_loop(0, 5, iterate, Pair{xs, us}).second;
}

// Filtering.

Array kalman_log_likelihood(Array a, Array c, Array ys) {
  const auto n = a.shape(0), m = c.shape(0);
  const auto step = [&](std::pair<Array, Array> state, Array y) {
    const Array x = matmul(a, state.first),
                p = matmul(matmul(a, state.second), a.T()) + 0.1 * eye(n, f64);
    const Array cp = matmul(c, p), l = linalg::cholesky(matmul(cp, c.T()) + eye(m, f64));
    const Array z = linalg::solve_triangular(l, y - matmul(c, x), {.lower = true});
    const Array w = linalg::solve_triangular(l, cp, {.lower = true});
    return std::pair{std::pair{x + matmul(z, w), p - matmul(w.T(), w)},
                     -sum(z * z) / 2 - sum(log(diagonal(l)))};
  };
  return sum(scan(step, std::pair{zeros({n}, f64), eye(n, f64)}, ys).second);
}

Array transition(int n) { return 0.8 * eye(n, f64) + 0.03 * normal(0, {n, n}); }

Call call_of(const Problem& problem) { return jitted(problem.function, problem.arguments); }

}  // namespace

Problem arm3_grad(int steps) {
  return {[](const auto& x) { return grad(arm_cost(cholesky_solve))(x[0], x[1]); },
          {normal(0, {steps, 3}), 0.3 * normal(1, {6})}};
}

Problem arm3_ilqr() {
  return {[](const auto& x) { return ilqr(x[0], x[1]); },
          {zeros({50, 3}, f64), 0.3 * normal(1, {6})}};
}

Problem kalman12() {
  return {[](const auto& x) { return kalman_log_likelihood(x[0], x[1], x[2]); },
          {transition(12), normal(1, {6, 12}), normal(2, {500, 6})}};
}

std::vector<Workload> robotics_workloads() {
  return {
      {"arm3_grad", [] { return call_of(arm3_grad(200)); }},
      {"arm3_grad_vmap",
       [] {
         return jitted(vmap(grad(arm_cost(cholesky_solve))), normal(0, {256, 200, 3}),
                       0.3 * normal(1, {256, 6}));
       }},
      {"arm12_grad",
       [] {
         return jitted(grad(arm_cost(lu_solve)), normal(0, {200, 12}), 0.3 * normal(1, {24}));
       }},
      {"ilqr", [] { return call_of(arm3_ilqr()); }},
      {"kalman12", [] { return call_of(kalman12()); }},
      {"kalman6_grad_vmap",
       [] {
         return jitted(vmap(grad(kalman_log_likelihood)),
                       transition(6) + 0.01 * normal(3, {256, 6, 6}), normal(1, {256, 3, 6}),
                       normal(2, {256, 100, 3}));
       }},
  };
}

}  // namespace bench::field
