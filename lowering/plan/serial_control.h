// Which loops and branches a GPU leaves to a single thread.
//
// One thread is slow, but it does a tiny kernel in less time than a launch takes, keeps the carries
// in registers, and needs no host to read its conditions.
#pragma once

#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

/// Whether all steps inside are tiny kernels, tiny copies or more such control flow.
bool suits_one_thread(const Step& control);

/// Roughly the instructions that one thread takes, without vectors.
std::int64_t serial_work(const Kernel& kernel);

}  // namespace weft::lowering
