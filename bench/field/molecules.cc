// Molecular dynamics: the forces in a periodic Lennard-Jones box with a cutoff of 2.5.
#include <cmath>
#include <vector>

#include "bench/field/doubles.h"
#include "bench/field/lattice.h"
#include "bench/field/topics.h"

namespace bench::field {
namespace {

using namespace weft;
using doubles::column;
using doubles::normal;

Array lattice(int side) {
  const Array i = arange(side * side * side);
  const Array cells =
      stack({floor_divide(i, side * side), floor_divide(i, side) % side, i % side}, {.axis = 1});
  return 1.1 * cells.astype(f64) + 0.03 * normal(0, {side * side * side, 3});
}

Array squared_separations(Array x, Array others) {
  const double box = 1.1 * std::round(std::cbrt(x.shape(0)));
  Array d = column(x) - others;
  d -= box * round(d * (1 / box));
  return sum(d * d, {.axis = -1});
}

Array pair_energy(Array r2) {
  const Array near = r2 > 0 && r2 < 6.25, inverse = 1 / where(near, r2, 1),
              s6 = inverse * inverse * inverse;
  return sum(where(near, 2 * (s6 * s6 - s6), 0));
}

Array all_pairs_energy(Array x) { return pair_energy(squared_separations(x, x[newaxis])); }
Array listed_energy(Array x, Array neighbours) {
  return pair_energy(squared_separations(x, x[neighbours]));
}

}  // namespace

std::vector<Workload> molecules_workloads() {
  return {
      {"lj_pairs_4096", [] { return jitted(grad(all_pairs_energy), lattice(16)); }},
      {"lj_list_4096",
       [] {
         return jitted(grad(listed_energy), lattice(16), array(lattice_neighbours(16), {-1, 81}));
       }},
  };
}

}  // namespace bench::field
