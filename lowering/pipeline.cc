#include "weft/lowering/pipeline.h"

#include "weft/ir/evaluate.h"
#include "weft/lowering/buffer_plan.h"
#include "weft/lowering/emit/gpu_module.h"
#include "weft/lowering/emit/host.h"
#include "weft/lowering/mlir/target.h"
#include "weft/lowering/report.h"
#include "weft/runtime/buffer.h"

namespace weft::lowering {
namespace {

void emit_gpu_kernels(GpuModule& module, const Schedule& schedule) {
  for (const Step& step : schedule.steps) {
    module.add(schedule, step);
    for (const Schedule& nested : step.nested) emit_gpu_kernels(module, nested);
  }
}

}  // namespace

CompiledProgram::CompiledProgram(const ir::Program& program) {
  const Schedule schedule = schedule_for(program, Platform::kCpu);
  const BufferPlan plan = plan_buffers(schedule);
  Builder builder(Platform::kCpu);
  calls_ = emit_host_program(builder, schedule, plan);
  MachineCode code = load_on_host(builder, kEntryName);

  reusable_inputs_ = plan.reusable_inputs;
  arena_bytes_ = plan.arena_bytes;
  entry_ = code.entry;
  code_ = std::move(code.owner);
}

void CompiledProgram::run(runtime::Context& context, void* const* buffers) const {
  const auto arena = arena_bytes_ > 0 ? runtime::Buffer::allocate(arena_bytes_) : nullptr;
  context.calls = calls_;
  const ir::FlushSubnormals flush;
  if (reinterpret_cast<Entry>(entry_)(&context, buffers, arena ? arena->data() : nullptr) != 0) {
    std::rethrow_exception(context.error);
  }
}

Stages compile_to_text(const ir::Program& program, std::string_view target) {
  const Platform platform = target == "cpu" ? Platform::kCpu : Platform::kCuda;
  const Schedule schedule = schedule_for(program, platform);
  const BufferPlan plan = plan_buffers(schedule);
  Builder builder(platform);
  if (platform == Platform::kCpu) {
    emit_host_program(builder, schedule, plan);
  } else {
    GpuModule module(builder);
    emit_gpu_kernels(module, schedule);
  }
  std::string mlir = builder.text();
  return {std::move(mlir),
          platform == Platform::kCpu ? host_assembly(builder) : ptx(builder, target),
          report(schedule, plan)};
}

}  // namespace weft::lowering
