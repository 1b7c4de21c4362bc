#include "bench/gpu_costs.h"

#include <cstdio>
#include <stdexcept>

#include <dlfcn.h>
#include <fmt/format.h>

#include "tools/gpu_simulator/counters.h"

namespace bench {
namespace {

template <class Function>
Function* in_simulator(const char* name) {
  void* driver = weft::Device().platform() == "cuda" ? dlopen("libcuda.so.1", RTLD_NOW) : nullptr;
  void* function = driver ? dlsym(driver, name) : nullptr;
  if (!function) throw std::runtime_error("costs come from the simulator; use --gpu-sim 2");
  return reinterpret_cast<Function*>(function);
}

void reset_counters() { in_simulator<decltype(weft_sim_reset)>("weft_sim_reset")(); }

}  // namespace

void print_gpu_costs_header() {
  reset_counters();
  fmt::println(
      "| Workload | Launches | cuBLAS calls | NCCL groups | Copies | Host waits | Sectors |");
  fmt::println("|---|--:|--:|--:|--:|--:|--:|");
}

void print_gpu_costs(const Workload& workload) {
  const Call call = workload.set_up();
  // The first call also compiles, and moves large arguments to the GPU.
  call.run();
  reset_counters();
  call.run();
  const WeftSimTotals totals = in_simulator<decltype(weft_sim_totals)>("weft_sim_totals")();
  fmt::println("| `{}` | {} | {} | {} | {} | {} | {} |", workload.name, totals.kernels.launches,
               totals.cublas_calls, totals.nccl_groups, totals.copies, totals.host_synchronisations,
               totals.kernels.sectors);
  std::fflush(stdout);
}

}  // namespace bench
