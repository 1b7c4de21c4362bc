// What one call of a workload costs on simulated GPUs, as a Markdown table.
#pragma once

#include "bench/workload.h"

namespace bench {

/// Both throw unless the GPU simulator is in use.
void print_gpu_costs_header();
void print_gpu_costs(const Workload& workload);

}  // namespace bench
