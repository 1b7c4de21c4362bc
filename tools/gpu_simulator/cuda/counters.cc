#include "tools/gpu_simulator/counters.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "tools/gpu_simulator/cuda/driver.h"
#include "tools/gpu_simulator/machine/tally.h"

namespace gpu_simulator {
namespace {

std::string report() {
  std::string text = tally().table();
  for (int device = 0; device < settings().gpus; ++device) {
    const MemoryInUse in_use = memory_in_use(device);
    text += fmt::format("not freed on GPU {}: {} bytes in {} allocations\n", device, in_use.bytes,
                        in_use.allocations);
  }
  return text +
         fmt::format("not destroyed: {} streams, {} events, {} modules, {} graphs\nrefusals: {}\n",
                     stream_handles().size(), objects().events.size(), objects().modules.size(),
                     objects().captures.size() + objects().graphs.size(), refusals_printed());
}

/// Queued work is left alone, because the host buffers of its copies may be gone.
void write_report() {
  const std::scoped_lock lock(machine_lock());
  const std::string& path = settings().report;
  std::FILE* const file = path == "-" ? stderr : std::fopen(path.c_str(), "a");
  if (file == nullptr)
    return print_refusal("WEFT_SIM_REPORT", {"bad-setting", "cannot write " + path});
  std::fputs(report().c_str(), file);
  if (file != stderr) std::fclose(file);
}

/// Calls `read` on counters that include all the work that can run.
template <class Read>
auto when_settled(Read read) {
  const std::scoped_lock lock(machine_lock());
  run_all_unobserved();
  return read(tally());
}

}  // namespace

void schedule_report() {
  if (!settings().report.empty()) std::atexit(write_report);
}

}  // namespace gpu_simulator

using namespace gpu_simulator;

void weft_sim_reset() {
  when_settled([](Tally& counts) { counts.reset(); });
}

WeftSimTotals weft_sim_totals() {
  return when_settled([](Tally& counts) { return counts.totals; });
}

WeftSimCost weft_sim_kernel_cost(const char* kernel) {
  return when_settled([&](Tally& counts) { return counts.by_kernel[kernel]; });
}

std::size_t weft_sim_launches(WeftSimLaunch* launches, std::size_t capacity) {
  return when_settled([&](Tally& counts) {
    std::copy_n(counts.launches.begin(), std::min(capacity, counts.launches.size()), launches);
    return counts.launches.size();
  });
}

std::size_t weft_sim_sends(WeftSimSend* sends, std::size_t capacity) {
  return when_settled([&](Tally& counts) {
    std::copy_n(counts.sends.begin(), std::min(capacity, counts.sends.size()), sends);
    return counts.sends.size();
  });
}

const char* weft_sim_report() {
  thread_local std::string text;
  text = when_settled([](Tally&) { return report(); });
  return text.c_str();
}

bool weft_sim_inject_failures(const char* failures) {
  return driver_call(__func__, [&] { inject_failures(failures); }) == CUDA_SUCCESS;
}

std::uint64_t weft_sim_refusals() { return refusals_printed(); }
