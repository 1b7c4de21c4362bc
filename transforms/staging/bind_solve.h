// Binding the ops of ir/solves.h. Their functions may capture anything. Internal.
#pragma once

#include <span>

#include "weft/core/trace/trace.h"

namespace weft::detail {

/// The nested programs of a solve, without the inputs that they capture.
struct SolveFunctions {
  FlatFunction search, equation, inverse, transposed_inverse;
};

/// Each function takes arrays like `b`.
Arrays bind_linear_solve(const SolveFunctions& functions, std::span<const Array> b);
/// The search takes `start`, and x is like that. The equation takes the search's results, and the
/// inverses take those and then v.
Arrays bind_root(const SolveFunctions& functions, std::span<const Array> start);

/// Traces a function that only derivatives need. If that throws, the program throws the same when
/// it runs, so a solve is not refused for a derivative that nobody asks for.
Traced trace_for_derivatives(const FlatFunction& f, std::span<const ir::Type> inputs,
                             std::span<const ir::Type> outputs);

/// The transpose of a linear function whose results are like its arguments.
FlatFunction transpose_of_square(FlatFunction linear);

}  // namespace weft::detail
