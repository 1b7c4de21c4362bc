// The host's side is a tree of closures and not machine code. A launch costs microseconds, so
// compiling the code around it would gain nothing, and would double the compile time.
#include "weft/lowering/gpu_program.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "weft/ir/fail.h"
#include "weft/ir/lists.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/emit/gpu_module.h"
#include "weft/lowering/emit/host_calls.h"
#include "weft/lowering/gpu_actions.h"
#include "weft/lowering/mlir/target.h"
#include "weft/lowering/passes/passes.h"
#include "weft/lowering/report.h"
#include "weft/runtime/cpu/collectives.h"
#include "weft/runtime/cuda/matmul.h"
#include "weft/runtime/cuda/run.h"

namespace weft::lowering {
namespace {

namespace cuda = runtime::cuda;
using gpu::Action, gpu::Addresses, gpu::Frame, gpu::Places;

std::vector<std::int64_t> bytes_of(const Schedule& schedule, std::span<const BufferId> buffers) {
  return detail::each(buffers, [&](BufferId buffer) { return schedule.types[buffer].bytes(); });
}

runtime::HostFunction prepare_axis_index(const ir::Collective& collective) {
  return
      [positions = positions_by_rank(collective)](runtime::Context& context, void* const* buffers) {
        cuda::queue_store(context, buffers[0], positions[context.rank]);
      };
}

class GpuProgram {
 public:
  GpuProgram(std::string ptx, std::vector<std::string> kernel_names, cuda::Needs needs,
             Action steps)
      : module_(std::move(ptx), std::move(kernel_names)),
        needs_(std::move(needs)),
        steps_(std::move(steps)) {}

  void run(const runtime::Context& context, std::span<void* const> buffers) const {
    cuda::run(context, module_, needs_, [&](runtime::Context& ready, char* arena) {
      steps_.run({ready, module_, buffers, arena, /*may_replay=*/needs_.partitions.empty()});
    });
  }

 private:
  /// It outlives the steps, whose graphs hold its kernels.
  cuda::Module module_;
  cuda::Needs needs_;
  Action steps_;
};

class GpuCompiler {
 public:
  runtime::HostFunction compile_program(const Schedule& schedule, const BufferPlan& plan) && {
    needs_.arena_bytes = plan.arena_bytes;
    Action steps = gpu::replayed(compile(schedule, plan));
    const auto program = std::make_shared<const GpuProgram>(
        kernel_names_.empty() ? "" : ptx(builder_, cuda::common_chip()), std::move(kernel_names_),
        std::move(needs_), std::move(steps));
    return [program, count = schedule.inputs.size() + schedule.outputs.size()](
               runtime::Context& context, void* const* buffers) {
      program->run(context, {buffers, count});
    };
  }

 private:
  Action compile(const Schedule& schedule, const BufferPlan& plan) {
    std::vector<Action> actions;
    for (std::size_t i = 0; i < schedule.steps.size(); ++i) {
      const Step& step = schedule.steps[i];
      Action action = compile_work(schedule, plan, i);
      actions.push_back(runtime::is_profiling() ? gpu::timed(action, activity_of(schedule, step))
                                                : std::move(action));
    }
    return gpu::in_order(std::move(actions));
  }

  Action compile_work(const Schedule& schedule, const BufferPlan& plan, std::size_t index) {
    const Step& step = schedule.steps[index];
    const NestedPlan& nested = plan.nested[index];
    const std::optional<std::vector<Launch>> launches = kernels_.add(schedule, step, nested);
    if (!launches) {
      return compile_step(schedule, step, nested,
                          {schedule, plan, detail::joined(step.reads, step.writes)});
    }
    return gpu::in_order(detail::each(*launches, [&](const Launch& launch) {
      return compile_launch(launch, {schedule, plan, launch.buffers});
    }));
  }

