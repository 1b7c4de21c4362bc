// scan(constants, carry, xs) becomes scan(constants + xs, carry + ys + step). Reading a row of xs
// then fuses into its users, and writing a row of ys is an update in place.
#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

using detail::joined, detail::part;

Program indexing_body(const Program& body, const Scan& scan,
                      const std::vector<Type>& operand_types) {
  const auto xs = std::ssize(body.inputs()) - scan.constants - scan.carries;
  const auto ys = std::ssize(body.outputs()) - scan.carries;
  Rewriter rewriter;
  rewriter.set_location(detail::current_site().location);
  const Vars inputs = rewriter.add_inputs(operand_types);
  const Var step = inputs.back();

  Vars arguments =
      joined(part(inputs, 0, scan.constants), part(inputs, scan.constants + xs, scan.carries));
  for (const Var x : part(inputs, scan.constants, xs)) {
    arguments.push_back(rewriter.read_row(x, step));
  }
  Vars outputs = rewriter.call(body, arguments);
  for (std::int64_t i = 0; i < ys; ++i) {
    Var& y = outputs[scan.carries + i];
    const Var row = rewriter.reshape(y, inserted(rewriter.type(y).shape, 0, 1));
    y = rewriter.write_block(inputs[scan.constants + xs + scan.carries + i], row, 0, step);
  }
  const Var stride = rewriter.constant(Scalar::of<std::int64_t>(scan.reverse ? -1 : 1));
  outputs.push_back(rewriter.add(kAdd, {step, stride}));
  return std::move(rewriter).finish(outputs);
}

std::optional<Vars> expand_scan(Rewriter& rewriter, const Op& op, const Vars& inputs) {
  if (!op.is(kScan)) return std::nullopt;
  const auto& scan = op.as<Scan>();
  const Program& body = op.programs()[0];
  const auto xs = std::ssize(inputs) - scan.constants - scan.carries;

  Vars state = part(inputs, scan.constants, scan.carries);
  for (const Var y : body.outputs().subspan(scan.carries)) {
    const Type& row = body.type(y);
    state.push_back(rewriter.unwritten({row.dtype, inserted(row.shape, 0, scan.length)}));
  }
  if (scan.length == 0) return state;
  if (xs == 0 && std::ssize(state) == scan.carries) return std::nullopt;
  state.push_back(rewriter.constant(Scalar::of(scan.reverse ? scan.length - 1 : 0)));

  const Vars operands = joined(part(inputs, 0, scan.constants),
                               part(inputs, scan.constants + scan.carries, xs), state);
  std::vector<Type> types;
  for (const Var operand : operands) types.push_back(rewriter.type(operand));

  const Op loop = kScan({scan.constants + xs, std::ssize(state), scan.length});
  Vars outputs = rewriter.add_all(loop.with_programs({indexing_body(body, scan, types)}), operands);
  outputs.pop_back();
  return outputs;
}

}  // namespace

Program expand_scans(const Program& program) {
  return replace_nesting_equations(program, expand_scan);
}

}  // namespace weft::ir
