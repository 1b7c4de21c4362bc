// Staging: keeping some of a kernel's data in fast memory, in the order in which it will be used.
//
// A stage is a small array with an entry for each step along one axis. While it lives, the code
// reads and writes its entries in place of the original. Its uses differ in what, where and how:
//
//   Use                       Holds            Memory            Filled
//   A softmax's exp(x)        a node           stack, registers  as its sum computes it
//   A product's right factor  a node           stack             by a copy
//   A transposed operand      a node           stack, shared     by a transposition
//   Points of x, y and z      a buffer's rows  stack             transposed: a row for each lane
//   Rows of 17 floats         a buffer's rows  shared            by a copy, in whole sectors
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "weft/lowering/kernel/kernel.h"

namespace weft::lowering {

/// A buffer that the kernel uses a row at a time: the `length` elements from the offset `start`.
struct Rows {
  int slot;
  DType dtype;
  Affine start;
  std::int64_t length;
  bool is_read, is_written;

  /// Whether an access stays in the current row.
  bool holds(const Kernel& kernel, int some_slot, const Affine& offset) const;
};

/// All the nodes that vary along the stage's loop.
struct AllValues {};

struct Stage {
  enum class Memory : std::uint8_t { kRegisters, kStack, kShared };
  enum class Fill : std::uint8_t {
    /// By the first fold that computes the values anyway.
    kAsComputed,
    /// Ahead of its use, by a loop of its own.
    kCopied,
    /// Likewise, but read along the entries and then turned, because that is how the source lies.
    kTransposed,
  };

  std::variant<NodeId, AllValues, Rows> subject;
  Memory memory;
  Fill fill;
  /// The loop whose trips the entries are: those of the current block, if the loop is split. For
  /// rows there is none, and the entries are their elements.
  LoopId along = kNoLoop;
  /// How many levels of the schedule lie around it.
  int depth = 0;

  const NodeId* node() const { return std::get_if<NodeId>(&subject); }
  const Rows* rows() const { return std::get_if<Rows>(&subject); }
};

/// The buffers in which each trip of the `outer` loops has a row, and uses both ends of it. A row
/// that is written is written whole.
std::vector<Rows> find_rows(const Kernel& kernel, LoopSet outer);

}  // namespace weft::lowering
