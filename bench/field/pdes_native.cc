// Part of pdes.cc in plain C++ and Eigen, with derivatives by hand.
#include <algorithm>
#include <cmath>
#include <vector>

#include <Eigen/Dense>

#include "bench/field/native.h"

namespace bench::native {
namespace {

/// The adjoint method by hand, on fields with a border of zeros. `saved` takes the Laplacians.
Vector wave_gradient(const Vector& c, const Vector& u0, Vector& saved) {
  constexpr int n = 256, w = n + 2;
  Vector u(w * w), before(w * w), scaled(w * w), gradient(n * n), traces(200 * n);
  for (int i = 0; i < n; ++i) std::copy_n(&u0[i * n], n, &u[(i + 1) * w + 1]);
  before = u;
  for (int t = 0; t < 200; ++t, u.swap(before))
    for (int i = 0; i < n; ++i) {
      const double* __restrict p = &u[(i + 1) * w + 1];
      double* __restrict q = &before[(i + 1) * w + 1];
      double* __restrict l = &saved[(t * n + i) * n];
      for (int j = 0; j < n; ++j)
        l[j] = p[j - w] + p[j + w] + p[j - 1] + p[j + 1] - 4 * p[j],
        q[j] = 2 * p[j] - q[j] + c[i * n + j] * l[j];
      traces[t * n + i] = q[2];
    }
  std::ranges::fill(u, 0), std::ranges::fill(before, 0);
  for (int t = 199; t >= 0; --t, u.swap(before)) {
    for (int i = 0; i < n; ++i) {
      u[(i + 1) * w + 3] += 2 * traces[t * n + i];
      for (int j = 0, p = (i + 1) * w + 1; j < n; ++j, ++p)
        gradient[i * n + j] += u[p] * saved[(t * n + i) * n + j], scaled[p] = c[i * n + j] * u[p];
    }
    for (int i = 0; i < n; ++i)
      for (int j = 0, p = (i + 1) * w + 1; j < n; ++j, ++p)
        before[p] = 2 * u[p] - before[p] + scaled[p - w] + scaled[p + w] + scaled[p - 1] +
                    scaled[p + 1] - 4 * scaled[p];
  }
  return gradient;
}

struct Csr {
  std::vector<int> starts{0}, columns;
  Vector values;
};

Csr poisson_matrix(int n) {
  Csr a;
  for (int i = 0; i < n * n; ++i) {
    const auto add = [&](int j, double value) {
      a.columns.push_back(j), a.values.push_back(value);
    };
    if (i >= n) add(i - n, -1);
    if (i % n > 0) add(i - 1, -1);
    add(i, 4);
    if (i % n < n - 1) add(i + 1, -1);
    if (i < n * n - n) add(i + n, -1);
    a.starts.push_back(a.columns.size());
  }
  return a;
}

Eigen::VectorXd conjugate_gradients(const Csr& a, const Eigen::VectorXd& b) {
  Eigen::VectorXd x = 0 * b, r = b, p = b, ap = b;
  for (double rr = b.dot(b), goal = 1e-20 * rr; rr > goal;) {
    for (int i = 0; i < b.size(); ++i) {
      double total = 0;
      for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) total += a.values[k] * p[a.columns[k]];
      ap[i] = total;
    }
    const double alpha = rr / p.dot(ap), old = rr;
    x += alpha * p, r -= alpha * ap, rr = r.dot(r), p = r + rr / old * p;
  }
  return x;
}

Vector poisson_gradient(const Csr& a, const Vector& b) {
  const Eigen::VectorXd x = conjugate_gradients(a, Eigen::VectorXd::Map(b.data(), b.size()));
  const Eigen::VectorXd adjoint = conjugate_gradients(a, 2 * x / x.size());
  Vector gradient(a.values.size());
  for (int i = 0; i < x.size(); ++i)
    for (int k = a.starts[i]; k < a.starts[i + 1]; ++k) gradient[k] = -adjoint[i] * x[a.columns[k]];
  return gradient;
}

}  // namespace

std::vector<Workload> pdes_workloads() {
  return {
      {"wave_grad",
       [] {
         Vector c = normal(0, {256, 256});
         for (double& s : c) s = 0.2 + 0.02 * std::tanh(s);
         return call_of([c, u0 = normal(1, {256, 256}), saved = Vector(200 * 256 * 256)]() mutable {
           return wave_gradient(c, u0, saved);
         });
       }},
      {"cg_implicit_grad",
       [] {
         return call_of([a = poisson_matrix(128), b = normal(0, {128 * 128})] {
           return poisson_gradient(a, b);
         });
       }},
  };
}

}  // namespace bench::native
