#include "weft/lowering/plan/calls.h"

#include "weft/base/fail.h"
#include "weft/ir/primitives.h"

namespace weft::lowering {
namespace {

/// What `axis_index` gives on each rank.
runtime::RankLookup positions_by_rank(const ir::Collective& collective) {
  std::vector<std::int32_t> positions(collective.groups.size() * collective.size);
  for (const Dims& group : collective.groups) {
    for (int i = 0; i < group.size(); ++i) positions[group[i]] = i;
  }
  return {positions};
}

}  // namespace

runtime::Call call_for(const ir::Program& program, const ir::Equation& equation) {
  const ir::Op& op = equation.op;
  const std::vector<ir::Type> operands = program.types(equation.inputs);
  switch (op.family()) {
    case ir::Family::kDot: {
      const ir::DotRoles roles(op.as<ir::Dot>(), operands[0].shape, operands[1].shape);
      runtime::Matmul matmul = runtime::as_matmul(roles, operands[0].dtype).value();
      matmul.is_with_itself = equation.inputs[0] == equation.inputs[1];
      matmul.is_wide = program.type(equation.outputs[0]).dtype != matmul.dtype;
      return matmul;
    }
    case ir::Family::kWindow:
      return runtime::Convolution{op, operands[0].dtype};
    case ir::Family::kCollective:
      detail::invariant(op.is(ir::kAxisIndex), "other collectives are placed in groups");
      return positions_by_rank(op.as<ir::Collective>());
    default:
      detail::invariant(op.family() == ir::Family::kHost, "a primitive has no way to be compiled");
      return runtime::HostOperation{op, operands, program.types(equation.outputs)};
  }
}

}  // namespace weft::lowering
