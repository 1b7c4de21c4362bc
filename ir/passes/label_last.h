// Lanes are cheapest along an array's last axis. With the rows of a batch there, whatever a program
// does to the other axes is plain arithmetic on vectors: a sum along a row adds whole vectors, and
// an element that all rows share is one broadcast.
#pragma once

#include <cstdint>

#include "weft/ir/analysis/labels.h"

namespace weft::ir {

/// The same function, in which the axis with this label comes last in every value that has it.
/// Inputs and outputs are transposed to match. The label must pass or be folded in each equation,
/// and have one extent. The program may have no nested ones.
Program with_label_last(const Program& program, const ProgramLabels& labels, std::int64_t label);

}  // namespace weft::ir
