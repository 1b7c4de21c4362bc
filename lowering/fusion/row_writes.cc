#include "weft/lowering/fusion/row_writes.h"

#include "weft/ir/analysis/links.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// A row that fits in registers is not copied through memory in any case.
bool sets_one_large_row(const ir::Program& program, const ir::Equation& equation) {
  if (!equation.op.is(ir::kScatterSet)) return false;
  const auto& [axes, window, clamp] = equation.op.as<ir::Windows>();
  const ir::Type& row = program.type(equation.inputs[1]);
  return clamp && axes == Dims{0} && window[0] == 1 && row.shape == window &&
         row.bytes() > kMaxStackBuffer;
}

}  // namespace

RowWrites::RowWrites(const ir::Program& program) : is_written_(program.var_count()) {
  const ir::Links links(program);
  std::vector<bool> is_output(program.var_count());
  for (const ir::Var output : program.outputs()) is_output[output] = true;
  for (const ir::Equation& equation : program.equations()) {
    if (!sets_one_large_row(program, equation)) continue;
    const ir::Var array = equation.inputs[0], index = equation.inputs[2],
                  result = equation.outputs[0];
    const bool is_only_written = !links.producer[array] && links.uses[array] == 1 &&
                                 is_output[result] && links.uses[result] == 1;
    if (!is_only_written || links.producer[index]) continue;
    is_written_[result] = true;
    by_value_.emplace(links.unreshaped(equation.inputs[1]), &equation);
  }
}

std::vector<const ir::Equation*> RowWrites::of(ir::Var value) const {
  std::vector<const ir::Equation*> scatters;
  for (auto [write, end] = by_value_.equal_range(value); write != end; ++write)
    scatters.push_back(write->second);
  return scatters;
}

}  // namespace weft::lowering
