// Blocks of the host's memory. Freed ones are kept for the next request of their size, because
// fresh pages are slow. Internal.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::runtime {

inline constexpr std::size_t kHostAlignment = 64;

/// Null if there is no memory, even with the cache emptied.
void* take_block(std::int64_t bytes);
void give_back_block(void* block, std::int64_t bytes);

/// Gives all kept blocks back to the system.
void free_cached_blocks();

}  // namespace weft::runtime
