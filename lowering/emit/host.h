// A schedule as one CPU module: the host code that runs the steps, and the kernels that it calls.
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

/// Emits the entry function, and gives the host calls that its context must have.
std::vector<runtime::HostCall> emit_host_program(Builder& builder, const Schedule& schedule,
                                                 const BufferPlan& plan);

}  // namespace weft::lowering
