// A plan for a GPU: its kernels become PTX, and the host walks through its steps and queues them.
// A launch costs microseconds, so compiling the host's side would gain nothing.
#pragma once

#include <memory>

#include "weft/lowering/plan/code.h"
#include "weft/lowering/plan/plan.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// The plan must outlive the code.
std::unique_ptr<Code> compile_for_gpu(const Plan& plan, const Target& target);

}  // namespace weft::lowering
