// When an interpreter or a rewrite changes a custom function, it changes the rule too. Internal.
//
// A rule is needed only when a derivative is taken, and by then whoever changes it may be gone. So
// it is changed and traced at once, and an error in that waits until the rule is needed.
//
// The rules of the custom functions that a rule calls serve higher derivatives, and cannot be
// traced ahead: there may be no end to them. They are changed when they are needed, if the
// interpreter is still running. If it is not, they serve as they are where nothing has changed, and
// else throw.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "weft/ir/program.h"
#include "weft/transforms/rules/custom_rule.h"

namespace weft::detail {

/// Whether two traces do the same, apart from dead code and the borders of `jit`.
bool do_the_same(const ir::Program& a, const ir::Program& b);

struct RuleInputs {
  std::vector<ir::Type> types;
  /// How many at the end the rule is linear in.
  std::int64_t tangents;
};
/// Those of the rule of a `custom_jvp` or a `custom_linear` with these operands.
RuleInputs rule_inputs(const ir::Op& op, const std::vector<ir::Type>& operands);

struct RuleChange {
  /// What errors call whoever changes it.
  std::string author;
  CustomRule original;
  /// It gives what `original` does, and may be called only while `lifetime` lasts.
  FlatFunction changed;
  std::weak_ptr<const void> lifetime;
  RuleInputs original_inputs, inputs;
  bool is_forward;
  /// Whether the function's body is as it was, and with it the types that the rule takes.
  bool is_body_kept;
};

/// If anything has changed, the function's results come from its body even under differentiation.
/// So it has one value however the rule spells it.
ClosedRule changed_rule(const RuleChange& change);

}  // namespace weft::detail
