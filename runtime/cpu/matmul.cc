#include "weft/runtime/cpu/matmul.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <optional>

#include "weft/base/blas_memory.h"
#include "weft/base/fail.h"
#include "weft/ir/dims.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/blas.h"
#include "weft/runtime/cpu/onednn.h"
#include "weft/runtime/cpu/sgemm.h"
#include "weft/runtime/cpu/sum_of_parts.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

/// With fewer multiplications than this, starting oneDNN and its threads costs more than it gains.
constexpr std::int64_t kSmallProduct = 1 << 19;

/// The stride of an axis of extent 1 is arbitrary, but the libraries check it all the same.
BlasLayout layout_of(const MatrixStrides& strides, std::int64_t rows, std::int64_t columns) {
  const std::int64_t row = rows == 1 ? columns : strides.row;
  if ((columns == 1 || strides.column == 1) && row >= columns) return {false, blas_index(row)};
  const std::int64_t column = columns == 1 ? rows : strides.column;
  detail::invariant((rows == 1 || strides.row == 1) && column >= rows,
                    "a matrix is stored by rows or by columns, which do not overlap");
  return {true, blas_index(column)};
}

Gemm gemm_of(const Matmul& matmul, bool accumulates = false) {
  return {.m = blas_index(matmul.m),
          .n = blas_index(matmul.n),
          .k = blas_index(matmul.k),
          .a = layout_of(matmul.a, matmul.m, matmul.k),
          .b = layout_of(matmul.b, matmul.k, matmul.n),
          .c_row_stride = layout_of(matmul.c, matmul.m, matmul.n).leading_stride,
          .accumulates = accumulates};
}

template <class T>
HostFunction on_openblas(const Matmul& matmul, const Gemm& gemm) {
  return [matmul, gemm](Context& /*context*/, void* const* buffers) {
    const auto multiply = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        gemm(static_cast<const T*>(buffers[0]) + i * matmul.a.batch,
             static_cast<const T*>(buffers[1]) + i * matmul.b.batch,
             static_cast<T*>(buffers[2]) + i * matmul.c.batch);
      }
    };
    const detail::BlasMemory memory(matmul.batch > 1 ? team_size() : gemm.blocks());
    // Each product is split over the team, unless this loop is.
    if (matmul.batch >= team_size()) {
      parallel_for(matmul.batch, multiply);
    } else {
      multiply(0, matmul.batch);
    }
  };
}

dnnl::memory::desc describe(std::int64_t batch, std::int64_t batch_stride, std::int64_t rows,
                            std::int64_t columns, BlasLayout layout) {
  const std::int64_t leading = layout.leading_stride;
  if (batch == 1 || batch_stride == 0) {
    batch = 1;  // oneDNN broadcasts it.
    batch_stride = leading * (layout.is_transposed ? columns : rows);
  }
  return {{batch, rows, columns},
          dnnl::memory::data_type::f32,
          {batch_stride, layout.is_transposed ? 1 : leading, layout.is_transposed ? leading : 1},
          /*allow_empty=*/true};
}

/// Empty if oneDNN cannot take the strides.
dnnl::matmul::primitive_desc describe(const Matmul& matmul, const Gemm& gemm) {
  const auto a = describe(matmul.batch, matmul.a.batch, matmul.m, matmul.k, gemm.a);
  const auto b = describe(matmul.batch, matmul.b.batch, matmul.k, matmul.n, gemm.b);
  const auto c =
      describe(matmul.batch, matmul.c.batch, matmul.m, matmul.n, {false, gemm.c_row_stride});
  if (!a || !b || !c) return {};
  dnnl::primitive_attr attributes = onednn_attributes();
  if (gemm.accumulates) {
    dnnl::post_ops add_to_result;
    add_to_result.append_sum();
    attributes.set_post_ops(add_to_result);
  }
  const detail::LibraryTeam team;
  return {onednn_engine(), a, b, c, attributes, /*allow_empty=*/true};
}

HostFunction on_onednn(const Matmul& matmul, const Gemm& gemm) {
  const auto plans = std::make_shared<PlanPerTeam<OnednnPrimitive>>(
      [matmul, gemm] { return OnednnPrimitive(describe(matmul, gemm)); });
  return [plans](Context& /*context*/, void* const* buffers) {
    plans->get()(
        {{DNNL_ARG_SRC, buffers[0]}, {DNNL_ARG_WEIGHTS, buffers[1]}, {DNNL_ARG_DST, buffers[2]}});
  };
}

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

