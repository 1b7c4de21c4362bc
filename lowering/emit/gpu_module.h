// The kernels of one program for a GPU, and how each step launches them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "weft/lowering/buffer_plan.h"
#include "weft/lowering/emit/gpu_kernel.h"
#include "weft/lowering/schedule.h"

namespace weft::lowering {

struct Launch {
  std::string kernel;
  Grid grid;
  /// The kernel's parameters. Each points at global memory, aligned to 16 bytes.
  std::vector<BufferId> buffers;
  /// Whether the schedule's arena is one more parameter.
  bool takes_arena = false;
};

class GpuModule {
 public:
  explicit GpuModule(Builder& builder) : builder_(builder) {}

  /// Emits the kernels that do a step, unless equal ones exist, and gives their launches in order.
  /// Gives nothing for a step that is the runtime's: a copy, a library call, or control flow
  /// that is not serial.
  std::optional<std::vector<Launch>> add(const Schedule& schedule, const Step& step,
                                         const NestedPlan& nested);

 private:
  /// `emit` defines a kernel of the given name, unless one has this fingerprint.
  Launch launch(const std::string& fingerprint, std::vector<BufferId> buffers,
                const std::function<Grid(const std::string&)>& emit);
  std::vector<Launch> sort(const ir::Type& keys, const Step& step);
  Launch serial_control(const Step& step, const NestedPlan& nested);

  Builder& builder_;
  /// By fingerprint, and without their buffers.
  std::unordered_map<std::string, Launch> emitted_;
};

}  // namespace weft::lowering
