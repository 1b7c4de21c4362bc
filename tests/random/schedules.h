// Draws any of the schedules that lowering/schedule/rules.h allows, however slow.
#pragma once

#include "tests/random/dice.h"
#include "weft/lowering/schedule/schedule.h"

namespace weft::testing {

lowering::Schedule random_schedule(const lowering::Kernel& kernel, const lowering::Target& target,
                                   Dice& dice);

}  // namespace weft::testing
