// One GPU: its context, and the one stream that orders all work on its memory. Internal.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "weft/runtime/context.h"
#include "weft/runtime/cuda/cliques.h"
#include "weft/runtime/cuda/interlock.h"
#include "weft/runtime/cuda/libraries.h"

namespace weft::runtime::cuda {

class Pacer;
class Staging;

/// It is never destroyed, because the driver may be gone before static objects are.
class Gpu {
 public:
  /// One of this process's GPUs, which starts on first use.
  static Gpu& at(int index);
  static Gpu& of(const Context& context) { return at(address_of(context.device()).index); }

  /// Makes the GPU's context current on this thread, and then brings back the user's.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu) { driver().push_context(gpu.context_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  /// Marks the work that has been queued on a GPU so far.
  class Event {
   public:
    explicit Event(Gpu& gpu);

    /// Polls, because work that follows a failed collective never ends. Throws if NCCL has failed,
    /// or one of `peers` has.
    void wait(Communicator* peers) const;
    /// Holds back the work that is queued on another GPU from now on.
    void precede(const Gpu& other) const;

   private:
    Gpu& gpu_;
    std::shared_ptr<CUevent_st> event_;
  };

  int index() const { return index_; }
  CUcontext context() const { return context_; }
  /// Where this thread queues its next piece of work: the GPU's one stream, except inside
  /// `capture`. It may wait for room there, so ask once for each piece, and hold no lock that a
  /// rank needs.
  CUstream stream() const;
  Cliques& cliques() { return cliques_; }
  Pacer& pacer() { return *pacer_; }
  Staging& staging() { return *staging_; }

  /// Notes the work that `queue` asks for, and runs none of it. Other threads go on as before.
  std::shared_ptr<CUgraph_st> capture(const std::function<void()>& queue);

  /// Waits for all that has been queued. `peers` is the communicator of the caller's launch, if
  /// any.
  void wait(Communicator* peers = peers_while_queueing());
  /// Waits for the streams of other libraries too.
  void wait_for_all_streams();

 private:
  explicit Gpu(int index);

  int index_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  Cliques cliques_;

  std::mutex capture_mutex_;
  CUstream capture_stream_ = nullptr;

  std::unique_ptr<Pacer> pacer_;
  std::unique_ptr<Staging> staging_;
};

}  // namespace weft::runtime::cuda
