#include "weft/lowering/pipeline.h"

#include <unordered_set>

#include "weft/ir/evaluate.h"
#include "weft/lowering/buffer_plan.h"
#include "weft/lowering/emit/gpu_kernel.h"
#include "weft/lowering/emit/host.h"
#include "weft/lowering/fusion/fuse.h"
#include "weft/lowering/mlir/target.h"
#include "weft/lowering/passes/passes.h"
#include "weft/lowering/report.h"
#include "weft/runtime/buffer.h"

namespace weft::lowering {
namespace {

Schedule schedule_for(ir::Program program, Platform platform) {
  program = expand_scans(program);
  program = simplify(program);
  program = lower_dots(program);
  program = legalize(program);
  program = eliminate_dead_code(program);
  return fuse(program, platform);
}

void emit_gpu_kernels(Builder& builder, const Schedule& schedule,
                      std::unordered_set<std::string>& emitted) {
  for (const Step& step : schedule.steps) {
    if (step.kernel && emitted.insert(step.kernel->fingerprint()).second) {
      emit_gpu_kernel(builder, *step.kernel, "kernel_" + std::to_string(emitted.size() - 1));
    }
    for (const Schedule& nested : step.nested) emit_gpu_kernels(builder, nested, emitted);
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
    std::unordered_set<std::string> emitted;
    emit_gpu_kernels(builder, schedule, emitted);
  }
  std::string mlir = builder.text();
  return {std::move(mlir),
          platform == Platform::kCpu ? host_assembly(builder) : ptx(builder, target),
          report(schedule, plan)};
}

}  // namespace weft::lowering
