// Part of vision.cc in plain C++, in forward mode with dual numbers.
#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <utility>
#include <vector>

#include "bench/field/native.h"

namespace bench::native {
namespace {

/// A value, and its slopes by a camera's 11 numbers, a point's 3 and a weight. The last is padding.
struct Dual {
  double value;
  std::array<double, 16> slopes;
};

Dual variable(double value, int index) {
  Dual x{value, {}};
  for (int i = 0; i < 16; ++i) x.slopes[i] = i == index;
  return x;
}

/// The chain rule, from an operation's value and its partial derivatives.
Dual chain(double value, double by_a, const Dual& a) {
  Dual x{value, {}};
  for (int i = 0; i < 16; ++i) x.slopes[i] = by_a * a.slopes[i];
  return x;
}

Dual chain(double value, double by_a, const Dual& a, double by_b, const Dual& b) {
  Dual x{value, {}};
  for (int i = 0; i < 16; ++i) x.slopes[i] = by_a * a.slopes[i] + by_b * b.slopes[i];
  return x;
}

Dual operator+(const Dual& a, double b) { return {a.value + b, a.slopes}; }
Dual operator+(const Dual& a, const Dual& b) { return chain(a.value + b.value, 1, a, 1, b); }
Dual operator-(const Dual& a, const Dual& b) { return chain(a.value - b.value, 1, a, -1, b); }
Dual operator*(const Dual& a, const Dual& b) {
  return chain(a.value * b.value, b.value, a, a.value, b);
}
Dual inverse(const Dual& a) {
  const double r = 1 / a.value;
  return chain(r, -r * r, a);
}
Dual sqrt(const Dual& a) {
  const double r = std::sqrt(a.value);
  return chain(r, 0.5 / r, a);
}

using Triple = std::array<Dual, 3>;

Dual dot(const Triple& a, const Triple& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

Triple cross(const Triple& a, const Triple& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

Triple turned(const Triple& axis, const Triple& v) {
  const Dual squared = dot(axis, axis);
  if (squared.value == 0) {
    const Triple w = cross(axis, v);
    return {v[0] + w[0], v[1] + w[1], v[2] + w[2]};
  }
  const Dual angle = sqrt(squared), scale = inverse(angle);
  const double c = std::cos(angle.value), s = std::sin(angle.value);
  const Triple u{axis[0] * scale, axis[1] * scale, axis[2] * scale}, w = cross(u, v);
  const Dual cos = chain(c, -s, angle), sin = chain(s, c, angle),
             along = dot(u, v) * chain(1 - c, s, angle);
  const auto part = [&](int i) { return v[i] * cos + w[i] * sin + u[i] * along; };
  return {part(0), part(1), part(2)};
}

[[gnu::flatten]] std::array<Dual, 2> reprojection(const double* camera, const double* point,
                                                  double weight, const double* feature) {
  const auto c = [&](int i) { return variable(camera[i], i); };
  const auto offset = [&](int i) { return variable(point[i], 11 + i) - c(3 + i); };
  const Triple seen = turned({c(0), c(1), c(2)}, {offset(0), offset(1), offset(2)});
  const Dual depth = inverse(seen[2]), x = seen[0] * depth, y = seen[1] * depth, r2 = x * x + y * y;
  const Dual scale = (c(9) * r2 + c(10) * r2 * r2 + 1) * c(6), w = variable(weight, 14);
  return {w * (x * scale + c(7) + -feature[0]), w * (y * scale + c(8) + -feature[1])};
}

struct Scene {
  Vector cameras, points, weights, features;
  std::vector<int> camera_of, point_of;
};

Scene scene() {
  Scene s{normal(0, {49, 11}, 0.1),
          normal(1, {7776, 3}),
          uniform(2, {31843}),
          normal(3, {31843, 2}, 100),
          {},
          {}};
  for (int i = 0; i < 49; ++i) s.cameras[11 * i + 5] -= 10, s.cameras[11 * i + 6] += 400;
  for (int i = 0; i < 31843; ++i) s.camera_of.push_back(i % 49), s.point_of.push_back(i % 7776);
  return s;
}

/// Gives the values, their columns, and where each row starts.
std::tuple<Vector, std::vector<int>, std::vector<int>> ba_jacobian(const Scene& s) {
  const int p = s.weights.size(), first_point = s.cameras.size(),
            first_weight = first_point + s.points.size();
  Vector values(31 * p);
  std::vector<int> columns(31 * p), starts(3 * p + 1);
  for (int i = 0; i < p; ++i) {
    const int camera = 11 * s.camera_of[i], point = 3 * s.point_of[i];
    const auto errors =
        reprojection(&s.cameras[camera], &s.points[point], s.weights[i], &s.features[2 * i]);
    for (int row = 0; row < 2; ++row) {
      const int at = starts[2 * i + row] = 30 * i + 15 * row;
      std::copy_n(errors[row].slopes.begin(), 15, &values[at]);
      for (int j = 0; j < 11; ++j) columns[at + j] = camera + j;
      for (int j = 0; j < 3; ++j) columns[at + 11 + j] = first_point + point + j;
      columns[at + 14] = first_weight + i;
    }
    const int at = starts[2 * p + i] = 30 * p + i;
    values[at] = -2 * s.weights[i], columns[at] = first_weight + i;
  }
  starts.back() = 31 * p;
  return {std::move(values), std::move(columns), std::move(starts)};
}

}  // namespace

std::vector<Workload> vision_workloads() {
  return {
      {"ba_jacobian", [] { return call_of([s = scene()] { return ba_jacobian(s); }); }},
  };
}

}  // namespace bench::native
