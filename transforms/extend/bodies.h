// An interpreter applied to a nested program gives a new program, from the leaves of its values to
// the leaves of others. All that `fallback` does is built from that. Internal.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/trace/trace.h"
#include "weft/transforms/extend/fallback.h"

namespace weft::detail {

using Values = std::vector<Unpacked>;
using ValuesFunction = std::function<Values(const Values&)>;

Arrays leaves_of(std::span<const Unpacked> values);
std::int64_t leaf_count(std::span<const Unpacked> values);
/// The values with other leaves, which are as weak as those that they replace.
Values with_leaves(Values values, std::span<const Array> leaves);
/// Whether they differ at most in the elements of their leaves.
bool are_alike(const Unpacked& a, const Unpacked& b);
bool are_alike(const Values& a, const Values& b);
/// Whether they have the very same leaves too.
bool are_same(const Unpacked& a, const Unpacked& b);
/// The value with zeros for leaves, for one whose own are tracers of a trace that has ended.
Unpacked blank(Unpacked value);
/// Such as "{f32[2], i32[]}".
std::string leaf_types(const Unpacked& value);

/// `f` under the interpreter. A constant stays a plain array, on the way in and on the way out.
Values interpret(const Hooks& hooks, const FlatFunction& f, const Values& inputs);
/// It refers to `hooks`.
ValuesFunction interpreted(const Hooks& hooks, const ir::Program& program);
Unpacked lifted(const Hooks& hooks, const Unpacked& value);

// State: a value for each tree that the interpreter carries.

Values read_state(const Hooks& hooks);
/// Assigns to the trees that are flagged.
void write_state(const Hooks& hooks, const Mask& trees, const Values& state);

/// Puts the state back at the end of a scope.
class StateGuard {
 public:
  explicit StateGuard(const Hooks& hooks) : hooks_(hooks), saved_(read_state(hooks)) {}
  StateGuard(const StateGuard&) = delete;
  StateGuard& operator=(const StateGuard&) = delete;
  ~StateGuard();

  /// Which trees have been assigned something else since the start.
  Mask changes() const;

 private:
  const Hooks& hooks_;
  Values saved_;
};

/// A trace on leaves. It captures the state that it reads, and gives what it changes of that.
struct Body {
  Traced traced;
  /// What it returns, and then the trees that `changes` flags. The leaves are tracers that have
  /// ended, and are good for their types.
  Values outputs;
  Mask changes;
};

/// Traces `f` on values like `inputs`, or like one row of those that `is_split` flags. The state is
/// left as it was.
Body trace_body(const Hooks& hooks, const ValuesFunction& f, const Values& inputs,
                const Mask& is_split = {});
/// The body's outputs from their leaves. The state among them is assigned, and the rest returned.
Values take_outputs(const Hooks& hooks, const Body& body, std::span<const Array> leaves);
/// Runs the trace again, in place of the function that it was made from.
Values replay(const Hooks& hooks, const Body& body, const Values& inputs);

/// The error for what an interpreter may lawfully be unable to do, such as an op without a rule.
struct Refusal : Error {
  using Error::Error;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Printable<Args>...> format, const Args&... args) {
  try {
    fail(format, args...);
  } catch (const Error& error) {
    throw Refusal(error.what());
  }
}

// The ops with nested programs: control_flow.cc, custom_functions.cc and solves.cc.

Values enter_cond(const Hooks& hooks, const ir::Op& op, const Values& operands);
Values enter_loop(const Hooks& hooks, const ir::Op& op, const Values& operands);
Values enter_pmap(const Hooks& hooks, const ir::Op& op, const Values& operands);
Values enter_checkpoint(const Hooks& hooks, const ir::Op& op, const Values& operands);
Values enter_custom_jvp(const Hooks& hooks, const ir::Op& op, const Values& operands);
Values enter_custom_linear(const Hooks& hooks, const ir::Op& op, const Values& operands);
Values enter_solve(const Hooks& hooks, const ir::Op& op, const Values& operands);
Values enter_expansion(const Hooks& hooks, const ir::Op& op, const Values& operands);

}  // namespace weft::detail
