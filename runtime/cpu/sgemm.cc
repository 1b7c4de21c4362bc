#include "weft/runtime/cpu/sgemm.h"

#include <algorithm>
#include <atomic>

#include <dnnl.hpp>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

/// The floats in a cache line.
constexpr blasint kLineElements = 16;
/// A panel is a square of the right operand that fits a core's cache. Its rows are a cache line
/// longer than they need be, so that they fall into different sets.
constexpr blasint kPanelSide = 256, kPanelStride = kPanelSide + kLineElements;
constexpr std::int64_t kPanelElements = std::int64_t{kPanelSide} * kPanelStride;

struct Operands {
  const float *a, *b;
  float* c;
};

Operands operands_in(void* const* buffers) {
  return {static_cast<const float*>(buffers[0]), static_cast<const float*>(buffers[1]),
          static_cast<float*>(buffers[2])};
}

dnnl::status multiply(const Gemm& gemm, const Operands& at) {
  const detail::LibraryTeam team;
  return dnnl::sgemm(gemm.a.is_transposed ? 'T' : 'N', gemm.b.is_transposed ? 'T' : 'N', gemm.m,
                     gemm.n, gemm.k, 1, at.a, gemm.a.leading_stride, at.b, gemm.b.leading_stride,
                     gemm.accumulates ? 1 : 0, at.c, gemm.c_row_stride);
}

void check(dnnl::status status) {
  if (status == dnnl::status::out_of_memory) detail::fail("out of memory in a matrix product");
  detail::invariant(status == dnnl::status::success, "oneDNN takes the matrices");
}

/// Computes the result's columns from `begin` to `end`.
dnnl::status multiply_columns(const Gemm& gemm, const Operands& at, std::int64_t begin,
                              std::int64_t end, float* panel) {
  Gemm part = gemm;
  part.b.leading_stride = kPanelStride;
  for (std::int64_t column = begin; column < end; column += kPanelSide) {
    part.n = static_cast<blasint>(std::min<std::int64_t>(kPanelSide, end - column));
    for (std::int64_t term = 0; term < gemm.k; term += kPanelSide) {
      part.k = static_cast<blasint>(std::min<std::int64_t>(kPanelSide, gemm.k - term));
      part.accumulates = gemm.accumulates || term > 0;
      for (std::int64_t row = 0; row < part.k; ++row) {
        std::copy_n(at.b + (term + row) * gemm.b.leading_stride + column, part.n,
                    panel + row * kPanelStride);
      }
      const dnnl::status status = multiply(part, {at.a + term, panel, at.c + column});
      if (status != dnnl::status::success) return status;
    }
  }
  return dnnl::status::success;
}

}  // namespace

HostFunction prepare_sgemm(const Gemm& gemm) {
  return [gemm](Context& /*context*/, void* const* buffers) {
    check(multiply(gemm, operands_in(buffers)));
  };
}

// Each thread takes a share of the columns, and has a panel of its own.
HostFunction prepare_sgemm_in_panels(const Gemm& gemm) {
  return [gemm](Context& /*context*/, void* const* buffers) {
    const std::int64_t lines = ir::ceil_div(gemm.n, kLineElements);
    const std::int64_t shares = std::min<std::int64_t>(team_size(), lines);
    const auto first_column = [&](std::int64_t share) {
      return std::min<std::int64_t>(gemm.n, lines * share / shares * kLineElements);
    };
    const auto panels = Buffer::allocate(shares * kPanelElements * std::int64_t{sizeof(float)});
    std::atomic<dnnl::status> outcome = dnnl::status::success;
    parallel_for(shares, [&](std::int64_t begin, std::int64_t end) {
      const dnnl::status status =
          multiply_columns(gemm, operands_in(buffers), first_column(begin), first_column(end),
                           static_cast<float*>(panels->data()) + begin * kPanelElements);
      if (status != dnnl::status::success) outcome = status;
    });
    check(outcome);
  };
}

}  // namespace weft::runtime
