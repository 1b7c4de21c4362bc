// Runs one warp, whose lanes may take different paths and meet again.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "tools/gpu_simulator/counters.h"
#include "tools/gpu_simulator/ptx/warp.h"

namespace gpu_simulator::ptx {

class WarpRunner {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  explicit WarpRunner(Warp state) : warp(std::move(state)) {}

  /// Puts all lanes at the first op.
  void start();
  /// Runs until the whole warp is at a barrier, whose position it returns, or until it ends.
  std::optional<std::uint32_t> run(WeftSimCost& cost, Deadline deadline);

  Warp warp;
  /// The op that an error message names.
  const Op* blamed_op = nullptr;

 private:
  /// Lanes that are at the same op.
  struct Path {
    std::uint32_t position;
    Mask lanes;
    /// It needs lanes that have not come yet.
    bool is_waiting = false;
  };

  void add(Path path);
  /// Follows a path until it splits, waits or ends, or gets to an op of rank `yield_at`. Returns
  /// the number of instructions.
  std::uint64_t follow(Path path, std::uint32_t yield_at, Deadline deadline);
  void compute_some(const Op& op, Mask lanes);
  void branch_by_index(const Op& op, Mask lanes);
  Mask lanes_awaited(const Op& op, Mask lanes);
  [[noreturn]] void refuse_waiting();

  std::vector<Path> paths_;
  std::optional<std::uint32_t> barrier_;
  std::array<std::uint64_t, kWarpSize> executed_ = {};
  std::uint16_t branches_ = 0;
};

}  // namespace gpu_simulator::ptx
