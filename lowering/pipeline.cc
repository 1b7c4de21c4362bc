#include "weft/lowering/pipeline.h"

#include "weft/base/large_stack.h"
#include "weft/ir/analysis/independent_trips.h"
#include "weft/ir/passes/defer_scan_outputs.h"
#include "weft/ir/passes/group_collectives.h"
#include "weft/ir/passes/hoist_invariants.h"
#include "weft/ir/passes/mask_updates.h"
#include "weft/ir/passes/order_reads_first.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/update_stacks.h"
#include "weft/lowering/cpu/program.h"
#include "weft/lowering/dump.h"
#include "weft/lowering/fusion/fuse.h"
#include "weft/lowering/gpu/module.h"
#include "weft/lowering/gpu/program.h"
#include "weft/lowering/mlir/machine_code.h"
#include "weft/lowering/passes/absorb_transposes.h"
#include "weft/lowering/passes/cheaper_slopes.h"
#include "weft/lowering/passes/complex/split_complex.h"
#include "weft/lowering/passes/gather_scatters.h"
#include "weft/lowering/passes/legalize.h"
#include "weft/lowering/passes/legalize_for_nccl.h"
#include "weft/lowering/passes/loops_by_rows.h"
#include "weft/lowering/passes/lower_library_calls.h"
#include "weft/lowering/passes/move_products.h"
#include "weft/lowering/passes/prepare_convolutions.h"
#include "weft/lowering/passes/prepare_scatters.h"
#include "weft/lowering/passes/prepare_sorts.h"
#include "weft/lowering/passes/scatter_in_copies.h"
#include "weft/lowering/passes/select_used_ranks.h"
#include "weft/lowering/passes/self_contained.h"
#include "weft/lowering/passes/shorten_tapes.h"
#include "weft/lowering/passes/split_long_rows.h"
#include "weft/lowering/passes/split_thin_products.h"
#include "weft/lowering/passes/store_together.h"
#include "weft/lowering/passes/wide_products.h"
#include "weft/lowering/passes/widen_bf16_products.h"
#include "weft/lowering/passes/widen_scatters.h"
#include "weft/lowering/plan/memory.h"
#include "weft/lowering/plan/report.h"
#include "weft/lowering/plan/schedule_kernels.h"
#include "weft/lowering/plan/threaded_loops.h"
#include "weft/lowering/tiling/bound_memory.h"
#include "weft/lowering/tiling/tile_chains.h"
#include "weft/lowering/unrolled/small_arrays.h"
#include "weft/runtime/cuda/discovery.h"

