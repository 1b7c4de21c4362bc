#include "tools/gpu_simulator/nccl/communicator.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <thread>

#include <unistd.h>

namespace gpu_simulator::nccl {

/// Closed ranks stay, so that their peers can tell what became of them.
struct Clique {
  std::map<int, std::shared_ptr<Communicator>> ranks;
  bool spans_processes = false;
};

namespace {

struct Greeting {
  int process, size;
};

std::map<std::string, std::shared_ptr<Clique>>& cliques() {
  static auto& by_name = *new std::map<std::string, std::shared_ptr<Clique>>;
  return by_name;
}

bool is_exiting = false;

/// Another process may wait for work that nobody here waits for, so that cannot be left for ever.
void serve_other_processes() {
  while (true) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const std::scoped_lock lock(machine_lock());
    if (is_exiting) return;
    for (const auto& [name, clique] : cliques()) {
      if (!clique->spans_processes) continue;
      for (const auto& [rank, communicator] : clique->ranks) {
        for (const auto& [stream, mark] : communicator->last_work) run_unobserved(mark);
      }
    }
  }
}

void clean_up() {
  const std::scoped_lock lock(machine_lock());
  is_exiting = true;
  for (const auto& [name, clique] : cliques()) {
    for (const auto& [rank, communicator] : clique->ranks) communicator->discard_mail();
  }
}

/// A process that has ended may linger until its parent asks for its status.
bool has_ended(int process) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), status);
  return status.empty() || status.substr(status.rfind(')')).starts_with(") Z");
}

}  // namespace

std::shared_ptr<Communicator> Communicator::create(Context& context, Mailbox box, int size,
                                                   bool is_blocking) {
  [[maybe_unused]] static const int kRegistered = std::atexit(clean_up);
  std::shared_ptr<Clique>& clique = cliques()[box.folder + box.clique];
  if (!clique) clique = std::make_shared<Clique>();
  auto self = std::make_shared<Communicator>(
      Communicator{context, std::move(box), size, is_blocking, clique});
  if (self->local_peer(self->rank()) != nullptr) {
    refuse(ncclInvalidUsage, "repeated-rank", "rank {} has joined with this id before",
           self->rank());
  }
  if (self->includes_device(context.device)) {
    refuse(ncclInvalidUsage, "repeated-device", "GPU {} has two ranks of one communicator",
           context.device);
  }
  return clique->ranks[self->rank()] = self;
}

Task Communicator::meet(const std::shared_ptr<Communicator>& self) {
  for (int peer = 0; peer < self->size; ++peer)
    self->post(peer, "hello", message_of(Greeting{getpid(), self->size}));
  return with_deadline("join the communicator", [self] {
    while (!self->has_met()) {
      const int peer = static_cast<int>(self->processes.size());
      // It is a file if the peer came first, even in this process.
      const Message message = self->box.take(peer, "hello", false);
      if (!message) return false;
      const auto [process, size] = header_of<Greeting>(message);
      if (size != self->size) {
        refuse(ncclInvalidUsage, "ranks-disagree",
               "rank {} expects {} ranks, and rank {} expects {}", self->rank(), self->size, peer,
               size);
      }
      self->processes.push_back(process);
      if (process == getpid()) continue;
      self->clique->spans_processes = true;
      static bool is_serving = false;
      if (!std::exchange(is_serving, true)) std::thread(serve_other_processes).detach();
    }
    return true;
  });
}

Communicator* Communicator::local_peer(int peer) const {
  const auto found = clique->ranks.find(peer);
  return found == clique->ranks.end() ? nullptr : found->second.get();
}

bool Communicator::includes_device(int device) const {
  return std::ranges::any_of(
      clique->ranks, [&](const auto& entry) { return entry.second->context.device == device; });
}

bool Communicator::has_lost(int peer) const {
  const Communicator* local = local_peer(peer);
  if (local == nullptr) return has_ended(processes[peer]);
  return local->is_closed || local->error != ncclSuccess || local->context.fault != CUDA_SUCCESS;
}

void Communicator::post(int peer, const std::string& subject, const Message& message) const {
  const Communicator* local = local_peer(peer);
  if (local == nullptr || !local->is_closed) box.post(peer, subject, message, local != nullptr);
}

Message Communicator::take(int peer, const std::string& subject) const {
  return box.take(peer, subject, local_peer(peer) != nullptr);
}

void Communicator::fail(const std::string& where, const RefusalWith<ncclResult_t>& refusal) {
  if (error != ncclSuccess) return;
  print_refusal(where, refusal);
  last_error() = refusal.message;
  error = refusal.status;
}

void Communicator::close() {
  is_closed = true;
  in_progress.reset();
  discard_mail();
}

void Communicator::discard_mail() const {
  for (int peer = 0; peer < size; ++peer) {
    const bool is_absent = local_peer(peer) == nullptr && (!has_met() || has_lost(peer));
    if (peer == rank() || is_absent) Mailbox{box.folder, box.clique, peer}.discard();
  }
}

std::uint64_t this_thread() {
  static std::uint64_t threads = 0;
  thread_local const std::uint64_t number = ++threads;
  return number;
}

std::string& last_error() {
  static auto& text = *new std::string;
  return text;
}

Task with_deadline(const char* what, Task task) {
  return [what, task = std::move(task),
          deadline = std::chrono::steady_clock::now() + settings().timeout] {
    if (task()) return true;
    if (std::chrono::steady_clock::now() < deadline) return false;
    refuse(ncclSystemError, "hang",
           "a rank did not {} within WEFT_SIM_TIMEOUT_MS. One thread that calls for several ranks "
           "needs a group",
           what);
  };
}

}  // namespace gpu_simulator::nccl
