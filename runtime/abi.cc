#include "weft/runtime/abi.h"

#include <cstring>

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
