#include "weft/lowering/emit/gpu_module.h"

#include <utility>

#include "weft/ir/lists.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/emit/gpu_serial.h"
#include "weft/lowering/emit/gpu_sort.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {

std::optional<std::vector<Launch>> GpuModule::add(const Schedule& schedule, const Step& step,
                                                  const NestedPlan& nested) {
  if (nested.is_serial) return std::vector{serial_control(step, nested)};
  if (step.equation && step.equation->op.is(ir::kArgsort)) {
    return sort(schedule.types[step.equation->inputs[0]], step);
  }
  if (!step.kernel) return std::nullopt;
  const Kernel& kernel = *step.kernel;
  return std::vector{launch(kernel.fingerprint(), kernel.buffers, [&](const std::string& name) {
    return emit_gpu_kernel(builder_, kernel, name);
  })};
}

Launch GpuModule::launch(const std::string& fingerprint, std::vector<BufferId> buffers,
                         const std::function<Grid(const std::string&)>& emit) {
  const auto [entry, is_new] = emitted_.try_emplace(fingerprint);
  Launch& known = entry->second;
  if (is_new) {
    known.kernel = "kernel_" + std::to_string(emitted_.size() - 1);
    known.grid = emit(known.kernel);
  }
  return {known.kernel, known.grid, std::move(buffers)};
}

// Equal loops are rare, so each gets a fingerprint of its own.
Launch GpuModule::serial_control(const Step& step, const NestedPlan& nested) {
  Launch whole = launch(
      "control " + std::to_string(emitted_.size()), detail::joined(step.reads, step.writes),
      [&](const std::string& name) { return emit_serial_control(builder_, step, nested, name); });
  whole.takes_arena = true;
  return whole;
}

// The passes write to two pairs of buffers in turn. The last one writes only the result.
std::vector<Launch> GpuModule::sort(const ir::Type& keys, const Step& step) {
  std::vector<SortPass> passes = {{keys, 0}};
  for (std::int64_t run = kSortedRun; run < keys.shape.back(); run *= 2) {
    passes.push_back({keys, run});
  }
  std::vector<Launch> launches;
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

}  // namespace weft::lowering
