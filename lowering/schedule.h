// A program after fusion: a list of steps that read and write buffers.
#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/ir/program.h"
#include "weft/lowering/fusion/kernel.h"
#include "weft/runtime/device.h"

namespace weft::lowering {

/// The variables of the program keep their numbers as buffers. Most never need one.
using BufferId = ir::Var;

struct Step;

struct Schedule {
  /// The type of each buffer.
  std::vector<ir::Type> types;
  /// No buffer is listed twice, and inputs are never written.
  std::vector<BufferId> inputs, outputs;
  std::vector<Step> steps;
};

struct Step {
  enum class Kind : std::uint8_t {
    kKernel,
    /// Copies `reads[0]` to `writes[0]`, unless they turn out to be the same memory.
    kCopy,
    /// Leaves `op` to the runtime: a matmul, a collective, a callback. A GPU's sort is one too, but
    /// it has kernels of its own, and writes their scratch buffers after its result.
    kHostCall,
    /// A scan or while loop. It reads its constants, and updates the carries in `writes`.
    kLoop,
    /// A conditional. The index is `reads[0]`.
    kBranch,
  };

  Kind kind;
  std::vector<BufferId> reads = {}, writes = {};
  /// Pairs of a written and a read buffer that may be the same memory.
  std::vector<std::pair<BufferId, BufferId>> may_overwrite = {};
  std::optional<Kernel> kernel = {};
  /// The equation of a host call, loop or branch.
  std::optional<ir::Equation> equation = {};
  /// The schedules of the equation's nested programs.
  std::vector<Schedule> nested = {};
};

/// The platform of a target, which is "cpu" or a GPU chip such as "sm_90".
detail::Platform platform_of(std::string_view target);
/// Runs the passes. The program holds no calls and no `pmap`.
ir::Program optimise(ir::Program program, std::string_view target);
/// Runs the passes and fusion.
Schedule lower(const ir::Program& program, std::string_view target);

}  // namespace weft::lowering
