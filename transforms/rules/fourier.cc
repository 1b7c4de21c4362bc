// Rules for Fourier transforms. They are linear, and transpose into each other.

#include "weft/ir/fourier.h"

#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

using Cotangents = std::span<const Array>;
using Operands = std::span<const LinearOperand>;

/// `jvp_linear`, for an op with several results.
std::vector<Dual> jvp_fourier(const ir::Op& op, std::span<const Dual> operands) {
  const Arrays values = bind_all(op, primals_of(operands));
  const Arrays tangents = bind_all(
      op, each(operands, [](const Dual& x) { return or_zeros(x.tangent, x.primal.type()); }));
  std::vector<Dual> results;
  for (std::size_t i = 0; i < values.size(); ++i) results.push_back({values[i], tangents[i]});
  return results;
}

/// The cotangents of a real and an imaginary part, of which one may be absent.
std::pair<Array, Array> both_parts(Cotangents cotangents) {
  const ir::Type type = cotangents[is_absent(cotangents[0]) ? 1 : 0].type();
  return {or_zeros(cotangents[0], type), or_zeros(cotangents[1], type)};
}

Arrays for_linear_operands(Arrays cotangents, Operands operands) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].is_linear()) cotangents[i] = Array();
  }
  return cotangents;
}

/// `factor` for the coefficients that stand for their conjugates too, and 1 for the others.
Array weights_of_pairs(const ir::Fourier& params, const Array& coefficients, double factor) {
  const auto axis = static_cast<int>(params.axis);
  const Array k = positions_along(axis, coefficients.ndim(), coefficients.shape(axis), i64);
  return where(k == 0 || 2 * k == params.length, 1, scalar_of(factor, coefficients.dtype()));
}

/// As a real matrix, its transpose is the transform with the other sign.
Arrays transpose_fft(const ir::Op& op, Cotangents cotangents, Operands operands) {
  const auto [re, im] = both_parts(cotangents);
  const Arrays swapped = bind_all(op, Arrays{im, re});
  return for_linear_operands({swapped[1], swapped[0]}, operands);
}

Arrays transpose_rfft(const ir::Op& op, Cotangents cotangents, Operands /*operands*/) {
  const auto& params = op.as<ir::Fourier>();
  const auto [re, im] = both_parts(cotangents);
  const Array weights = weights_of_pairs(params, re, 0.5);
  return bind_all(ir::kIrfft(params), Arrays{re * weights, im * weights});
}

Arrays transpose_irfft(const ir::Op& op, Cotangents cotangents, Operands operands) {
  const auto& params = op.as<ir::Fourier>();
  const Arrays parts = bind_all(ir::kRfft(params), cotangents);
  const Array weights = weights_of_pairs(params, parts[0], 2);
  return for_linear_operands({parts[0] * weights, where(weights == 1, 0, parts[1] * 2)}, operands);
}

std::vector<Batched> batch_fourier(const ir::Op& op, std::span<const Batched> operands,
                                   const BatchAxis& batch) {
  const auto [axis, length] = op.as<ir::Fourier>();
  const Arrays values =
      each(operands, [&](const Batched& x) { return with_batch_axis(x, batch.size); });
  return each(bind_all(op.with(ir::Fourier{axis + 1, length}), values),
              [](const Array& result) { return Batched{result, true}; });
}

}  // namespace

void add_fourier_rules(Rules& rules) {
  for (const auto* transform : {&ir::kFft, &ir::kRfft, &ir::kIrfft}) {
    rules.jvp.add(*transform, jvp_fourier);
    rules.batch.add(*transform, batch_fourier);
  }
  rules.transpose.add(
      {{ir::kFft, transpose_fft}, {ir::kRfft, transpose_rfft}, {ir::kIrfft, transpose_irfft}});
}

}  // namespace weft::detail