namespace weft::lowering {
namespace {

/// The passes whose choices depend on the sizes of arrays, and so must follow any that cuts them.
ir::Program prepare_for_fusion(ir::Program program, const Target& target) {
  if (target.is_gpu()) program = ir::mask_updates(program);
  program = lower_library_calls(program, target);
  if (!target.has_teams()) program = split_thin_products(program);
  program = legalize(program, target);
  // A GPU's threads would rather each repeat a little work than wait for one more launch.
  program = ir::hoist_invariants(program, [&](const ir::Op& loop) {
    return target.is_gpu() && ir::find_independent_trips(loop);
  });
  program = widen_scatters(program, target);
  if (target.has_teams()) program = split_long_rows(program);
  program = target.scatters_at_once ? prepare_scatters(program) : scatter_in_copies(program);
  if (target.sorts_in_kernels) program = prepare_sorts(program, target);
  return ir::order_reads_first(ir::eliminate_dead_code(program));
}

Plan plan_for(const ir::Program& prepared, const Target& target, const Scheduler& scheduler) {
  Plan plan = fuse(prepared, target);
  schedule_kernels(plan, target, scheduler);
  plan_memory(plan, target);
  number_steps(plan);
  return plan;
}

ir::Program run_passes(ir::Program program, const Target& target) {
  program = split_complex(expand_complex_factorisations(std::move(program), target));
  if (!target.multiplies_bf16) program = widen_bf16_products(program);
  if (target.is_gpu()) program = legalize_for_nccl(program);
  program = unrolled::unroll_small_arrays(program, target);
  program = ir::defer_scan_outputs(program);
  if (!target.is_gpu()) program = shorten_tapes(move_products_out_of_scans(program));
  program = ir::update_stacks(program);
  program = ir::expand_scans(program);
  program = ir::simplify(program);
  program = absorb_transposes(program);
  program = cheaper_slopes(program);
  if (!target.sorts_in_kernels) program = select_used_ranks(program);
  program = prepare_convolutions(program, target);
  // A GPU does this later, since it would hide which rows of a `while` are left alone.
  if (!target.is_gpu()) program = ir::mask_updates(program);
  if (!target.scatters_at_once) program = gather_constant_scatters(program);
  // Each rewritten loop is fused on trial, and is kept only if its plan gets threads.
  program = loops_by_rows(program, target, [&](const ir::Program& blocks) {
    return runner_of_rows(fuse(prepare_for_fusion(blocks, target), target));
  });
  const auto planned_bytes = [&](const ir::Program& part) {
    return plan_for(prepare_for_fusion(part, target), target, choose_schedule).memory.arena_bytes;
  };
  program = target.is_gpu() ? bound_memory(program, target, planned_bytes)
                            : tile_chains(program, planned_bytes);
  program = prepare_for_fusion(program, target);
  return target.is_gpu() ? ir::group_collectives(program) : program;
}

}  // namespace

Target target_of(Platform platform) {
  return platform == Platform::kCpu ? host_target() : target_named(runtime::cuda::common_chip());
}

ir::Program optimise(ir::Program program, const Target& target) {
  program = unrolled::with_kernels_as_calls(run_passes(std::move(program), target));
  return without_stores_together(without_wide_dots(program));
}

Plan lower(const ir::Program& program, const Target& target, const Scheduler& scheduler) {
  return plan_for(run_passes(program, target), target, scheduler);
}

CompiledProgram::CompiledProgram(const ir::Program& program, const Target& target,
                                 const Scheduler& scheduler) {
  const auto compile = [&] {
    if (target.is_gpu()) require_room_to_compile(program.var_count());
    plan_ = lower(program, target, scheduler);
    code_ = target.is_gpu() ? compile_for_gpu(plan_, target)
                            : compile_for_cpu(plan_, target, ir::subnormals_for(program));
  };
  detail::on_large_stack([&] {
    dump_compilation(program, target);
    if (!runtime::is_profiling()) return compile();
    profiled_line_ = program.equations().empty() ? Location() : program.equations().back().location;
    runtime::in_span({"compile", "compile", *profiled_line_}, nullptr, compile);
  });
}

void CompiledProgram::run(runtime::Context& context, void* const* buffers,
                          std::span<const int> on_host) const {
  const auto run_code = [&] { code_->run(context, buffers, on_host); };
  detail::on_large_stack([&] {
    if (!profiled_line_) return run_code();
    runtime::in_span({"control", "program", *profiled_line_}, &context, run_code);
  });
}

ExportedObject compile_to_object(const ir::Program& program, const Target& target,
                                 std::string_view name) {
  const auto [alone, arrays] = self_contained(program);
  return export_plan(lower(alone, target), arrays, target, ir::subnormals_for(alone), name);
}

CompiledText compile_to_text(const ir::Program& program, const Target& target) {
  const Plan plan = lower(program, target);
  CompiledText text{.report = report(plan), .loops = format_as(plan), .mlir = {}, .assembly = {}};
  const auto add_module = [&](Builder& builder) {
    text.mlir += builder.text();
    text.assembly += assembly(builder);
  };
  if (target.is_gpu()) {
    Builder builder(target);
    emit_gpu_module(builder, plan);
    add_module(builder);
  } else {
    for_each_cpu_module(plan, target, add_module);
  }
  return text;
}

}  // namespace weft::lowering
