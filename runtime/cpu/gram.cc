#include "weft/runtime/cpu/gram.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "weft/base/blas_memory.h"
#include "weft/base/lapack.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/blas.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

template <class T>
void mirror_lower_triangle(T* matrix, std::int64_t size, std::int64_t stride) {
  // Several rows at a time, so that whole cache lines are read.
  constexpr std::int64_t kRows = 16;
  for (std::int64_t first = 0; first < size; first += kRows) {
    for (std::int64_t column = first + 1; column < size; ++column) {
      for (std::int64_t row = first; row < std::min(column, first + kRows); ++row) {
        matrix[row * stride + column] = matrix[column * stride + row];
      }
    }
  }
}

/// Writes the lower triangle of a a^T, of which it takes only the terms from `begin` to `end`.
template <class T>
void gram_triangle(const Gemm& gemm, const T* a, std::int64_t begin, std::int64_t end, T* c) {
  const detail::BlasTeam alone(1);
  const std::int64_t term_stride = gemm.a.is_transposed ? gemm.a.leading_stride : 1;
  detail::routine_for<T>(cblas_ssyrk, cblas_dsyrk)(
      CblasRowMajor, CblasLower, cblas_flag(gemm.a), gemm.m, static_cast<blasint>(end - begin), 1,
      a + begin * term_stride, gemm.a.leading_stride, 0, c, gemm.c_row_stride);
}

/// Each thread takes a band of rows, with an equal share of the triangle's area.
template <class T>
void gram_triangle_in_bands(const Gemm& gemm, const T* a, std::int64_t bands, T* c) {
  const auto first_row = [&](std::int64_t band) {
    return static_cast<blasint>(gemm.m *
                                std::sqrt(static_cast<double>(band) / static_cast<double>(bands)));
  };
  parallel_for(bands, [&](std::int64_t begin, std::int64_t end) {
    Gemm left = gemm;
    left.n = first_row(begin);
    left.m = first_row(end) - left.n;
    const T* const rows = a + gemm.a.offset(left.n, 0);
    T* const band = c + std::int64_t{left.n} * gemm.c_row_stride;
    left(rows, a, band);
    gram_triangle(left, rows, 0, gemm.k, band + left.n);
  });
}

/// Each thread sums a part of the terms, which suits few rows better.
template <class T>
void gram_triangle_in_parts(const Gemm& gemm, const T* a, std::int64_t parts, T* c) {
  const std::int64_t stride = gemm.c_row_stride, size = gemm.m * stride;
  const auto scratch = Buffer::allocate((parts - 1) * size * std::int64_t{sizeof(T)});
  const auto sums_of = [&](std::int64_t part) {
    return part == 0 ? c : static_cast<T*>(scratch->data()) + (part - 1) * size;
  };
  parallel_for(parts, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t part = begin; part < end; ++part) {
      gram_triangle(gemm, a, gemm.k * part / parts, gemm.k * (part + 1) / parts, sums_of(part));
    }
  });
  parallel_for(gemm.m, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      T* const total = c + row * stride;
      for (std::int64_t part = 1; part < parts; ++part) {
        std::transform(total, total + row + 1, sums_of(part) + row * stride, total, std::plus());
      }
    }
  });
}

template <class T>
HostFunction as_gram_matrix(const Matmul& matmul) {
  return [gemm = Gemm::of(matmul)](Context& /*context*/, void* const* buffers) {
    // Then the partial sums take at most half the memory of the operand.
    constexpr std::int64_t kMinTermsPerRow = 2;
    const auto* const a = static_cast<const T*>(buffers[0]);
    T* const c = static_cast<T*>(buffers[2]);
    const int threads = team_size();
    const detail::BlasMemory memory(threads);
    if (threads > 1 && gemm.k / threads >= kMinTermsPerRow * gemm.m) {
      gram_triangle_in_parts(gemm, a, threads, c);
    } else {
      gram_triangle_in_bands(gemm, a, threads, c);
    }
    mirror_lower_triangle(c, gemm.m, gemm.c_row_stride);
  };
}

}  // namespace

HostFunction prepare_gram_matrix(const Matmul& matmul) {
  return matmul.dtype == f64 ? as_gram_matrix<double>(matmul) : as_gram_matrix<float>(matmul);
}

}  // namespace weft::runtime
