#include "weft/lowering/pipeline.h"

#include "weft/ir/evaluate.h"
#include "weft/ir/large_stack.h"
#include "weft/lowering/buffer_plan.h"
#include "weft/lowering/cpu_program.h"
#include "weft/lowering/dump.h"
#include "weft/lowering/emit/gpu_module.h"
#include "weft/lowering/gpu_program.h"
#include "weft/lowering/mlir/target.h"
#include "weft/lowering/report.h"
#include "weft/lowering/schedule.h"
#include "weft/runtime/cuda/discovery.h"

namespace weft::lowering {
namespace {

void emit_gpu_kernels(GpuModule& module, const Schedule& schedule, const BufferPlan& plan) {
  for (std::size_t i = 0; i < schedule.steps.size(); ++i) {
    const Step& step = schedule.steps[i];
    if (module.add(schedule, step, plan.nested[i])) continue;
    for (std::size_t body = 0; body < step.nested.size(); ++body) {
      emit_gpu_kernels(module, step.nested[body], plan.nested[i].bodies[body]);
    }
  }
}

/// The line of the program's last operation.
Location location_of(const ir::Program& program) {
  return program.equations().empty() ? Location() : program.equations().back().location;
}

runtime::HostFunction timed(runtime::HostFunction code, Location location) {
  return [code = std::move(code), location](runtime::Context& context, void* const* buffers) {
    runtime::in_span({"control", "program", location}, context.device(),
                     [&] { code(context, buffers); });
  };
}

}  // namespace

CompiledProgram::CompiledProgram(const ir::Program& program, Platform platform) {
  const std::string_view target = platform == Platform::kCpu ? "cpu" : runtime::cuda::common_chip();
  const auto compile = [&] {
    if (platform == Platform::kCuda) require_room_to_compile(program.var_count());
    const Schedule schedule = lower(program, target);
    const BufferPlan plan = plan_buffers(schedule, platform);
    code_ = platform == Platform::kCpu
                ? compile_for_cpu(schedule, plan, ir::subnormals_for(program))
                : compile_for_gpu(schedule, plan);
    reuse_ = plan.reuse;
  };
  detail::on_large_stack([&] {
    dump_stages(program, target);
    if (!runtime::is_profiling()) return compile();
    runtime::in_span({"compile", "compile", location_of(program)}, std::nullopt, compile);
    code_ = timed(std::move(code_), location_of(program));
  });
}

void CompiledProgram::run(runtime::Context& context, void* const* buffers) const {
  detail::on_large_stack([&] { code_(context, buffers); });
}

Stages compile_to_text(const ir::Program& program, std::string_view target) {
  const Platform platform = platform_of(target);
  const Schedule schedule = lower(program, target);
  const BufferPlan plan = plan_buffers(schedule, platform);
  Stages stages{.mlir = {}, .assembly = {}, .report = report(schedule, plan)};
  if (platform == Platform::kCpu) {
    for_each_cpu_module(schedule, plan, [&](Builder& builder) {
      stages.mlir += builder.text();
      stages.assembly += host_assembly(builder);
    });
    return stages;
  }
  Builder builder(platform);
  GpuModule module(builder);
  emit_gpu_kernels(module, schedule, plan);
  stages.mlir = builder.text();
  stages.assembly = ptx(builder, target);
  return stages;
}

}  // namespace weft::lowering
