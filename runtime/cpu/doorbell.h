// How one thread waits for others: it spins briefly and then sleeps. Internal.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include <xmmintrin.h>

namespace weft::runtime {

/// One thread waits at a doorbell, and any may ring it. A ring is a single load unless that thread
/// is asleep. The condition must be written and read with sequentially consistent atomics.
class alignas(64) Doorbell {
 public:
  /// Spinning is worthwhile only while the threads that are waited for have cores of their own.
  template <class Condition>
  void wait_until(bool may_spin, Condition holds) {
    if (!holds_soon(may_spin, holds)) sleep_until(holds);
  }

  // The two halves of a wait.

  template <class Condition>
  static bool holds_soon(bool may_spin, Condition holds) {
    return holds() || (may_spin && spin_until(holds));
  }

  template <class Condition>
  void sleep_until(Condition holds) {
    while (true) {
      asleep_ = 1;
      if (holds()) break;
      sleep();
    }
    asleep_ = 0;
  }

  /// Call this after making the condition true.
  void ring() {
    if (asleep_ != 0 && asleep_.exchange(0) != 0) wake();
  }

 private:
  /// Several times what it takes to wake a thread.
  static constexpr std::chrono::microseconds kSpinTime{300};
  static constexpr int kPollsBetweenYields = 256;

  template <class Condition>
  static bool spin_until(Condition holds) {
    using Clock = std::chrono::steady_clock;
    for (Clock::time_point deadline;;) {
      for (int poll = 0; poll < kPollsBetweenYields; ++poll) {
        _mm_pause();
        if (holds()) return true;
      }
      const Clock::time_point now = Clock::now();
      if (deadline == Clock::time_point()) deadline = now + kSpinTime;
      if (now > deadline) return false;
      // The scheduler may have put the awaited thread on this very core.
      std::this_thread::yield();
    }
  }

  void sleep();
  void wake();

  std::atomic<std::uint32_t> asleep_ = 0;
};

}  // namespace weft::runtime
