// One matrix product on OpenBLAS, for either precision. Internal.
#pragma once

#include <cblas.h>

#include "weft/runtime/calls.h"

namespace weft::runtime {

inline CBLAS_TRANSPOSE cblas_flag(const MatrixLayout& layout) {
  return layout.is_transposed ? CblasTrans : CblasNoTrans;
}

/// c[m, n] = a[m, k] b[k, n], or c += a b if it accumulates.
struct Gemm {
  /// One product of the batch.
  static Gemm of(const Matmul& matmul, bool accumulates = false);

  blasint m, n, k;
  MatrixLayout a, b;
  blasint c_row_stride;
  bool accumulates = false;

  /// Into how many parts the team splits it.
  int blocks() const;

  template <class T>
  void operator()(const T* a_data, const T* b_data, T* c_data) const;
};

}  // namespace weft::runtime
