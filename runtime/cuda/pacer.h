// Bounds how far the host runs ahead of a GPU whose collectives may lack a rank. Internal.
//
// A stream's queue holds about 1,000 entries, and the call that finds it full blocks inside the
// driver. Behind a collective whose peer has failed, it would block for ever. So the host waits
// sooner, by polling an event, where it also notices the failure.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "weft/runtime/cuda/gpu.h"

namespace weft::runtime::cuda {

class Pacer {
 public:
  explicit Pacer(Gpu& gpu) : gpu_(gpu) {}

  /// While it lives, the work of all threads is paced, since any of them can fill the queue.
  class Scope {
   public:
    explicit Scope(Pacer& pacer);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { pacer_.is_active_ = false; }

   private:
    Pacer& pacer_;
  };

  /// Comes before each piece of work.
  void make_room();

 private:
  Gpu& gpu_;
  std::atomic<bool> is_active_ = false;
  std::mutex mutex_;
  int pieces_since_mark_ = 0;
  /// The last mark, and the one before it until the GPU is known to have passed that.
  std::shared_ptr<const Gpu::Event> last_mark_, awaited_mark_;
};

}  // namespace weft::runtime::cuda
