// `to_dlpack` and `from_dlpack`, which share arrays with other libraries. See docs/exchange.md.
#pragma once

#include "weft/core/exchange/dlpack.h"
#include "weft/weft.h"

// All copies of DLPack's header have one guard, so the first wins. That should be the program's.
// An installed Weft has one for programs that bring none.
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#elif __has_include("weft/third_party/dlpack.h")
#include "weft/third_party/dlpack.h"
#endif

// Before DLPack 1.0, as in Debian 12, the header lacks the versioned form.
#if defined(DLPACK_DLPACK_H_) && !defined(DLPACK_MAJOR_VERSION)
struct DLPackVersion {
  std::uint32_t major, minor;
};
struct DLManagedTensorVersioned {
  DLPackVersion version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#define DLPACK_FLAG_BITMASK_READ_ONLY (1UL << 0UL)
#define DLPACK_FLAG_BITMASK_IS_COPIED (1UL << 1UL)
#endif
