// What the rules of loops share. Internal.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/settled_flags.h"

namespace weft::detail {

/// Transforms a loop's body until it gives back the flags that it takes: a tangent, a batch axis or
/// being unknown may spread from one carry to the next, a step at a time. The carries are `count`
/// inputs from `first` on, and the first outputs. `transform(flags, at_least)` gives a result with
/// `flags`, and `inputs` is left with those that it settled on.
template <class Transform>
auto settle_carries(const SettledFlags& memory, Mask& inputs, std::int64_t first,
                    std::int64_t count, const Transform& transform) {
  inputs = memory.recalled(std::move(inputs));
  while (true) {
    const Mask carries = part(inputs, first, count);
    auto result = transform(inputs, carries);
    if (before(result.flags, count) == carries) {
      memory.remember(inputs);
      return result;
    }
    inputs = either(inputs, joined(Mask(first, false), before(result.flags, count)));
  }
}

/// Computes now what a loop's body derives from its first inputs alone, which are `constants`.
/// Gives the rest of the body, which captures those values.
Traced with_invariants_computed(const ir::Program& body, std::span<const Array> constants);

}  // namespace weft::detail
