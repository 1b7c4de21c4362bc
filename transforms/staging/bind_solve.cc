#include "weft/transforms/staging/bind_solve.h"

#include <limits>
#include <utility>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/solves.h"
#include "weft/transforms/linear.h"
#include "weft/transforms/staging/closed_op.h"

namespace weft::detail {
namespace {

Traced trace_at_site(const FlatFunction& f, std::span<const ir::Type> inputs) {
  return trace(current_site().operation, f, inputs);
}

/// A check is dropped where a program is computed again, so the results are NaN as well. They
/// depend on all inputs, so that their tangents are not taken for zeros.
Arrays fail_when_run(const Error& error, std::span<const Array> inputs,
                     std::span<const ir::Type> outputs) {
  bind_all(ir::kCheck({std::string("the solution has no such derivative: ") + error.what()}),
           Arrays{false});
  Array total = scalar_of(0, f64);
  for (const Array& x : inputs) total = total + sum(strict::convert(x, f64));
  const Array nan = total * std::numeric_limits<double>::quiet_NaN();
  return each(outputs, [&](const ir::Type& type) {
    return strict::broadcast(strict::convert(nan, type.dtype), type.shape);
  });
}

}  // namespace

Arrays bind_linear_solve(const SolveFunctions& functions, std::span<const Array> b) {
  const std::vector<ir::Type> x = types_of(b);
  const Traced search = trace_at_site(functions.search, x);
  // With no transformation around it, nobody will ask for a derivative.
  if (is_eager()) return closed_call(ir::kCall, search)(b);
  return bind_with_programs(ir::kCustomLinearSolve({std::ssize(x)}),
                            {search, trace_for_derivatives(functions.equation, x, x),
                             trace_for_derivatives(functions.inverse, x, x),
                             trace_for_derivatives(functions.transposed_inverse, x, x)},
                            b);
}

Arrays bind_root(const SolveFunctions& functions, std::span<const Array> start) {
  const std::vector<ir::Type> x = types_of(start);
  const Traced search = trace_at_site(functions.search, x);
  if (is_eager()) return closed_call(ir::kCall, search)(start);

  const auto after_start = [&](const FlatFunction& f, std::span<const ir::Type> inputs) {
    return trace_for_derivatives(
        [&](std::span<const Array> all) { return f(all.subspan(x.size())); }, joined(x, inputs), x);
  };
  const std::vector<ir::Type> results = search.program.output_types();
  return bind_with_programs(ir::kCustomRoot({std::ssize(x)}),
                            {search, after_start(functions.equation, results),
                             after_start(functions.inverse, joined(results, x)),
                             after_start(functions.transposed_inverse, joined(results, x))},
                            start);
}

Traced trace_for_derivatives(const FlatFunction& f, std::span<const ir::Type> inputs,
                             std::span<const ir::Type> outputs) {
  try {
    Traced traced = trace_at_site(f, inputs);
    return {ir::eliminate_dead_code(traced.program), std::move(traced.captured)};
  } catch (const Error& error) {
    return trace_at_site(
        [&](std::span<const Array> given) { return fail_when_run(error, given, outputs); }, inputs);
  }
}

FlatFunction transpose_of_square(FlatFunction linear) {
  return [linear = std::move(linear)](std::span<const Array> v) {
    return LinearMap::record(linear, types_of(v)).transpose(v);
  };
}

}  // namespace weft::detail
