#include "weft/lowering/gpu/program.h"

#include <map>
#include <optional>
#include <utility>

#include "weft/lowering/gpu/checks.h"
#include "weft/lowering/gpu/graphs.h"
#include "weft/lowering/gpu/module.h"
#include "weft/lowering/gpu/numbers.h"
#include "weft/lowering/mlir/machine_code.h"
#include "weft/lowering/plan/control_in_kernels.h"
#include "weft/lowering/plan/report.h"
#include "weft/lowering/plan/walker.h"
#include "weft/runtime/cuda/calls.h"
#include "weft/runtime/cuda/replay.h"
#include "weft/runtime/cuda/run.h"

namespace weft::lowering {
namespace {

namespace cuda = runtime::cuda;

/// What the steps of a plan need in order to run. The maps go by the numbers of steps.
struct Prepared {
  GpuModule module;
  /// It outlives the recordings, which hold its kernels.
  std::unique_ptr<cuda::Module> kernels;
  cuda::Needs needs;
  std::map<int, runtime::HostCall> calls;
  Graphs graphs;
  mutable std::map<int, cuda::Replay> recorded_steps, recorded_trips;
};

class GpuWalker final : Walker {
 public:
  // A graph cannot be made while collectives are being queued, and a profile waits after each step.
  GpuWalker(runtime::Context& context, const Prepared& prepared, const GivenNumbers& numbers,
            void* failure)
      : context_(context),
        prepared_(prepared),
        numbers_(numbers),
        failure_(failure),
        may_replay_(prepared.needs.partitions.empty() && !runtime::is_profiling()) {}

  void run_plan(const Frame& frame) override {
    for (std::span<const Step> rest = frame.plan.steps; !rest.empty();) {
      const int number = rest.front().number;
      const std::size_t in_graph = may_replay_ ? prepared_.graphs.steps[number] : 0;
      const std::span<const Step> steps = rest.first(std::max<std::size_t>(in_graph, 1));
      const auto queue_all = [&] {
        for (const Step& step : steps) run_step(frame, step);
      };
      in_graph == 0 ? queue_all() : replay(prepared_.recorded_steps.at(number), frame, queue_all);
      rest = rest.subspan(steps.size());
    }
  }

 private:
  void run_step(const Frame& frame, const Step& step) {
    if (prepared_.module.is_absorbed[step.number]) return;
    if (!runtime::is_profiling()) return queue(frame, step);
    runtime::in_span(activity_of(frame.plan, step), &context_, [&] {
      queue(frame, step);
      cuda::wait_for_steps(context_);
    });
  }

  void queue(const Frame& frame, const Step& step) {
    if (const auto& launches = prepared_.module.launches[step.number]; !launches.empty()) {
      for (const GridLaunch& launch : launches) queue(frame, launch);
    } else if (step.control()) {
      run_control(frame, step);
    } else if (const Addresses buffers = frame.addresses(step); step.as<Copy>()) {
      copy(buffers.back(), buffers.front(), frame.plan.types[step.writes[0]].bytes());
    } else {
      prepared_.calls.at(step.number)(context_, buffers.data());
    }
  }

  void queue(const Frame& frame, const GridLaunch& launch) {
    Addresses words = frame.addresses(launch.buffers);
    if (launch.takes_arena) words.insert(words.end(), {frame.arena, failure_});
    numbers_.append_for(frame.plan, launch, words);
    if (!launch.checks.empty()) cuda::queue_store(context_, failure_, 0);
    prepared_.kernels->launch(address_of(context_.device()).index, launch.kernel,
                              launch.grid.blocks, launch.grid.threads, words.data(),
                              static_cast<int>(words.size()));
    if (launch.checks.empty()) return;
    throw_if_failed(launch.checks, [&](void* target, std::int64_t offset, std::int64_t bytes) {
      read_back(target, static_cast<const char*>(failure_) + offset, bytes);
    });
  }

