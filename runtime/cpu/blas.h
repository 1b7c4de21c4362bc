// One matrix product on OpenBLAS, for either precision. Internal.
#pragma once

#include <cstdint>
#include <limits>

#include <cblas.h>

#include "weft/base/fail.h"

namespace weft::runtime {

/// Throws unless OpenBLAS can take this extent or stride.
inline blasint blas_index(std::int64_t value) {
  if (value > std::numeric_limits<blasint>::max()) {
    detail::fail("a matrix with {} elements along one axis is too large to multiply", value);
  }
  return static_cast<blasint>(value);
}

/// A matrix that is stored row by row, or else column by column.
struct BlasLayout {
  bool is_transposed;
  blasint leading_stride;

  std::int64_t offset(std::int64_t row, std::int64_t column) const {
    return is_transposed ? column * leading_stride + row : row * leading_stride + column;
  }
  CBLAS_TRANSPOSE flag() const { return is_transposed ? CblasTrans : CblasNoTrans; }
};

/// c[m, n] = a[m, k] b[k, n], or c += a b if it accumulates.
struct Gemm {
  blasint m, n, k;
  BlasLayout a, b;
  blasint c_row_stride;
  bool accumulates = false;

  /// Into how many parts the team splits it.
  int blocks() const;

  template <class T>
  void operator()(const T* a_data, const T* b_data, T* c_data) const;
};

}  // namespace weft::runtime
