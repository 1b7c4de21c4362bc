#include "weft/ir/solves.h"

#include <vector>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/define.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/primitives/checks.h"

namespace weft::ir {
namespace {

using detail::joined;
using enum Implicit::Part;

/// Checks the search, and gives the types of x.
std::vector<Type> unknown_types(const Op& op, Types operands) {
  expect_program_count(op, 4);
  const Program& search = op.programs()[kSearch];
  expect_same_types("the arguments", operands, search.input_types());
  const std::int64_t count = op.as<Implicit>().unknowns;
  if (count < 0 || count > std::ssize(search.outputs())) {
    detail::fail("{} unknowns do not fit its {} results", count, search.outputs().size());
  }
  std::vector<Type> x = detail::before(search.output_types(), count);
  for (const Type& type : x) expect_in(kInexact, op, type);
  return x;
}

void expect_signature(const Program& program, Types inputs, Types outputs) {
  expect_same_types("a nested program's inputs", program.input_types(), inputs);
  expect_same_types("a nested program's results", program.output_types(), outputs);
}

std::vector<Type> linear_solve_type(const Op& op, Types operands) {
  const std::vector<Type> x = unknown_types(op, operands);
  expect_at_least(op, operands, std::ssize(x));
  expect_same_types("the right-hand sides", operands.last(x.size()), x);
  for (const Program& program : op.programs().subspan(kEquation)) {
    expect_signature(program, operands, x);
  }
  return op.programs()[kSearch].output_types();
}

std::vector<Type> root_type(const Op& op, Types operands) {
  const std::vector<Type> x = unknown_types(op, operands);
  std::vector<Type> results = op.programs()[kSearch].output_types();
  expect_signature(op.programs()[kEquation], joined(operands, results), x);
  for (const Program& program : op.programs().subspan(kInverse)) {
    expect_signature(program, joined(operands, results, x), x);
  }
  return results;
}

void evaluate_search(const Op& op, Views operands, Views results) {
  evaluate(op.programs()[kSearch], operands, results);
}

}  // namespace

const PrimitiveWith<Implicit> kCustomLinearSolve("custom_linear_solve",
                                                 {Family::kCall, linear_solve_type,
                                                  evaluate_search});
const PrimitiveWith<Implicit> kCustomRoot("custom_root",
                                          {Family::kCall, root_type, evaluate_search});

}  // namespace weft::ir
