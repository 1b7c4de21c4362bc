#include "weft/library/sparse/constants.h"

#include <algorithm>

#include "weft/base/lists.h"
#include "weft/core/trace/constant_value.h"
#include "weft/core/trace/level.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/primitives.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/rules/prepare_loops.h"

namespace weft::sparse {

using namespace detail;

namespace {

using Equations = std::vector<const ir::Equation*>;

/// What a variable is computed from. Each holds more than the one before.
enum class Origin : std::uint8_t { kExactConstants, kRoundedConstants, kArguments };

Origin origin_of_results(const ir::Equation& equation, const ir::Program& program,
                         const std::vector<Origin>& origins) {
  if (!can_run_alone(equation.op)) return Origin::kArguments;
  Origin origin = is_exact(equation, program) ? Origin::kExactConstants : Origin::kRoundedConstants;
  for (const ir::Var var : equation.inputs) origin = std::max(origin, origins[var]);
  return origin;
}

}  // namespace

bool is_exact(const ir::Equation& equation, const ir::Program& program) {
  const ir::Op& op = equation.op;
  if (!op.programs().empty() || op.family() == ir::Family::kCollective) return false;
  const auto has_floats = [&](ir::Var var) {
    return program.type(var).dtype != bool_ && !is_integer(program.type(var).dtype);
  };
  return op.family() == ir::Family::kShape || op.is(ir::kGather) || op.is(ir::kSelect) ||
         op.is(ir::kConvert) || op.is(ir::kStopGradient) || op.is(ir::kArray) ||
         std::ranges::none_of(equation.outputs, has_floats);
}

Traced with_constants_computed(const Traced& function) {
  const ir::Program program = ir::eliminate_dead_code(with_jit_inlined(function.program));
  const Arrays captured =
      each(function.captured, [](const Array& x) { return constant_value(x).value_or(x); });
  const Mask is_known = inverted(each(captured, is_tracer));
  const std::vector<ir::Var> known = flagged(program.inputs(), is_known);

  std::vector<Origin> origins(program.var_count(), Origin::kArguments);
  for (const ir::Var var : known) origins[var] = Origin::kExactConstants;
  Equations now, later;
  std::vector<ir::Var> rounded;
  for (const ir::Equation& equation : program.equations()) {
    const Origin origin = origin_of_results(equation, program, origins);
    for (const ir::Var var : equation.outputs) origins[var] = origin;
    if (origin != Origin::kArguments) now.push_back(&equation);
    if (origin != Origin::kRoundedConstants) later.push_back(&equation);
  }

  Mask is_read(program.var_count());
  const auto read = [&](ir::Var var) {
    if (origins[var] == Origin::kRoundedConstants && !is_read[var]) rounded.push_back(var);
    is_read[var] = true;
  };
  for (const ir::Equation* equation : later) std::ranges::for_each(equation->inputs, read);
  std::ranges::for_each(program.outputs(), read);

  const ir::Program constants = ir::eliminate_dead_code(ir::extract(program, now, known, rounded));
  const Arrays values = Level().run([&] { return eval(constants, flagged(captured, is_known)); });
  return {ir::extract(program, later, joined(rounded, program.inputs()), program.outputs()),
          joined(values, captured)};
}

}  // namespace weft::sparse
