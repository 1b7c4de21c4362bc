// The memory of GPUs, which are named by their index in this process. Internal.
#pragma once

#include <cstdint>
#include <memory>

#include "weft/runtime/buffer.h"

namespace weft::runtime {
class Communicator;
}

namespace weft::runtime::cuda {

/// Throws `Error` if there is no room, after which work can go on.
SharedBuffer allocate(int gpu, std::int64_t bytes);
/// Gives the blocks that no array uses back to the driver, on all GPUs that have been used.
void free_cached_blocks();
/// It changes whenever blocks go back to the driver, after which an address may mean other memory.
std::int64_t memory_epoch(int gpu);

/// Queues a copy from the host. `source` is held until it is done, and must not change.
void upload(int gpu, void* target, std::shared_ptr<const void> source, std::int64_t bytes);
/// Copies to the host once the queued work is done. `peers` is as in `Gpu::wait`.
void download(void* target, int gpu, const void* source, std::int64_t bytes,
              Communicator* peers = nullptr);
/// Queues a copy within a GPU or between two.
void copy(int target_gpu, void* target, int source_gpu, const void* source, std::int64_t bytes);

/// Waits for the queued work.
void wait(int gpu);

}  // namespace weft::runtime::cuda
