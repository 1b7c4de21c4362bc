// Which ops may run at another time than the program says. Hoisting, reordering, and a `vmap` that
// runs both sides of a branch all ask this.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "weft/ir/program.h"

namespace weft::ir {

using OpTest = std::function<bool(const Op&)>;

/// Whether the test holds for the op, or for one that is nested in it.
bool any_op(const Op& op, const OpTest& test);
bool any_op(const Program& program, const OpTest& test);

inline bool has_awaited_ops(const Op& op) {
  return op.has_user_ops() && op.has_effects() && any_op(op, &Op::is_awaited);
}

/// Whether it is an effect that shows how often it runs. A check does not.
bool is_visible_effect(const Op& op);

/// Whether the op may run early, or where the program would not have run it at all. It may not if
/// it, or an op nested in it,
/// - is an effect, which must happen as often as was written;
/// - is a `while`, which may end only because of an earlier check or branch;
/// - is a collective, which waits for other devices;
/// - or runs a user's C++ code, which may throw.
bool can_speculate(const Op& op);
bool can_speculate(const Program& program);
/// Whether a pass may move the op up. A barrier is there to keep what follows it from that.
bool can_run_early(const Op& op);

/// The equations of a loop's body that could run once before the loop: they can be speculated, and
/// depend only on the first `constants` inputs.
class Invariants {
 public:
  /// Ops for which `must_stay` holds count as varying too.
  Invariants(const Program& body, std::int64_t constants, const OpTest& must_stay = nullptr);

  bool contains(Var var) const { return is_invariant_[var]; }
  bool contains(const Equation& equation) const {
    return !equation.outputs.empty() && contains(equation.outputs[0]);
  }

 private:
  std::vector<bool> is_invariant_;
};

}  // namespace weft::ir
