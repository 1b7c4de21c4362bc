#include "weft/transforms/rules/loops.h"

#include <algorithm>
#include <optional>

#include "weft/ir/passes/hoist_invariants.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::detail {
namespace {

/// Invariants may hide in a jitted function that the body calls.
ir::Program with_own_calls_inlined(const ir::Program& program) {
  const auto is_call = [](const ir::Equation& equation) { return equation.op.is(ir::kCall); };
  if (std::ranges::none_of(program.equations(), is_call)) return program;
  const auto inline_call = [](ir::Rewriter& rewriter, const ir::Op& op,
                              const ir::Vars& inputs) -> std::optional<ir::Vars> {
    if (!op.is(ir::kCall)) return std::nullopt;
    return rewriter.call(with_own_calls_inlined(op.programs()[0]), inputs);
  };
  return ir::replace_own_equations(program, inline_call);
}

/// A number as data. A literal would become part of the program, to be compiled for each value.
Array as_data(const Array& array) {
  const ir::Scalar* number = literal_value(array);
  return number ? copy_from_host(array.type(), number->data()) : array;
}

}  // namespace

Traced with_invariants_computed(const ir::Program& body, std::span<const Array> constants) {
  const auto [before, step] =
      ir::hoist_all_invariants(with_own_calls_inlined(body), std::ssize(constants));
  return {step, eval(before, each(constants, as_data))};
}

}  // namespace weft::detail
