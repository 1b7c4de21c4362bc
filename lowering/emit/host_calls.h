// Prepares the equations that generated code hands to the runtime.
#pragma once

#include <span>

#include "weft/ir/primitives.h"
#include "weft/ir/program.h"
#include "weft/runtime/abi.h"

namespace weft::lowering {

/// `types` has the type of each variable of the equation's program.
runtime::HostCall prepare_host_call(const ir::Equation& equation, std::span<const ir::Type> types);

/// What `axis_index` gives on each rank.
std::vector<std::int32_t> positions_by_rank(const ir::Collective& collective);

}  // namespace weft::lowering
