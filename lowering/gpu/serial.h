// A whole loop or branch in a GPU's thread, which works by itself. That is one thread of a block
// where plan/control_in_kernels.h says so, and one for each trip where plan/threaded_loops.h does.
#pragma once

#include "weft/lowering/codegen/control.h"
#include "weft/lowering/gpu/parameters.h"
#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

class SerialEmitter final : public ControlEmitter {
 public:
  explicit SerialEmitter(Builder& builder, Pointers shared_results = {})
      : ControlEmitter(builder, std::move(shared_results)) {}

 private:
  void emit_kernel(const Scope& scope, const Launch& launch) override;
  void emit_host_call(const Scope& scope, const Step& step) override;
  void copy(Pointer target, Pointer source, const ir::Type& type) override;
};

/// Defines a kernel with a thread for each trip. It takes the loop's reads and its writes.
Grid emit_threaded_loop(Builder& builder, const Step& loop, const KernelHead& head);

}  // namespace weft::lowering
