#include "weft/runtime/mpi/meeting.h"

#include <algorithm>
#include <exception>
#include <map>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/runtime/mpi/funnel.h"

namespace weft::runtime::mpi {
namespace {

/// What lasts from one meeting to the next.
struct History {
  /// With one meeting at a time, each process sees them all in one order.
  std::mutex mutex;
  /// How many this process has had with each other one.
  std::map<int, std::uint64_t> counts;
  /// For each set of processes. One that a failure has left operations on is dropped.
  std::map<std::vector<int>, Handle> communicators;
};

History& history() {
  static auto* const instance = new History;
  return *instance;
}

std::string current_call() {
  const detail::Site& site = detail::current_site();
  return fmt::format("the {} at {}:{}", site.operation != nullptr ? site.operation : "launch",
                     site.location.file_name(), site.location.line());
}

std::string current_exception_text() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

}  // namespace

void Meeting::hold(const std::vector<int>& processes, std::uint64_t program_hash, int threads,
                   const std::function<void(Meeting&)>& work) {
  World& world = World::join();
  world.check_usable();
  const std::scoped_lock lock(history().mutex);
  Handle& communicator = history().communicators[processes];
  Meeting meeting(world, processes, program_hash);
  meeting.lacks_communicator_ = communicator == 0;
  world.is_in_launch = true;
  try {
    meeting.tell_all(Note::Kind::kArrived, current_call());
    meeting.await_all(Stage::kArrived);
    if (meeting.lacks_communicator_) communicator = world.connect(processes);
    meeting.communicator_ = communicator;
    if (threads > 1 && world.is_for_main_thread_only()) {
      funnel_calls_during([&] { work(meeting); });
    } else {
      work(meeting);
    }
    meeting.tell_all(Note::Kind::kFinished);
    meeting.await_all(Stage::kFinished);
    world.is_in_launch = false;
  } catch (...) {
    communicator = 0;
    world.is_in_launch = false;
    const std::string own =
        fmt::format("process {} has failed: {}", world.index(), current_exception_text());
    meeting.tell_all(Note::Kind::kFailed, meeting.failure_.empty() ? own : meeting.failure_);
    throw;
  }
}

Meeting::Meeting(World& world, const std::vector<int>& processes, std::uint64_t program_hash)
    : world_(world), program_hash_(program_hash) {
  for (const int process : processes) {
    if (process != world.index()) peers_.push_back({process, ++history().counts[process]});
  }
}

void Meeting::tell_all(Note::Kind kind, std::string_view text) {
  Note note{.kind = kind, .lacks_communicator = lacks_communicator_, .program_hash = program_hash_};
  text.copy(note.text, sizeof note.text - 1);
  for (const Peer& peer : peers_) {
    note.sequence = peer.sequence;
    world_.send(peer.process, note);
  }
}

void Meeting::throw_if_failed() {
  const std::scoped_lock lock(mutex_);
  if (failure_.empty()) read_notes();
  if (!failure_.empty()) detail::fail("{}", failure_);
}

void Meeting::read_notes() {
  world_.receive();
  for (Peer& peer : peers_) {
    while (peer.stage != Stage::kFinished && failure_.empty()) {
      const std::optional<Note> note = world_.take(peer.process, peer.sequence);
      if (!note) break;
      read(peer, *note);
    }
  }
}

void Meeting::read(Peer& peer, const Note& note) {
  if (note.kind == Note::Kind::kExited) {
    failure_ = fmt::format("process {} has exited, and will never get here", peer.process);
  } else if (note.sequence < peer.sequence) {
    // This process left that meeting early, because it failed.
  } else if (note.kind == Note::Kind::kFailed) {
    failure_ = note.text;
  } else if (note.program_hash != program_hash_) {
    failure_ = fmt::format(
        "the processes run different programs: in their launch number {}, process {} is in {}, and "
        "process {} in {}. All must call the same pmaps and barriers in the same order, with the "
        "same shapes and constants",
        peer.sequence, world_.index(), current_call(), peer.process, note.text);
  } else if (note.kind == Note::Kind::kArrived) {
    peer.stage = Stage::kArrived;
    lacks_communicator_ |= note.lacks_communicator;
  } else {
    peer.stage = Stage::kFinished;
  }
}

void Meeting::await_all(Stage stage) {
  const auto is_late = [stage](const Peer& peer) { return peer.stage < stage; };
  for (const Patience patience;; patience.pause()) {
    throw_if_failed();
    const auto late = std::ranges::find_if(peers_, is_late);
    if (late == peers_.end()) return;
    if (patience.has_run_out()) {
      give_up_on(fmt::format("process {} to {}", late->process,
                             stage == Stage::kArrived ? "get here" : "finish"));
    }
  }
}

void Meeting::await(Requests& requests, const std::function<void()>& poll) {
  for (const Patience patience; !requests.are_done(); patience.pause()) {
    poll();
    if (patience.has_run_out()) give_up_on("another process to join this collective");
  }
}

void Meeting::give_up_on(std::string_view awaited) {
  world_.has_lost_patience = true;
  detail::fail("waited {} s (WEFT_COLLECTIVE_TIMEOUT) for {}", timeout().count(), awaited);
}

}  // namespace weft::runtime::mpi
