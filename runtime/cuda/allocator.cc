// Freed blocks are kept for the next request of their size. A block can be handed out while queued
// work still uses it, because the GPU's one stream orders its next user after that work.
#include <bit>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/ir/dims.h"
#include "weft/ir/fail.h"
#include "weft/runtime/cuda/gpu.h"
#include "weft/runtime/cuda/interlock.h"
#include "weft/runtime/cuda/memory.h"
#include "weft/runtime/cuda/per_gpu.h"

namespace weft::runtime::cuda {
namespace {

/// Small blocks keep their exact size, so that memory checkers see where they end. Large ones come
/// in eight sizes for each power of two, so that arrays of similar sizes share them.
std::int64_t block_size(std::int64_t bytes) {
  if (bytes <= std::int64_t{1} << 20) return bytes;
  const auto step =
      static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)) / 8);
  return ir::ceil_div(bytes, step) * step;
}

class Allocator {
 public:
  explicit Allocator(Gpu& gpu) : gpu_(gpu) {}

  CUdeviceptr take(std::int64_t bytes) {
    if (const CUdeviceptr block = take_cached(bytes)) return block;
    const BetweenCollectives interlock;
    const Gpu::Scope scope(gpu_);
    if (const CUdeviceptr block = take_fresh(bytes)) return block;
    free_cached();
    if (const CUdeviceptr block = take_fresh(bytes)) return block;
    std::size_t free = 0, total = 0;
    driver().memory_info(&free, &total);
    detail::fail("out of memory on GPU {}: cannot allocate {} bytes, with {} of {} free",
                 gpu_.index(), bytes, free, total);
  }

  /// Makes no call of CUDA, so it is safe on any thread and at exit.
  void give_back(CUdeviceptr block, std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    cached_[bytes].push_back(block);
  }

 private:
  CUdeviceptr take_cached(std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto shelf = cached_.find(bytes);
    if (shelf == cached_.end() || shelf->second.empty()) return 0;
    const CUdeviceptr block = shelf->second.back();
    shelf->second.pop_back();
    return block;
  }

  static CUdeviceptr take_fresh(std::int64_t bytes) {
    CUdeviceptr block = 0;
    const CUresult status = driver().allocate.unchecked(&block, bytes);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return 0;
    check(status, "cuMemAlloc");
    return block;
  }

  void free_cached() {
    std::unique_lock lock(mutex_);
    const auto shelves = std::exchange(cached_, {});
    lock.unlock();
    gpu_.wait();
    for (const auto& [bytes, blocks] : shelves) {
      for (const CUdeviceptr block : blocks) driver().free(block);
    }
  }

  Gpu& gpu_;
  std::mutex mutex_;
  std::unordered_map<std::int64_t, std::vector<CUdeviceptr>> cached_;
};

Allocator& allocator_of(int gpu) {
  static auto& allocators = *new PerGpu<Allocator>;
  return allocators[gpu].get([&] { return std::make_unique<Allocator>(Gpu::at(gpu)); });
}

class GpuBuffer : public Buffer {
 public:
  GpuBuffer(int gpu, std::int64_t bytes)
      : Buffer(reinterpret_cast<void*>(allocator_of(gpu).take(block_size(bytes))), bytes,
               Owner::kDerived, {gpu}) {}
  ~GpuBuffer() { allocator_of(memory().gpu).give_back(on_device(data()), block_size(bytes())); }
};

}  // namespace

SharedBuffer allocate(int gpu, std::int64_t bytes) {
  // The driver refuses to allocate nothing.
  if (bytes == 0) return std::make_shared<Buffer>(nullptr, 0, Buffer::Owner::kDerived, Memory{gpu});
  return std::make_shared<GpuBuffer>(gpu, bytes);
}

}  // namespace weft::runtime::cuda
