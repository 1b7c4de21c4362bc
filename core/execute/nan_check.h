// What `WEFT_DEBUG_NANS=1` does after each operation, eager or compiled. Internal.
#pragma once

#include <span>

#include "weft/ir/program.h"

namespace weft::detail {

/// Throws `Error`, naming the primitive and the line, if the op has computed a NaN. Ops that only
/// move elements are left out, so that data may hold NaNs until something computes with them.
void check_for_nans(const ir::Op& op, Location location, std::span<const ir::View> operands,
                    std::span<const ir::View> results);

/// The program with a callback after each equation, at any depth, that makes this check. With the
/// switch off it is the program itself.
ir::Program with_nan_checks(const ir::Program& program);

}  // namespace weft::detail
