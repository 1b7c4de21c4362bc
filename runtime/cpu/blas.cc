// Weft splits a product itself, and OpenBLAS does each block on one thread. OpenBLAS's own threads
// spin for each other's panels, which wastes whole time slices when one of them has no core.
#include "weft/runtime/cpu/blas.h"

#include <algorithm>

#include "weft/base/lapack.h"
#include "weft/ir/dims.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

/// What a thread should multiply at least.
constexpr double kMinBlockProduct = 1 << 18;

template <class T>
void multiply(const Gemm& gemm, const T* a, const T* b, T* c) {
  const detail::BlasTeam alone(1);
  detail::routine_for<T>(cblas_sgemm, cblas_dgemm)(CblasRowMajor, cblas_flag(gemm.a),
                                                   cblas_flag(gemm.b), gemm.m, gemm.n, gemm.k, 1, a,
                                                   gemm.a.leading_stride, b, gemm.b.leading_stride,
                                                   gemm.accumulates ? 1 : 0, c, gemm.c_row_stride);
}

/// Each block packs its own rows and columns of the operands, so blocks should be square.
std::int64_t blocks_down(const Gemm& gemm, std::int64_t blocks) {
  const auto sides = [&](std::int64_t down) {
    return ir::ceil_div(gemm.m, down) + ir::ceil_div(gemm.n, blocks / down);
  };
  std::int64_t best = blocks;
  for (std::int64_t down = blocks - 1; down >= 1; --down) {
    if (blocks % down == 0 && sides(down) < sides(best)) best = down;
  }
  return best;
}

/// Where a part starts. That is at a multiple of the width of OpenBLAS's kernels.
std::int64_t start_of(std::int64_t part, std::int64_t parts, std::int64_t extent) {
  constexpr std::int64_t kStep = 8;
  return std::min(extent, ir::ceil_div(extent, kStep) * part / parts * kStep);
}

}  // namespace

Gemm Gemm::of(const Matmul& matmul, bool accumulates) {
  return {.m = blas_index(matmul.m),
          .n = blas_index(matmul.n),
          .k = blas_index(matmul.k),
          .a = MatrixLayout::of(matmul.a, matmul.m, matmul.k),
          .b = MatrixLayout::of(matmul.b, matmul.k, matmul.n),
          .c_row_stride = MatrixLayout::of(matmul.c, matmul.m, matmul.n).leading_stride,
          .accumulates = accumulates};
}

int Gemm::blocks() const {
  const double most = static_cast<double>(m) * n * k / kMinBlockProduct;
  return most < 2 ? 1 : static_cast<int>(std::min<double>(team_size(), most));
}

template <class T>
void Gemm::operator()(const T* a_data, const T* b_data, T* c_data) const {
  const int blocks = this->blocks();
  if (blocks == 1) return multiply(*this, a_data, b_data, c_data);
  const std::int64_t down = blocks_down(*this, blocks), across = blocks / down;
  parallel_for(blocks, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t block = begin; block < end; ++block) {
      const std::int64_t row = start_of(block / across, down, m),
                         column = start_of(block % across, across, n);
      Gemm part = *this;
      part.m = static_cast<blasint>(start_of(block / across + 1, down, m) - row);
      part.n = static_cast<blasint>(start_of(block % across + 1, across, n) - column);
      multiply(part, a_data + a.offset(row, 0), b_data + b.offset(0, column),
               c_data + row * c_row_stride + column);
    }
  });
}

template void Gemm::operator()(const float*, const float*, float*) const;
template void Gemm::operator()(const double*, const double*, double*) const;

}  // namespace weft::runtime
