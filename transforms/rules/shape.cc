// Rules for the primitives that move elements. All of them are linear.

#include <cstdlib>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

using Cotangents = std::span<const Array>;
using Operands = std::span<const LinearOperand>;

/// True where `pad` puts padding around an array of this shape.
Array is_padding(const Shape& shape, const ir::Pad& pad) {
  return strict::pad(zeros_of({bool_, shape}), scalar_of(true, bool_), pad);
}

// Transposition.

Arrays transpose_reshape(const ir::Op& /*op*/, Cotangents cotangents, Operands x) {
  return {strict::reshape(cotangents[0], x[0].type.shape)};
}

Arrays transpose_broadcast(const ir::Op& /*op*/, Cotangents cotangents, Operands x) {
  return {unbroadcast(cotangents[0], x[0].type.shape)};
}

Arrays transpose_transpose(const ir::Op& op, Cotangents cotangents, Operands /*x*/) {
  return {strict::transpose(cotangents[0],
                            ir::inverse_permutation(op.as<ir::Transpose>().permutation))};
}

Arrays transpose_slice(const ir::Op& op, Cotangents cotangents, Operands x) {
  if (cotangents[0].size() == 0) return {Array()};
  const auto& slice = op.as<ir::Slice>();
  Dims backwards;
  ir::Pad pad;
  for (int axis = 0; axis < slice.shape.size(); ++axis) {
    const std::int64_t step = slice.shape[axis] == 1 ? 1 : slice.step[axis];
    const std::int64_t span = std::abs(step) * (slice.shape[axis] - 1);
    const std::int64_t lowest = step < 0 ? slice.start[axis] - span : slice.start[axis];
    if (step < 0) backwards.push_back(axis);
    pad.low.push_back(lowest);
    pad.high.push_back(x[0].type.shape[axis] - 1 - lowest - span);
    pad.interior.push_back(std::abs(step) - 1);
  }
  return {strict::pad(strict::reverse(cotangents[0], backwards), scalar_of(0, x[0].type.dtype),
                      std::move(pad))};
}

Arrays transpose_pad(const ir::Op& op, Cotangents cotangents, Operands x) {
  const auto& pad = op.as<ir::Pad>();
  const Array& cotangent = cotangents[0];
  const ir::Type& type = x[0].type;
  Arrays results(2);
  if (x[0].is_linear() && type.size() != 0) {
    const Dims step = ir::padded_steps(type.shape, pad.interior);
    results[0] = strict::slice(cotangent, {pad.low, step, type.shape});
  }
  if (x[1].is_linear()) {
    results[1] = unbroadcast(
        strict::select(is_padding(type.shape, pad), cotangent, scalar_of(0, type.dtype)), {});
  }
  return results;
}

Arrays transpose_concatenate(const ir::Op& op, Cotangents cotangents, Operands parts) {
  const int axis = static_cast<int>(op.as<ir::Concatenate>().axis);
  Arrays results;
  std::int64_t start = 0;
  for (const LinearOperand& part : parts) {
    const std::int64_t extent = part.type.shape[axis];
    const bool has_cotangent = part.is_linear() && extent != 0;
    results.push_back(has_cotangent ? strict::slice_axis(cotangents[0], axis, start, extent)
                                    : Array());
    start += extent;
  }
  return results;
}

// Batching.

using Rows = std::span<const Batched>;

Dims with_first(std::int64_t first, const Dims& rest) { return ir::inserted(rest, 0, first); }

std::vector<Batched> batch_reshape(const ir::Op& op, Rows x, const BatchAxis& axis) {
  return one_mapped(strict::reshape(x[0].value, with_first(axis.size, op.as<ir::Reshape>().shape)));
}

std::vector<Batched> batch_broadcast(const ir::Op& op, Rows x, const BatchAxis& axis) {
  const Shape& shape = op.as<ir::Reshape>().shape;
  return one_mapped(strict::broadcast(aligned(x[0], shape.size()), with_first(axis.size, shape)));
}

std::vector<Batched> batch_transpose(const ir::Op& op, Rows x, const BatchAxis& /*axis*/) {
  const Dims& permutation = op.as<ir::Transpose>().permutation;
  return one_mapped(strict::transpose(x[0].value, with_first(0, ir::behind_new_axis(permutation))));
}

std::vector<Batched> batch_slice(const ir::Op& op, Rows x, const BatchAxis& axis) {
  const auto& [start, step, shape] = op.as<ir::Slice>();
  return one_mapped(strict::slice(
      x[0].value, {with_first(0, start), with_first(1, step), with_first(axis.size, shape)}));
}

std::vector<Batched> batch_pad(const ir::Op& op, Rows x, const BatchAxis& /*axis*/) {
  const auto& pad = op.as<ir::Pad>();
  const ir::Pad pad_of_rows{with_first(0, pad.low), with_first(0, pad.high),
                            with_first(0, pad.interior)};
  if (!x[1].mapped) return one_mapped(strict::pad(x[0].value, x[1].value, pad_of_rows));

  // The primitive takes one scalar, so each row's own is selected afterwards.
  const ir::Type row = row_type(x[0]);
  const Array padded =
      strict::pad(x[0].value, scalar_of(0, row.dtype), x[0].mapped ? pad_of_rows : pad);
  return one_mapped(strict::select(is_padding(row.shape, pad), aligned(x[1], row.rank()), padded));
}

std::vector<Batched> batch_concatenate(const ir::Op& op, Rows parts, const BatchAxis& axis) {
  Arrays values;
  values.reserve(parts.size());
  for (const Batched& part : parts) values.push_back(with_batch_axis(part, axis.size));
  return one_mapped(bind_one(ir::kConcatenate({op.as<ir::Concatenate>().axis + 1}), values));
}

}  // namespace

void add_shape_rules(Rules& rules) {
  rules.jvp.add({
      {ir::kReshape, jvp_linear},
      {ir::kBroadcast, jvp_linear},
      {ir::kTranspose, jvp_linear},
      {ir::kSlice, jvp_linear},
      {ir::kPad, jvp_linear},
      {ir::kConcatenate, jvp_linear},
  });
  rules.transpose.add({
      {ir::kReshape, transpose_reshape},
      {ir::kBroadcast, transpose_broadcast},
      {ir::kTranspose, transpose_transpose},
      {ir::kSlice, transpose_slice},
      {ir::kPad, transpose_pad},
      {ir::kConcatenate, transpose_concatenate},
  });
  rules.batch.add({
      {ir::kReshape, batch_reshape},
      {ir::kBroadcast, batch_broadcast},
      {ir::kTranspose, batch_transpose},
      {ir::kSlice, batch_slice},
      {ir::kPad, batch_pad},
      {ir::kConcatenate, batch_concatenate},
  });
}

}  // namespace weft::detail
