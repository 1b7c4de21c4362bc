// Part of robotics.cc in plain C++ and Eigen, with derivatives by hand.
#include <algorithm>
#include <cmath>
#include <vector>

#include <Eigen/Dense>

#include "bench/field/native.h"

namespace bench::native {
namespace {

template <int R, int C>
using Matrix = Eigen::Matrix<double, R, C, C == 1 ? Eigen::ColMajor : Eigen::RowMajor>;

/// One step of the 3-link arm, and its Jacobians if asked for.
Matrix<6, 1> arm_step(const Matrix<6, 1>& x, const Matrix<3, 1>& u, Matrix<6, 6>* a = nullptr,
                      Matrix<6, 3>* b = nullptr) {
  Eigen::Matrix3d m, s;
  Eigen::Vector3d rhs, v = x.tail<3>();
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j)
      m(i, j) = (3 - std::max(i, j)) * std::cos(x[i] - x[j]),
           s(i, j) = (3 - std::max(i, j)) * std::sin(x[i] - x[j]);
    rhs[i] = u[i] - s.row(i).dot(v.cwiseAbs2()) - 9.81 * (3 - i) * std::sin(x[i]) - 0.1 * v[i];
  }
  const Eigen::Matrix3d inverse = m.inverse();
  const Eigen::Vector3d acceleration = inverse * rhs;
  if (a) {
    const Eigen::Matrix3d coupling = m * v.cwiseAbs2().asDiagonal() - s * acceleration.asDiagonal();
    Eigen::Matrix3d dq = coupling, dv = -2 * s * v.asDiagonal() - 0.1 * Eigen::Matrix3d::Identity();
    for (int i = 0; i < 3; ++i) dq(i, i) -= coupling.row(i).sum() + 9.81 * (3 - i) * std::cos(x[i]);
    a->bottomRows<3>() << 0.01 * inverse * dq, Eigen::Matrix3d::Identity() + 0.01 * inverse * dv;
    a->topRows<3>() = 0.01 * a->bottomRows<3>() + Matrix<3, 6>::Identity();
    *b << 1e-4 * inverse, 0.01 * inverse;
  }
  v += 0.01 * acceleration;
  return (Matrix<6, 1>() << x.head<3>() + 0.01 * v, v).finished();
}

void arm_gradient(const double* us, const double* x0, double* gradient) {
  Matrix<6, 6> a[200];
  Matrix<6, 3> b[200];
  Matrix<6, 1> x[201], adjoint = Matrix<6, 1>::Zero();
  x[0] = Matrix<6, 1>(x0);
  for (int t = 0; t < 200; ++t) x[t + 1] = arm_step(x[t], Matrix<3, 1>(us + 3 * t), &a[t], &b[t]);
  for (int t = 199; t >= 0; --t) {
    adjoint += 2 * x[t + 1];
    Matrix<3, 1>::Map(gradient + 3 * t) =
        0.02 * Matrix<3, 1>(us + 3 * t) + b[t].transpose() * adjoint;
    adjoint = a[t].transpose() * adjoint;
  }
}

Call arm_gradients(int count) {
  return call_of([=, us = normal(0, {count, 200, 3}), x0 = normal(1, {count, 6}, 0.3)] {
    Vector gradient(us.size());
    for (int e = 0; e < count; ++e) arm_gradient(&us[600 * e], &x0[6 * e], &gradient[600 * e]);
    return gradient;
  });
}

Vector ilqr(const Matrix<6, 1>& x0) {
  Matrix<6, 1> x[51];
  Matrix<3, 1> u[50], k[50];
  Matrix<3, 6> big_k[50];
  x[0] = x0;
  for (int t = 0; t < 50; ++t) x[t + 1] = arm_step(x[t], u[t].setZero());
  for (int iteration = 0; iteration < 5; ++iteration) {
    Matrix<6, 1> vx = Matrix<6, 1>::Zero(), now = x0;
    Matrix<6, 6> vxx = Matrix<6, 6>::Zero(), a;
    Matrix<6, 3> b;
    for (int t = 49; t >= 0; --t) {
      arm_step(x[t], u[t], &a, &b);
      const Matrix<3, 6> qux = b.transpose() * (vxx * a);
      const Eigen::LLT<Eigen::Matrix3d> quu(0.01 * Eigen::Matrix3d::Identity() +
                                            b.transpose() * (vxx * b));
      k[t] = -quu.solve(0.01 * u[t] + b.transpose() * vx), big_k[t] = -quu.solve(qux);
      const Matrix<6, 6> next =
          Matrix<6, 6>::Identity() + a.transpose() * (vxx * a) + qux.transpose() * big_k[t];
      vx = x[t] + a.transpose() * vx + qux.transpose() * k[t], vxx = (next + next.transpose()) / 2;
    }
    for (int t = 0; t < 50; ++t)
      u[t] += k[t] + big_k[t] * (now - x[t]), x[t] = now, now = arm_step(now, u[t]);
  }
  return Vector(u[0].data(), u[0].data() + 150);
}

double kalman(const Matrix<12, 12>& a, const Matrix<6, 12>& c, const Vector& ys) {
  Matrix<12, 1> x = Matrix<12, 1>::Zero();
  Matrix<12, 12> p = Matrix<12, 12>::Identity();
  double total = 0;
  for (int t = 0; t < 500; ++t) {
    x = a * x, p = a * p * a.transpose() + 0.1 * Matrix<12, 12>::Identity();
    const Matrix<6, 12> cp = c * p;
    const Eigen::LLT<Matrix<6, 6>> s(cp * c.transpose() + Matrix<6, 6>::Identity());
    const Matrix<6, 1> z = s.matrixL().solve(Matrix<6, 1>(&ys[6 * t]) - c * x);
    const Matrix<6, 12> w = s.matrixL().solve(cp);
    x += w.transpose() * z, p -= w.transpose() * w;
    total -= z.squaredNorm() / 2 + std::log(s.matrixLLT().diagonal().prod());
  }
  return total;
}

}  // namespace

std::vector<Workload> robotics_workloads() {
  return {
      {"arm3_grad", [] { return arm_gradients(1); }},
      {"arm3_grad_vmap", [] { return arm_gradients(256); }},
      {"ilqr",
       [] {
         return call_of([x0 = Matrix<6, 1>(normal(1, {6}, 0.3).data())] { return ilqr(x0); });
       }},
      {"kalman12",
       [] {
         const Matrix<12, 12> a =
             0.8 * Matrix<12, 12>::Identity() + Matrix<12, 12>(normal(0, {12, 12}, 0.03).data());
         const Matrix<6, 12> c(normal(1, {6, 12}).data());
         return call_of([=, ys = normal(2, {500, 6})] { return Vector{kalman(a, c, ys)}; });
       }},
  };
}

}  // namespace bench::native
