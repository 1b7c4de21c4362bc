// One matrix product on OpenBLAS, for either precision. Internal.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include <cblas.h>

#include "weft/ir/fail.h"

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

  CBLAS_TRANSPOSE flag() const { return is_transposed ? CblasTrans : CblasNoTrans; }
};

/// c[m, n] = a[m, k] b[k, n], or c += a b if it accumulates.
struct Gemm {
  blasint m, n, k;
  BlasLayout a, b;
  blasint c_row_stride;
  bool accumulates = false;

  template <class T>
  void operator()(const T* a_data, const T* b_data, T* c_data) const {
    const auto call = [&](auto gemm) {
      gemm(CblasRowMajor, a.flag(), b.flag(), m, n, k, 1, a_data, a.leading_stride, b_data,
           b.leading_stride, accumulates ? 1 : 0, c_data, c_row_stride);
    };
    if constexpr (std::is_same_v<T, float>) {
      call(cblas_sgemm);
    } else {
      call(cblas_dgemm);
    }
  }
};

}  // namespace weft::runtime
