#include "weft/runtime/release_memory.h"

#include "weft/runtime/block_cache.h"
#include "weft/runtime/cuda/memory.h"

namespace weft {

void release_memory(Location location) {
  const detail::CallSite site("release_memory", location);
  runtime::cuda::free_cached_blocks();
  runtime::free_cached_blocks();
}

}  // namespace weft
