// molecules.cc in plain C++, with forces by hand.
#include <cmath>
#include <vector>

#include "bench/field/lattice.h"
#include "bench/field/native.h"

namespace bench::native {
namespace {

/// Full lists with no use of Newton's third law, as in the twins. `list` is null for all pairs.
/// GCC keeps to 256-bit vectors unless asked, and 512 bits are up to 1.8 times as fast here.
template <bool kListed>
[[gnu::target("prefer-vector-width=512")]] Vector lj_gradient(const Vector& positions, int side,
                                                              const int* list) {
  const int n = side * side * side, count = kListed ? 81 : n;
  const double box = 1.1 * side;
  Vector gradient(3 * n), x(n), y(n), z(n);
  for (int i = 0; i < n; ++i)
    x[i] = positions[3 * i], y[i] = positions[3 * i + 1], z[i] = positions[3 * i + 2];
  for (int i = 0; i < n; ++i) {
    double gx = 0, gy = 0, gz = 0;
#pragma omp simd reduction(+ : gx, gy, gz)
    for (int k = 0; k < count; ++k) {
      const int j = kListed ? list[81 * i + k] : k;
      double dx = x[i] - x[j], dy = y[i] - y[j], dz = z[i] - z[j];
      dx -= box * std::nearbyint(dx * (1 / box)), dy -= box * std::nearbyint(dy * (1 / box)),
          dz -= box * std::nearbyint(dz * (1 / box));
      const double r2 = dx * dx + dy * dy + dz * dz, inverse = 1 / (r2 + 1e-300),
                   s6 = inverse * inverse * inverse;
      const double f = r2 > 0 && r2 < 6.25 ? (24 - 48 * s6) * s6 * inverse : 0;
      gx += f * dx, gy += f * dy, gz += f * dz;
    }
    gradient[3 * i] = gx, gradient[3 * i + 1] = gy, gradient[3 * i + 2] = gz;
  }
  return gradient;
}

Vector lattice(int side) {
  Vector x = normal(0, {side * side * side, 3}, 0.03);
  for (int i = 0; i < side * side * side; ++i)
    x[3 * i] += 1.1 * (i / side / side), x[3 * i + 1] += 1.1 * (i / side % side),
        x[3 * i + 2] += 1.1 * (i % side);
  return x;
}

}  // namespace

std::vector<Workload> molecules_workloads() {
  return {
      {"lj_pairs_4096",
       [] { return call_of([x = lattice(16)] { return lj_gradient<false>(x, 16, nullptr); }); }},
      {"lj_list_4096",
       [] {
         return call_of([x = lattice(16), list = lattice_neighbours(16)] {
           return lj_gradient<true>(x, 16, list.data());
         });
       }},
  };
}

}  // namespace bench::native
