#include "weft/lowering/fusion/teams.h"

#include <algorithm>

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {

std::optional<Teams> teams_of(const ir::Program& program, const ir::Equation& equation,
                              LoopSet rows) {
  if (equation.op.family() != ir::Family::kReduce) return std::nullopt;
  const Shape& shape = program.type(equation.inputs[0]).shape;
  const Dims& axes = equation.op.as<ir::Reduce>().axes;
  if (ir::product(ir::pick(shape, axes)) <= kMaxSerialTerms) return std::nullopt;
  return Teams{rows, ir::strides_of(shape)[axes.back()] > 1};
}

bool keeps_threads_busy(const ir::Program& program, const ir::Equation& reduction,
                        const Kernel& kernel, const Request& request) {
  const LoopSet rows = kernel.loops_in(request.at);
  // Inside another fold, the team is taken, and one thread has all the terms.
  const bool is_nested =
      kernel.ordered != 0 || std::ranges::any_of(request.loops, [](const LoopRun& run) {
        return run.pass != LoopRun::kOwnPass;
      });
  return is_nested ? !teams_of(program, reduction, rows) : has_enough_teams(kernel, rows);
}

std::vector<ir::Type> sort_scratch(const ir::Type& keys, const Target& target) {
  const Shape two_rows{2, keys.shape.back()};
  if (!target.has_teams()) return {{keys.dtype, two_rows}, {i32, two_rows}};
  if (keys.shape.back() <= kSortedRun) return {};
  return {keys, keys, {i32, keys.shape}};
}

}  // namespace weft::lowering
