// A program for a GPU: its kernels as PTX, and the steps that the host queues.
#pragma once

#include "weft/lowering/buffer_plan.h"
#include "weft/lowering/schedule.h"
#include "weft/runtime/abi.h"

namespace weft::lowering {

/// The function takes the inputs and then the outputs, in the memory of the context's device.
runtime::HostFunction compile_for_gpu(const Schedule& schedule, const BufferPlan& plan);

}  // namespace weft::lowering
