#include "weft/runtime/cpu/matmul.h"

#include <array>
#include <memory>
#include <optional>

#include "weft/base/blas_memory.h"
#include "weft/base/fail.h"
#include "weft/ir/dims.h"
#include "weft/runtime/cpu/blas.h"
#include "weft/runtime/cpu/gram.h"
#include "weft/runtime/cpu/onednn.h"
#include "weft/runtime/cpu/product_route.h"
#include "weft/runtime/cpu/sgemm.h"
#include "weft/runtime/cpu/sum_of_parts.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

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
                            std::int64_t columns, MatrixLayout layout) {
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

HostFunction on_onednn_matmul(const Matmul& matmul, const Gemm& gemm) {
  const auto plans = std::make_shared<PlanPerTeam<OnednnPrimitive>>(
      [matmul, gemm] { return OnednnPrimitive(describe(matmul, gemm)); });
  return [plans](Context& /*context*/, void* const* buffers) {
    plans->get()(
        {{DNNL_ARG_SRC, buffers[0]}, {DNNL_ARG_WEIGHTS, buffers[1]}, {DNNL_ARG_DST, buffers[2]}});
  };
}

/// An f32 product, with its whole sum left to one call of a library.
HostFunction in_one_call(const Matmul& matmul, bool accumulates) {
  const Gemm gemm = Gemm::of(matmul, accumulates);
  const ProductRoute route = route_for(matmul);
  if (route == ProductRoute::kOpenblas) return on_openblas<float>(matmul, gemm);
  const auto prepare_onednn = [&]() -> std::optional<HostFunction> {
    if (route == ProductRoute::kSgemm) return prepare_sgemm(gemm);
    if (route == ProductRoute::kSgemmInPanels) return prepare_sgemm_in_panels(gemm);
    if (!is_optimised(describe(matmul, gemm))) return std::nullopt;
    return on_onednn_matmul(matmul, gemm);
  };
  return on_onednn_while_it_lasts(prepare_onednn, on_openblas<float>(matmul, gemm));
}

// A library adds the k terms of each result one after the other, so a long f32 sum would drift. It
// is cut twice: 100,000 terms are 7 runs of up to 16,384, which are added in f64, and a run is 32
// parts of 512, which are added in f32. The route is chosen for a part.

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
  const bool is_gram = route_for(matmul) == ProductRoute::kGram;
  if (matmul.dtype == f64) {
    return is_gram ? prepare_gram_matrix(matmul) : on_openblas<double>(matmul, Gemm::of(matmul));
  }
  detail::invariant(matmul.dtype == f32, "the libraries multiply only f32 and f64");
  // OpenBLAS cuts the sums of a Gram matrix into parts by itself.
  return in_runs(matmul, is_gram ? prepare_gram_matrix : in_parts);
}

}  // namespace weft::runtime
