// One launch of several processes, which all agree on its program and on whether it has failed.
// Internal.
//
// Each process sends each of the others two notes: that it has arrived with some program, and that
// it has finished or failed. Every wait in between watches for them.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "weft/runtime/mpi/waiting.h"
#include "weft/runtime/mpi/world.h"

namespace weft::runtime::mpi {

class Meeting {
 public:
  /// Waits for the `processes`, which are in ascending order and include this one, and then calls
  /// `work`. Returns once all have finished, and throws as soon as any has failed. `threads` is how
  /// many of them `work` calls MPI from, counting its own.
  static void hold(const std::vector<int>& processes, std::uint64_t program_hash, int threads,
                   const std::function<void(Meeting&)>& work);

  /// Ranks the processes in the order of their list.
  Handle communicator() const { return communicator_; }

  // Any thread may call these.

  /// Throws `Error` if another process has failed.
  void throw_if_failed();
  /// Waits for the operations. It gives up if `poll` throws, and after the timeout.
  void await(Requests& requests, const std::function<void()>& poll);

 private:
  enum class Stage : std::uint8_t { kAbsent, kArrived, kFinished };

  struct Peer {
    int process;
    std::uint64_t sequence;
    Stage stage = Stage::kAbsent;
  };

  Meeting(World& world, const std::vector<int>& processes, std::uint64_t program_hash);

  void tell_all(Note::Kind kind, std::string_view text = {});
  void read_notes();
  void read(Peer& peer, const Note& note);
  void await_all(Stage stage);
  [[noreturn]] void give_up_on(std::string_view awaited);

  World& world_;
  std::uint64_t program_hash_;
  Handle communicator_ = 0;
  bool lacks_communicator_ = false;
  std::mutex mutex_;
  std::vector<Peer> peers_;
  /// What has gone wrong in another process, or between them.
  std::string failure_;
};

}  // namespace weft::runtime::mpi
