// The kernels of a stable sort along rows. The first sorts short runs in shared memory, and each of
// the others merges pairs of runs.
#pragma once

#include <cstdint>
#include <string>

#include "weft/lowering/gpu/kernel.h"

namespace weft::lowering {

struct SortPass {
  /// u32 or u64.
  ir::Type keys;
  /// The length of the runs that it merges, or 0 for the first pass.
  std::int64_t run;

  /// Whether whole rows are in order after it.
  bool is_last() const;
};

/// Defines a kernel that reads keys and i32 positions, and writes both. It takes a pointer to each,
/// in that order, except that the first pass reads no positions and the last writes no keys.
Grid emit_sort_pass(Builder& builder, const SortPass& pass, const std::string& name);

}  // namespace weft::lowering
