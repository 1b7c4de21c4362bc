#include "weft/runtime/mpi/world.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <utility>

#include <sys/ioctl.h>
#include <sys/stat.h>

#include "weft/base/fail.h"
#include "weft/base/lazy.h"

namespace weft::runtime::mpi {
namespace {

constexpr int kNoteTag = 0, kConnectTag = 1;

/// Never destroyed, because the process uses it while it exits.
detail::Lazy<World>& instance() {
  static auto* const world = new detail::Lazy<World>;
  return *world;
}

/// For the questions that MPI answers on any thread, at any level.
int ask(const Function<int*>& question) {
  int answer = 0;
  check(question.direct(&answer));
  return answer;
}

bool allows_main_thread_only() {
  return ask(library().query_thread) < library().abi.thread_serialized;
}

/// MPICH's launcher drops the output that it has not read yet when a process aborts.
void let_launcher_read(int stream) {
  constexpr int kMostMilliseconds = 1000;
  struct stat file = {};
  if (fstat(stream, &file) != 0 || !S_ISFIFO(file.st_mode)) return;
  for (int waited = 0, unread = 0; waited < kMostMilliseconds; ++waited) {
    if (ioctl(stream, FIONREAD, &unread) != 0 || unread == 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

void check_mpi_is_usable() {
  if (ask(library().finalized) != 0) {
    detail::fail("cannot reach other processes after MPI_Finalize");
  }
  if (ask(library().initialized) == 0) detail::fail("MPI_Init has not been called yet");
  if (allows_main_thread_only() && ask(library().is_thread_main) == 0) {
    detail::fail(
        "only the thread that initialised MPI can reach other processes. Call this there, or ask "
        "MPI_Init_thread for MPI_THREAD_SERIALIZED");
  }
}

Place place_in(Handle communicator) {
  Place place;
  library().comm_rank(communicator, &place.index);
  library().comm_size(communicator, &place.count);
  return place;
}

World* World::find() { return instance().find(); }

World& World::join() { return instance().get(of_launcher); }

void World::join_on(Handle communicator) {
  bool has_joined = false;
  instance().get([&] {
    const Watchdog watchdog("the other processes to call use_communicator");
    has_joined = true;
    return std::unique_ptr<World>(new World(communicator));
  });
  if (!has_joined) {
    detail::fail("it is too late: call this once, before the first use of several processes");
  }
}

std::unique_ptr<World> World::of_launcher() {
  const Watchdog watchdog("the other processes to start working with this one");
  const bool starts_mpi = ask(library().initialized) == 0;
  if (int level = 0; starts_mpi) {
    library().init_thread(nullptr, nullptr, library().abi.thread_multiple, &level);
  }
  check_mpi_is_usable();
  const Place launched = place_in_job(), found = place_in(library().abi.comm_world);
  if (found.count != launched.count) {
    detail::fail(
        "the launcher has started {} processes, but MPI connects {}. Use the mpirun of the same "
        "MPI, or srun with the right --mpi, or name the library in WEFT_MPI_LIBRARY",
        launched.count, found.count);
  }
  if (found.index != launched.index) {
    detail::fail("the launcher numbers this process {}, but MPI {}. Call use_communicator first",
                 launched.index, found.index);
  }
  std::unique_ptr<World> world(new World(library().abi.comm_world));
  if (starts_mpi) {
    on_exit([](int status, void* own) { static_cast<World*>(own)->end_mpi(status); }, world.get());
  }
  return world;
}

World::World(Handle communicator)
    : place_(place_in(communicator)),
      is_for_main_thread_only_(allows_main_thread_only()),
      inboxes_(place_.count) {
  // On a copy, Weft's messages never meet the program's.
  library().comm_dup(communicator, &communicator_);
  library().comm_set_errhandler(communicator_, library().abi.errors_return);
  take_leave_at_finalize();
}

void World::check_usable() const {
  if (getpid() != owner_) detail::fail("the child of a fork cannot reach other processes");
  check_mpi_is_usable();
}

void World::send(int process, const Note& note) {
  const std::scoped_lock lock(mutex_);
  while (!outbox_.empty() && outbox_.front().are_done()) outbox_.pop_front();
  Requests& requests = outbox_.emplace_back();
  const auto bytes = static_cast<int>(offsetof(Note, text) + std::strlen(note.text));
  library().isend(requests.keep(std::make_shared<Note>(note)).get(), bytes, library().abi.byte,
                  process, kNoteTag, communicator_, requests.next());
}

void World::receive() {
  const std::scoped_lock lock(mutex_);
  while (true) {
    int has_arrived = 0;
    Status status;
    library().iprobe(library().abi.any_source, kNoteTag, communicator_, &has_arrived, &status);
    if (has_arrived == 0) return;
    const int source = status.fields[library().abi.source_field];
    library().recv(&inboxes_[source].emplace_back(), sizeof(Note), library().abi.byte, source,
                   kNoteTag, communicator_, &status);
  }
}

std::optional<Note> World::take(int process, std::uint64_t sequence) {
  const std::scoped_lock lock(mutex_);
  std::deque<Note>& inbox = inboxes_[process];
  if (inbox.empty() || inbox.front().sequence > sequence) return std::nullopt;
  const Note note = inbox.front();
  if (note.kind != Note::Kind::kExited) inbox.pop_front();
  return note;
}

Handle World::connect(std::span<const int> processes) const {
  const Watchdog watchdog("the other processes to connect");
  Handle all = 0, members = 0, connected = 0;
  library().comm_group(communicator_, &all);
  library().group_incl(all, static_cast<int>(processes.size()), processes.data(), &members);
  library().comm_create_group(communicator_, members, kConnectTag, &connected);
  library().comm_set_errhandler(connected, library().abi.errors_return);
  library().group_free(&members);
  library().group_free(&all);
  return connected;
}

/// `MPI_Finalize` begins by deleting the attributes of `MPI_COMM_SELF`, while MPI still works.
void World::take_leave_at_finalize() {
  const auto never_copy = [](Handle, int, void*, void*, void*, int* has_copy) {
    *has_copy = 0;
    return 0;
  };
  const auto on_delete = [](Handle, int, void* world, void*) {
    try {
      static_cast<World*>(world)->take_leave();
    } catch (const Error& error) {
      // No exception may pass through MPI.
      fmt::println(stderr, "weft: {}", error.what());
    }
    return 0;
  };
  int key = 0;
  library().comm_create_keyval(never_copy, on_delete, &key, nullptr);
  library().comm_set_attr(library().abi.comm_self, key, this);
}

/// MPI wants all processes to end together. One that waits for this one is told so meanwhile.
/// Gives false if another does not answer.
bool World::take_leave() {
  if (std::exchange(has_left_, true)) return true;
  for (int process = 0; process < count(); ++process) {
    if (process != index()) send(process, {.kind = Note::Kind::kExited});
  }
  for (const Patience patience; !have_all_exited(); patience.pause()) {
    if (has_lost_patience && patience.has_run_out()) return false;
  }
  return true;
}

void World::end_mpi(int status) {
  // The program may have ended MPI itself.
  if (getpid() != owner_ || ask(library().finalized) != 0) return;
  std::fflush(nullptr);
  if (status != 0) end_job("has exited with status " + std::to_string(status), status);
  if (is_in_launch) end_job("has exited in the middle of a pmap", EXIT_FAILURE);
  if (!take_leave()) end_job("has exited, and another does not answer", EXIT_FAILURE);
  library().finalize.direct();
}

bool World::have_all_exited() {
  receive();
  const std::scoped_lock lock(mutex_);
  std::erase_if(outbox_, [](Requests& requests) { return requests.are_done(); });
  const auto exited = std::ranges::count_if(inboxes_, [](const std::deque<Note>& inbox) {
    return !inbox.empty() && inbox.back().kind == Note::Kind::kExited;
  });
  return outbox_.empty() && exited == count() - 1;
}

void World::end_job(std::string_view reason, int status) const {
  fmt::println(stderr, "weft: process {} {}, which ends the job", index(), reason);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) let_launcher_read(stream);
  library().abort.direct(library().abi.comm_world, status);
  std::_Exit(status);
}

}  // namespace weft::runtime::mpi
