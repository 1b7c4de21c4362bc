// What `choose_schedule` picks for each kind of target. The sizes are in lowering/thresholds.h.
#pragma once

#include "weft/lowering/schedule/schedule.h"

namespace weft::lowering {

Schedule schedule_for_cpu(const Kernel& kernel, const Target& target);
Schedule schedule_for_gpu(const Kernel& kernel);

}  // namespace weft::lowering
