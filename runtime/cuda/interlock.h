// Keeps apart two kinds of work that would deadlock. Internal.
//
// A collective's kernel spins until every rank has launched its own. Allocating, freeing and
// loading can wait for that kernel while they hold up a peer's launch, and a copy between two GPUs
// can order one rank's kernel after another's. So none of these happens while collectives are being
// queued.
#pragma once

#include "weft/runtime/communicator.h"

namespace weft::runtime::cuda {

/// Held by each rank from before its first collective until all ranks have queued their last.
class QueueingCollectives {
 public:
  explicit QueueingCollectives(Communicator& peers);
  QueueingCollectives(const QueueingCollectives&) = delete;
  QueueingCollectives& operator=(const QueueingCollectives&) = delete;
  ~QueueingCollectives();
};

/// The other ranks if this thread is queueing collectives, and else null. Its waits must watch
/// them.
Communicator* peers_while_queueing();

/// Held around a call that may wait for a GPU. Throws `Error` if this thread is queueing
/// collectives.
class BetweenCollectives {
 public:
  BetweenCollectives();
  BetweenCollectives(const BetweenCollectives&) = delete;
  BetweenCollectives& operator=(const BetweenCollectives&) = delete;
  ~BetweenCollectives();
};

}  // namespace weft::runtime::cuda
