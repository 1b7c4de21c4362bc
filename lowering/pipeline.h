// The compiler's front door: from the program of one device to machine code. Such a program holds
// no calls and no `pmap`, and its collectives name ranks.
#pragma once

#include <memory>
#include <string>

#include "weft/ir/program.h"
#include "weft/lowering/cpu/exported.h"
#include "weft/lowering/plan/code.h"
#include "weft/lowering/plan/plan.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// What this process's devices of a platform run.
Target target_of(Platform platform);

/// Runs the passes.
ir::Program optimise(ir::Program program, const Target& target);
/// Runs the passes, fuses, schedules the kernels, and plans the memory.
Plan lower(const ir::Program& program, const Target& target,
           const Scheduler& scheduler = choose_schedule);

class CompiledProgram {
 public:
  /// The devices that it will run on must have all the features of the target.
  CompiledProgram(const ir::Program& program, const Target& target,
                  const Scheduler& scheduler = choose_schedule);
  CompiledProgram(const CompiledProgram&) = delete;
  CompiledProgram& operator=(const CompiledProgram&) = delete;

  /// See `Code::run`.
  void run(runtime::Context& context, void* const* buffers,
           std::span<const int> on_host = {}) const;

  /// Which outputs may be given the memory of which inputs. An input can serve only one output.
  const Reuse& reuse() const { return plan_.memory.reuse; }

 private:
  Plan plan_;
  std::unique_ptr<Code> code_;
  /// Set if a profile is being taken: the line that it shows for the whole program.
  std::optional<Location> profiled_line_;
};

/// For a `freestanding_target`. Throws `Error` if the program needs the runtime.
ExportedObject compile_to_object(const ir::Program& program, const Target& target,
                                 std::string_view name);

/// What the compiler makes of a program, for reading.
struct CompiledText {
  std::string report, loops, mlir, assembly;
};
CompiledText compile_to_text(const ir::Program& program, const Target& target);

}  // namespace weft::lowering
