// One rank of a communicator, and the calls of a thread that have yet to take effect.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <nccl.h>

#include "tools/gpu_simulator/machine/streams.h"
#include "tools/gpu_simulator/nccl/mail.h"

namespace gpu_simulator::nccl {

struct Operation;

/// What a call still has to do on the host. It is polled until it returns true.
using Task = std::function<bool()>;

/// The ranks of a communicator that are in this process.
struct Clique;

struct Communicator {
  /// Joins the clique. `meet` then finds the other ranks.
  static std::shared_ptr<Communicator> create(Context& context, Mailbox box, int size,
                                              bool is_blocking);
  static Task meet(const std::shared_ptr<Communicator>& self);

  int rank() const { return box.rank; }
  bool has_met() const { return std::ssize(processes) == size; }
  /// Null for a rank that is in another process, or has not joined.
  Communicator* local_peer(int peer) const;
  bool includes_device(int device) const;
  /// Has that rank ended, in a way that it cannot come back from?
  bool has_lost(int peer) const;

  void post(int peer, const std::string& subject, const Message& message) const;
  Message take(int peer, const std::string& subject) const;

  /// Prints the refusal, and makes it the error that polling finds.
  void fail(const std::string& where, const RefusalWith<ncclResult_t>& refusal);
  void close();
  /// Deletes the messages that nobody will take: its own, and those of ranks that are absent.
  void discard_mail() const;

  Context& context;
  Mailbox box;
  int size;
  bool is_blocking;
  std::shared_ptr<Clique> clique = {};
  /// The process of each rank, once they have met.
  std::vector<int> processes = {};

  ncclResult_t error = ncclSuccess;
  bool is_closed = false;
  /// The rest of a call that returned ncclInProgress. A group's communicators share it.
  std::shared_ptr<Task> in_progress = {};
  /// The thread that has it in an open group, or that is blocked in a call on it.
  std::uint64_t user = 0;
  bool user_is_blocked = false;

  /// How many operations have been issued on each channel, and those that have not finished.
  std::map<int, std::uint64_t> issued = {};
  std::vector<const Operation*> unfinished = {};
  int splits = 0;
  /// What it has connected for. See `Operation::connect`.
  std::set<std::string> connections = {};
  /// The ends of its work on each stream.
  std::map<Stream*, Mark> last_work = {};
};

/// A number for this thread that no other thread ever has.
std::uint64_t this_thread();

/// What ncclGetLastError returns.
std::string& last_error();

/// Makes a task refuse if it is still waiting for `what` when the timeout has passed.
Task with_deadline(const char* what, Task task);

}  // namespace gpu_simulator::nccl
