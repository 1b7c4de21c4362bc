// The gradient of a kernel is a sum over all output pixels. This cuts an f32 convolution into small
// ones, whose gradients are the parts of that sum. Internal.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/ir/primitives.h"

namespace weft::runtime {

/// Pieces of one shape. Each has consecutive output pixels: some images, or rows, or part of a row.
class ConvPieces {
 public:
  /// A sum of this many terms keeps five digits.
  static constexpr std::int64_t kMaxPixels = 576;

  /// The pieces of the usual length, and then the shorter ones that are left over, if any.
  static std::vector<ConvPieces> of(const ir::Conv& whole);

  const ir::Conv& conv() const { return conv_; }
  std::int64_t count() const;

  struct Operands {
    void *input, *output;
  };
  /// Finds a piece in the arrays of the whole convolution. An input that is only a part of an image
  /// is copied to `scratch`.
  Operands operands(std::int64_t piece, Operands whole, void* scratch) const;
  std::int64_t scratch_bytes() const;

 private:
  /// Along one axis of the output, `count` pieces of `length` follow each other from `first` on.
  struct Cut {
    int axis;
    std::int64_t first, length, count;
  };

  ConvPieces(const ir::Conv& whole, Cut cut);
  /// The position of the piece's first element in the whole output.
  Dims corner_of(std::int64_t piece) const;
  void copy_input(const Dims& corner, float* whole_input, float* own) const;

  ir::Conv whole_, conv_;
  Shape output_;
  Cut cut_;
};

}  // namespace weft::runtime
