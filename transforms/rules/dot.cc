// Rules for `dot`. Its labels treat the two operands and the result alike, so transposing exchanges
// two lists and batching adds one label.

#include <algorithm>

#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

Arrays transpose_dot(const ir::Op& op, std::span<const Array> cotangents,
                     std::span<const LinearOperand> x) {
  const auto& [lhs, rhs, result] = op.as<ir::Dot>();
  if (x[0].is_linear()) {
    return {strict::dot(cotangents[0], fixed_operand(op, x[1]), {result, rhs, lhs}), Array()};
  }
  return {Array(), strict::dot(x[0].value, cotangents[0], {lhs, result, rhs})};
}

std::vector<Batched> batch_dot(const ir::Op& op, std::span<const Batched> x,
                               const BatchAxis& /*axis*/) {
  const auto& [lhs, rhs, result] = op.as<ir::Dot>();
  std::int64_t unused = 0;
  for (const std::int64_t label : ir::join(lhs, rhs)) unused = std::max(unused, label + 1);
  const auto batched = [&](const Dims& labels, bool mapped) {
    return mapped ? ir::inserted(labels, 0, unused) : labels;
  };
  return one_mapped(
      strict::dot(x[0].value, x[1].value,
                  {batched(lhs, x[0].mapped), batched(rhs, x[1].mapped), batched(result, true)}));
}

}  // namespace

void add_dot_rules(Rules& rules) {
  rules.jvp.add(ir::kDot, jvp_bilinear);
  rules.transpose.add(ir::kDot, transpose_dot);
  rules.batch.add(ir::kDot, batch_dot);
}

}  // namespace weft::detail
