// Something that each GPU has its own of. Internal.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "weft/runtime/cuda/discovery.h"

namespace weft::runtime::cuda {

/// Each is made on first use. Threads may share the table.
template <class T>
class PerGpu {
 public:
  /// `make` gives a `std::unique_ptr<T>`. If it throws, the next call tries again.
  template <class Make>
  T& get(int gpu, const Make& make) {
    Slot& slot = slots_[gpu];
    if (T* known = find(gpu)) return *known;
    const std::scoped_lock lock(slot.mutex);
    if (!slot.owner) slot.owner = make();
    slot.ready.store(slot.owner.get(), std::memory_order_release);
    return *slot.owner;
  }

  /// Null if it has not been made.
  T* find(int gpu) const { return slots_[gpu].ready.load(std::memory_order_acquire); }

 private:
  struct Slot {
    std::atomic<T*> ready = nullptr;
    std::mutex mutex;
    std::unique_ptr<T> owner;
  };

  std::vector<Slot> slots_ = std::vector<Slot>(gpu_count());
};

}  // namespace weft::runtime::cuda
