#include "weft/runtime/mpi/world.h"

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "weft/ir/fail.h"

namespace weft::runtime::mpi {
namespace {

constexpr int kNoteTag = 0, kConnectTag = 1;

/// How many processes the launcher says that it has started. Slurm sets its variable only under
/// `srun`. The last is that of other MPIs, which then get an error and not many jobs of one.
int launched_count() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "PMI_SIZE"}) {
    if (const char* setting = std::getenv(name)) {
      return static_cast<int>(std::strtol(setting, nullptr, 10));
    }
  }
  return 1;
}

bool is_mpi_started() {
  int is_started = 0;
  check(library().initialized(&is_started));
  return is_started != 0;
}

/// Tells whether it was Weft that started MPI, and not the program.
bool start_mpi() {
  const bool was_started = is_mpi_started();
  int level = 0;
  check(was_started ? library().query_thread(&level)
                    : library().init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level));
  if (level < MPI_THREAD_MULTIPLE) {
    detail::fail("MPI must be initialised with MPI_THREAD_MULTIPLE, because devices are threads");
  }
  return !was_started;
}

}  // namespace

World* World::get() {
  // Never destroyed, because the process uses it while it exits.
  static World* const world = launched_count() > 1 ? new World(launched_count()) : nullptr;
  return world;
}

World::World(int expected_count) : inboxes_(expected_count) {
  const Watchdog watchdog("the other processes to start using Weft");
  const bool owns_mpi = start_mpi();
  check(library().comm_dup(library().comm_world, &communicator_));
  check(library().comm_set_errhandler(communicator_, library().errors_return));
  check(library().comm_rank(communicator_, &index_));
  int found = 0;
  check(library().comm_size(communicator_, &found));
  if (found != expected_count) {
    detail::fail(
        "the launcher has started {} processes, but MPI connects {}. Use Open MPI's mpirun, or "
        "srun --mpi=pmix",
        expected_count, found);
  }
  if (owns_mpi) {
    on_exit([](int status, void* world) { static_cast<World*>(world)->leave(status); }, this);
  }
}

/// The others cannot start without this process, and a launcher sees nothing wrong if it ends well
/// before it has used Weft. So it then joins them, which makes `leave` the next exit handler.
void World::watch_for_early_exit() {
  const auto join = [](int status, void* /*unused*/) {
    try {
      if (status == 0 && !is_mpi_started()) get();
    } catch (const Error&) {
      // If MPI cannot start here, the processes that need it report that.
    }
  };
  if (launched_count() > 1) on_exit(join, nullptr);
}

void World::send(int process, const Note& note) {
  const std::scoped_lock lock(mutex_);
  while (!outbox_.empty() && outbox_.front().are_done()) outbox_.pop_front();
  Requests& requests = outbox_.emplace_back();
  const auto bytes = static_cast<int>(offsetof(Note, text) + std::strlen(note.text));
  check(library().isend(requests.keep(std::make_shared<Note>(note)).get(), bytes, library().byte,
                        process, kNoteTag, communicator_, requests.next()));
}

void World::receive() {
  const std::scoped_lock lock(mutex_);
  while (true) {
    int has_arrived = 0;
    MPI_Status status;
    check(library().iprobe(MPI_ANY_SOURCE, kNoteTag, communicator_, &has_arrived, &status));
    if (has_arrived == 0) return;
    check(library().recv(&inboxes_[status.MPI_SOURCE].emplace_back(), sizeof(Note), library().byte,
                         status.MPI_SOURCE, kNoteTag, communicator_, MPI_STATUS_IGNORE));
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

MPI_Comm World::connect(std::span<const int> processes) const {
  const Watchdog watchdog("the other processes to connect");
  MPI_Group all = nullptr, members = nullptr;
  MPI_Comm connected = nullptr;
  check(library().comm_group(communicator_, &all));
  check(library().group_incl(all, static_cast<int>(processes.size()), processes.data(), &members));
  check(library().comm_create_group(communicator_, members, kConnectTag, &connected));
  check(library().comm_set_errhandler(connected, library().errors_return));
  check(library().group_free(&members));
  check(library().group_free(&all));
  return connected;
}

/// MPI wants all processes to end together. One that waits for this one is told so meanwhile.
void World::leave(int status) {
  // The program may have ended MPI itself.
  if (int is_over = 0; library().finalized(&is_over) != MPI_SUCCESS || is_over != 0) return;
  std::fflush(nullptr);
  if (status != 0) end_job("has exited with status " + std::to_string(status), status);
  if (is_in_launch) end_job("has exited in the middle of a pmap", EXIT_FAILURE);
  for (int process = 0; process < count(); ++process) {
    if (process != index_) send(process, {.kind = Note::Kind::kExited});
  }
  for (const Patience patience; !have_all_exited(); patience.pause()) {
    if (has_lost_patience && patience.has_run_out()) {
      end_job("has exited, and another does not answer", EXIT_FAILURE);
    }
  }
  library().finalize();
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
  fmt::println(stderr, "weft: process {} {}, which ends the job", index_, reason);
  library().abort(library().comm_world, status);
  std::_Exit(status);
}

}  // namespace weft::runtime::mpi
