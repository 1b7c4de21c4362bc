// Decides where each buffer of a plan lies, so that a run allocates once.
#pragma once

#include "weft/lowering/plan/plan.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// Fills in `memory`, in the bodies too. It also chooses who runs each loop and branch, because
/// only compiled code has a stack.
void plan_memory(Plan& plan, const Target& target);

/// The same for a body that many threads run at once, each with a stack and an arena of its own.
void plan_thread_memory(Plan& body, const Target& target);

/// In such a body, a buffer of at most this many bytes has a stack slot, and so may be in
/// registers.
std::int64_t max_slot_in_thread(const Target& target);

/// The bytes that the bodies of a loop or a branch need.
std::int64_t arena_of_bodies(const Step& control);
/// How many blocks a GPU gives a loop that has one for each trip.
std::int64_t blocks_for_trips(const Step& loop);

/// How many addresses the code for a step has to handle.
std::int64_t count_buffers(const Step& step);

}  // namespace weft::lowering
