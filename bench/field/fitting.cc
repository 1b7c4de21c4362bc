// Fitting: least squares, a Gaussian process, and the Jacobians of bundle adjustment.
#include <utility>
#include <vector>

#include "bench/field/doubles.h"
#include "bench/field/topics.h"

namespace bench::field {
namespace {

using namespace weft;
using doubles::column;
using doubles::normal;

/// NIST StRD MGH09, by 60 steps of Levenberg-Marquardt.
Array levenberg_marquardt(Array b0) {
  const Array x = array({4.0, 2.0, 1.0, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625});
  const Array y =
      array({0.1957, 0.1947, 0.1735, 0.16, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246});
  const auto residuals = [=](Array b) {
    return b[0] * (x * x + x * b[1]) / (x * x + x * b[2] + b[3]) - y;
  };
  const auto step = [&](Array, std::pair<Array, Array> state) {
    const auto [b, damping] = state;
    const Array r = residuals(b), j = jacfwd(residuals)(b), h = matmul(j.T(), j);
    const Array trial = b - linalg::solve(h + damping * diag(diagonal(h)), matmul(r, j));
    const Array better = sum(square(residuals(trial))) < sum(square(r));
    return std::pair{where(better, trial, b), where(better, damping / 3, damping * 2)};
  };
  return fori_loop(0, 60, step, std::pair{b0, array(1e-3)}).first;
}

/// A Gaussian process with a squared-exponential kernel.
Array gp_log_likelihood(Array theta, Array x, Array y) {
  const Array d = (column(x) - x) * exp(-theta[slice(0, 3)]);
  const Array k =
      exp(theta[3] - sum(d * d, {.axis = -1}) / 2) + exp(theta[4]) * eye(y.shape(0), f64);
  const Array l = linalg::cholesky(k), z = linalg::solve_triangular(l, y, {.lower = true});
  return -sum(z * z) / 2 - sum(log(diagonal(l)));
}

/// A camera's residual in bundle adjustment, written on scalars as a Ceres functor is.
Array reprojection(Array parameters) {
  const std::vector<Array> v = unstack(parameters);
  const Array* w = &v[0];
  const Array* point = &v[9];
  const Array theta = sqrt(w[0] * w[0] + w[1] * w[1] + w[2] * w[2]), c = cos(theta),
              s = sin(theta) / theta;
  const Array along =
      (w[0] * point[0] + w[1] * point[1] + w[2] * point[2]) * (1 - c) / (theta * theta);
  Array p[3];
  for (int i = 0; i < 3; ++i) {
    const int j = (i + 1) % 3, k = (i + 2) % 3;
    p[i] = point[i] * c + (w[j] * point[k] - w[k] * point[j]) * s + w[i] * along + v[3 + i];
  }
  const Array x = -p[0] / (p[2] - 10), y = -p[1] / (p[2] - 10), r2 = x * x + y * y,
              scale = v[6] * (1 + r2 * (v[7] + v[8] * r2));
  return stack({scale * x, scale * y});
}

}  // namespace

std::vector<Workload> fitting_workloads() {
  return {
      {"lm_mgh09_vmap",
       [] {
         const Array start = array({0.25, 0.39, 0.415, 0.39});
         return jitted(vmap(levenberg_marquardt), start * exp(0.1 * normal(0, {1000, 4})));
       }},
      {"gp_grad",
       [] {
         return jitted(grad(gp_log_likelihood), array({0.0, 0.0, 0.0, 0.0, -2.0}),
                       normal(0, {1000, 3}), normal(1, {1000}));
       }},
      {"bundle_jacobians",
       [] { return jitted(vmap(jacfwd(reprojection)), normal(0, {20000, 12})); }},
  };
}

}  // namespace bench::field
