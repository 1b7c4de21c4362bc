#include "weft/runtime/cuda/interlock.h"

#include <condition_variable>
#include <mutex>

#include "weft/base/fail.h"

namespace weft::runtime::cuda {
namespace {

/// Any number of threads may be inside, as long as they are all of one side.
class TwoSidedLock {
 public:
  enum Side : int { kQueueing = 1, kBetween = -1 };

  void enter(Side side) {
    std::unique_lock lock(mutex_);
    emptied_.wait(lock, [&] { return balance_ * side >= 0; });
    balance_ += side;
  }

  void leave(Side side) {
    const std::scoped_lock lock(mutex_);
    balance_ -= side;
    if (balance_ == 0) emptied_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable emptied_;
  /// The sum of the sides of the threads inside.
  int balance_ = 0;
};

TwoSidedLock& interlock() {
  static auto* const lock = new TwoSidedLock;
  return *lock;
}

constinit thread_local Communicator* own_peers = nullptr;

}  // namespace

QueueingCollectives::QueueingCollectives(Communicator& peers) {
  interlock().enter(TwoSidedLock::kQueueing);
  own_peers = &peers;
}

QueueingCollectives::~QueueingCollectives() {
  own_peers = nullptr;
  interlock().leave(TwoSidedLock::kQueueing);
}

Communicator* peers_while_queueing() { return own_peers; }

BetweenCollectives::BetweenCollectives() {
  if (own_peers != nullptr) {
    detail::fail("a callback inside a pmap with collectives cannot use a GPU; compute on the CPU");
  }
  interlock().enter(TwoSidedLock::kBetween);
}

BetweenCollectives::~BetweenCollectives() { interlock().leave(TwoSidedLock::kBetween); }

}  // namespace weft::runtime::cuda
