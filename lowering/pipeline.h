// The compiler's front door: from the program of one device to machine code.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/ir/program.h"
#include "weft/runtime/abi.h"

namespace weft::lowering {

/// Code for the host CPU. The program holds no calls and no `pmap`, and its collectives name ranks.
class CompiledProgram {
 public:
  explicit CompiledProgram(const ir::Program& program);

  /// `buffers` has the inputs and then the outputs. Throws what a host call throws.
  void run(runtime::Context& context, void* const* buffers) const;

  /// For each output, the inputs whose memory it may be given, best first. An input can serve only
  /// one output.
  const std::vector<std::vector<int>>& reusable_inputs() const { return reusable_inputs_; }

 private:
  std::vector<std::vector<int>> reusable_inputs_;
  std::int64_t arena_bytes_;
  std::vector<runtime::HostCall> calls_;
  void* entry_;
  std::shared_ptr<const void> code_;
};

struct Stages {
  std::string mlir, assembly, report;
};

/// Compiles for reading. `target` is "cpu", or a GPU chip, whose kernels are given as PTX.
Stages compile_to_text(const ir::Program& program, std::string_view target);

}  // namespace weft::lowering
