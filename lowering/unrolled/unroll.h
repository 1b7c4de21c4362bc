// Turns a program on small arrays into a graph, by running it on nodes in place of numbers.
#pragma once

#include <cstdint>
#include <span>

#include "weft/ir/program.h"
#include "weft/lowering/unrolled/graph.h"

namespace weft::lowering::unrolled {

/// Where the elements of an input or an output lie.
struct Placement {
  int buffer;
  /// The offset of the first, for the row whose number is the counter of `kRowLoop`.
  std::int64_t offset, row_stride;
  Dims strides;
};

/// Whether there is a rule for the equation, and for all in its nested programs.
bool can_unroll(const ir::Program& program, const ir::Equation& equation);

/// Whether an elementwise equation gives the same bits wherever it is computed.
bool is_exact(const ir::Program& program, const ir::Equation& equation);

/// The program's first input is the number of the row, an i64. `arrays` has its other inputs, and
/// then its outputs. compute.h says what `max_axis` is. Throws `TooLarge`.
void unroll(Graph& graph, const ir::Program& program, std::span<const Placement> arrays,
            int max_axis);

}  // namespace weft::lowering::unrolled
