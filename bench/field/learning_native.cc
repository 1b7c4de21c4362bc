// Part of learning.cc in plain C++, with derivatives by hand.
#include <algorithm>
#include <cmath>
#include <vector>

#include "bench/field/native.h"

namespace bench::native {
namespace {

/// Each point adds 2 (centroid - point) to its nearest centroid's slope, and 2 to its curvature.
template <int k, int d>
Vector kmeans_newton(const Vector& points) {
  const int n = points.size() / d;
  const double* centroids = &points[(n - k) * d];
  double by_axis[d][k];
  for (int c = 0; c < k; ++c)
    for (int j = 0; j < d; ++j) by_axis[j][c] = centroids[c * d + j];
  Vector step(k * d), curvature(k);
  for (int i = 0; i < n; ++i) {
    const double* point = &points[i * d];
    double distances[k], least = INFINITY;
#pragma omp simd reduction(min : least)
    for (int c = 0; c < k; ++c) {
      double total = 0;
      for (int j = 0; j < d; ++j) total += (point[j] - by_axis[j][c]) * (point[j] - by_axis[j][c]);
      distances[c] = total, least = total < least ? total : least;
    }
    const int c = std::find(distances, distances + k, least) - distances;
    for (int j = 0; j < d; ++j) step[c * d + j] += 2 * (centroids[c * d + j] - point[j]);
    curvature[c] += 2;
  }
  for (int i = 0; i < k * d; ++i) step[i] /= curvature[i / d];
  return step;
}

/// Element j of the gradient is the sum of (polynomial(t) - sign(t)) t^j.
Vector llsq_gradient(const Vector& x, int n) {
  Vector t(n), terms(n), gradient(x.size());
  for (int i = 0; i < n; ++i) t[i] = 2.0 * i / (n - 1) - 1;
  for (int j = x.size() - 1; j >= 0; --j)
    for (int i = 0; i < n; ++i) terms[i] = terms[i] * t[i] + x[j];
  for (int i = 0; i < n; ++i) terms[i] -= (t[i] > 0) - (t[i] < 0);
  for (double& slope : gradient) {
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int i = 0; i < n; ++i) total += terms[i], terms[i] *= t[i];
    slope = total;
  }
  return gradient;
}

}  // namespace

std::vector<Workload> learning_workloads() {
  return {
      {"kmeans_newton",
       [] {
         return call_of(
             [points = uniform(0, {10000, 16})] { return kmeans_newton<100, 16>(points); });
       }},
      {"llsq_grad",
       [] { return call_of([x = uniform(0, {128})] { return llsq_gradient(x, 4096); }); }},
  };
}

}  // namespace bench::native
