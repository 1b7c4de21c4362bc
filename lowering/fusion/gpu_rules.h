// What fusion must know about a GPU: which reductions a kernel can take and still use many threads,
// which scatters are atomic, and what memory a sort needs.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "weft/lowering/fusion/request.h"

namespace weft::lowering {

/// How a long reduction divides a kernel's threads into teams, each of which folds one result.
struct Teams {
  /// There is a team for each trip of these loops.
  LoopSet rows;
  /// Whether neighbouring elements go into different results.
  bool folds_columns;

  friend bool operator==(const Teams&, const Teams&) = default;
};

/// Nothing, unless the equation is a reduction of more terms than one thread should fold.
std::optional<Teams> teams_of(const ir::Program& program, const ir::Equation& equation,
                              LoopSet rows);

/// Whether a team for each trip of `rows` would do the kernel's other loops in good time.
bool has_enough_teams(const Kernel& kernel, LoopSet rows);

/// Whether the kernel's work stays spread over many threads if it computes the reduction itself.
bool keeps_gpu_busy(const ir::Program& program, const ir::Equation& reduction, const Kernel& kernel,
                    const Request& request);

/// Whether a reduction is large and has one result. Then each block of a kernel of its operand's
/// shape folds what it computes, so a loss shares one pass with its gradient.
bool is_accumulated_by_blocks(const Shape& operand, const Dims& axes);

/// Whether threads can apply the scatter's updates to one element at the same time.
bool has_atomic_update(const ir::Op& scatter, DType dtype);
/// The update that changes no element. For a sum it is -0, since adding 0 would change a -0.
ir::Scalar neutral_update(const ir::Primitive& combiner, DType dtype);

/// Two arrays of keys and one of positions, if the rows are long enough to be merged.
std::vector<ir::Type> sort_scratch(const ir::Type& keys);

}  // namespace weft::lowering
