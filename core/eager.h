// The bottom of the interpreter stack, where ops are computed. Internal.
#pragma once

#include <cstdint>
#include <span>

#include "weft/core/interpreter.h"

namespace weft::detail {

/// An op with no more steps of work than this runs on the reference evaluator, because a compile
/// would cost as much as hundreds of such runs.
inline constexpr std::int64_t kMaxEvaluatedWork = 8192;

Arrays compute(const ir::Op& op, std::span<const Array> operands);

}  // namespace weft::detail
