#include "weft/lowering/gpu/module.h"

#include <functional>
#include <unordered_map>
#include <utility>

#include "weft/base/lists.h"
#include "weft/lowering/gpu/serial.h"
#include "weft/lowering/gpu/sort.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

class ModuleEmitter {
 public:
  ModuleEmitter(Builder& builder, GpuModule& module) : builder_(builder), module_(module) {}

  void add(const Plan& plan) {
    for (const Step& step : plan.steps) {
      std::vector<GridLaunch>& launches = module_.launches[step.number];
      if (const Launch* fused = step.as<Launch>()) {
        launches = {fused_kernel(*fused)};
      } else if (step.as<Sort>()) {
        launches = sort(plan.types[step.reads[0]], step);
      } else if (step.is_run_by(Control::Runner::kOneThread)) {
        launches = {control_kernel(step, emit_serial_control)};
        launches[0].takes_arena = true;
      } else if (step.is_run_by(Control::Runner::kThreads)) {
        launches = {control_kernel(step, emit_threaded_loop)};
      } else {
        for (const Plan& body : step.bodies()) add(body);
      }
    }
  }

 private:
  /// `emit` defines a kernel of the given name, unless one has this fingerprint.
  GridLaunch launch(const std::string& fingerprint, std::vector<BufferId> buffers,
                    const std::function<Grid(const std::string&)>& emit) {
    const auto [entry, is_new] = emitted_.try_emplace(fingerprint);
    GridLaunch& known = entry->second;
    if (is_new) {
      known.kernel = static_cast<int>(module_.kernel_names.size());
      known.grid =
          emit(module_.kernel_names.emplace_back("kernel_" + std::to_string(known.kernel)));
    }
    return {known.kernel, known.grid, std::move(buffers)};
  }

  GridLaunch fused_kernel(const Launch& fused) {
    return launch(fused.fingerprint(), fused.kernel.buffers,
                  [&](const std::string& name) { return emit_gpu_kernel(builder_, fused, name); });
  }

  /// Equal loops are rare, so each gets a fingerprint of its own.
  GridLaunch control_kernel(const Step& step,
                            Grid (*emit)(Builder&, const Step&, const std::string&)) {
    return launch("control " + std::to_string(step.number), detail::joined(step.reads, step.writes),
                  [&](const std::string& name) { return emit(builder_, step, name); });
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
          "sort " + format_as(keys) + std::to_string(pass.run), std::exchange(sources, targets),
          [&](const std::string& name) { return emit_sort_pass(builder_, pass, name); }));
    }
    return launches;
  }

  Builder& builder_;
  GpuModule& module_;
  /// By fingerprint, and without their buffers.
  std::unordered_map<std::string, GridLaunch> emitted_;
};

}  // namespace

GpuModule emit_gpu_module(Builder& builder, const Plan& plan) {
  GpuModule module;
  module.launches.resize(count_steps(plan));
  ModuleEmitter(builder, module).add(plan);
  return module;
}

}  // namespace weft::lowering
