// The buffers that a program only reads in small parts, updates and gives back. What must be done
// to every element that it sees can then be done to those parts alone. Internal.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "weft/transforms/rules.h"

namespace weft::detail {

struct IndexedBuffers {
  static constexpr int kNone = -1;
  /// Which inputs are such buffers.
  Mask inputs;
  /// For each output, the one of those that it is a version of, or `kNone`.
  std::vector<int> sources;
};
IndexedBuffers find_indexed_buffers(const ir::Program& program);

/// Runs a program that sees its inputs only through `filter`. Its indexed buffers are filtered as
/// they are read, and are updated only if the bool `updates` is true.
Arrays run_filtered(const ir::Program& program, std::span<const Array> inputs,
                    const std::function<Array(const Array&)>& filter, const Array& updates);

}  // namespace weft::detail
