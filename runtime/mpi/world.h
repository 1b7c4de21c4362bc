// The processes of a job: how this one joins and leaves them, and the notes that they pass to each
// other. Internal.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <list>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "weft/runtime/mpi/library.h"
#include "weft/runtime/mpi/waiting.h"

namespace weft::runtime::mpi {

/// What one process tells another about a launch. Notes arrive in the order of their sending.
struct Note {
  enum class Kind : std::uint8_t { kArrived, kFinished, kFailed, kExited };

  Kind kind;
  bool lacks_communicator = false;
  /// Counts the launches that the two processes share.
  std::uint64_t sequence = 0;
  std::uint64_t program_hash = 0;
  /// The line that has arrived, or the cause of a failure.
  char text[1000] = {};
};

class World {
 public:
  /// Joins the job on first use. Null if no launcher has started this process beside others.
  static World* get();

  int index() const { return index_; }
  int count() const { return static_cast<int>(inboxes_.size()); }

  /// Never waits.
  void send(int process, const Note& note);
  /// Puts the notes that have arrived into the inboxes.
  void receive();
  /// Removes a process's next note, unless that is about a later launch. A note of exit stays.
  std::optional<Note> take(int process, std::uint64_t sequence);

  /// All of the processes must call this at the same time.
  MPI_Comm connect(std::span<const int> processes) const;

  /// Whether MPI is in use, so that an exit now cannot be orderly.
  std::atomic<bool> is_in_launch = false;
  /// Whether a wait has timed out, so that an exit must not count on the others.
  std::atomic<bool> has_lost_patience = false;

 private:
  explicit World(int expected_count);

  [[gnu::constructor]] static void watch_for_early_exit();
  void leave(int status);
  bool have_all_exited();
  [[noreturn]] void end_job(std::string_view reason, int status) const;

  int index_ = 0;
  MPI_Comm communicator_ = nullptr;
  std::mutex mutex_;
  std::vector<std::deque<Note>> inboxes_;
  std::list<Requests> outbox_;
};

}  // namespace weft::runtime::mpi
