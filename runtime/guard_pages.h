// WEFT_GUARD_PAGES: buffers next to unreadable pages, which stop code that no sanitizer sees.
// Internal.
#pragma once

#include <cstdint>

#include "weft/runtime/buffer.h"

namespace weft::runtime {

inline constexpr std::int64_t kPageBytes = 4096;

/// Throws `Error` if the variable is neither "after" nor "before".
bool has_guard_pages();

/// Whole pages for one buffer, and then a guard page. Slots lie in a row, so the buffer is also
/// preceded by one, and it touches the one that the variable names.
struct GuardedSlot {
  explicit GuardedSlot(std::int64_t buffer_bytes);

  std::int64_t buffer_offset, guard_offset, bytes;
};

SharedBuffer allocate_guarded(std::int64_t bytes);
/// Makes a page inside a guarded buffer unreadable too.
void add_guard_page(const Buffer& buffer, std::int64_t offset);

}  // namespace weft::runtime
