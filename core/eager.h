// The bottom of the interpreter stack, where ops are computed. Internal.
#pragma once

#include <cstdint>
#include <span>

#include "weft/core/interpreter.h"

namespace weft::detail {

/// An op with no more steps of work than this runs on the reference evaluator, because a compile
/// would cost as much as hundreds of such runs.
inline constexpr std::int64_t kMaxEvaluatedWork = 8192;

/// Whether the op is a copy with strides, which the host does at any size without a compiler. A
/// loop over batches or rows copies at a new offset each time.
bool only_copies(const ir::Op& op);

Arrays compute(const ir::Op& op, std::span<const Array> operands);

}  // namespace weft::detail
