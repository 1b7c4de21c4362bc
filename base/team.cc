#include "weft/base/team.h"

#include <algorithm>
#include <utility>

#include "weft/base/blocked_signals.h"
#include "weft/base/float_state.h"
#include "weft/base/large_stack.h"
#include "weft/base/machine.h"

namespace weft::detail {
namespace {

/// That of the innermost `TeamScope`, or else 0.
constinit thread_local int scoped_threads = 0;
/// What a thread of a `LibraryTeam` gets back at its end.
constinit thread_local FloatState own_floats;
constinit thread_local bool has_changed_threads = false;
/// That of the `BlasTeam`, or else 0.
constinit thread_local int blas_threads = 0;

/// Starts the team's threads ahead of their first work, and gives how many there are. OpenMP would
/// end the process if it had no room for one. And a thread keeps its creator's signal mask and
/// floating-point state, also for the user's regions.
int start_threads(int threads) {
  constexpr std::int64_t kStackBytes = 10 << 20;
  constinit thread_local int started = 1;
  if (threads <= started) return threads;
  const std::int64_t bytes = (threads - started) * kStackBytes;
  if (mappable_bytes().value_or(bytes) < bytes) return started;
  const BlockedSignals blocked;
  const FloatScope users(FloatState::of_user());
  const openmp::FixedSize size(threads);
  openmp::run_on_team(threads, [](const void*, int, int) {}, nullptr);
  return started = threads;
}

}  // namespace

int team_size() {
  if (scoped_threads == 1) return 1;
  const openmp::Use use;
  if (!openmp::join()) return 1;
  const int wanted =
      scoped_threads > 0 ? scoped_threads : std::min(openmp::wanted_threads(), core_count());
  return start_threads(std::min(wanted, openmp::certain_threads()));
}

TeamScope::TeamScope(int threads) : outer_threads_(std::exchange(scoped_threads, threads)) {}

TeamScope::~TeamScope() { scoped_threads = outer_threads_; }

void run_on_team(openmp::Task task, const void* closure) {
  const auto run = [=, floats = FloatState::current()](int thread, int threads) {
    const FloatScope same_floats(floats);
    const TeamScope alone(1);
    // The user's OMP_STACKSIZE may leave no room for a product's blocks.
    on_large_stack([&] { task(closure, thread, threads); }, kStackForKernel);
  };
  const int size = team_size();
  if (size == 1) return task(closure, 0, 1);
  openmp::run_on_team(
      size,
      [](const void* data, int thread, int threads) {
        (*static_cast<decltype(run)*>(data))(thread, threads);
      },
      &run);
}

LibraryTeam::LibraryTeam(int threads) : size_(threads) {
  if (threads == 1 || openmp::passes_on_float_state()) return;
  if (std::exchange(has_changed_threads, true)) return;
  const FloatState floats = FloatState::current();
  const auto adopt = [](const void* wanted, int /*thread*/, int /*threads*/) {
    own_floats = FloatState::current();
    static_cast<const FloatState*>(wanted)->install();
  };
  openmp::run_on_team(changed_threads_ = threads, adopt, &floats);
}

LibraryTeam::~LibraryTeam() {
  if (changed_threads_ == 0) return;
  has_changed_threads = false;
  openmp::run_on_team(
      changed_threads_, [](const void*, int, int) { own_floats.install(); }, nullptr);
}

// OpenBLAS is linked to LLVM's runtime, whichever one the rest uses.
BlasTeam::BlasTeam(int threads) : outer_threads_(blas_threads) {
  static auto& mutex = *new std::mutex;
  if (threads > 1 && openmp::is_llvms()) turn_ = std::unique_lock(mutex);
  if (turn_) team_.emplace(threads);
  blas_threads = turn_ ? threads : 1;
}

BlasTeam::~BlasTeam() { blas_threads = outer_threads_; }

// The linker's --wrap sends OpenBLAS's questions here. To answer 1 through OpenMP would dismiss the
// threads that the next kernel needs.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): --wrap sets the names.
extern "C" int __real_omp_get_max_threads();
extern "C" int __real_omp_in_parallel();
extern "C" int __wrap_omp_in_parallel() { return blas_threads > 0 ? 0 : __real_omp_in_parallel(); }
extern "C" int __wrap_omp_get_max_threads() {
  return blas_threads > 0 ? blas_threads : __real_omp_get_max_threads();
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace weft::detail
