#include "weft/transforms/rules/loops.h"

#include <algorithm>
#include <utility>

#include "weft/ir/unwritten.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/user.h"

namespace weft::detail {
namespace {

bool any_op(const ir::Op& op, OpTest test) {
  return test(op) || std::ranges::any_of(op.programs(), [&](const ir::Program& program) {
           return detail::any_op(program, test);
         });
}

bool must_stay(const ir::Op& op) {
  return op.is(ir::kUnwritten) || any_op(op, must_not_be_speculated);
}

/// Partial evaluation that looks into calls, and leaves in place what must not move.
std::vector<Partial> hoist(const ir::Program& program, std::span<const Partial> inputs,
                           Recorder& recorder) {
  std::vector<Partial> values(program.var_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) values[program.inputs()[i]] = inputs[i];
  for (const ir::Equation& equation : program.equations()) {
    const SiteScope site(site_of(equation));
    const ir::Op& op = equation.op;
    const std::vector<Partial> operands = picked(values, equation.inputs);
    const Mask varies = unknown_flags(operands);
    std::vector<Partial> results;
    if (op.is(ir::kConstant)) {
      results = {{literal(op.as<ir::Constant>().value)}};
    } else if (op.is(ir::kCall)) {
      results = hoist(op.programs()[0], operands, recorder);
    } else if (count_flags(varies) > 0 || must_stay(op)) {
      results = record(recorder, {op, {}}, operands);
    } else {
      results = as_known(bind_all(op, known_values(operands, varies)));
    }
    for (std::size_t i = 0; i < results.size(); ++i) values[equation.outputs[i]] = results[i];
  }
  return picked(values, program.outputs());
}

/// A number as data. A literal would become part of the program, to be compiled for each value.
Array as_data(const Array& array) {
  const ir::Scalar* number = literal_value(array);
  return number ? copy_from_host(array.type(), &number->bits) : array;
}

}  // namespace

Traced hoist_invariants(const ir::Program& body, std::span<const Array> constants) {
  Recorder recorder;
  std::vector<Partial> inputs = as_known(each(constants, as_data));
  for (const ir::Type& type : from(body.input_types(), std::ssize(constants))) {
    inputs.push_back({{}, recorder.add_input(type)});
  }
  std::vector<ir::Var> outputs = variables_of(recorder, hoist(body, inputs, recorder));
  return std::move(recorder).finish(std::move(outputs));
}

std::vector<ir::Equation> find_invariants(const ir::Program& body, std::int64_t constants) {
  std::vector<ir::Equation> invariants;
  Mask varies(body.var_count());
  for (const ir::Var input : body.inputs().subspan(constants)) varies[input] = true;
  for (const ir::Equation& equation : body.equations()) {
    const bool stays = must_stay(equation.op) || count_flags(picked(varies, equation.inputs)) > 0;
    for (const ir::Var output : equation.outputs) varies[output] = stays;
    if (!stays && !equation.op.is(ir::kConstant)) invariants.push_back(equation);
  }
  return invariants;
}

bool any_op(const ir::Program& program, OpTest test) {
  return std::ranges::any_of(
      program.equations(), [&](const ir::Equation& equation) { return any_op(equation.op, test); });
}

bool must_not_be_speculated(const ir::Op& op) {
  return op.primitive()->is_effect || op.is(ir::kWhile) || op.family() == ir::Family::kCollective ||
         (is_user_defined(op) && op.family() == ir::Family::kHost);
}

}  // namespace weft::detail
