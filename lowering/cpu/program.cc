// LLVM holds all of a module in memory, and its time grows faster than a function's length. So a
// long plan is compiled as several modules, one at a time. A loop or branch that is too long for a
// function is left to the walker, and its bodies are compiled as plans of their own.
#include "weft/lowering/cpu/program.h"

#include <algorithm>
#include <cstring>

#include "weft/base/lists.h"
#include "weft/lowering/cpu/host.h"
#include "weft/lowering/mlir/machine_code.h"
#include "weft/lowering/plan/report.h"
#include "weft/lowering/plan/walker.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/abi.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/calls.h"
#include "weft/runtime/guard_pages.h"

namespace weft::lowering {
namespace {

using runtime::Context;
using ModuleVisitor = std::function<void(const Step& first, Builder&, const HostModule&)>;

void emit_modules(const Plan& plan, const Target& target, const ModuleVisitor& visit) {
  for (std::span<const Step> rest = plan.steps; !rest.empty();) {
    if (is_walked(rest.front())) {
      for (const Plan& body : rest.front().bodies()) emit_modules(body, target, visit);
      rest = rest.subspan(1);
      continue;
    }
    require_room_to_compile(std::min(std::ssize(plan.types), 2 * kMaxModuleSize));
    Builder builder(target);
    const HostModule module = emit_host_module(builder, plan, rest);
    visit(rest.front(), builder, module);
    rest = rest.subspan(module.steps);
  }
}

runtime::HostCall prepare(const ModuleCall& call) {
  if (call.kind == ModuleCall::Kind::kBeginSpan) {
    return {[](Context&, void* const*) { runtime::begin_span(); }, {}};
  }
  if (call.kind == ModuleCall::Kind::kEndSpan) {
    return {[activity = activity_of(call.plan, call.step)](Context& context, void* const*) {
              runtime::end_span(activity, &context);
            },
            {}};
  }
  const detail::SiteScope site(call.step.site);
  return {runtime::prepare_for_cpu(*call.step.as<runtime::Call>()), call.step.site};
}

struct LoadedModule {
  MachineCode code;
  std::vector<runtime::HostCall> calls;
  std::size_t steps;
};
/// By the number of a module's first step. The others are null.
using LoadedModules = std::vector<std::unique_ptr<LoadedModule>>;

class CpuWalker final : Walker {
 public:
  CpuWalker(Context& context, const LoadedModules& modules)
      : context_(context), modules_(modules) {}

  void run_plan(const Frame& frame) override {
    for (std::span<const Step> rest = frame.plan.steps; !rest.empty();) {
      const LoadedModule* module = modules_[rest.front().number].get();
      module ? run_module(frame, *module) : run_long_control(frame, rest.front());
      rest = rest.subspan(module ? module->steps : 1);
    }
  }

 private:
  void run_module(const Frame& frame, const LoadedModule& module) {
    weft_run run{context_, module.calls};
    auto* const entry = reinterpret_cast<weft_entry*>(module.code.entry);
    if (entry(&run, frame.boundary, frame.arena) != 0) std::rethrow_exception(run.error);
  }

  void run_long_control(const Frame& frame, const Step& step) {
    if (!runtime::is_profiling()) return run_control(frame, step);
    runtime::in_span(activity_of(frame.plan, step), &context_, [&] { run_control(frame, step); });
  }

  void copy(void* target, const void* source, std::int64_t bytes) override {
    weft_copy(target, source, bytes);
  }

  void read_back(void* target, const void* source, std::int64_t bytes) override {
    std::memcpy(target, source, bytes);
  }

  Context& context_;
  const LoadedModules& modules_;
};

class CpuCode final : public Code {
 public:
  CpuCode(const Plan& plan, const Target& target, ir::Subnormals subnormals)
      : plan_(plan), subnormals_(subnormals), modules_(count_steps(plan)) {
    emit_modules(plan, target, [&](const Step& first, Builder& builder, const HostModule& module) {
      modules_[first.number] = std::make_unique<LoadedModule>(
          load_on_host(builder, kEntryName), detail::each(module.calls, prepare), module.steps);
    });
  }

  void run(Context& context, void* const* buffers,
           std::span<const int> /*on_host*/) const override {
    const MemoryPlan& memory = plan_.memory;
    const auto arena =
        memory.arena_bytes > 0 ? runtime::Buffer::allocate(memory.arena_bytes) : nullptr;
    for (const std::int64_t page : memory.guard_pages) runtime::add_guard_page(*arena, page);
    const ir::SubnormalScope subnormal_scope(subnormals_);
    CpuWalker(context, modules_)
        .run_plan({plan_, buffers, arena ? static_cast<char*>(arena->data()) : nullptr});
  }

 private:
  const Plan& plan_;
  ir::Subnormals subnormals_;
  LoadedModules modules_;
};

}  // namespace

std::unique_ptr<Code> compile_for_cpu(const Plan& plan, const Target& target,
                                      ir::Subnormals subnormals) {
  return std::make_unique<CpuCode>(plan, target, subnormals);
}

void for_each_cpu_module(const Plan& plan, const Target& target,
                         const std::function<void(Builder&)>& visit) {
  emit_modules(plan, target,
               [&](const Step&, Builder& builder, const HostModule&) { visit(builder); });
}

}  // namespace weft::lowering
