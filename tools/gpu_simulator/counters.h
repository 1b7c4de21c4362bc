// What the simulator's libcuda.so.1 offers to tests beyond CUDA: its counters, and failures on
// demand. Reach each function with dlsym, typed as `decltype(&weft_sim_totals)`.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

/// The cost of one kernel launch, or the sum over several.
struct WeftSimCost {
  std::uint64_t launches;
  /// PTX instructions, counted once for each warp that issues them.
  std::uint64_t warp_instructions;
  /// The same, counted once for each thread.
  std::uint64_t thread_instructions;
  /// The most that one thread of one launch executed.
  std::uint64_t max_thread_instructions;
  /// The distinct 32-byte sectors of global memory that each warp instruction touched.
  std::uint64_t sectors;
};

struct WeftSimLaunch {
  /// Valid until the process ends.
  const char* kernel;
  int device;
  std::uint64_t blocks, threads_per_block;
  WeftSimCost cost;
};

/// A call of `ncclSend`, between ranks of its communicator.
struct WeftSimSend {
  int source, destination;
  std::uint64_t bytes;
};

struct WeftSimTotals {
  WeftSimCost kernels;
  /// Calls that wait for a stream, an event or a context, queries that find new work finished, and
  /// copies of pageable memory on a stream that may be busy.
  std::uint64_t host_synchronisations;
  /// Copies and memsets.
  std::uint64_t copies;
  std::uint64_t cublas_calls, nccl_operations, allocations, module_loads;
  /// The work in a graph also counts above, each time that it is launched.
  std::uint64_t graphs_made, graph_launches;
  /// Groups of NCCL operations that are not empty. An operation outside any group is one too.
  std::uint64_t nccl_groups;
};

// Work runs late, so each of the next six first runs all the queued work that can run.

/// Zeroes the counters and empties the lists.
void weft_sim_reset();
WeftSimTotals weft_sim_totals();
/// The sum over the launches of the kernels with this name.
WeftSimCost weft_sim_kernel_cost(const char* kernel);
/// Copies up to `capacity` launches in the order in which they ran, and returns how many are
/// listed. The list keeps the first 100,000 since the last reset.
std::size_t weft_sim_launches(WeftSimLaunch* launches, std::size_t capacity);
/// The same for sends, in the order in which they were issued.
std::size_t weft_sim_sends(WeftSimSend* sends, std::size_t capacity);
/// The counters by kernel, and what is still allocated. Valid until this thread's next call.
const char* weft_sim_report();

/// Replaces the failures that WEFT_SIM_FAIL asked for, and counts calls from now. Returns false if
/// the text is malformed.
bool weft_sim_inject_failures(const char* failures);
/// How many refusals the three libraries have printed since the process began.
std::uint64_t weft_sim_refusals();
}
