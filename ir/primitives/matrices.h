// Batches of matrices, and small helpers for one row-major matrix. Internal.
#pragma once

#include <cstdint>
#include <limits>

#include "weft/ir/dims.h"
#include "weft/ir/type.h"

namespace weft::ir {

/// The shape of a batch of matrices.
struct Matrices {
  explicit Matrices(const Type& type)
      : batch(subrange(type.shape, 0, type.rank() - 2)),
        rows(static_cast<int>(type.shape[type.rank() - 2])),
        columns(static_cast<int>(type.shape.back())) {}

  /// The elements of each matrix.
  std::int64_t elements() const { return std::int64_t{rows} * columns; }

  Shape batch;
  int rows, columns;
};

/// One position in a batch, which finds its part of each array.
template <class T>
struct BatchItem {
  const Shape& batch;
  std::int64_t index;

  /// The array's last `rank` axes make one item, and its other axes broadcast to the batch.
  template <class Element = T>
  Element* of(const View& view, int rank = 2) const {
    const int batch_rank = view.type.rank() - rank;
    std::int64_t stride = 1, offset = 0, rest = index;
    for (int axis = batch_rank; axis < view.type.rank(); ++axis) stride *= view.type.shape[axis];
    for (int back = 1; back <= batch_rank; ++back) {
      const std::int64_t extent = view.type.shape[batch_rank - back];
      offset += rest % extent * stride;
      rest /= batch[batch.size() - back];
      stride *= extent;
    }
    return view.as<Element>() + offset;
  }
};

/// Calls `f(item, rows, columns)` for each matrix of a batch of f32 or f64.
template <class F>
void for_each_matrix(const Type& type, const F& f) {
  const Matrices matrices(type);
  const std::int64_t count = product(matrices.batch);
  const auto run = [&]<class T>(T) {
    for (std::int64_t index = 0; index < count; ++index) {
      f(BatchItem<T>{matrices.batch, index}, matrices.rows, matrices.columns);
    }
  };
  type.dtype == f32 ? run(float{}) : run(double{});
}

template <class T>
inline constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

template <class T>
void transpose_matrix(std::int64_t rows, std::int64_t columns, const T* source, T* target) {
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t j = 0; j < columns; ++j) target[j * rows + i] = source[i * columns + j];
  }
}

template <class T>
void symmetrise(std::int64_t n, const T* a, T* target) {
  for (std::int64_t i = 0; i < n; ++i) {
    for (std::int64_t j = 0; j < n; ++j) target[i * n + j] = a[i * n + j] / 2 + a[j * n + i] / 2;
  }
}

}  // namespace weft::ir
