#include "weft/lowering/emit/host_calls.h"

#include "weft/ir/evaluate.h"
#include "weft/ir/fail.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/passes.h"
#include "weft/runtime/cpu/collectives.h"
#include "weft/runtime/cpu/conv.h"
#include "weft/runtime/cpu/matmul.h"

namespace weft::lowering {
namespace {

runtime::HostFunction prepare_axis_index(const ir::Collective& collective) {
  return
      [positions = positions_by_rank(collective)](runtime::Context& context, void* const* buffers) {
        *static_cast<std::int32_t*>(buffers[0]) = positions[context.rank];
      };
}

/// A primitive of the host family brings its own implementation.
runtime::HostFunction prepare_own_rule(const ir::Equation& equation,
                                       std::span<const ir::Type> all) {
  std::vector<ir::Type> types;
  for (const ir::Var input : equation.inputs) types.push_back(all[input]);
  for (const ir::Var output : equation.outputs) types.push_back(all[output]);
  return [op = equation.op, types, operands = equation.inputs.size()](runtime::Context& /*context*/,
                                                                      void* const* buffers) {
    std::vector<ir::View> views;
    views.reserve(types.size());
    for (std::size_t i = 0; i < types.size(); ++i) views.push_back({types[i], buffers[i]});
    ir::evaluate(op, std::span(views).first(operands), std::span(views).subspan(operands));
  };
}

runtime::HostFunction prepare(const ir::Equation& equation, std::span<const ir::Type> types) {
  const ir::Op& op = equation.op;
  const auto operand = [&](int i) -> const ir::Type& { return types[equation.inputs[i]]; };
  switch (op.family()) {
    case ir::Family::kDot: {
      const runtime::Matmul matmul = as_matmul(op, operand(0), operand(1)).value();
      return equation.inputs[0] == equation.inputs[1] ? runtime::prepare_matmul_with_itself(matmul)
                                                      : runtime::prepare_matmul(matmul);
    }
    case ir::Family::kWindow:
      return runtime::prepare_conv(op, operand(0).dtype);
    case ir::Family::kCollective:
      if (op.is(ir::kAxisIndex)) return prepare_axis_index(op.as<ir::Collective>());
      return runtime::prepare_collective(op, operand(0));
    default:
      detail::invariant(op.family() == ir::Family::kHost, "a primitive has no way to be compiled");
      return prepare_own_rule(equation, types);
  }
}

}  // namespace

std::vector<std::int32_t> positions_by_rank(const ir::Collective& collective) {
  std::vector<std::int32_t> positions(collective.groups.size() * collective.size);
  for (const Dims& group : collective.groups) {
    for (int i = 0; i < group.size(); ++i) positions[group[i]] = i;
  }
  return positions;
}

runtime::HostCall prepare_host_call(const ir::Equation& equation, std::span<const ir::Type> types) {
  const detail::SiteScope site(detail::site_of(equation));
  return {prepare(equation, types), detail::site_of(equation)};
}

}  // namespace weft::lowering
