// How matrices lie in memory, for the compiler that arranges them and the libraries that multiply
// them. Internal.
#pragma once

#include <cstdint>
#include <optional>

#include "weft/ir/primitives/dot.h"

namespace weft::runtime {

/// Where a batch of matrices lies, in elements. One of `row` and `column` is 1.
struct MatrixStrides {
  std::int64_t batch, row, column;
};

/// The strides of a dense array whose axes, by their labels, are grouped into a batch, rows and
/// columns. Empty unless a library could read it so where it lies: [2,3,4] has the strides
/// (_, 4, 1) with rows {0, 1} and columns {2}, but none with rows {0, 2} and columns {1}.
std::optional<MatrixStrides> strides_as_matrices(const ir::LabelledShape& array, const Dims& batch,
                                                 const Dims& rows, const Dims& columns);

/// One matrix as BLAS, oneDNN and cuBLAS take it: stored row by row, or else column by column.
struct MatrixLayout {
  static MatrixLayout of(const MatrixStrides& strides, std::int64_t rows, std::int64_t columns);

  std::int64_t offset(std::int64_t row, std::int64_t column) const {
    return is_transposed ? column * leading_stride + row : row * leading_stride + column;
  }

  bool is_transposed;
  /// From one row to the next, or from one column to the next if it is transposed.
  int leading_stride;
};

/// Throws unless the libraries can take this extent or stride.
int blas_index(std::int64_t value);

}  // namespace weft::runtime
