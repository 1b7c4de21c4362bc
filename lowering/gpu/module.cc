#include "weft/lowering/gpu/module.h"

#include <algorithm>
#include <functional>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "weft/base/lists.h"
#include "weft/lowering/gpu/block.h"
#include "weft/lowering/gpu/serial.h"
#include "weft/lowering/gpu/sort.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

class ModuleEmitter {
 public:
  ModuleEmitter(Builder& builder, const Plan& program, GpuModule& module)
      : builder_(builder), program_(program), module_(module) {}

  void add(const Plan& plan) {
    for (const Series steps : cut_into_series(plan)) {
      const auto leader = std::ranges::find_if(steps, fits_a_block);
      if (leader == steps.end()) {
        add(plan, steps.front());
        continue;
      }
      for (const Step& step : steps) module_.is_absorbed[step.number] = &step != &*leader;
      module_.launches[leader->number] = {control_kernel(
          plan, steps, boundary_of(plan, steps),
          [&](const KernelHead& head) { return emit_series(builder_, plan, steps, head); })};
    }
  }

 private:
  using Emit = std::function<Grid(const KernelHead&)>;

  void add(const Plan& plan, const Step& step) {
    std::vector<GridLaunch>& launches = module_.launches[step.number];
    if (const Launch* fused = step.as<Launch>()) {
      launches = {
          launch(fused->fingerprint(), taking(plan, fused->kernel.buffers),
                 [&](const KernelHead& head) { return emit_gpu_kernel(builder_, *fused, head); })};
    } else if (step.as<Sort>()) {
      launches = sort(plan.types[step.reads[0]], step);
    } else if (step.is_run_by(Control::Runner::kThreads)) {
      launches = {loop_by_rows(plan, step)};
    } else {
      for (const Plan& body : step.bodies()) add(body);
    }
  }

  /// A launch of no kernel yet. Numbers can stand in for the program's scalar inputs.
  GridLaunch taking(const Plan& plan, std::vector<BufferId> buffers) const {
    GridLaunch call{0, {}, std::move(buffers)};
    for (int i = 0; i < std::ssize(call.buffers) && &plan == &program_; ++i) {
      const auto [kind, index] = plan.memory.places[call.buffers[i]];
      if (kind == Place::Kind::kInput && plan.types[plan.inputs[index]].rank() == 0 &&
          std::ssize(call.numbers) < kMaxKernelScalars) {
        call.numbers.push_back(i);
      }
    }
    return call;
  }

  /// Gives the launch its kernel. `emit` defines one, unless one has this fingerprint.
  GridLaunch launch(std::string fingerprint, GridLaunch call, const Emit& emit) {
    KernelHead head{"kernel_" + std::to_string(module_.kernel_names.size()),
                    static_cast<int>(call.buffers.size()) + (call.takes_arena ? 2 : 0)};
    for (const int i : call.numbers) {
      head.numbers.push_back({i, itemsize(program_.types[call.buffers[i]].dtype)});
      fingerprint += " number " + std::to_string(i);
    }
    const auto [entry, is_new] = emitted_.try_emplace(std::move(fingerprint));
    if (is_new) {
      entry->second = {static_cast<int>(module_.kernel_names.size()), emit(head)};
      module_.kernel_names.push_back(head.name);
    }
    std::tie(call.kernel, call.grid) = entry->second;
    return call;
  }

  /// Equal loops are rare, so each gets a fingerprint of its own.
  GridLaunch control_kernel(const Plan& plan, Series steps, std::vector<BufferId> buffers,
                            const Emit& emit) {
    GridLaunch call = taking(plan, std::move(buffers));
    call.takes_arena = true;
    call.checks = checks_in(steps);
    return launch("control " + std::to_string(steps.front().number), std::move(call), emit);
  }

  GridLaunch loop_by_rows(const Plan& plan, const Step& loop) {
    const Series alone(&loop, 1);
    if (loop.as<Loop>()->has_block_for_each_trip) {
      return control_kernel(plan, alone, boundary_of(plan, alone), [&](const KernelHead& head) {
        return emit_block_for_each_trip(builder_, plan, loop, head);
      });
    }
    return control_kernel(
        plan, alone, detail::joined(loop.reads, loop.writes),
        [&](const KernelHead& head) { return emit_threaded_loop(builder_, loop, head); });
  }

  /// The passes write to two pairs of buffers in turn. The last one writes only the result.
  std::vector<GridLaunch> sort(const ir::Type& keys, const Step& step) {
    std::vector<SortPass> passes = {{keys, 0}};
    for (std::int64_t run = kSortedRun; run < keys.shape.back(); run *= 2) {
      passes.push_back({keys, run});
    }
    std::vector<GridLaunch> launches;
    std::vector<BufferId> sources = {step.reads[0]};
    for (const SortPass& pass : passes) {
      const std::size_t turn = (passes.size() - 1 - launches.size()) % 2;
      std::vector<BufferId> targets = {step.writes[turn == 0 ? 0 : 3]};
      if (!pass.is_last()) targets.insert(targets.begin(), step.writes[1 + turn]);
      sources.insert(sources.end(), targets.begin(), targets.end());
      launches.push_back(launch(
          "sort " + format_as(keys) + std::to_string(pass.run),
          {0, {}, std::exchange(sources, targets)},
          [&](const KernelHead& head) { return emit_sort_pass(builder_, pass, head.name); }));
    }
    return launches;
  }

  Builder& builder_;
  const Plan& program_;
  GpuModule& module_;
  /// The number and the grid of each kernel, by its fingerprint.
  std::unordered_map<std::string, std::pair<int, Grid>> emitted_;
};

}  // namespace

GpuModule emit_gpu_module(Builder& builder, const Plan& plan) {
  GpuModule module;
  module.launches.resize(count_steps(plan));
  module.is_absorbed.resize(module.launches.size());
  ModuleEmitter(builder, plan, module).add(plan);
  return module;
}

}  // namespace weft::lowering
