// A team that stays together for the whole of a loop. Internal.
//
// Starting and ending an OpenMP region takes as long as three round trips between cores, which is
// much for kernels of a few microseconds. A crew is one region, whose first thread runs the loop
// and hands each kernel to the others in one round trip. Between kernels they wait at a `Doorbell`,
// so they soon sleep if the loop does something else.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

#include "weft/runtime/abi.h"
#include "weft/runtime/cpu/doorbell.h"

namespace weft::runtime {

class Crew {
 public:
  /// Runs `lead`, which must not throw, with the rest of the team at its call. A library that it
  /// called would have only one thread.
  static void keep_during(const std::function<void()>& lead);
  /// The crew that this thread leads, or null.
  static Crew* current();

  /// Gives each thread an even share of the tasks, and waits for them.
  void share_out(weft_kernel* kernel, void* const* buffers, std::int64_t tasks);

 private:
  /// A processor fetches lines of the cache in pairs.
  static constexpr int kApart = 128;

  struct alignas(kApart) Job {
    /// Null to send the crew home.
    weft_kernel* kernel = nullptr;
    void* const* buffers = nullptr;
    std::int64_t tasks = 0;
    /// It is written last.
    std::atomic<std::int64_t> number = 0;
  };
  struct Member {
    alignas(kApart) std::atomic<std::int64_t> jobs_done = 0;
    alignas(kApart) Doorbell doorbell;
  };

  explicit Crew(int threads) : members_(threads) {}

  void lead(const std::function<void()>& work, int threads);
  void serve(int thread, int threads);
  void post(weft_kernel* kernel, void* const* buffers, std::int64_t tasks);

  Job job_;
  /// By thread. The team may have fewer than were asked for.
  alignas(kApart) std::vector<Member> members_;
  int threads_ = 1;
};

}  // namespace weft::runtime
