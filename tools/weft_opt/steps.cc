#include "tools/weft_opt/steps.h"

#include <algorithm>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/execute/executables.h"
#include "weft/core/ops/ops.h"
#include "weft/core/trace/trace.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/pipeline.h"
#include "weft/transforms/linear.h"
#include "weft/transforms/make_ir.h"
#include "weft/transforms/pmap.h"
#include "weft/transforms/vmap.h"

namespace weft::opt {
namespace {

using detail::Arrays, detail::fail, detail::flagged, detail::joined, detail::Mask;
using Inputs = std::span<const Array>;
using Types = std::vector<ir::Type>;

/// `make_ir` from types alone. An outer trace lends it arrays that take no memory.
ir::Program program_for(const Types& types, const detail::FlatFunction& f) {
  std::optional<ir::Program> program;
  const auto record = [&](Inputs inputs) {
    program = detail::program_of(f, inputs);
    return Arrays();
  };
  detail::trace("weft-opt", record, types);
  return *program;
}

Mask floats_in(const Types& types) {
  return detail::each(types, [](const ir::Type& type) { return is_inexact(type.dtype); });
}

/// A derivative for each type, from those of the floats. The others get zeros.
Arrays with_zeros(Inputs derivatives, const Types& types) {
  Arrays all = detail::spread(derivatives, floats_in(types));
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!is_inexact(types[i].dtype)) all[i] = zeros(types[i].shape, types[i].dtype, {});
  }
  return all;
}

detail::FlatFunction function_of(const ir::Program& program) {
  return [program](Inputs inputs) { return eval(program, inputs, {}); };
}

ir::Program gradient(const ir::Program& program) {
  const Types inputs = program.input_types(), results = program.output_types();
  if (results.empty() || results[0].rank() != 0 || !is_float(results[0].dtype)) {
    fail("the first result must be one float, but {}. Sum it, or use --vjp",
         results.empty() ? "there is none" : "is " + format_as(results[0]));
  }
  const auto first_result = [&](Inputs x) { return Arrays{eval(program, x, {})[0]}; };
  return program_for(inputs, [&](Inputs x) {
    const Array one = detail::literal(ir::Scalar::of(1).astype(results[0].dtype));
    const detail::LinearMap derivative = detail::LinearMap::derivative(first_result, x).second;
    return flagged(derivative.transpose({&one, 1}), floats_in(inputs));
  });
}

ir::Program forward(const ir::Program& program) {
  const Types inputs = program.input_types();
  return program_for(joined(inputs, flagged(inputs, floats_in(inputs))), [&](Inputs x) {
    const auto [y, dy] = detail::push_forward(function_of(program), x.first(inputs.size()),
                                              with_zeros(x.subspan(inputs.size()), inputs));
    return joined(y, flagged(dy, floats_in(program.output_types())));
  });
}

ir::Program reverse(const ir::Program& program) {
  const Types inputs = program.input_types(), results = program.output_types();
  return program_for(joined(inputs, flagged(results, floats_in(results))), [&](Inputs x) {
    const auto [y, derivative] =
        detail::LinearMap::derivative(function_of(program), x.first(inputs.size()));
    const Arrays dx = derivative.transpose(with_zeros(x.subspan(inputs.size()), results));
    return joined(y, flagged(dx, floats_in(inputs)));
  });
}

ir::Program mapped(const ir::Program& program, const Step& step, const std::string& axis_name) {
  Types types = program.input_types();
  for (ir::Type& type : types) type.shape = ir::inserted(type.shape, 0, step.rows);
  const auto row = [&](const Arrays& x) { return eval(program, x, {}); };
  return program_for(types, [&](Inputs x) {
    return step.kind == Step::Kind::kVmap
               ? vmap(row, {.axis_name = axis_name, .axis_size = step.rows}, {})(joined(x))
               : pmap(row, {.axis_name = axis_name, .axis_size = step.rows}, {})(joined(x));
  });
}

ir::Program optimised(const ir::Program& program, const std::string& target) {
  if (std::ranges::any_of(program.equations(), detail::contains_pmap, &ir::Equation::op)) {
    fail("these passes are for the program of one device, so give this flag before --pmap");
  }
  return lowering::optimise(ir::eliminate_dead_code(ir::inline_calls(program)),
                            lowering::target_named(target));
}

ir::Program apply_step(const ir::Program& program, const Step& step, const Request& request) {
  switch (step.kind) {
    case Step::Kind::kGrad:
      return gradient(program);
    case Step::Kind::kJvp:
      return forward(program);
    case Step::Kind::kVjp:
      return reverse(program);
    case Step::Kind::kVmap:
    case Step::Kind::kPmap:
      return mapped(program, step, request.axis_name);
    case Step::Kind::kInline:
      return ir::inline_calls(program);
    case Step::Kind::kDce:
      return ir::eliminate_dead_code(program);
    case Step::Kind::kSimplify:
      return ir::eliminate_dead_code(ir::simplify(ir::inline_calls(program)));
    case Step::Kind::kOptimise:
      return optimised(program, request.target);
  }
  __builtin_unreachable();
}

}  // namespace

ir::Program apply_steps(ir::Program program, const Request& request) {
  for (const Step& step : request.steps) {
    try {
      program = apply_step(program, step, request);
      ir::verify(program);
    } catch (const Error& error) {
      throw Error(step.flag + ": " + error.what());
    }
  }
  return program;
}

}  // namespace weft::opt