/// Writes the lower triangle of a a', of which it takes only the terms from `begin` to `end`.
template <class T>
void gram_triangle(const Gemm& gemm, const T* a, std::int64_t begin, std::int64_t end, T* c) {
  const detail::BlasTeam alone(1);
  const std::int64_t term_stride = gemm.a.is_transposed ? gemm.a.leading_stride : 1;
  const auto call = [&](auto syrk) {
    syrk(CblasRowMajor, CblasLower, gemm.a.flag(), gemm.m, static_cast<blasint>(end - begin), 1,
         a + begin * term_stride, gemm.a.leading_stride, 0, c, gemm.c_row_stride);
  };
  if constexpr (std::is_same_v<T, float>) {
    call(cblas_ssyrk);
  } else {
    call(cblas_dsyrk);
  }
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

/// a a' is symmetric, so one triangle is computed and then mirrored.
template <class T>
HostFunction as_gram_matrix(const Matmul& matmul) {
  return [gemm = gemm_of(matmul)](Context& /*context*/, void* const* buffers) {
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

/// An f32 product on whichever library is faster.
HostFunction in_one_call(const Matmul& matmul, bool accumulates) {
  const Gemm gemm = gemm_of(matmul, accumulates);
  if (matmul.batch * matmul.m * matmul.n * matmul.k < kSmallProduct) {
    return on_openblas<float>(matmul, gemm);
  }
  const auto prepare_onednn = [&]() -> std::optional<HostFunction> {
    if (matmul.batch == 1) {
      if (std::optional<HostFunction> sgemm = prepare_sgemm(gemm)) return sgemm;
    }
    if (!is_optimised(describe(matmul, gemm))) return std::nullopt;
    return on_onednn(matmul, gemm);
  };
  return on_onednn_while_it_lasts(prepare_onednn, on_openblas<float>(matmul, gemm));
}

/// The product of only `count` of the terms.
Matmul shortened(Matmul matmul, std::int64_t count) {
  matmul.k = count;
  return matmul;
}

/// The buffers of an f32 product that begins at one of the terms.
std::array<void*, 3> from_term(const Matmul& matmul, void* const* buffers, std::int64_t term,
                               void* result) {
  return {static_cast<float*>(buffers[0]) + term * matmul.a.column,
          static_cast<float*>(buffers[1]) + term * matmul.b.row, result};
}

/// A library sums each part from zero, and then adds it to the result, which costs next to nothing.
HostFunction in_parts(const Matmul& matmul) {
  if (matmul.k <= kMaxLibraryTerms) return in_one_call(matmul, /*accumulates=*/false);
  const std::int64_t first_terms = (matmul.k - 1) % kPartTerms + 1;
  return [=, first = in_one_call(shortened(matmul, first_terms), /*accumulates=*/false),
          next = in_one_call(shortened(matmul, kPartTerms), /*accumulates=*/true)](
             Context& context, void* const* buffers) {
    first(context, buffers);
    for (std::int64_t term = first_terms; term < matmul.k; term += kPartTerms) {
      next(context, from_term(matmul, buffers, term, buffers[2]).data());
    }
  };
}

/// The sum of very many parts would drift in turn, so runs of them are added in f64.
HostFunction in_runs(const Matmul& matmul, HostFunction (*prepare_run)(const Matmul&)) {
  constexpr std::int64_t kRunTerms = 32 * kPartTerms;
  if (matmul.k <= kRunTerms) return prepare_run(matmul);
  const std::int64_t runs = ir::ceil_div(matmul.k, kRunTerms);
  return [=, whole = prepare_run(shortened(matmul, kRunTerms)),
          last = prepare_run(shortened(matmul, matmul.k - (runs - 1) * kRunTerms))](
             Context& context, void* const* buffers) {
    const auto multiply = [&](std::int64_t run, float* result) {
      (run + 1 < runs ? whole : last)(context,
                                      from_term(matmul, buffers, run * kRunTerms, result).data());
    };
    sum_in_turn({runs, matmul.batch * matmul.m * matmul.n}, multiply,
                static_cast<float*>(buffers[2]));
  };
}

}  // namespace

HostFunction prepare_matmul(const Matmul& matmul) {
  if (matmul.dtype == f64) return on_openblas<double>(matmul, gemm_of(matmul));
  detail::invariant(matmul.dtype == f32, "the libraries multiply only f32 and f64");
  return in_runs(matmul, in_parts);
}

HostFunction prepare_matmul_with_itself(const Matmul& matmul) {
  // With less, the blocks on the diagonal and the mirroring eat up the gain.
  constexpr std::int64_t kMinRows = 128, kMinTerms = 256;
  const bool is_gram = matmul.batch == 1 && matmul.m == matmul.n &&
                       matmul.a.row == matmul.b.column && matmul.a.column == matmul.b.row;
  if (!is_gram || matmul.m < kMinRows || matmul.k < kMinTerms) return prepare_matmul(matmul);
  if (matmul.dtype == f64) return as_gram_matrix<double>(matmul);
  // OpenBLAS cuts the sums of a product of this size into parts by itself.
  return in_runs(matmul, as_gram_matrix<float>);
}

}  // namespace weft::runtime
