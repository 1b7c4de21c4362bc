// The calls that a thread has made since its outermost ncclGroupStart. A call outside any group is
// a group of one.
#pragma once

#include <functional>
#include <memory>

#include "tools/gpu_simulator/nccl/operation.h"

namespace gpu_simulator::nccl {

/// Refuses a communicator that another thread is using, that is still busy, or that has failed.
void check_usable(const Communicator& communicator);

void add_to_group(std::shared_ptr<Operation> operation);
/// Adds the making of a communicator, or the splitting of one. `begin` runs when the group ends.
void add_to_group(const std::shared_ptr<Communicator>& communicator, std::function<Task()> begin);
/// Makes the open group, if there is one, end with this status and do nothing.
void spoil_group(ncclResult_t status);
/// Forgets this thread's calls.
void drop_group();

/// Carries out the calls, unless a group is still open. If a communicator does not block, this
/// answers ncclInProgress, and nothing reaches a stream until it is polled.
void submit_group();

/// Does some more of a call that is in progress, and returns the communicator's state.
ncclResult_t poll(Communicator& communicator);

}  // namespace gpu_simulator::nccl
