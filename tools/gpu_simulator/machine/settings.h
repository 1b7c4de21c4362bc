// The WEFT_SIM_* environment variables, which are read once, and the failures that they inject.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gpu_simulator {

struct Settings {
  int gpus;
  /// Bytes of memory on each GPU.
  std::uint64_t capacity;
  /// 80 stands for sm_80.
  int chip;
  /// 12040 stands for CUDA 12.4.
  int driver_version;
  /// 22703 stands for NCCL 2.27.3, and 0 for the version of the header.
  int nccl_version;
  /// How long nothing may move before that counts as a hang.
  std::chrono::milliseconds timeout;
  /// Runs blocks, and the warps of a block, from last to first.
  bool reverse_order;
  bool finds_global_races;
  std::string ptxas, report;
};

/// Refuses if a variable is malformed.
const Settings& settings();

/// Takes a list such as "cuMemAlloc:3=2,cuLaunchKernel": a function, optionally which one of its
/// calls, and optionally the status. Refuses if it is malformed.
void inject_failures(std::string_view list);

/// Counts a call. If it is to fail, returns the status, or 0 for the library's usual one.
std::optional<int> injected_failure(std::string_view function);

}  // namespace gpu_simulator
