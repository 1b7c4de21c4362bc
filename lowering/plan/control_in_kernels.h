// Which loops and branches of a GPU's plan run inside one kernel.
//
// The host takes microseconds to launch a step, and longer to read a condition. One thread does a
// tiny step in less time, and keeps the carries in registers. A block of threads does the same for
// steps of some thousand elements, with a barrier where the host would have launched the next.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/ir/primitives.h"
#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

// The memory of the step's bodies must have been planned.

/// Whether all steps inside are tiny kernels, tiny copies or more such control flow.
bool suits_one_thread(const Step& control);
/// Whether no step inside needs the host, and a block does them sooner than the host queues them.
bool suits_one_block(const Step& control);
/// The same for each trip of a loop whose trips are independent.
bool suits_block_for_each_trip(const Step& loop);

/// Consecutive steps that one block of threads runs.
using Series = std::span<const Step>;

/// Cuts a plan that the host walks through into pieces. Loops and branches that fit a block share a
/// series with each other and with the small steps around them. Any other piece has one step.
std::vector<Series> cut_into_series(const Plan& plan);
/// Whether the step is a loop or a branch around which such a series forms.
bool fits_a_block(const Step& step);

/// How many threads the steps can keep busy: a power of two from a warp to a whole block.
int threads_for(const Plan& plan, Series steps);

/// The host makes a check that has more values.
inline constexpr int kMaxValuesInKernel = 7;

/// The check that the step makes, or null if it is none that a kernel can make.
const ir::Check* check_of(const Step& step);

/// Roughly the instructions that one thread takes, without vectors.
std::int64_t serial_work(const Kernel& kernel);

}  // namespace weft::lowering
