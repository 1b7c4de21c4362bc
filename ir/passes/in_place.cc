#include "weft/ir/passes/in_place.h"

#include <algorithm>
#include <iterator>

#include "weft/base/lists.h"

namespace weft::ir {

std::vector<Var> updated_buffers(const Program& program, const Equation& equation) {
  const auto& [op, inputs, outputs, location] = equation;
  std::vector<Var> updated;
  if (is_scatter(op)) {
    updated = {inputs[0]};
  } else if (op.is(kScan)) {
    updated = detail::part(inputs, op.as<Scan>().constants, op.as<Scan>().carries);
  } else if (op.is(kWhile)) {
    updated = detail::from(inputs, std::ssize(inputs) - std::ssize(outputs));
  } else if (op.is(kCond)) {
    const std::vector<Type> results = program.types(outputs);
    std::ranges::copy_if(inputs, std::back_inserter(updated), [&](Var var) {
      return std::ranges::find(results, program.type(var)) != results.end();
    });
  }
  std::erase_if(updated, [&](Var var) { return !is_buffer(program.type(var)); });
  return updated;
}

}  // namespace weft::ir
