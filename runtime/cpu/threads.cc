#include "weft/runtime/cpu/threads.h"

#include <cstdlib>
#include <thread>

#include <omp.h>
#include <sched.h>

#include "weft/ir/evaluate.h"

namespace weft::runtime {
namespace {

/// By default an idle OpenMP thread spins for 200 ms, on a core that a device thread may need.
/// This is set on loading, because oneDNN and OpenBLAS start the same threads.
[[gnu::constructor]] void limit_spinning() {
  if (std::getenv("KMP_BLOCKTIME") == nullptr && std::getenv("OMP_WAIT_POLICY") == nullptr) {
    kmp_set_defaults("KMP_BLOCKTIME=1");
  }
}

int count_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace

int core_count() {
  static const int cores = count_cores();
  return cores;
}

int team_size() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

TeamScope::TeamScope(int threads) : threads_(threads), outer_threads_(omp_get_max_threads()) {
  if (threads_ != outer_threads_) omp_set_num_threads(threads_);
}

TeamScope::~TeamScope() {
  if (threads_ != outer_threads_) omp_set_num_threads(outer_threads_);
}

void split_over_team(RangeFunction function, const void* closure, std::int64_t units) {
  const auto run_share = [=](std::int64_t thread, std::int64_t threads) {
    const std::int64_t share = units / threads, extra = units % threads;
    const std::int64_t begin = thread * share + std::min(thread, extra);
    const std::int64_t end = begin + share + (thread < extra ? 1 : 0);
    const ir::FlushSubnormals flush;
    if (begin < end) function(closure, begin, end);
  };
  if (units <= 1 || team_size() == 1) {
    run_share(0, 1);
    return;
  }
  // The whole team starts even for few units, because resizing it costs more than idling.
#pragma omp parallel default(shared)
  run_share(omp_get_thread_num(), omp_get_num_threads());
}

}  // namespace weft::runtime