  Action compile_launch(const Launch& launch, Places places) {
    const auto [entry, is_new] = kernel_numbers_.try_emplace(launch.kernel, kernel_names_.size());
    if (is_new) kernel_names_.push_back(launch.kernel);
    const auto run = [kernel = entry->second, grid = launch.grid, takes_arena = launch.takes_arena,
                      places = std::move(places)](const Frame& frame) {
      Addresses pointers = places.in(frame);
      if (takes_arena) pointers.push_back(frame.arena);
      frame.module.launch(address_of(frame.context.device()).index, kernel, grid.blocks,
                          grid.threads, pointers.data(), static_cast<int>(pointers.size()));
    };
    return {run, 1};
  }

  /// `places` has what the step reads, and then what it writes.
  Action compile_step(const Schedule& schedule, const Step& step, const NestedPlan& nested,
                      Places places) {
    if (step.kind == Step::Kind::kCopy) {
      const auto run = [places,
                        bytes = schedule.types[step.writes[0]].bytes()](const Frame& frame) {
        const Addresses ends = places.in(frame);
        cuda::queue_copy(frame.context, ends.back(), ends.front(), bytes);
      };
      return {run, 1};
    }
    if (step.kind == Step::Kind::kHostCall) return compile_call(schedule, step, std::move(places));
    std::vector<Action> bodies;
    for (std::size_t i = 0; i < step.nested.size(); ++i) {
      bodies.push_back(compile(step.nested[i], nested.bodies[i]));
    }
    return step.kind == Step::Kind::kBranch
               ? gpu::branch(std::move(places), std::move(bodies), nested)
               : gpu::loop(step, std::move(places), std::move(bodies), nested);
  }

  Action compile_call(const Schedule& schedule, const Step& step, Places places) {
    const ir::Equation& equation = step.equation.value();
    const detail::SiteScope site(detail::site_of(equation));
    const runtime::HostCall call{prepare_call(schedule, step), detail::site_of(equation)};
    const auto run = [places = std::move(places), call](const Frame& frame) {
      const detail::SiteScope call_site(call.site);
      call.function(frame.context, places.in(frame).data());
    };
    return {run, equation.op.is(ir::kDot) ? std::optional(1) : std::nullopt};
  }

  runtime::HostFunction prepare_call(const Schedule& schedule, const Step& step) {
    const ir::Equation& equation = step.equation.value();
    const ir::Op& op = equation.op;
    const auto operand = [&](int i) -> const ir::Type& {
      return schedule.types[equation.inputs[i]];
    };
    if (op.is(ir::kDot)) {
      needs_.uses_blas = true;
      return cuda::prepare_matmul(as_matmul(op, operand(0), operand(1)).value());
    }
    if (op.is(ir::kAxisIndex)) return prepare_axis_index(op.as<ir::Collective>());
    if (op.family() == ir::Family::kCollective) {
      need_partition(op.is(ir::kPpermute) ? std::vector<Dims>() : op.as<ir::Collective>().groups);
      return runtime::prepare_collective(op, operand(0));
    }
    detail::invariant(op.family() == ir::Family::kHost && !op.is(ir::kArgsort),
                      "only factorisations and effects pass through the host");
    return cuda::through_host(prepare_host_call(equation, schedule.types).function,
                              bytes_of(schedule, step.reads), bytes_of(schedule, step.writes));
  }

  void need_partition(std::vector<Dims> groups) {
    if (std::ranges::count(needs_.partitions, groups) > 0) return;
    needs_.partitions.push_back(std::move(groups));
  }

  Builder builder_{Platform::kCuda};
  GpuModule kernels_{builder_};
  std::vector<std::string> kernel_names_;
  std::unordered_map<std::string, int> kernel_numbers_;
  cuda::Needs needs_;
};

}  // namespace

runtime::HostFunction compile_for_gpu(const Schedule& schedule, const BufferPlan& plan) {
  return GpuCompiler().compile_program(schedule, plan);
}

}  // namespace weft::lowering
