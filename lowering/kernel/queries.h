// Questions about a finished kernel that schedules and emitters share.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "weft/lowering/kernel/kernel.h"

namespace weft::lowering {

bool accumulates(const Kernel& kernel);
bool loads_own_result(const Kernel& kernel);
/// Whether some fold runs one of these loops again, as a softmax's sum does with the row's loop.
bool folds_over(const Kernel& kernel, LoopSet loops);

/// The instructions that all nodes take together, each counted once.
int total_cost(const Kernel& kernel);
/// The most elements that any part of the kernel visits.
std::int64_t elements_visited(const Kernel& kernel);
/// The most that one load reads of a slot's buffer, if each trip of its loops has another element.
std::int64_t bytes_loaded(const Kernel& kernel, int slot);
/// i32 if all of the kernel's indices fit in it, and else i64.
DType narrowest_index(const Kernel& kernel);

/// Whether a team of threads for each trip of `rows` would do the other loops in good time.
bool has_enough_teams(const Kernel& kernel, LoopSet rows);

/// The folds that do not vary with the loops of another, each after those that it uses.
std::vector<NodeId> outermost_folds(const Kernel& kernel);
/// The loops of the nest that come after the last ordered one.
LoopSet loops_inside_ordered(const Kernel& kernel);

/// The points at which a loop is cut so that each border of a pad or a concatenation lies between
/// two stretches. For 10 elements with one of padding at each end they are 0, 1, 11 and 12.
/// A long loop in vectors of `lanes` is not cut within its first or last vector, which keeps the
/// others aligned: for 100 elements and 8 lanes they are 0, 8, 94 and 102.
std::vector<std::int64_t> cut_points(const Kernel& kernel, LoopId loop, int lanes = 1);

/// An index at one trip of a loop, if it is made of that loop's counter by shifts and clamps alone.
std::optional<std::int64_t> index_at(const Kernel& kernel, const Affine& index, LoopId loop,
                                     std::int64_t trip);

}  // namespace weft::lowering
