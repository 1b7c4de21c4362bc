#include "tools/gpu_simulator/nccl/group.h"

#include <algorithm>
#include <set>

#include "tools/gpu_simulator/machine/tally.h"

namespace gpu_simulator::nccl {
namespace {

struct Group {
  std::set<std::shared_ptr<Communicator>> communicators;
  std::vector<std::shared_ptr<Operation>> operations;
  std::vector<std::function<Task()>> meetings;
  ncclResult_t error = ncclSuccess;
};

/// By thread. A thread_local would be gone before the destructors of static objects call.
std::map<std::uint64_t, Group>& groups() {
  static auto& open = *new std::map<std::uint64_t, Group>;
  return open;
}

Group& enlist(const std::shared_ptr<Communicator>& communicator) {
  communicator->user = this_thread();
  Group& group = groups()[this_thread()];
  group.communicators.insert(communicator);
  return group;
}

/// The operations of a group run at the same time.
void check_together(const std::vector<std::shared_ptr<Operation>>& operations) {
  for (const auto& one : operations) {
    std::ptrdiff_t unmatched = 0;
    for (const auto& other : operations) {
      if (one != other &&
          (overlap(one->output, one->output_size(), other->input, other->input_size()) ||
           overlap(one->output, one->output_size(), other->output, other->output_size()))) {
        refuse(ncclInvalidUsage, "overlap", "{} writes to a buffer of {} in the same group",
               one->signature.name(), other->signature.name());
      }
      if (other->communicator != one->communicator) continue;
      unmatched += (other->channel() == one->channel() ? 1 : 0) -
                   (other->channel() == one->partners_channel() ? 1 : 0);
    }
    if (unmatched != 0 && one->signature.root == one->communicator->rank()) {
      refuse(ncclInvalidUsage, "unmatched",
             "a rank's send to itself and its receive must be in one group");
    }
  }
}

/// The first of two such calls may block until the second is made.
void check_threads(const Operation& operation) {
  const Communicator& own = *operation.communicator;
  for (const int partner : operation.partners()) {
    const Communicator* peer = own.local_peer(partner);
    if (peer == nullptr || peer == &own) continue;
    const auto issued = own.issued.find(operation.channel());
    const std::uint64_t sequence = issued == own.issued.end() ? 0 : issued->second;
    for (const Operation* earlier : peer->unfinished) {
      if (earlier->channel() != operation.partners_channel() || earlier->sequence != sequence ||
          earlier->thread != this_thread())
        continue;
      refuse(ncclInvalidUsage, "ungrouped-ranks",
             "one thread calls for ranks {} and {} with no group around both", partner, own.rank());
    }
  }
}

Task begin_all(const std::vector<std::function<Task()>>& meetings) {
  std::vector<Task> tasks;
  for (const auto& begin : meetings) tasks.push_back(begin());
  return [tasks]() mutable {
    std::erase_if(tasks, [](const Task& task) { return task(); });
    return tasks.empty();
  };
}

Task issue_all(const std::vector<std::shared_ptr<Operation>>& operations) {
  check_together(operations);
  for (const auto& operation : operations) check_threads(*operation);
  for (const auto& operation : operations) operation->connect();
  for (const auto& operation : operations) operation->issue();
  if (!operations.empty()) ++tally().totals.nccl_groups;
  return [operations] {
    enqueue(operations);
    return true;
  };
}

void set_users(const Group& group, std::uint64_t thread) {
  for (const auto& communicator : group.communicators) {
    communicator->user = thread;
    communicator->user_is_blocked = thread != 0;
  }
}

void finish_now(const Group& group, const Task& task) {
  set_users(group, this_thread());
  try {
    while (!task()) let_others_run();
  } catch (...) {
    set_users(group, 0);
    throw;
  }
  set_users(group, 0);
}

/// The first poll always finds the call in progress.
void finish_when_polled(const Group& group, Task task) {
  const auto rest = std::make_shared<Task>([group, task = std::move(task), polls = 0]() mutable {
    try {
      if (++polls == 1 || !task()) return false;
    } catch (const RefusalWith<ncclResult_t>& refusal) {
      for (const auto& communicator : group.communicators)
        communicator->fail("a call in progress", refusal);
    }
    for (const auto& communicator : group.communicators) communicator->in_progress.reset();
    return true;
  });
  for (const auto& communicator : group.communicators) communicator->in_progress = rest;
}

}  // namespace

void check_usable(const Communicator& communicator) {
  if (communicator.user != 0 && communicator.user != this_thread()) {
    refuse(ncclInvalidUsage, "two-threads", "another thread is using this communicator");
  }
  if (communicator.in_progress) {
    refuse(ncclInvalidArgument, "in-progress",
           "poll ncclCommGetAsyncError until the last call has finished");
  }
  if (communicator.error != ncclSuccess) answer(communicator.error);
}

void add_to_group(std::shared_ptr<Operation> operation) {
  Group& group = enlist(operation->communicator);
  group.operations.push_back(std::move(operation));
}

void add_to_group(const std::shared_ptr<Communicator>& communicator, std::function<Task()> begin) {
  enlist(communicator).meetings.push_back(std::move(begin));
}

void spoil_group(ncclResult_t status) {
  if (open_groups() > 0) groups()[this_thread()].error = status;
}

void drop_group() {
  if (const auto node = groups().extract(this_thread())) set_users(node.mapped(), 0);
}

void submit_group() {
  if (open_groups() > 0) return;
  const Group group = groups()[this_thread()];
  drop_group();
  if (group.error != ncclSuccess) answer(group.error);
  if (std::ranges::any_of(group.communicators, &Communicator::is_closed)) {
    refuse(ncclInvalidUsage, "dead-handle", "a communicator was aborted while this group was open");
  }
  if (!group.meetings.empty() && !group.operations.empty()) {
    refuse(ncclInvalidUsage, "mixed-group",
           "a group cannot both make communicators and communicate");
  }
  Task task = group.meetings.empty() ? issue_all(group.operations) : begin_all(group.meetings);
  if (std::ranges::all_of(group.communicators, &Communicator::is_blocking))
    return finish_now(group, task);
  finish_when_polled(group, std::move(task));
  answer(ncclInProgress);
}

ncclResult_t poll(Communicator& communicator) {
  if (const std::shared_ptr<Task> rest = communicator.in_progress) (*rest)();
  return communicator.in_progress ? ncclInProgress : communicator.error;
}

}  // namespace gpu_simulator::nccl
