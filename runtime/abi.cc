#include "weft/runtime/abi.h"

#include <atomic>
#include <cstring>
#include <vector>

#include "weft/runtime/buffer.h"
#include "weft/runtime/context.h"
#include "weft/runtime/cpu/crew.h"
#include "weft/runtime/cpu/threads.h"

int32_t weft_host_call(weft_run* run, int64_t index, void* const* buffers) {
  try {
    run->calls[index](run->context, buffers);
    return 0;
  } catch (...) {
    run->error = std::current_exception();
    return 1;
  }
}

void weft_parallel_for(weft_kernel* kernel, void* const* buffers, int64_t tasks) {
  // Each closure on the way would be one more line for the others to fetch.
  if (auto* crew = weft::runtime::Crew::current()) return crew->share_out(kernel, buffers, tasks);
  weft::runtime::parallel_for(tasks,
                              [=](int64_t begin, int64_t end) { kernel(buffers, begin, end); });
}

int32_t weft_parallel_trips(weft_run* run, weft_trip* body, void* const* buffers, int64_t trips,
                            int64_t arena_bytes) {
  namespace runtime = weft::runtime;
  try {
    std::vector<runtime::SharedBuffer> arenas(std::min<int64_t>(trips, runtime::team_size()));
    for (auto& arena : arenas) arena = runtime::Buffer::allocate(arena_bytes);
    std::atomic<int64_t> next = 0;
    runtime::parallel_for(std::ssize(arenas), [&](int64_t thread, int64_t /*end*/) {
      for (int64_t trip = next++; trip < trips; trip = next++)
        body(buffers, arenas[thread]->data(), trip);
    });
    return 0;
  } catch (...) {
    run->error = std::current_exception();
    return 1;
  }
}

void weft_keep_team(weft_kernel* loop, void* const* buffers) {
  weft::runtime::Crew::keep_during([=] { loop(buffers, 0, 1); });
}

void weft_copy(void* target, const void* source, int64_t bytes) {
  if (target == source) return;
  weft::runtime::parallel_for_bytes(bytes, [=](int64_t begin, int64_t end) {
    std::memcpy(static_cast<char*>(target) + begin, static_cast<const char*>(source) + begin,
                end - begin);
  });
}
