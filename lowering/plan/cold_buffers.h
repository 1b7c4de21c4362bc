// Finds what a CPU's kernels must fetch from memory, however small it is.
//
// A kernel that reads 400 KB can usually count on a cache. But one step of a language model reads
// 300 MB of weights, and its 400 KB of keys have left every cache by the next step. Such a buffer
// is *cold*. Its kernels wait for memory, so they prefetch, and gain from threads much sooner.
#pragma once

#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

/// Sets `cold_slots` in the plan's own kernels, if they read more of its inputs than a cache holds.
void mark_cold_buffers(Plan& plan);

}  // namespace weft::lowering
