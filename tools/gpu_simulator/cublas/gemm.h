// A batch of matrix products in device memory, as cuBLAS defines it.
#pragma once

#include <cstdint>

#include <library_types.h>

#include "tools/gpu_simulator/machine/memory.h"

namespace gpu_simulator {

/// A batch of column-major matrices, as they are stored. Strides count elements.
struct Matrices {
  Address address;
  cudaDataType type;
  int rows, columns, leading_dimension;
  std::int64_t stride;
  bool is_transposed = false;

  std::int64_t element_size() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }
  Address start(int index) const { return address + index * stride * element_size(); }
  /// The elements, and the bytes, from the first element of one matrix to its last.
  std::int64_t extent() const { return (columns - 1) * std::int64_t{leading_dimension} + rows; }
  std::uint64_t bytes() const { return extent() * element_size(); }
};

/// c = alpha op(a) op(b) + beta c.
struct Gemm {
  int device, batch, k;
  double alpha, beta;
  Matrices a, b, c;
  bool rounds_to_tf32;

  void run() const;
};

}  // namespace gpu_simulator
