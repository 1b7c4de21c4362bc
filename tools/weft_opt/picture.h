// A Graphviz picture of what the compiler makes of a program.
#pragma once

#include <string>
#include <string_view>

#include "weft/ir/program.h"

namespace weft::opt {

/// Each fused kernel is a cluster of its operations, and each nested program a dashed one.
std::string picture_of(const ir::Program& program, std::string_view target);

}  // namespace weft::opt
