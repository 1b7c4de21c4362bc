// The way out to other compilers. Passes rewrite a program until each of its equations means in
// StableHLO what it means in Weft, and that is printed. Like the program that `lower` takes, it
// must hold no calls.
#pragma once

#include <string>

#include "weft/ir/program.h"
#include "weft/lowering/target.h"

namespace weft::lowering::stablehlo {

/// The program that gets printed. It is still one of Weft's, so the evaluator can check the passes.
/// Throws `Error` at the line of an equation that cannot be exported.
ir::Program prepare(ir::Program program, const Target& target);

/// A module whose `main` is that program.
std::string to_text(const ir::Program& program, const Target& target);

}  // namespace weft::lowering::stablehlo
