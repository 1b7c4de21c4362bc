// The reference evaluator: plain loops that define what each primitive means. Internal.
#pragma once

#include <span>

#include "weft/ir/float_state.h"
#include "weft/ir/program.h"

namespace weft::ir {

/// Fills `results`, which must not overlap the operands.
void evaluate(const Op& op, std::span<const View> operands, std::span<const View> results);
void evaluate(const Program& program, std::span<const View> inputs, std::span<const View> outputs);

/// Converts every element as the `convert` primitive does.
void convert_elements(const View& source, const View& target);

/// Flushes subnormal numbers to zero on this thread, and restores the caller's mode afterwards.
struct FlushSubnormals : detail::FloatScope {
  FlushSubnormals() : FloatScope(detail::FloatState::of_weft().flushing_subnormals(true)) {}
};

}  // namespace weft::ir
