#include "weft/lowering/pipeline.h"

#include "weft/ir/evaluate.h"
#include "weft/ir/large_stack.h"
#include "weft/ir/machine.h"
#include "weft/lowering/buffer_plan.h"
#include "weft/lowering/dump.h"
#include "weft/lowering/emit/gpu_module.h"
#include "weft/lowering/emit/host.h"
#include "weft/lowering/gpu_program.h"
#include "weft/lowering/mlir/target.h"
#include "weft/lowering/report.h"
#include "weft/lowering/schedule.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/cuda/discovery.h"
#include "weft/runtime/guard_pages.h"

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

runtime::HostFunction compile_for_cpu(const Schedule& schedule, const BufferPlan& plan,
                                      ir::Subnormals subnormals) {
  Builder builder(Platform::kCpu);
  std::vector<runtime::HostCall> calls = emit_host_program(builder, schedule, plan);
  return [calls = std::move(calls), code = load_on_host(builder, kEntryName),
          arena_bytes = plan.arena_bytes, subnormals,
          guard_pages = plan.guard_pages](runtime::Context& context, void* const* buffers) {
    const auto arena = arena_bytes > 0 ? runtime::Buffer::allocate(arena_bytes) : nullptr;
    for (const std::int64_t page : guard_pages) runtime::add_guard_page(*arena, page);
    context.calls = calls;
    const ir::SubnormalScope subnormal_scope(subnormals);
    const auto entry = reinterpret_cast<Entry>(code.entry);
    if (entry(&context, buffers, arena ? arena->data() : nullptr) != 0) {
      std::rethrow_exception(context.error);
    }
  };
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
    // LLVM aborts when it runs out.
    constexpr std::int64_t kLeastBytes = 24 << 20, kBytesPerVariable = 4 << 10;
    detail::require_room(kLeastBytes + kBytesPerVariable * program.var_count());
    const Schedule schedule = lower(program, target);
    const BufferPlan plan = plan_buffers(schedule, platform);
    code_ = platform == Platform::kCpu
                ? compile_for_cpu(schedule, plan, ir::subnormals_for(program))
                : compile_for_gpu(schedule, plan);
    reusable_inputs_ = plan.reusable_inputs;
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
  Builder builder(platform);
  if (platform == Platform::kCpu) {
    emit_host_program(builder, schedule, plan);
  } else {
    GpuModule module(builder);
    emit_gpu_kernels(module, schedule, plan);
  }
  std::string mlir = builder.text();
  return {std::move(mlir),
          platform == Platform::kCpu ? host_assembly(builder) : ptx(builder, target),
          report(schedule, plan)};
}

}  // namespace weft::lowering
