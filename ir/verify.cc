// Checks the invariants of a program.
#include <vector>

#include "weft/ir/fail.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/program.h"

namespace weft::ir {
namespace {

/// The variables that have been assigned so far.
class Assignments {
 public:
  explicit Assignments(const Program& program) : assigned_(program.var_count()) {}

  void assign(std::span<const Var> vars) {
    for (const Var var : vars) {
      if (is_assigned(var)) detail::fail("variable {} is assigned twice", var);
      assigned_[var] = true;
    }
  }

  void use(std::span<const Var> vars) const {
    for (const Var var : vars) {
      if (!is_assigned(var)) detail::fail("variable {} is used before it is assigned", var);
    }
  }

 private:
  bool is_assigned(Var var) const {
    if (var < 0 || var >= std::ssize(assigned_))
      detail::fail("the program has no variable {}", var);
    return assigned_[var];
  }

  std::vector<bool> assigned_;
};

}  // namespace

void verify(const Program& program) {
  Assignments assignments(program);
  assignments.assign(program.inputs());
  for (const Equation& equation : program.equations()) {
    const detail::SiteScope site(equation.site());
    assignments.use(equation.inputs);
    assignments.assign(equation.outputs);
    for (const Program& nested : equation.op.programs()) verify(nested);
    expect_same_types("the results", program.types(equation.outputs),
                      equation.op.result_types(program.types(equation.inputs)));
  }
  assignments.use(program.outputs());
}

}  // namespace weft::ir
