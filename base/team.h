// The threads that one CPU device computes with. Internal.
#pragma once

#include <mutex>
#include <optional>

#include "weft/base/openmp.h"

namespace weft::detail {

/// The threads that the next parallel loop of this thread gets.
int team_size();

/// Asks for a team of another size on this thread, until the end of the scope.
class TeamScope {
 public:
  explicit TeamScope(int threads);
  TeamScope(const TeamScope&) = delete;
  TeamScope& operator=(const TeamScope&) = delete;
  ~TeamScope();

 private:
  int outer_threads_;
};

/// Runs `task(closure, thread, threads)` on each thread of the team, in the caller's floating-point
/// state. It must not throw, and its own team has one thread.
void run_on_team(openmp::Task task, const void* closure);

/// Must surround every call of oneDNN, the making of its primitives too.
///
/// The libraries divide their work by the size of team that they ask OpenMP for. If they got fewer
/// threads, they would leave out the others' shares or wait for them for ever.
class LibraryTeam {
 public:
  explicit LibraryTeam(int threads = team_size());
  LibraryTeam(const LibraryTeam&) = delete;
  LibraryTeam& operator=(const LibraryTeam&) = delete;
  ~LibraryTeam();

 private:
  openmp::FixedSize size_;
  /// How many threads were put into the caller's floating-point state, and must get theirs back.
  int changed_threads_ = 0;
};

/// Likewise for OpenBLAS. It has one size of team for the whole process, so callers with more than
/// one thread take turns.
class BlasTeam {
 public:
  explicit BlasTeam(int threads);
  BlasTeam(const BlasTeam&) = delete;
  BlasTeam& operator=(const BlasTeam&) = delete;
  ~BlasTeam();

 private:
  std::unique_lock<std::mutex> turn_;
  std::optional<LibraryTeam> team_;
  int outer_threads_;
};

}  // namespace weft::detail
