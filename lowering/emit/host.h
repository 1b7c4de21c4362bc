// Steps of a schedule as one CPU module: the host code that runs the steps, and the kernels that it
// calls.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/lowering/buffer_plan.h"
#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/schedule.h"
#include "weft/runtime/abi.h"

namespace weft::lowering {

inline constexpr const char* kEntryName = "program";
/// `buffers` has the inputs and then the outputs. It gives 0, or 1 if a host call has failed.
using Entry = std::int32_t (*)(runtime::Context* context, void* const* buffers, void* arena);

struct HostModule {
  /// What the context of the entry function must have.
  std::vector<runtime::HostCall> calls;
  /// The first step that it does not run.
  int end;
};

/// Emits the steps from `first` on, until the module is full or a long loop or branch comes.
HostModule emit_host_module(Builder& builder, const Schedule& schedule, const BufferPlan& plan,
                            int first);

}  // namespace weft::lowering
