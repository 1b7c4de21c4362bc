#include "tools/gpu_simulator/machine/tally.h"

#include <algorithm>

#include <fmt/format.h>

namespace gpu_simulator {
namespace {

constexpr std::size_t kMaxListed = 100'000;

void accumulate(WeftSimCost& sum, const WeftSimCost& cost) {
  sum.launches += cost.launches;
  sum.warp_instructions += cost.warp_instructions;
  sum.thread_instructions += cost.thread_instructions;
  sum.max_thread_instructions = std::max(sum.max_thread_instructions, cost.max_thread_instructions);
  sum.sectors += cost.sectors;
}

constexpr char kRow[] = "{:>9} {:>18} {:>20} {:>15} {:>12}  {}\n";

std::string row(const std::string& name, const WeftSimCost& cost) {
  return fmt::format(kRow, cost.launches, cost.warp_instructions, cost.thread_instructions,
                     cost.max_thread_instructions, cost.sectors, name);
}

}  // namespace

void Tally::add(WeftSimLaunch launch) {
  auto& [name, sum] = *by_kernel.try_emplace(launch.kernel).first;
  accumulate(sum, launch.cost);
  accumulate(totals.kernels, launch.cost);
  launch.kernel = name.c_str();
  if (launches.size() < kMaxListed) launches.push_back(launch);
}

void Tally::add(WeftSimSend send) {
  if (sends.size() < kMaxListed) sends.push_back(send);
}

void Tally::reset() {
  totals = {};
  for (auto& [name, cost] : by_kernel) cost = {};
  launches.clear();
  sends.clear();
}

std::string Tally::table() const {
  std::string text = fmt::format(kRow, "launches", "warp instructions", "thread instructions",
                                 "busiest thread", "sectors", "kernel");
  for (const auto& [name, cost] : by_kernel) {
    if (cost.launches > 0) text += row(name, cost);
  }
  return text + row("(total)", totals.kernels) +
         fmt::format(
             "host synchronisations: {}, copies: {}, cuBLAS calls: {}, NCCL operations: {}, "
             "NCCL groups: {}, allocations: {}, module loads: {}, graphs made: {}, graph launches: "
             "{}\n",
             totals.host_synchronisations, totals.copies, totals.cublas_calls,
             totals.nccl_operations, totals.nccl_groups, totals.allocations, totals.module_loads,
             totals.graphs_made, totals.graph_launches);
}

Tally& tally() {
  static auto& instance = *new Tally;
  return instance;
}

}  // namespace gpu_simulator
