// Which values a CPU's kernel keeps between its passes over a row.
//
// A softmax computes exp(x - max) in the pass of its sum, and needs it again in the pass that
// divides.
#pragma once

#include <vector>

#include "weft/lowering/schedule/schedule.h"

namespace weft::lowering {

/// Stages for the costly values that a fold computes and a later pass needs, given the levels.
std::vector<Stage> rows_worth_keeping(const Kernel& kernel, const Schedule& schedule);

}  // namespace weft::lowering
