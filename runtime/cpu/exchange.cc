#include "weft/runtime/cpu/exchange.h"

#include <cstring>
#include <utility>

#include "weft/base/fail.h"
#include "weft/runtime/cpu/handover.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {

Exchange::Exchange(int ranks)
    : may_spin_(ranks <= core_count()),
      channels_(static_cast<std::size_t>(ranks) * ranks),
      members_(ranks) {}

void Exchange::start() {
  ++launch_;
  if (!aborted_) return;
  // A failed launch leaves messages that nobody received.
  channels_ = std::vector<Channel>(channels_.size());
  for (Member& member : members_) member.awaited = 0;
  error_ = nullptr;
  aborted_ = false;
}

void Exchange::swap_messages(int rank, std::span<const int> peers, std::uint64_t tag,
                             const void* message, std::int64_t bytes) {
  for (const int peer : peers) {
    if (peer == rank) continue;
    Channel& outgoing = channel(rank, peer);
    Slot& slot = outgoing.slots[++outgoing.sent % 2];
    if (bytes > 0) std::memcpy(slot.message, message, bytes);
    slot.tag = tag;
    hand_over(&slot);
    slot.number = outgoing.sent;
    members_[peer].doorbell.ring();
  }
  for (const int peer : peers) {
    if (peer != rank) receive(rank, peer, tag);
  }
}

const Exchange::Slot& Exchange::expected_slot(int rank, int peer) const {
  return channel(peer, rank).slots[channel(rank, peer).sent % 2];
}

const void* Exchange::message_from(int rank, int peer) const {
  return expected_slot(rank, peer).message;
}

void Exchange::receive(int rank, int peer, std::uint64_t tag) {
  const Slot& slot = expected_slot(rank, peer);
  const std::uint64_t number = channel(rank, peer).sent;
  const auto is_over = [&] { return slot.number == number || aborted_ || has_stopped(peer); };
  if (!Doorbell::holds_soon(may_spin_, is_over)) {
    members_[rank].awaited = number * ranks() + peer;
    if (is_deadlocked(rank)) fail_to_meet(rank, peer);
    members_[rank].doorbell.sleep_until(is_over);
  }
  take_over(&slot);
  if (aborted_) unwind(rank);
  if (slot.number != number || slot.tag != tag) fail_to_meet(rank, peer);
}

/// Follows the chain of who waits for whom. Each link is checked after the next has been read, so
/// the sender cannot send before its own wait ends. The last rank to close a cycle sees all of it.
bool Exchange::is_deadlocked(int rank) const {
  std::uint64_t awaited = members_[rank].awaited;
  for (int waiter = rank, links = 0; links < ranks(); ++links) {
    const auto sender = static_cast<int>(awaited % ranks());
    const std::uint64_t number = awaited / ranks();
    awaited = members_[sender].awaited;
    if (channel(sender, waiter).slots[number % 2].number >= number) return false;
    if (sender == rank) return true;
    waiter = sender;
  }
  return false;
}

void Exchange::fail_to_meet(int rank, int peer) {
  try {
    detail::fail(
        "device {} did not join this collective of device {}; all participants must run "
        "the same collectives in the same order",
        peer, rank);
  } catch (const Error&) {
    abort(std::current_exception());
  }
  unwind(rank);
}

void Exchange::unwind(int rank) {
  // Peers may be in the middle of reading this rank's buffers, which unwinding would free.
  finish(rank);
  for (int peer = 0; peer < ranks(); ++peer) {
    members_[rank].doorbell.wait_until(false, [&] { return has_stopped(peer); });
  }
  throw Error("another device failed");
}

void Exchange::abort(std::exception_ptr error) {
  if (!aborted_.exchange(true)) error_ = std::move(error);
  ring_all();
}

void Exchange::finish(int rank) {
  members_[rank].stopped_in = launch_;
  ring_all();
}

void Exchange::ring_all() {
  for (Member& member : members_) member.doorbell.ring();
}

}  // namespace weft::runtime
