// Which loops and branches a GPU leaves to a single thread.
//
// One thread is slow, but it does a tiny kernel in less time than a launch takes, keeps the carries
// in registers, and needs no host to read its conditions.
#pragma once

#include <span>

#include "weft/lowering/buffer_plan.h"

namespace weft::lowering {

/// Whether all steps inside are tiny kernels, tiny copies or more such control flow.
bool suits_one_thread(const Step& control, std::span<const BufferPlan> bodies);

}  // namespace weft::lowering
