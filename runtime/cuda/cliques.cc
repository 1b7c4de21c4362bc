#include "weft/runtime/cuda/cliques.h"

#include <tuple>
#include <utility>

#include "weft/base/fail.h"
#include "weft/runtime/cuda/poll.h"

namespace weft::runtime::cuda {

void Clique::connect(const ncclUniqueId& id, int size, int position, Communicator& peers) {
  const std::scoped_lock lock(mutex_);
  abort_while_locked();
  rehearsed_.clear();
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  try {
    nccl().create(&communicator_, size, id, position, &config);
    settle(peers);
  } catch (...) {
    abort_while_locked();
    throw;
  }
  is_connected_ = true;
}

void Clique::queue(Communicator& peers, const std::function<void(ncclComm_t)>& calls) {
  const std::scoped_lock lock(mutex_);
  if (!is_connected_) detail::fail("an earlier collective of these GPUs has failed");
  calls(communicator_);
  settle(peers);
}

void Clique::settle(Communicator& peers) {
  poll_until(&peers, [&] {
    ncclResult_t state = ncclSuccess;
    nccl().state(communicator_, &state);
    check(state, "a call of NCCL");
    return state == ncclSuccess;
  });
}

bool Clique::has_rehearsed(std::size_t key) {
  const std::scoped_lock lock(mutex_);
  return is_connected_ && rehearsed_.contains(key);
}

void Clique::note_rehearsed(std::size_t key) {
  const std::scoped_lock lock(mutex_);
  rehearsed_.insert(key);
}

void Clique::abort() {
  const std::scoped_lock lock(mutex_);
  abort_while_locked();
}

void Clique::abort_while_locked() {
  is_connected_ = false;
  if (communicator_ == nullptr) return;
  // The caller is about to report the failure that led here, which says more than this one would.
  std::ignore = nccl().abort.unchecked(std::exchange(communicator_, nullptr));
}

void Clique::throw_if_broken() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || !is_connected_) return;
  try {
    ncclResult_t state = ncclSuccess;
    nccl().state(communicator_, &state);
    check(state, "a collective");
  } catch (const Error&) {
    abort_while_locked();
    throw;
  }
}

Clique& Cliques::of(const std::vector<detail::DeviceAddress>& members) {
  const std::scoped_lock lock(mutex_);
  has_any_ = true;
  return cliques_[members];
}

void Cliques::throw_if_broken() {
  const std::scoped_lock lock(mutex_);
  for (auto& [members, clique] : cliques_) clique.throw_if_broken();
}

}  // namespace weft::runtime::cuda
