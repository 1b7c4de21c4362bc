// Freed blocks are kept for the next request of their size. A block can be handed out while queued
// work still uses it, because the GPU's one stream orders its next user after that work.
#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"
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
    if (is_hoarding()) free_cached();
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
    used_bytes_ -= bytes;
    cached_bytes_ += bytes;
  }

  /// It needs the GPU's context, and `BetweenCollectives`.
  void free_cached() {
    std::unique_lock lock(mutex_);
    const auto shelves = std::exchange(cached_, {});
    cached_bytes_ = 0;
    peak_bytes_ = used_bytes_;
    start_epoch();
    lock.unlock();
    gpu_.wait();
    for (const auto& [bytes, blocks] : shelves) {
      for (const CUdeviceptr block : blocks) driver().free(block);
    }
  }

  std::int64_t epoch() const { return epoch_; }
  void start_epoch() { ++epoch_; }

 private:
  /// A program that repeats itself seldom leaves more than a few times what it needs at once.
  bool is_hoarding() {
    constexpr std::int64_t kAlwaysAllowed = 64 << 20, kTimesPeak = 4;
    const std::scoped_lock lock(mutex_);
    return cached_bytes_ > std::max(kAlwaysAllowed, kTimesPeak * peak_bytes_);
  }

  /// The caller holds the lock.
  void note_use(std::int64_t bytes) {
    used_bytes_ += bytes;
    peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  }

  CUdeviceptr take_cached(std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto shelf = cached_.find(bytes);
    if (shelf == cached_.end() || shelf->second.empty()) return 0;
    const CUdeviceptr block = shelf->second.back();
    shelf->second.pop_back();
    cached_bytes_ -= bytes;
    note_use(bytes);
    return block;
  }

  CUdeviceptr take_fresh(std::int64_t bytes) {
    CUdeviceptr block = 0;
    const CUresult status = driver().allocate.unchecked(&block, bytes);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return 0;
    check(status, "cuMemAlloc");
    const std::scoped_lock lock(mutex_);
    note_use(bytes);
    return block;
  }

  Gpu& gpu_;
  std::mutex mutex_;
  std::unordered_map<std::int64_t, std::vector<CUdeviceptr>> cached_;
  std::int64_t cached_bytes_ = 0, used_bytes_ = 0, peak_bytes_ = 0;
  std::atomic<std::int64_t> epoch_ = 0;
};

/// The first use of it starts the driver.
constinit detail::Lazy<PerGpu<Allocator>> allocators;

Allocator& allocator_of(int gpu) {
  return allocators.get([] { return std::make_unique<PerGpu<Allocator>>(); })[gpu].get(
      [&] { return std::make_unique<Allocator>(Gpu::at(gpu)); });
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

void free_cached_blocks() {
  PerGpu<Allocator>* const all = allocators.find();
  for (int gpu = 0; all != nullptr && gpu < gpu_count(); ++gpu) {
    Allocator* const allocator = (*all)[gpu].find();
    if (allocator == nullptr) continue;
    const BetweenCollectives interlock;
    const Gpu::Scope scope(Gpu::at(gpu));
    allocator->free_cached();
  }
}

void leave_room_for_libraries(int gpu) {
  constexpr std::size_t kRoom = 1 << 30;
  const BetweenCollectives interlock;
  const Gpu::Scope scope(Gpu::at(gpu));
  std::size_t free = 0, total = 0;
  driver().memory_info(&free, &total);
  if (free < kRoom) allocator_of(gpu).free_cached();
}

std::int64_t memory_epoch(int gpu) { return allocator_of(gpu).epoch(); }

void start_memory_epoch(int gpu) { allocator_of(gpu).start_epoch(); }

}  // namespace weft::runtime::cuda
