// Visiting the elements of strided arrays. Internal.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "weft/ir/type.h"

namespace weft::ir {

/// Walks up to four arrays of one shape in row-major order, a row at a time. Axes that are
/// contiguous in all of them are merged, so rows are as long as they can be.
///
///   for (RowWalk row(shape, strides); !row.done(); row.advance()) ...
class RowWalk {
 public:
  static constexpr int kMaxArrays = 4;

  /// `strides` has an entry for each array, in elements.
  RowWalk(const Shape& shape, std::span<const Dims> strides);

  bool done() const { return done_; }
  void advance();

  std::int64_t length() const { return length_; }
  /// Where the row starts in an array, and the distance between its elements there.
  std::int64_t offset(int array) const { return offsets_[array]; }
  std::int64_t stride(int array) const { return row_strides_[array]; }

 private:
  int arrays_;
  bool done_;
  std::int64_t length_ = 1;
  std::array<std::int64_t, kMaxArrays> offsets_{}, row_strides_{};
  /// The axes outside the row, innermost first.
  Dims extents_, index_;
  std::array<Dims, kMaxArrays> strides_;
};

/// The strides that read a dense array of shape `from` as if it were broadcast to `rank` axes.
Dims broadcast_strides(const Shape& from, int rank);

/// Elements of an array that need not be adjacent: the first, and a stride for each axis.
struct Strided {
  void* first;
  Dims strides;
};

/// All of a dense array.
Strided dense(const View& view);

/// Copies the bits of a box of elements.
void copy_strided(DType dtype, const Shape& shape, const Strided& source, const Strided& target);

}  // namespace weft::ir
