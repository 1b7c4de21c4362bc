// Checks inside a GPU's kernel. One that fails leaves its number and its values, which the host
// reads after the kernel, and ends its threads. A trap would spoil the GPU's context for good.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/plan/control_in_kernels.h"

namespace weft::lowering {

/// The steps that make checks, also in bodies. Their numbers count from 1 in this list.
std::vector<const Step*> checks_in(Series steps);

/// The room in which a kernel reports a failure: a word for the number, and one for each value.
inline constexpr std::int64_t kFailureWordBytes = 8,
                              kFailureBytes = kFailureWordBytes * (1 + kMaxValuesInKernel);

/// Copies some bytes from an offset in that room.
using FailureReader = std::function<void(void* target, std::int64_t offset, std::int64_t bytes)>;
/// Throws the error of the check that has failed, if one has.
void throw_if_failed(std::span<const Step* const> checks, const FailureReader& read);

/// The checks of one kernel.
struct KernelChecks {
  std::vector<const Step*> steps;
  Pointer failure;

  /// If the block has barriers ahead, `holds` must be the same in all of its threads.
  void emit(const Step& check, Value holds, std::span<const Pointer> values) const;
};

}  // namespace weft::lowering
