// Runs a plan's loops and branches on the host, from their description. A GPU runs most of them
// this way, and a CPU those that are too long to compile as one function.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

using Addresses = std::vector<void*>;

/// One run of one plan.
struct Frame {
  const Plan& plan;
  /// The inputs and then the outputs.
  void* const* boundary;
  char* arena;

  Addresses addresses(std::span<const BufferId> buffers) const;
  /// Of what the step reads, and then of what it writes.
  Addresses addresses(const Step& step) const;
};

/// A loop that has started.
class RunningLoop {
 public:
  RunningLoop(const Frame& outer, const Step& step);

  const Loop& loop() const { return loop_; }
  /// For the next trip.
  Frame body() const { return {loop_.bodies.back(), boundary_.data(), arena_}; }
  /// Makes the next carries the current ones.
  void swap_carries();

 private:
  friend class Walker;

  const Loop& loop_;
  /// The constants, the current carries and the next ones.
  Addresses boundary_;
  std::size_t carries_;
  char* arena_;
};

class Walker {
 public:
  Walker(const Walker&) = delete;
  Walker& operator=(const Walker&) = delete;

 protected:
  Walker() = default;
  ~Walker() = default;

  /// Runs a loop or a branch of the frame's plan.
  void run_control(const Frame& frame, const Step& step);
  void repeat(RunningLoop& running, std::int64_t trips);

  virtual void run_plan(const Frame& frame) = 0;
  virtual void run_counted_loop(RunningLoop& running, std::int64_t trips) {
    repeat(running, trips);
  }
  /// Within the device's memory. The buffers are disjoint or the same.
  virtual void copy(void* target, const void* source, std::int64_t bytes) = 0;
  /// From the device's memory to the host's.
  virtual void read_back(void* target, const void* source, std::int64_t bytes) = 0;

 private:
  void run_branch(const Frame& frame, const Step& step);
  void run_loop(const Frame& frame, const Step& step);
  bool test_holds(const RunningLoop& running, void* result);
};

}  // namespace weft::lowering
