#include "weft/base/blas_memory.h"

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "weft/base/machine.h"

extern "C" void* blas_memory_alloc(int position);
extern "C" void blas_memory_free(void* buffer);

namespace weft::detail {
namespace {

constexpr std::int64_t kBufferBytes = 129 << 20;

constinit std::atomic<int> wanted_buffers = 0, mapped_buffers = 0;

void map_buffers(int count) {
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (count <= mapped_buffers) return;
  require_room((count - mapped_buffers) * kBufferBytes);
  std::vector<void*> buffers(count);
  for (void*& buffer : buffers) buffer = blas_memory_alloc(0);
  for (void* buffer : buffers) blas_memory_free(buffer);
  mapped_buffers = count;
}

}  // namespace

BlasMemory::BlasMemory(int threads) : threads_(threads) {
  if (const int count = wanted_buffers + threads; count > mapped_buffers) map_buffers(count);
  wanted_buffers += threads;
}

BlasMemory::~BlasMemory() { wanted_buffers -= threads_; }

}  // namespace weft::detail
