// Telling when a cached trace has gone stale. Internal.
//
// C++ cannot look into a lambda, but a function that captures an `Array` must read that handle
// while it is traced. So the trace records the handles that it reads and that are older than it.
// From then on they report when they are assigned to or destroyed.
//
// A handle that is made during the trace may outlive it too, as a static variable does. If it holds
// data, a later assignment counts. Its end does not, because most of these are copies.
#pragma once

#include <atomic>
#include <cstdint>
#include <unordered_map>

#include "weft/core/array.h"

namespace weft::detail {

/// The handles that one trace has captured. Threads may share it.
class Watch {
 public:
  /// The worst that has happened to any of them.
  enum class State : std::uint8_t { kUnchanged, kAssigned, kDestroyed };

  Watch() = default;
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  State state() const { return state_.load(std::memory_order_acquire); }
  /// Whether any of them was a default f32 when it was read.
  bool has_default_floats() const { return has_default_floats_; }
  /// Reads the handles again, for the traces that are calling this one from its cache.
  void note_reads() const {
    if (open_recordings.load(std::memory_order_relaxed) != 0) record_reads();
  }

 private:
  friend class Recording;
  friend class Registry;

  void record_reads() const;

  /// For each, whether it is older than the trace.
  std::unordered_map<const Array*, bool> handles_;
  std::atomic<bool> is_recording_ = true;
  std::atomic<State> state_ = State::kUnchanged;
  bool has_default_floats_ = false;
};

/// For a scope, adds the handles that this thread reads to a watch.
class Recording {
 public:
  explicit Recording(Watch& watch);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

 private:
  friend class Registry;

  bool is_younger_than(const Array& handle) const { return Access::birth(handle) < number_; }

  Watch& watch_;
  const Recording* outer_;
  std::uint32_t number_;
};

void report_destruction(const Array& handle) noexcept;

}  // namespace weft::detail
