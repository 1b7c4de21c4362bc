// How scalars on the host reach a GPU's program with no upload: as the arguments of kernels.
//
// In `x * 2 + 1` the kernel that needs them takes them itself (parameters.h). A graph would fix
// their values, and a library or a copy wants them in memory. For those, one launch first stores
// the numbers behind the arena.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "weft/lowering/gpu/graphs.h"
#include "weft/lowering/gpu/module.h"
#include "weft/lowering/plan/walker.h"
#include "weft/runtime/context.h"
#include "weft/runtime/cuda/module.h"

namespace weft::lowering {

/// The numbers that the kernels of one run take themselves.
struct GivenNumbers {
  /// By the input's position.
  std::map<std::int64_t, std::uint64_t> bits;

  /// Adds the launch's last parameters.
  void append_for(const Plan& plan, const GridLaunch& launch, Addresses& words) const;
};

class NumberPassing {
 public:
  /// Adds the kernel that stores numbers to the module, if the plan may need it.
  NumberPassing(Builder& builder, const Plan& plan, GpuModule& module, const Graphs& graphs);

  /// The memory that it needs for them.
  std::int64_t bytes() const { return bytes_; }

  /// Takes the numbers at the positions `on_host` out of `boundary`. Those that must be in memory
  /// are stored in `room`, and `boundary` then points there.
  GivenNumbers hand_over(const runtime::Context& context, const runtime::cuda::Module& kernels,
                         std::span<const int> on_host, Addresses& boundary, char* room) const;

 private:
  const Plan& plan_;
  /// By input.
  std::vector<bool> must_be_in_memory_;
  std::int64_t bytes_ = 0;
  GridLaunch storing_ = {};
};

}  // namespace weft::lowering
