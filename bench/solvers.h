// Fits and differential equations through `solvers`. solvers_jax.py is their twin.
#pragma once

#include <vector>

#include "bench/workload.h"

namespace bench {

void add_solver_workloads(std::vector<Workload>& list);

}  // namespace bench
