// NCCL's communicators. A clique is one GPU's end of one, for a list of devices. Internal.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "weft/runtime/communicator.h"
#include "weft/runtime/cuda/libraries.h"
#include "weft/runtime/device.h"

namespace weft::runtime::cuda {

/// It never blocks inside NCCL, so its thread can always notice a failed peer and abort. The GPU's
/// context must be current in every call. `peers` is the host's connection to the launch.
class Clique {
 public:
  /// Waits for the other members.
  void connect(const ncclUniqueId& id, int size, int position, Communicator& peers);

  /// Makes calls of NCCL, and waits until their work is on the stream.
  void queue(Communicator& peers, const std::function<void(ncclComm_t)>& calls);

  /// Whether it has run the `Rehearsal` with this key since it was connected.
  bool has_rehearsed(std::size_t key);
  void note_rehearsed(std::size_t key);

  /// Ends the queued collectives, whose results are then meaningless.
  void abort();
  /// Aborts and throws if NCCL has failed. Does nothing while another thread is using the clique.
  void throw_if_broken();
  bool is_connected() const { return is_connected_; }

 private:
  void settle(Communicator& peers);
  void abort_while_locked();

  std::mutex mutex_;
  ncclComm_t communicator_ = nullptr;
  std::atomic<bool> is_connected_ = false;
  std::set<std::size_t> rehearsed_;
};

/// The cliques of one GPU. They are slow to make, so they are kept from one launch to the next.
class Cliques {
 public:
  /// The clique of these devices in this order, which may not be connected yet.
  Clique& of(const std::vector<detail::DeviceAddress>& members);

  bool has_any() const { return has_any_; }
  void throw_if_broken();

 private:
  std::mutex mutex_;
  std::map<std::vector<detail::DeviceAddress>, Clique> cliques_;
  std::atomic<bool> has_any_ = false;
};

}  // namespace weft::runtime::cuda
