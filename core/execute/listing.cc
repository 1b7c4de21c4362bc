// Follows a program to the code of its devices as a run would, but runs nothing.
#include <utility>

#include "weft/base/large_stack.h"
#include "weft/base/lists.h"
#include "weft/core/execute/executables.h"
#include "weft/core/execute/on_mesh.h"
#include "weft/core/execute/segments.h"
#include "weft/ir/passes/device_program.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/pipeline.h"
#include "weft/lowering/stablehlo/pipeline.h"

namespace weft::detail {
namespace {

struct Launches {
  std::vector<ir::Program> programs;
  std::vector<PlannedCollective> collectives;

  /// Adds what a program launches if it runs so many times, and gives its results' shardings.
  Shardings add(const ir::Program& program, const Shardings& inputs, std::int64_t times) {
    if (!needs_segments(program)) return add_on_mesh(program, inputs, times);
    Shardings known(program.var_count());
    const auto assign = [&](std::span<const ir::Var> vars, const Shardings& shardings) {
      for (std::size_t i = 0; i < shardings.size(); ++i) known[vars[i]] = shardings[i];
    };
    assign(program.inputs(), inputs);
    for (const Segment& segment : segments_of(program)) {
      const Shardings operands = picked(known, segment.inputs);
      assign(segment.outputs, segment.plain ? add(*segment.plain, operands, times)
                                            : add_op(segment.equation->op, operands, times));
    }
    return picked(known, program.outputs());
  }

  Shardings add_on_mesh(const ir::Program& program, const Shardings& inputs, std::int64_t times) {
    const auto pointer = [](const std::optional<Sharding>& each) {
      return each ? &*each : nullptr;
    };
    const std::optional<Placement> placement =
        placement_for(own_mesh(program), each(inputs, pointer));
    if (!placement) return Shardings(program.outputs().size());
    const MeshProgram parts = partitioned_for(program, *placement);
    programs.push_back(parts.device_program);
    collectives =
        joined(collectives, ir::list_collectives(parts.named.body, parts.named.reasons, times));
    return {parts.results.begin(), parts.results.end()};
  }

  Shardings add_op(const ir::Op& op, const Shardings& operands, std::int64_t times) {
    if (op.is(ir::kPmap)) {
      programs.push_back(ir::device_program(op));
      const ir::Program body = ir::eliminate_dead_code(ir::simplify(op.programs()[0]));
      collectives = joined(collectives, ir::list_collectives(body, {}, times));
      return {};
    }
    Shardings results;
    for (const ir::Program& nested : op.programs()) {
      results = add(nested, from(operands, op.is(ir::kCond) ? 1 : 0),
                    op.is(ir::kScan) ? times * op.as<ir::Scan>().length : times);
    }
    return results;
  }
};

Launches launches_of(const ir::Program& pruned, Shardings inputs) {
  inputs.resize(pruned.inputs().size());
  Launches launches;
  on_large_stack(
      [&] { launches.add(needs_segments(pruned) ? ir::expand_scans(pruned) : pruned, inputs, 1); });
  if (launches.programs.empty() && !needs_segments(pruned)) launches.programs = {pruned};
  return launches;
}

}  // namespace

std::vector<ir::Program> device_programs(const ir::Program& program) {
  return launches_of(checked_and_pruned(ir::inline_calls(program)), {}).programs;
}

std::string stablehlo_of(const ir::Program& program, std::string_view target_name) {
  return on_large_stack([&] {
    return lowering::stablehlo::to_text(checked_and_pruned(ir::inline_calls(program)),
                                        lowering::target_named(target_name));
  });
}

Listing list(const ir::Program& program, std::string_view target_name, Shardings inputs) {
  const lowering::Target target = lowering::target_named(target_name);
  const ir::Program pruned = checked_and_pruned(ir::inline_calls(program));
  Launches launches = launches_of(pruned, std::move(inputs));
  Listing listing{.ir = format_as(ir::eliminate_dead_code(ir::simplify(pruned))),
                  .collectives = std::move(launches.collectives)};
  for (const ir::Program& part : launches.programs) {
    const lowering::CompiledText text =
        on_large_stack([&] { return lowering::compile_to_text(part, target); });
    listing.report += text.report;
    listing.loops += text.loops;
    listing.mlir += text.mlir;
    listing.assembly += text.assembly;
  }
  listing.report += ir::report_of(listing.collectives);
  return listing;
}

}  // namespace weft::detail
