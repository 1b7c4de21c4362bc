// Runs of a program's collectives on scratch memory, before the program first runs. Internal.
//
// NCCL connects, allocates and loads when it first needs a peer or an algorithm, and it picks those
// by the kinds and sizes in a group. Inside a program that would deadlock, for the reasons in
// interlock.h. Nor can ranks meet there, since a branch may let only some of them come. So all of
// them run each group once beforehand, and meet on the host before and after it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "weft/runtime/calls.h"

namespace weft::runtime::cuda {

struct Rehearsal {
  Communication call;
  /// The position of its partition in `Needs::partitions`.
  std::size_t partition = 0;
  /// It is equal for equal calls, so programs share what they have rehearsed.
  std::size_t key = 0;
  /// Where the operands and the results lie in the scratch memory, and how much of it they take.
  std::vector<std::int64_t> operands = {}, results = {};
  std::int64_t bytes = 0;
};

/// One rehearsal, unless the call is huge. It is then cut to parts of a size at which bandwidth
/// alone decides the algorithm.
std::vector<Rehearsal> rehearsals_of(const Communication& call, std::size_t partition);

}  // namespace weft::runtime::cuda