  void run_counted_loop(RunningLoop& running, std::int64_t trips) override {
    const std::vector<Step>& steps = running.body().plan.steps;
    const std::int64_t in_graph =
        may_replay_ && !steps.empty() ? prepared_.graphs.trips[steps[0].number] : 0;
    if (in_graph == 0) return repeat(running, trips);
    for (; trips >= in_graph; trips -= in_graph) {
      replay(prepared_.recorded_trips.at(steps[0].number), running.body(),
             [&] { repeat(running, in_graph); });
    }
    without_graphs([&] { repeat(running, trips); });
  }

  void replay(cuda::Replay& recorded, const Frame& frame, const std::function<void()>& queue_all) {
    Addresses addresses(frame.boundary,
                        frame.boundary + frame.plan.inputs.size() + frame.plan.outputs.size());
    addresses.push_back(frame.arena);
    recorded.run(context_, std::move(addresses), [&] { without_graphs(queue_all); });
  }

  void without_graphs(const std::function<void()>& queue_all) {
    may_replay_ = false;
    queue_all();
    may_replay_ = true;
  }

  void copy(void* target, const void* source, std::int64_t bytes) override {
    cuda::queue_copy(context_, target, source, bytes);
  }

  void read_back(void* target, const void* source, std::int64_t bytes) override {
    cuda::read_back(context_, target, source, bytes);
  }

  runtime::Context& context_;
  const Prepared& prepared_;
  const GivenNumbers& numbers_;
  void* failure_;
  bool may_replay_;
};

class GpuCode final : public Code {
 public:
  GpuCode(const Plan& plan, const Target& target) : plan_(plan) {
    Builder builder(target);
    prepared_.module = emit_gpu_module(builder, plan);
    prepared_.graphs = find_graphs(plan, prepared_.module);
    numbers_.emplace(builder, plan, prepared_.module, prepared_.graphs);
    const std::vector<std::string>& names = prepared_.module.kernel_names;
    prepared_.kernels =
        std::make_unique<cuda::Module>(names.empty() ? "" : assembly(builder), names);
    prepared_.needs.arena_bytes = plan.memory.arena_bytes + numbers_->bytes();
    prepare_steps(plan);
    if (!checks_in(plan.steps).empty()) prepared_.needs.arena_bytes += kFailureBytes;
  }

  void run(runtime::Context& context, void* const* buffers,
           std::span<const int> on_host) const override {
    cuda::run(context, *prepared_.kernels, prepared_.needs,
              [&](runtime::Context& ready, char* arena) {
                char* const behind = arena + plan_.memory.arena_bytes;
                Addresses boundary(buffers, buffers + plan_.inputs.size() + plan_.outputs.size());
                const GivenNumbers given =
                    numbers_->hand_over(ready, *prepared_.kernels, on_host, boundary, behind);
                GpuWalker(ready, prepared_, given, behind + numbers_->bytes())
                    .run_plan({plan_, boundary.data(), arena});
              });
  }

 private:
  void prepare_steps(const Plan& plan) {
    for (const Step& step : plan.steps) {
      if (prepared_.graphs.steps[step.number] > 0)
        prepared_.recorded_steps.try_emplace(step.number);
      if (prepared_.graphs.trips[step.number] > 0)
        prepared_.recorded_trips.try_emplace(step.number);
      if (const auto* call = step.as<runtime::Call>()) {
        const detail::SiteScope site(step.site);
        prepared_.calls[step.number] = {cuda::prepare_for_gpu(*call, prepared_.needs), step.site};
      }
      for (const Plan& body : step.bodies()) prepare_steps(body);
    }
  }

  const Plan& plan_;
  Prepared prepared_;
  std::optional<NumberPassing> numbers_;
};

}  // namespace

std::unique_ptr<Code> compile_for_gpu(const Plan& plan, const Target& target) {
  return std::make_unique<GpuCode>(plan, target);
}

}  // namespace weft::lowering
