// Rows that a block moves between global and shared memory as one span.
//
// A team that reads its own row of 17 floats starts in the middle of a sector and leaves half its
// lanes idle. But the rows of a block's teams lie side by side, so the block copies them together
// with whole, aligned accesses, and the teams work on the copy.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/lowering/kernel/kernel.h"
#include "weft/lowering/mlir/builder.h"

namespace weft::lowering {

/// A buffer of which trip `r` of the outer loops uses the `length` elements at `start + r length`.
struct StagedRows {
  int slot;
  DType dtype;
  std::int64_t start, length;
  bool is_written;
};

/// The kernel's buffers that consist of such rows, where those are no whole number of vectors.
std::vector<StagedRows> find_ragged_rows(const Kernel& kernel, std::span<const LoopId> outer);

/// The block's copies in shared memory. Every thread must make each call.
class StagingArea {
 public:
  struct Share {
    std::int64_t rows, rows_per_block;
    int threads;
    DType index_type;
  };
  StagingArea(Builder& builder, std::span<const StagedRows> staged, Share share,
              std::vector<Pointer> buffers);

  /// The buffers, with each copy in its original's place. The original's offsets hold for it.
  const std::vector<Pointer>& buffers() const { return copies_; }
  void fetch_inputs() const;
  void write_outputs() const;

 private:
  void copy(const StagedRows& rows, Pointer target, Pointer source) const;

  Builder& builder_;
  std::span<const StagedRows> staged_;
  Share share_;
  std::vector<Pointer> originals_, copies_;
  Value first_row_;
};

}  // namespace weft::lowering
