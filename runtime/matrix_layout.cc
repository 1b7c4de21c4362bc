#include "weft/runtime/matrix_layout.h"

#include <utility>

#include "weft/base/fail.h"

namespace weft::runtime {
namespace {

/// The stride with which a group of axes can be walked as one, if there is one.
std::optional<std::int64_t> stride_of(const ir::LabelledShape& array, const Dims& group) {
  const Dims strides = ir::strides_of(array.shape);
  std::optional<std::int64_t> outer;
  for (const std::int64_t label : group) {
    if (array.extent(label) == 1) continue;
    const std::int64_t own = strides[ir::position(array.labels, label)];
    if (outer && *outer != own * array.extent(label)) return std::nullopt;
    outer = own;
  }
  return outer.value_or(ir::product(array.shape));
}

}  // namespace

std::optional<MatrixStrides> strides_as_matrices(const ir::LabelledShape& array, const Dims& batch,
                                                 const Dims& rows, const Dims& columns) {
  const auto by_batch = stride_of(array, batch), by_row = stride_of(array, rows),
             by_column = stride_of(array, columns);
  if (!by_batch || !by_row || !by_column || (by_row != 1 && by_column != 1)) return std::nullopt;
  return MatrixStrides{*by_batch, *by_row, *by_column};
}

// The stride of an axis of extent 1 is arbitrary, but the libraries check it all the same.
MatrixLayout MatrixLayout::of(const MatrixStrides& strides, std::int64_t rows,
                              std::int64_t columns) {
  const std::int64_t row = rows == 1 ? columns : strides.row;
  if ((columns == 1 || strides.column == 1) && row >= columns) return {false, blas_index(row)};
  const std::int64_t column = columns == 1 ? rows : strides.column;
  detail::invariant((rows == 1 || strides.row == 1) && column >= rows,
                    "a matrix is stored by rows or by columns, which do not overlap");
  return {true, blas_index(column)};
}

int blas_index(std::int64_t value) {
  if (!std::in_range<int>(value)) {
    detail::fail("a matrix with {} elements along one axis is too large to multiply", value);
  }
  return static_cast<int>(value);
}

}  // namespace weft::runtime
