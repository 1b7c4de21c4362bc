#include "weft/ir/passes/update_stacks.h"

#include <algorithm>

#include "weft/base/lists.h"
#include "weft/ir/analysis/links.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::ir {
namespace {

using detail::from, detail::joined;

/// An input and an output of the body, by position, and the scatters that lead from one to the
/// other.
struct Chain {
  std::int64_t x, y;
  std::vector<const Equation*> updates;
};

// A row that something else reads would have to outlive its update, and so would the whole stack.
std::optional<Chain> find_chain(const Program& body, const Scan& scan) {
  const Links links(body);
  const auto is_small_update = [&](const Equation* update) {
    return update && update->op.is(kScatterSet) && links.uses[update->inputs[0]] == 1 &&
           is_small_part(body.type(update->inputs[1]), body.type(update->inputs[0]));
  };
  for (std::int64_t y = scan.carries; y < std::ssize(body.outputs()); ++y) {
    Var row = body.outputs()[y];
    if (body.type(row).size() < kMinRowUpdatedInStack) continue;
    std::vector<const Equation*> updates;
    for (; is_small_update(links.producer[row]); row = links.producer[row]->inputs[0])
      updates.push_back(links.producer[row]);
    const std::int64_t x = std::ranges::find(body.inputs(), row) - body.inputs().begin();
    if (!updates.empty() && x >= scan.constants + scan.carries && x < std::ssize(body.inputs()))
      return Chain{x, y, std::move(updates)};
  }
  return std::nullopt;
}

Var update_stack(Rewriter& rewriter, const Op& scatter, Var stack, Var step, const Vars& inputs) {
  Windows windows = scatter.as<Windows>();
  const Shape shape = rewriter.type(inputs[1]).shape;
  const Var update =
      rewriter.reshape(inputs[1], inserted(shape, shape.size() - windows.window.size(), 1));
  windows.axes = join(0, behind_new_axis(windows.axes));
  windows.window = inserted(windows.window, 0, 1);
  return rewriter.add(kScatterSet(windows), joined(Vars{stack, update, step}, from(inputs, 2)));
}

/// The stack is the last carry, and the step's number takes the row's place among the xs.
Program body_with_stack(const Program& body, const Scan& scan, const Chain& chain,
                        const Type& stack_type) {
  Rewriter rewriter;
  Vars renamed(body.var_count());
  Var stack = 0;
  for (std::int64_t i = 0; i < std::ssize(body.inputs()); ++i) {
    if (i == scan.constants + scan.carries) stack = rewriter.add_input(stack_type);
    renamed[body.inputs()[i]] =
        rewriter.add_input(i == chain.x ? Type{i64, {}} : body.type(body.inputs()[i]));
  }
  const Var step = renamed[body.inputs()[chain.x]];
  for (const Equation& equation : body.equations()) {
    rewriter.set_location(equation.location);
    const Vars inputs = detail::picked(renamed, equation.inputs);
    if (std::ranges::count(chain.updates, &equation) > 0) {
      stack = update_stack(rewriter, equation.op, stack, step, inputs);
      renamed[equation.outputs[0]] = rewriter.read_row(stack, step);
      continue;
    }
    const Vars results = rewriter.add_all(equation.op, inputs);
    for (std::size_t i = 0; i < results.size(); ++i) renamed[equation.outputs[i]] = results[i];
  }
  Vars outputs = detail::picked(renamed, body.outputs());
  outputs.erase(outputs.begin() + chain.y);
  outputs.insert(outputs.begin() + scan.carries, stack);
  return std::move(rewriter).finish(outputs);
}

std::optional<Vars> carry_stacks(Rewriter& rewriter, const Op& op, const Vars& inputs) {
  if (!op.is(kScan) || op.as<Scan>().length == 0) return std::nullopt;
  Scan scan = op.as<Scan>();
  const std::optional<Chain> chain = find_chain(op.programs()[0], scan);
  if (!chain) return std::nullopt;
  const Var stack = inputs[chain->x];
  const Program body = body_with_stack(op.programs()[0], scan, *chain, rewriter.type(stack));
  Vars operands = inputs;
  operands[chain->x] = rewriter.add(kIota({i64, {scan.length}, 0}), {});
  operands.insert(operands.begin() + scan.constants + scan.carries, stack);
  const std::int64_t place = scan.carries++;

  const Op loop = kScan(scan).with_programs({body});
  std::optional<Vars> outputs = carry_stacks(rewriter, loop, operands);
  if (!outputs) outputs = rewriter.add_all(loop, operands);
  std::rotate(outputs->begin() + place, outputs->begin() + place + 1,
              outputs->begin() + chain->y + 1);
  return outputs;
}

}  // namespace

Program update_stacks(const Program& program) {
  return replace_nesting_equations(program, carry_stacks);
}

}  // namespace weft::ir
