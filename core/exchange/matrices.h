// The part of <weft/eigen.h> that needs no Eigen: between arrays and matrices in any storage order.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/core/array.h"

namespace weft::detail {

struct MatrixExtents {
  std::int64_t rows, columns;
};

/// What a type of matrix can hold. -1 leaves an extent open.
struct MatrixLimits {
  MatrixExtents fixed, most;
};

/// The extents that `x` has in such a matrix. A vector becomes a column, or a row if only that
/// fits. Throws if nothing does.
MatrixExtents extents_within(MatrixLimits limits, const Array& x);

/// An array with a copy of elements whose `strides` count elements.
Array copy_from_host(const ir::Type& type, const void* first, const Dims& strides);
/// `copy_to_host`, in column-major order.
void read_columns(const Array& x, DType dtype, void* target);

/// An element of a matrix of arrays. Eigen writes its constants as `Scalar(0)`, so an integer that
/// is only a number becomes a float.
Array as_matrix_element(const Array& element);
/// Elements in row-major order as one array, in which their own axes come last, and back.
Array join_elements(const std::vector<Array>& elements, const Shape& shape);
std::vector<Array> split_elements(const Array& x);

}  // namespace weft::detail
