// The suite "sparse".
#pragma once

#include <vector>

#include "bench/workload.h"

namespace bench {

void add_sparse_workloads(std::vector<Workload>& list);

}  // namespace bench
