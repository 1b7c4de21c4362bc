#include "weft/runtime/abi.h"

#include <cstring>

#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {

std::int32_t weft_host_call(Context* context, std::int64_t index, void* const* buffers) noexcept {
  const HostCall& call = context->calls[index];
  try {
    const detail::SiteScope site(call.site);
    call.function(*context, buffers);
    return 0;
  } catch (...) {
    context->error = std::current_exception();
    return 1;
  }
}

void weft_parallel_for(ParallelKernel kernel, void* const* buffers, std::int64_t units) noexcept {
  parallel_for(units, [=](std::int64_t begin, std::int64_t end) { kernel(buffers, begin, end); });
}

void weft_copy(void* target, const void* source, std::int64_t bytes) noexcept {
  if (target == source) return;
  parallel_for_bytes(bytes, [=](std::int64_t begin, std::int64_t end) {
    std::memcpy(static_cast<char*>(target) + begin, static_cast<const char*>(source) + begin,
                end - begin);
  });
}

}  // namespace weft::runtime
