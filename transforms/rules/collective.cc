// Rules for collectives. Under a `vmap` that binds one of its axes, a collective becomes ordinary
// operations on the batch axis, and collectives over the axes that are left (virtual_ranks.h).

#include <algorithm>
#include <string>
#include <utility>

#include "weft/core/ops/ops.h"
#include "weft/ir/uniform.h"
#include "weft/transforms/batching/equal_rows.h"
#include "weft/transforms/batching/virtual_ranks.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

using CollectivePrimitive = ir::PrimitiveWith<ir::Collective>;

/// The participants that hold the extreme value share its derivative equally.
std::vector<Dual> jvp_extreme(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [x, dx] = operands[0];
  const Array y = bind_one(op, {x});
  const ir::Op psum = ir::kPsum(op.as<ir::Collective>());
  const Array is_extreme = x == y;
  const Array ties = bind_one(psum, {is_extreme.astype(accumulator_dtype(x.dtype()))});
  const Array total = bind_one(psum, {in_accumulator(where(is_extreme, dx, 0))});
  return {{y, strict::convert(total / ties, x.dtype())}};
}

TransposeRule transposes_to(const CollectivePrimitive& other) {
  return [&other](const ir::Op& op, std::span<const Array> cotangents,
                  std::span<const LinearOperand> /*operands*/) {
    return bind_all(other(op.as<ir::Collective>()), cotangents);
  };
}

Arrays transpose_ppermute(const ir::Op& op, std::span<const Array> cotangents,
                          std::span<const LinearOperand> /*operands*/) {
  ir::Collective backwards = op.as<ir::Collective>();
  for (Dims& pair : backwards.groups) std::swap(pair[0], pair[1]);
  return bind_all(ir::kPpermute(std::move(backwards)), cotangents);
}

/// A cotangent is not the same on all participants just because its value is.
Arrays transpose_claim(const ir::Op& /*op*/, std::span<const Array> cotangents,
                       std::span<const LinearOperand> /*operands*/) {
  return joined(cotangents);
}

/// Computes a collective whose participants include the rows of the batch.
using Resolve = Batched (VirtualRanks::*)(const Array& rows) const;

/// Whether the operand, and the result, begin with an axis that has a row for each participant.
struct ParticipantAxis {
  bool in_operand = false, in_result = false;
};

BatchRule batch_collective(Resolve resolve, ParticipantAxis leading = {}) {
  return [resolve, leading](const ir::Op& op, std::span<const Batched> operands,
                            const BatchAxis& axis) {
    const auto& params = op.as<ir::Collective>();
    const Batched x{with_batch_axis(operands[0], axis.size), true};
    if (std::ranges::count(params.axes, axis.name) > 0) {
      return std::vector{(VirtualRanks(op, axis).*resolve)(x.value)};
    }
    // The whole batch travels as one array.
    const Array result = bind_one(op, {strict::move_axis(x.value, 0, leading.in_operand ? 1 : 0)});
    return one_mapped(strict::move_axis(result, leading.in_result ? 1 : 0, 0));
  };
}

std::vector<Batched> batch_axis_index(const ir::Op& op, std::span<const Batched> /*operands*/,
                                      const BatchAxis& axis) {
  return one_mapped(VirtualRanks(op, axis).numbers());
}

/// The rows stay as they are under a claim. equal_rows.h keeps track of it.
std::vector<Batched> batch_claim(const ir::Op& op, std::span<const Batched> operands,
                                 const BatchAxis& axis) {
  const auto& [x, mapped] = operands[0];
  if (op.as<ir::Collective>().axes[0] != axis.name) return batch_unchanged(op, operands, axis);
  if (op.is(ir::kAssumeUniform) || !mapped) return {operands[0]};
  return {{checked_first_row(x, axis), false}};
}

}  // namespace

void add_collective_rules(Rules& rules) {
  rules.jvp.add({
      {ir::kPsum, jvp_linear},
      {ir::kPmax, jvp_extreme},
      {ir::kPmin, jvp_extreme},
      {ir::kAllGather, jvp_linear},
      {ir::kPsumScatter, jvp_linear},
      {ir::kAllToAll, jvp_linear},
      {ir::kPpermute, jvp_linear},
      {ir::kAssumeUniform, jvp_linear},
      {ir::kExpectUniform, jvp_linear},
  });
  rules.transpose.add({
      {ir::kPsum, transposes_to(ir::kPsum)},
      {ir::kAllGather, transposes_to(ir::kPsumScatter)},
      {ir::kPsumScatter, transposes_to(ir::kAllGather)},
      {ir::kAllToAll, transposes_to(ir::kAllToAll)},
      {ir::kPpermute, transpose_ppermute},
      {ir::kAssumeUniform, transpose_claim},
      {ir::kExpectUniform, transpose_claim},
  });
  rules.batch.add({
      {ir::kPsum, batch_collective(&VirtualRanks::all_reduce)},
      {ir::kPmax, batch_collective(&VirtualRanks::all_reduce)},
      {ir::kPmin, batch_collective(&VirtualRanks::all_reduce)},
      {ir::kAllGather, batch_collective(&VirtualRanks::all_gather, {.in_result = true})},
      {ir::kPsumScatter, batch_collective(&VirtualRanks::psum_scatter, {.in_operand = true})},
      {ir::kAllToAll,
       batch_collective(&VirtualRanks::all_to_all, {.in_operand = true, .in_result = true})},
      {ir::kPpermute, batch_collective(&VirtualRanks::ppermute)},
      {ir::kAssumeUniform, batch_claim},
      {ir::kExpectUniform, batch_claim},
      {ir::kAxisIndex, batch_axis_index},
  });
}

}  // namespace weft::detail
