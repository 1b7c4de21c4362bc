// Buffers with a short last axis, in a kernel whose lanes take one row each.
//
// The elements that the lanes want together lie a row apart, which would take gathers and scatters.
// But one trip of the vector loop uses a whole block of rows. So it loads that block as plain
// vectors and shuffles them into one vector for each column, and writes results back the same way.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/lowering/kernel/kernel.h"

namespace weft::lowering {

struct ShortRows {
  int slot;
  DType dtype;
  /// The offset of a row's first element. Each trip of the vector loop adds `length` to it.
  Affine start;
  std::int64_t length;
  bool is_read, is_written;

  /// About how many instructions one trip spends on loading, shuffling and storing.
  std::int64_t cost(std::int64_t lanes) const;
};

std::vector<ShortRows> find_short_rows(const Kernel& kernel, LoopId vector_loop);
/// The rows of which this access takes a column, or null.
const ShortRows* rows_holding(std::span<const ShortRows> all, const Kernel& kernel, int slot,
                              const Affine& offset);

}  // namespace weft::lowering
