// Branches and loops under `vmap`, where some rows of the batch take part and others idle.
// Internal.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "weft/transforms/rules/nested.h"

namespace weft::detail {

/// Whether a program is differentiated in reverse mode later, for all that is known.
enum class Reversible : bool { kNo, kYes };

/// Whether a program can be run on the rows of a batch that do not want it to be, even if none
/// does.
bool is_harmless(const ir::Program& program, std::span<const Batched> operands,
                 Reversible reversible);

/// Pairs of a result and a mapped operand that it is the next version of.
using Updates = std::vector<std::pair<int, int>>;

/// Runs a program for the rows of a batch that are `active`, of which there must be one unless it
/// is harmless. The results are mapped. Their other rows are as they were in `updates`, and else
/// hold anything. Those rows have no effects, and add nothing to a gradient, not even NaN.
Arrays run_on_active_rows(const ir::Program& program, std::span<const Batched> operands,
                          const Array& active, const Updates& updates, const BatchAxis& axis,
                          Reversible reversible);

/// Zeros in place of the results of a program on so many rows.
Arrays zero_rows(const ir::Program& program, std::int64_t count);

/// The rows of `chosen` where `active` is true, and else those of `others`.
Arrays select_rows(const Array& active, std::span<const Array> chosen,
                   std::span<const Array> others);

/// Throws if a collective in the program is over the axis, whose rows may not all reach it.
void refuse_collectives(const ir::Program& program, const BatchAxis& axis);

}  // namespace weft::detail
