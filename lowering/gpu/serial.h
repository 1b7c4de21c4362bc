// A whole loop or branch in a GPU's thread, which works by itself. That is one thread of a block
// where plan/control_in_kernels.h says so, and one for each trip where plan/threaded_loops.h does.
#pragma once

#include "weft/lowering/codegen/control.h"
#include "weft/lowering/gpu/checks.h"
#include "weft/lowering/gpu/parameters.h"
#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

class SerialEmitter final : public ControlEmitter {
 public:
  SerialEmitter(Builder& builder, const KernelChecks& checks, Pointers shared_results = {})
      : ControlEmitter(builder, std::move(shared_results)), checks_(checks) {}

 private:
  void emit_kernel(const Scope& scope, const Launch& launch) override;
  void emit_host_call(const Scope& scope, const Step& step) override;
  void copy(Pointer target, Pointer source, const ir::Type& type) override;

  const KernelChecks& checks_;
};

/// Defines a kernel with a thread for each trip. It takes the loop's reads and its writes, the
/// plan's arena, and the i32 of checks.h.
Grid emit_threaded_loop(Builder& builder, const Step& loop, const KernelHead& head);

}  // namespace weft::lowering
