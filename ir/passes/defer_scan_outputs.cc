#include "weft/ir/passes/defer_scan_outputs.h"

#include "weft/ir/analysis/cost.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

bool is_costly_function_of_a_few(const Rewriter& body, const Equation& equation) {
  return equation.op.family() == Family::kElementwise && equation.inputs.size() == 1 &&
         elementwise_cost(equation.op.primitive()) > kMaxRecomputedCost &&
         body.type(equation.inputs[0]).size() <= kMaxDeferredRow;
}

/// By variable of the body: whether the loop needs it for anything but its ys.
std::vector<bool> find_needed(const Program& body, std::int64_t carries) {
  std::vector<bool> is_needed(body.var_count());
  for (const Var carry : body.outputs().first(carries)) is_needed[carry] = true;
  for (const Equation& equation : body.equations()) {
    for (const Var input : equation.inputs) is_needed[input] = true;
  }
  return is_needed;
}

std::optional<Vars> defer_outputs(Rewriter& rewriter, const Op& op, const Vars& inputs) {
  if (!op.is(kScan)) return std::nullopt;
  const Program& old_body = op.programs()[0];
  const std::vector<bool> is_needed = find_needed(old_body, op.as<Scan>().carries);
  Rewriter body;
  Vars outputs = body.call(old_body, body.add_inputs(old_body.input_types()));

  std::vector<std::pair<std::size_t, Equation>> deferred;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Equation* producer = body.producer(outputs[i]);
    if (is_needed[old_body.outputs()[i]] || producer == nullptr ||
        !is_costly_function_of_a_few(body, *producer)) {
      continue;
    }
    deferred.emplace_back(i, *producer);
    outputs[i] = producer->inputs[0];
  }
  if (deferred.empty()) return std::nullopt;

  Vars results = rewriter.add_all(op.with_programs({std::move(body).finish(outputs)}), inputs);
  for (const auto& [i, equation] : deferred) {
    rewriter.set_location(equation.location);
    results[i] = rewriter.add(equation.op, {results[i]});
  }
  return results;
}

}  // namespace

Program defer_scan_outputs(const Program& program) {
  return replace_nesting_equations(program, defer_outputs);
}

}  // namespace weft::ir
