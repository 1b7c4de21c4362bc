#include "weft/transforms/make_ir.h"

#include <algorithm>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/trace/trace.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/staging/default_arguments.h"

namespace weft::detail {
namespace {

ir::Op holding(const Array& array) {
  if (!is_tracer(array)) return ir::kArray({{array.type(), host_data(unborrowed(array))}});
  return ir::kCaptured({array.dtype(), array.shape(), {"traced", std::make_shared<Array>(array)}});
}

bool holds(const ir::Program& program, const Array& tracer) {
  return std::ranges::any_of(program.equations(), [&](const ir::Equation& equation) {
    return equation.op.is(ir::kCaptured) &&
           Access::node(bind_one(equation.op, std::span<const Array>())) == Access::node(tracer);
  });
}

}  // namespace

ir::Program with_captures_held(const Traced& traced) {
  const auto& [program, captured] = traced;
  if (captured.empty()) return program;
  ir::Rewriter rewriter;
  rewriter.set_location(current_site().location);
  const ir::Vars held =
      each(captured, [&](const Array& array) { return rewriter.add(holding(array), {}); });
  const ir::Vars inputs = rewriter.add_inputs(from(program.input_types(), std::ssize(captured)));
  ir::Vars outputs = rewriter.call(program, joined(held, inputs));
  return std::move(rewriter).finish(std::move(outputs));
}

ir::Program program_of(const FlatFunction& f, std::span<const Array> leaves) {
  if (std::ranges::any_of(leaves, is_absent)) throw_empty_array(current_site().location);
  const UnboundAxesAllowed unbound_axes_allowed;
  // Where a default argument meets f64, the program converts that input, which `eval` then widens.
  const auto marked = [&](std::span<const Array> inputs) {
    const DefaultArguments arguments(inputs, default_flags(leaves), [&](std::size_t i) {
      return bind_one(ir::kConvert({double_of(inputs[i].dtype())}), {inputs[i]});
    });
    return f(arguments.arrays());
  };
  return with_captures_held(trace("make_ir", marked, types_of(leaves)));
}

ir::Program closed_program(const char* name, const FlatFunction& f, std::span<const ir::Type> types,
                           const std::optional<ir::Program>& source) {
  const UnboundAxesAllowed unbound_axes_allowed;
  const Traced traced = trace(name, f, types);
  for (const Array& array : traced.captured) {
    if (is_tracer(array) && !(source && holds(*source, array))) {
      fail("{} captures an array that is being traced: make that an operand", name);
    }
  }
  return with_captures_held(traced);
}

}  // namespace weft::detail
