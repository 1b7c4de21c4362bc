// The memory of GPUs, which are named by their index in this process. Internal.
#pragma once

#include <cstdint>

#include "weft/runtime/buffer.h"

namespace weft::runtime::cuda {

/// Throws `Error` if there is no room, after which work can go on.
SharedBuffer allocate(int gpu, std::int64_t bytes);
/// Gives the blocks that no array uses back to the driver, on all GPUs that have been used.
void free_cached_blocks();
/// Does that on one GPU if it is nearly full, since cuBLAS and NCCL allocate for themselves.
void leave_room_for_libraries(int gpu);
/// It changes whenever blocks go back to the driver, after which an address may mean other memory.
std::int64_t memory_epoch(int gpu);
/// Changes it, because memory that Weft has read goes back to another library.
void start_memory_epoch(int gpu);

/// Queues a copy from the host. `source` may change as soon as this returns.
void upload(int gpu, void* target, const void* source, std::int64_t bytes);
/// Copies to the host once the queued work is done.
void download(void* target, int gpu, const void* source, std::int64_t bytes);
/// Queues a copy within a GPU or between two.
void copy(int target_gpu, void* target, int source_gpu, const void* source, std::int64_t bytes);

/// Waits for the queued work.
void wait(int gpu);
/// Waits for what other libraries have queued too.
void wait_for_all_streams(int gpu);

}  // namespace weft::runtime::cuda
