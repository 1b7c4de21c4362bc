// Large matrix products, on oneDNN (f32) and OpenBLAS (f64). Internal.
#pragma once

#include <cstdint>

#include "weft/ir/dtype.h"
#include "weft/runtime/abi.h"

namespace weft::runtime {

/// A library's f32 sum of more terms than the first would drift, so it gets parts of the second.
inline constexpr std::int64_t kMaxLibraryTerms = 1024, kPartTerms = 512;

/// Where a batch of matrices lies, in elements. One of `row` and `column` is 1.
struct MatrixStrides {
  std::int64_t batch, row, column;
};

/// c[batch, m, n] = a[batch, m, k] b[batch, k, n]. No extent is 0, and `c.column` is 1.
struct Matmul {
  DType dtype;
  std::int64_t batch, m, n, k;
  MatrixStrides a, b, c;
};

HostFunction prepare_matmul(const Matmul& matmul);
/// The same for a product whose two operands are one array, which may need only half of the work.
HostFunction prepare_matmul_with_itself(const Matmul& matmul);

}  // namespace weft::runtime
