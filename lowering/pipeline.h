// The compiler's front door: from the program of one device to machine code.
#pragma once

#include <string>
#include <string_view>

#include "weft/ir/program.h"
#include "weft/lowering/reuse.h"
#include "weft/runtime/abi.h"

namespace weft::lowering {

/// Code for one platform. The program holds no calls and no `pmap`, and its collectives name ranks.
class CompiledProgram {
 public:
  CompiledProgram(const ir::Program& program, detail::Platform platform);

  /// `buffers` has the inputs and then the outputs, in the memory of the context's device. Throws
  /// what a host call throws.
  void run(runtime::Context& context, void* const* buffers) const;

  /// Which outputs may be given the memory of which inputs. An input can serve only one output.
  const Reuse& reuse() const { return reuse_; }

 private:
  Reuse reuse_;
  runtime::HostFunction code_;
};

struct Stages {
  std::string mlir, assembly, report;
};

/// Compiles for reading. `target` is "cpu", or a GPU chip, whose kernels are given as PTX.
Stages compile_to_text(const ir::Program& program, std::string_view target);

}  // namespace weft::lowering
