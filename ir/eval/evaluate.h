// The reference evaluator: plain loops that define what each primitive means. Internal.
#pragma once

#include <span>

#include "weft/ir/eval/subnormals.h"
#include "weft/ir/program.h"

namespace weft::ir {

/// Fills `results`, which must not overlap the operands. An op on f64 keeps subnormals, and any
/// other runs in the caller's mode.
void evaluate(const Op& op, std::span<const View> operands, std::span<const View> results);
void evaluate(const Program& program, std::span<const View> inputs, std::span<const View> outputs);

/// Converts every element as the `convert` primitive does.
void convert_elements(const View& source, const View& target);

}  // namespace weft::ir
