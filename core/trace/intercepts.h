// How an op reaches the interpreter that intercepts it, through the transformations in between.
// Internal.
//
// Take `LogDensity().run(vmap(model))`, where the model applies a primitive `observe`. Left alone,
// `vmap` would batch the primitive's expansion, and nobody would see it. So the transformations ask
// first. If the interpreter has state, it also matters how often it sees the op: then the op is
// marked as awaited, and counts as an effect.
#pragma once

#include <cstdint>
#include <optional>

#include "weft/core/bind.h"

namespace weft::detail {

/// Whether the interpreter intercepts an op in the nested programs.
bool intercepts_inside(InterpreterBase& interpreter, const ir::Op& op);

/// Whether a general interpreter on this thread's stack intercepts the op.
bool is_intercepted(const ir::Op& op);
/// Throws if one does, and would be wrong with the op's expansion in its place. `reason` says why
/// it cannot be given the op.
void check_may_be_expanded(const ir::Op& op, const std::string& reason);
bool is_under_state();

/// The op, in which just those users' ops are awaited that an interpreter with state on this
/// thread's stack intercepts. Gives nothing if that is so already.
std::optional<ir::Op> with_awaited_ops_marked(const ir::Op& op);

/// Counts the ops on this thread whose fate depended on who intercepts them. A trace that raises it
/// is good only under the interpreters that it was made under.
std::int64_t& choices_by_interception();

}  // namespace weft::detail
