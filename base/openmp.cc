#include "weft/base/openmp.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <thread>
#include <vector>

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

// The libraries ask for GCC's versions of these symbols, which both runtimes have. Asking for the
// same makes the loader give Weft the runtime that it gives them. `#pragma omp` would not.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void GOMP_parallel(void (*task)(void*), void* data, unsigned threads, unsigned flags);
#define WEFT_AS_IN_GCC(symbol, version) __asm__(".symver " #symbol "," #symbol "@" version)
WEFT_AS_IN_GCC(GOMP_parallel, "GOMP_4.0");
WEFT_AS_IN_GCC(omp_get_dynamic, "OMP_1.0");
WEFT_AS_IN_GCC(omp_get_max_threads, "OMP_1.0");
WEFT_AS_IN_GCC(omp_get_num_procs, "OMP_1.0");
WEFT_AS_IN_GCC(omp_get_num_threads, "OMP_1.0");
WEFT_AS_IN_GCC(omp_get_thread_num, "OMP_1.0");
WEFT_AS_IN_GCC(omp_in_parallel, "OMP_1.0");
WEFT_AS_IN_GCC(omp_set_dynamic, "OMP_1.0");
WEFT_AS_IN_GCC(omp_set_num_threads, "OMP_1.0");
WEFT_AS_IN_GCC(omp_get_max_active_levels, "OMP_3.0");
WEFT_AS_IN_GCC(omp_get_thread_limit, "OMP_3.0");
WEFT_AS_IN_GCC(omp_get_proc_bind, "OMP_4.0");
WEFT_AS_IN_GCC(omp_get_num_places, "OMP_4.5");
WEFT_AS_IN_GCC(omp_get_place_num_procs, "OMP_4.5");
WEFT_AS_IN_GCC(omp_get_place_proc_ids, "OMP_4.5");
#undef WEFT_AS_IN_GCC

namespace weft::detail::openmp {
namespace {

constinit std::atomic<bool> is_forked = false;

/// How many `Use`s there are, plus `kClosed` once there may be no more.
constinit std::atomic<int> uses = 0;
constexpr int kClosed = 1 << 30;
constinit thread_local bool has_closed = false;

enum class Membership : std::uint8_t { kNone, kJoined, kEnding };
constinit thread_local Membership membership = Membership::kNone;
/// It is made on loading, so its destructor comes before those of the user's keys.
pthread_key_t notice_of_end;

bool is_any_set(std::initializer_list<const char*> variables) {
  return std::ranges::any_of(variables, [](const char* name) { return std::getenv(name); });
}

/// By default an idle OpenMP thread spins for 200 ms, on a core that a device thread may need.
/// This is set on loading, because oneDNN and OpenBLAS start the same threads.
[[gnu::constructor]] void prepare() {
  if (!is_any_set({"KMP_BLOCKTIME", "OMP_WAIT_POLICY"})) kmp_set_defaults("KMP_BLOCKTIME=1");
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  pthread_key_create(&notice_of_end, [](void* /*unused*/) { membership = Membership::kEnding; });
  // It takes the loader's lock, which a plug-in's initialiser holds while it waits for our threads.
  is_llvms();
}

template <class Function>
const void* library_of(Function* function) {
  Dl_info found{};
  dladdr(reinterpret_cast<const void*>(function), &found);
  return found.dli_fbase;
}

/// Whether settings that only LLVM's runtime has may refuse a team, or give it too little stack.
bool is_rationed() {
  constexpr int kSerialMode = 1;
  constexpr std::size_t kEnoughStack = 1 << 20;
  static const bool is_so =
      is_llvms() &&
      (is_any_set({"KMP_DEVICE_THREAD_LIMIT", "KMP_ALL_THREADS", "KMP_MAX_THREADS"}) ||
       kmp_get_library() == kSerialMode || kmp_get_stacksize_s() < kEnoughStack);
  return is_so;
}

bool binds_threads() { return omp_get_proc_bind() != omp_proc_bind_false; }

}  // namespace

// The loader calls this after the user's destructors, and before that of the runtime. It gives up
// on a use that does not end, such as one from which `exit` was called.
extern "C" void close_openmp_at_exit() {
  has_closed = true;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  while (!is_forked && std::chrono::steady_clock::now() < deadline) {
    if (int idle = 0; uses.compare_exchange_strong(idle, kClosed)) return;
    std::this_thread::yield();
  }
}

Use::Use() {
  if (++uses < kClosed || has_closed) return;
  while (true) pause();
}

Use::~Use() { --uses; }

bool is_llvms() {
  static const bool is_same = library_of(GOMP_parallel) == library_of(kmp_set_defaults);
  return is_same;
}

// LLVM's runtime unpins a thread when it first meets it.
bool join() {
  if (membership != Membership::kNone) return membership == Membership::kJoined;
  membership = Membership::kJoined;
  pthread_setspecific(notice_of_end, &membership);
  cpu_set_t pinned;
  const bool is_known = sched_getaffinity(0, sizeof pinned, &pinned) == 0;
  omp_get_max_threads();
  if (is_known && !binds_threads()) sched_setaffinity(0, sizeof pinned, &pinned);
  return true;
}

int allowed_cores() {
  join();
  cpu_set_t cores;
  if (binds_threads() || sched_getaffinity(getpid(), sizeof cores, &cores) != 0) {
    return omp_get_num_procs();
  }
  return CPU_COUNT(&cores);
}

void unbind_this_thread() {
  cpu_set_t cores{};
  if (sched_getaffinity(getpid(), sizeof cores, &cores) != 0) return;
  for (int place = 0; binds_threads() && place < omp_get_num_places(); ++place) {
    std::vector<int> members(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, members.data());
    for (const int core : members) CPU_SET(core, &cores);
  }
  sched_setaffinity(0, sizeof cores, &cores);
}

int wanted_threads() { return omp_get_max_threads(); }

int certain_threads() {
  // After a fork, GCC's runtime would wait for the parent's threads.
  const bool is_alone = omp_in_parallel() != 0 || omp_get_max_active_levels() == 0 ||
                        is_rationed() || (is_forked && !is_llvms());
  return is_alone ? 1 : omp_get_thread_limit();
}

// A smaller size makes the runtime dismiss threads, so nothing is set that is right already.
FixedSize::FixedSize(int threads)
    : threads_(threads), outer_threads_(omp_get_max_threads()), was_dynamic_(omp_get_dynamic()) {
  if (threads_ != outer_threads_) omp_set_num_threads(threads_);
  if (was_dynamic_) omp_set_dynamic(0);
}

FixedSize::~FixedSize() {
  if (threads_ != outer_threads_) omp_set_num_threads(outer_threads_);
  if (was_dynamic_) omp_set_dynamic(1);
}

bool passes_on_float_state() {
  static const bool does = is_llvms() && !is_any_set({"KMP_INHERIT_FP_CONTROL"});
  return does;
}

void run_on_team(int threads, Task task, const void* closure) {
  const Use use;
  auto run = [=] { task(closure, omp_get_thread_num(), omp_get_num_threads()); };
  GOMP_parallel([](void* data) { (*static_cast<decltype(run)*>(data))(); }, &run, threads, 0);
}

}  // namespace weft::detail::openmp
