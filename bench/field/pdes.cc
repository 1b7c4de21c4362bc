// Partial differential equations, by stencils, a sparse solver and spectral methods.
#include <cmath>
#include <complex>
#include <cstdint>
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

// Waves: the misfit along one column over 200 steps, as a function of the squared speed.

Array wave_misfit(Array c, Array u0) {
  const auto step = [&](std::pair<Array, Array> state) {
    const auto [before, u] = state;
    const Array rows = pad(u, {{1, 1}, {0, 0}}), columns = pad(u, {{0, 0}, {1, 1}});
    const Array laplacian = rows[slice(0, -2)] + rows[slice(2, none)] +
                            columns[{slice(), slice(0, -2)}] + columns[{slice(), slice(2, none)}] -
                            4 * u;
    const Array next = 2 * u - before + c * laplacian;
    return std::pair{std::pair{u, next}, sum(square(next[{slice(), 2}]))};
  };
  return sum(scan(step, std::pair{u0, u0}, none, {.length = 200}).second);
}

Array speeds(Shape shape) { return 0.2 + 0.02 * tanh(normal(0, shape)); }

/// The periodic 3-D wave equation, as most JAX users write it.
Array wave3d(Array c, Array u0) {
  const auto step = [&](Array, std::pair<Array, Array> state) {
    const auto [before, u] = state;
    Array laplacian = -6 * u;
    for (int axis = 0; axis < 3; ++axis)
      laplacian += roll(u, 1, {.axis = axis}) + roll(u, -1, {.axis = axis});
    return std::pair{u, 2 * u - before + c * laplacian};
  };
  return fori_loop(0, 50, step, std::pair{u0, u0}).second;
}

// Poisson's equation by conjugate gradients on a COO matrix, differentiated implicitly.

struct Coo {
  Array rows, columns, values;
};

Coo poisson_matrix(int n) {
  std::vector<int> rows, columns;
  std::vector<double> values;
  for (int i = 0; i < n * n; ++i) {
    const auto add = [&](int j, double value) {
      rows.push_back(i), columns.push_back(j), values.push_back(value);
    };
    if (i >= n) add(i - n, -1);
    if (i % n > 0) add(i - 1, -1);
    add(i, 4);
    if (i % n < n - 1) add(i + 1, -1);
    if (i < n * n - n) add(i + n, -1);
  }
  return {array(rows), array(columns), array(values)};
}

Array product(Coo a, Array x) { return segment_sum(a.values * x[a.columns], a.rows, x.shape(0)); }

Array conjugate_gradients(Coo a, Array b) {
  struct State {
    Array x, r, p, rr;
  };
  const Array goal = 1e-20 * dot(b, b);
  const auto step = [&](State s) {
    const Array ap = product(a, s.p), alpha = s.rr / dot(s.p, ap);
    const Array r = s.r - alpha * ap, rr = dot(r, r);
    return State{s.x + alpha * s.p, r, r + rr / s.rr * s.p, rr};
  };
  return while_loop([&](State s) { return s.rr > goal; }, step,
                    State{zeros_like(b), b, b, dot(b, b)})
      .x;
}

Array poisson_loss(Array values, Array rows, Array columns, Array b) {
  const auto solve = custom_vjp(
      conjugate_gradients,
      [](Coo a, Array b) {
        const Array x = conjugate_gradients(a, b);
        return std::pair{x, std::pair{a, x}};
      },
      [](std::pair<Coo, Array> saved, Array dx) {
        const auto [a, x] = saved;
        const Array adjoint = conjugate_gradients(a, dx);
        return std::tuple{
            Coo{zeros_like(a.rows), zeros_like(a.columns), -adjoint[a.rows] * x[a.columns]},
            adjoint};
      });
  return mean(square(solve(Coo{rows, columns, values}, b)));
}

// Spectral methods.

/// The energy of Burgers' equation after 200 integrating-factor Euler steps.
Array burgers_energy(Array u0) {
  const auto n = u0.shape(0);
  const Array k = fft::fftfreq(n, 1.0 / n, f64);
  const auto step = [&](Array, Array h) {
    const Array u = real(fft::ifft(h));
    return exp(-1e-5 * k * k) * (h - std::complex(0.0, 1e-4) * k * fft::fft(u * u / 2));
  };
  const Array h = fori_loop(0, 200, step, fft::fft(u0));
  return sum(square(real(h)) + square(imag(h))) / n;
}

/// Ten semi-implicit steps of the Allen-Cahn equation.
Array allen_cahn(Array u0) {
  const auto n = u0.shape(0);
  const Array k2 =
      column(square(fft::fftfreq(n, 1.0 / n, f64))) + square(fft::rfftfreq(n, 1.0 / n, f64));
  const Array damping = 1 / (1 + 1e-3 * k2);
  const auto step = [&](Array, Array u) {
    return fft::irfft2(damping * fft::rfft2(u + 0.1 * (u - u * u * u)));
  };
  return fori_loop(0, 10, step, u0);
}

}  // namespace

std::vector<Workload> pdes_workloads() {
  return {
      {"wave_grad",
       [] { return jitted(grad(wave_misfit), speeds({256, 256}), normal(1, {256, 256})); }},
      {"wave3d", [] { return jitted(wave3d, speeds({96, 96, 96}), normal(1, {96, 96, 96})); }},
      {"cg_implicit_grad",
       [] {
         const Coo a = poisson_matrix(128);
         return jitted(grad(poisson_loss), a.values, a.rows, a.columns, normal(0, {128 * 128}));
       }},
      {"burgers_fft_grad", [] { return jitted(grad(burgers_energy), 0.1 * normal(0, {1024})); }},
      {"allen_cahn_fft2", [] { return jitted(allen_cahn, 0.1 * normal(0, {256, 256})); }},
  };
}

}  // namespace bench::field
