// The rules of primitives that users define. They travel with the primitive, and are in no table.
// Internal.
#pragma once

#include <span>
#include <vector>

#include "weft/transforms/extend/user_rules.h"
#include "weft/transforms/rules/tables.h"

namespace weft::detail {

inline bool is_user_defined(const ir::Op& op) { return op.primitive()->user_rules != nullptr; }
inline const UserRules& rules_of(const ir::Op& op) { return *op.primitive()->user_rules; }

/// An op that has `.expand` and `.jvp`, in a form that keeps the derivative when its program
/// changes.
ir::Op as_custom_jvp(const ir::Op& op);

std::vector<Dual> jvp_user(const ir::Op& op, std::span<const Dual> operands);
Arrays transpose_user(const ir::Op& op, std::span<const Array> cotangents,
                      std::span<const LinearOperand> operands);
std::vector<Batched> batch_user(const ir::Op& op, std::span<const Batched> operands,
                                const BatchAxis& axis);

}  // namespace weft::detail
