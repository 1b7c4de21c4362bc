// What the rules of branches and loops share. Internal.
#pragma once

#include <cstdint>
#include <span>

#include "weft/transforms/rules/nested.h"

namespace weft::detail {

/// Transforms a loop's body until it gives back the flags that it takes: a tangent, a batch axis or
/// being unknown may spread from one carry to the next, a step at a time. The carries are `count`
/// inputs from `first` on, and the first outputs. `transform(flags, at_least)` gives a result with
/// `flags`, and `inputs` is left with those that it settled on.
template <class Transform>
auto settle_carries(Mask& inputs, std::int64_t first, std::int64_t count,
                    const Transform& transform) {
  while (true) {
    const Mask carries = part(inputs, first, count);
    auto result = transform(inputs, carries);
    if (before(result.flags, count) == carries) return result;
    inputs = either(inputs, joined(Mask(first, false), before(result.flags, count)));
  }
}

/// Computes now what a loop's body derives from its first inputs alone, which are `constants`.
/// Gives the rest of the body, which captures those values.
Traced hoist_invariants(const ir::Program& body, std::span<const Array> constants);

/// Whether a program is differentiated in reverse mode later, for all that is known.
enum class Reversible : bool { kNo, kYes };

/// Whether a program can be run on the rows of a batch that do not want it to be, even if none
/// does.
bool is_harmless(const ir::Program& program, std::span<const Batched> operands,
                 Reversible reversible);

/// Runs a program for the rows of a batch that are `active`, of which there must be one unless it
/// is harmless. The results are mapped, and their other rows hold anything. Those rows have no
/// effects, and add nothing to a gradient, not even NaN.
Arrays run_on_active_rows(const ir::Program& program, std::span<const Batched> operands,
                          const Array& active, const BatchAxis& axis, Reversible reversible);

/// Zeros in place of the results of a program on so many rows.
Arrays zero_rows(const ir::Program& program, std::int64_t count);

/// The rows of `chosen` where `active` is true, and else those of `others`.
Arrays select_rows(const Array& active, std::span<const Array> chosen,
                   std::span<const Array> others);

/// Throws if a collective in the program is over the axis, whose rows may not all reach it.
void refuse_collectives(const ir::Program& program, const BatchAxis& axis);

}  // namespace weft::detail
