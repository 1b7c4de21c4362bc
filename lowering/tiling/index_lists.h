// A list of neighbours is used one index at a time, by a gather and again by its gradient's
// scatter, and each use would move the index into the array. Done once beforehand in vectors, that
// leaves an unsigned list, which needs only one comparison and can be loaded lane by lane.
#pragma once

#include <functional>

#include "weft/ir/program.h"

namespace weft::lowering {

/// Clamps the inputs that are only such lists, and then calls what `rewrite` makes of the rest.
ir::Program with_clamped_lists(const ir::Program& chain,
                               const std::function<ir::Program(const ir::Program&)>& rewrite);

}  // namespace weft::lowering
