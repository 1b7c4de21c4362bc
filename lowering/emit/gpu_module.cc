#include "weft/lowering/emit/gpu_module.h"

namespace weft::lowering {

std::optional<std::vector<Launch>> GpuModule::add(const Schedule& /*schedule*/, const Step& step) {
  if (!step.kernel) return std::nullopt;
  const auto [entry, is_new] = emitted_.try_emplace(step.kernel->fingerprint());
  Launch& launch = entry->second;
  if (is_new) {
    launch.kernel = "kernel_" + std::to_string(emitted_.size() - 1);
    launch.grid = emit_gpu_kernel(builder_, *step.kernel, launch.kernel);
  }
  return std::vector<Launch>{{launch.kernel, launch.grid, step.kernel->buffers}};
}

}  // namespace weft::lowering
