#include "weft/base/forks.h"

#include <algorithm>
#include <array>
#include <atomic>

#include <pthread.h>

#include "weft/base/fail.h"

namespace weft::detail {
namespace {

/// How many threads are inside. Threads are spread over several, so that they do not contend.
struct alignas(64) Counter {
  std::atomic<int> inside = 0;
};

constinit std::array<Counter, 64> counters;
constinit std::atomic<unsigned> threads_seen = 0;
constinit bool is_stranded = false;

struct Thread {
  Counter* counter = nullptr;
  bool is_inside = false;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Thread thread;

void look_for_lost_threads() {
  is_stranded |= std::ranges::any_of(counters, [](const Counter& counter) {
    return counter.inside > (&counter == thread.counter && thread.is_inside ? 1 : 0);
  });
}

[[gnu::constructor]] void watch_forks() { pthread_atfork(nullptr, nullptr, look_for_lost_threads); }

}  // namespace

void enter_weft() {
  if (is_stranded) {
    fail(
        "this process was forked while another thread was using Weft, so it cannot use Weft. Fork "
        "while no other thread does, or exec a new program");
  }
  if (thread.counter == nullptr) thread.counter = &counters[threads_seen++ % counters.size()];
  thread.counter->inside.fetch_add(1, std::memory_order_acquire);
  thread.is_inside = true;
}

void leave_weft() {
  thread.is_inside = false;
  thread.counter->inside.fetch_sub(1, std::memory_order_release);
}

}  // namespace weft::detail
