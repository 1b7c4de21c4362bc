// The buffers that a program only reads in small parts, updates and gives back. What must be done
// to every element that it sees can then be done to those parts alone. Internal.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "weft/transforms/rules/tables.h"

namespace weft::detail {

struct IndexedBuffers {
  static constexpr int kNone = -1;
  /// Which inputs are such buffers.
  Mask inputs;
  /// For each output, the one of those that it is a version of, or `kNone`.
  std::vector<int> sources;
};
IndexedBuffers find_indexed_buffers(const ir::Program& program);

/// What to do in place of the reads and updates of some indexed buffers.
struct BufferAccess {
  /// From what was read, and the dtype that the program gives it, to what the program sees.
  std::function<Array(const Array&, DType)> after_read;
  std::function<Array(const ir::Op& scatter, Arrays operands)> update;

  /// Runs a program in which the flagged inputs are those buffers. They may have other dtypes.
  Arrays run(const ir::Program& program, std::span<const Array> inputs, const Mask& buffers) const;
};

}  // namespace weft::detail
