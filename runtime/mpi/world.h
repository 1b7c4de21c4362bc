// The processes of a job: how this one joins and leaves them, and the notes that they pass to each
// other. Internal.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <unistd.h>

#include "weft/runtime/mpi/launcher.h"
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

/// Throws `Error` unless MPI is running, and this thread may call it.
void check_mpi_is_usable();

Place place_in(Handle communicator);

class World {
 public:
  /// Null until this process has joined the others.
  static World* find();
  /// Joins all that the launcher has started, unless this process has joined already. It starts MPI
  /// if the program has not, and waits for the others.
  static World& join();
  /// Joins the processes of one of the program's communicators. Throws `Error` if it is too late.
  static void join_on(Handle communicator);

  Place place() const { return place_; }
  int index() const { return place_.index; }
  int count() const { return place_.count; }

  /// Throws `Error` if this thread cannot call MPI now.
  void check_usable() const;
  bool is_for_main_thread_only() const { return is_for_main_thread_only_; }

  /// Never waits.
  void send(int process, const Note& note);
  /// Puts the notes that have arrived into the inboxes.
  void receive();
  /// Removes a process's next note, unless that is about a later launch. A note of exit stays.
  std::optional<Note> take(int process, std::uint64_t sequence);

  /// All of the processes must call this at the same time.
  Handle connect(std::span<const int> processes) const;

  /// Whether MPI is in use, so that an exit now cannot be orderly.
  std::atomic<bool> is_in_launch = false;
  /// Whether a wait has timed out, so that an exit must not count on the others.
  std::atomic<bool> has_lost_patience = false;

 private:
  explicit World(Handle communicator);
  static std::unique_ptr<World> of_launcher();

  void take_leave_at_finalize();
  bool take_leave();
  bool have_all_exited();
  void end_mpi(int status);
  [[noreturn]] void end_job(std::string_view reason, int status) const;

  Place place_;
  bool is_for_main_thread_only_;
  pid_t owner_ = getpid();
  Handle communicator_ = 0;
  bool has_left_ = false;
  std::mutex mutex_;
  std::vector<std::deque<Note>> inboxes_;
  std::list<Requests> outbox_;
};

}  // namespace weft::runtime::mpi
