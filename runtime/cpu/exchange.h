// Short messages between the threads of a launch, and what happens when one of them fails.
// Internal.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include "weft/runtime/cpu/doorbell.h"

namespace weft::runtime {

/// Every pair of ranks has its own channel, so groups never wait for ranks outside them.
class Exchange {
 public:
  static constexpr std::int64_t kMaxMessageBytes = 240;

  explicit Exchange(int ranks);

  int ranks() const { return static_cast<int>(members_.size()); }
  bool may_spin() const { return may_spin_; }

  /// Begins a launch. No rank may be running.
  void start();

  /// Sends a message to each of `peers` but `rank` itself, and waits for one from each. `tag`
  /// identifies the purpose, which all must agree on. Throws if any rank of the launch has failed.
  void swap_messages(int rank, std::span<const int> peers, std::uint64_t tag, const void* message,
                     std::int64_t bytes);
  /// The last message from `peer`. It is valid until `rank` swaps with that peer again.
  const void* message_from(int rank, int peer) const;

  /// Records why the launch failed, unless it already has, and releases all waiting ranks.
  void abort(std::exception_ptr error);
  /// Throws if any rank of the launch has failed.
  void throw_if_aborted(int rank) {
    if (aborted_) unwind(rank);
  }
  /// Each rank calls this at its end, whether it failed or not.
  void finish(int rank);
  /// The first failure, or null. All ranks must have finished.
  std::exception_ptr error() const { return error_; }

 private:
  struct alignas(64) Slot {
    std::atomic<std::uint64_t> number = 0;
    std::uint64_t tag = 0;
    unsigned char message[kMaxMessageBytes];
  };

  /// Two slots are enough: a rank sends message n + 2 only after it has got the peer's n + 1, which
  /// the peer sent when it was done with n.
  struct Channel {
    Slot slots[2];
    /// How many messages have been sent. Only the sender uses this.
    std::uint64_t sent = 0;
  };

  struct Member {
    Doorbell doorbell;
    /// The last launch in which this rank stopped touching the memory of others.
    alignas(64) std::atomic<std::uint64_t> stopped_in = 0;
    /// The last message that this rank has slept for: its number times `ranks()`, plus its sender.
    std::atomic<std::uint64_t> awaited = 0;
  };

  Channel& channel(int from, int to) { return channels_[from * members_.size() + to]; }
  const Channel& channel(int from, int to) const { return channels_[from * members_.size() + to]; }
  const Slot& expected_slot(int rank, int peer) const;
  bool has_stopped(int rank) const { return members_[rank].stopped_in == launch_; }

  void receive(int rank, int peer, std::uint64_t tag);
  bool is_deadlocked(int rank) const;
  [[noreturn]] void fail_to_meet(int rank, int peer);
  [[noreturn]] void unwind(int rank);
  void ring_all();

  bool may_spin_;
  std::vector<Channel> channels_;
  std::vector<Member> members_;
  std::exception_ptr error_;
  std::atomic<bool> aborted_ = false;
  alignas(64) std::uint64_t launch_ = 0;
};

}  // namespace weft::runtime
