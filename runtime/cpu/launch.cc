#include "weft/runtime/cpu/launch.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include <pthread.h>

#include "weft/base/blocked_signals.h"
#include "weft/base/fail.h"
#include "weft/base/large_stack.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/runtime/cpu/doorbell.h"
#include "weft/runtime/cpu/exchange.h"
#include "weft/runtime/cpu/handover.h"
#include "weft/runtime/cpu/shared_memory.h"
#include "weft/runtime/cpu/threads.h"
#include "weft/runtime/mpi/transport.h"
#include "weft/runtime/platform.h"
#include "weft/runtime/profile.h"

namespace weft::runtime {
namespace {

constinit thread_local bool inside_launch = false, is_worker = false;

/// What connects a number of ranks. It is kept from one launch to the next.
struct Network {
  explicit Network(int ranks) : exchange(ranks) {
    for (int rank = 0; rank < ranks; ++rank) {
      communicators.push_back(connect_through_memory(exchange, rank));
    }
  }

  Exchange exchange;
  std::vector<std::unique_ptr<Communicator>> communicators;
};

struct Job {
  const std::function<void(Context&)>* body = nullptr;
  Network* network = nullptr;
  int team = 1;
  bool may_spin = false;

  void run(int rank) const {
    inside_launch = true;
    try {
      // Else each call on the runtime would pass from the user's code into Weft's, and back.
      const detail::SiteScope inside_weft({"pmap", {}});
      const TeamScope team_scope(team);
      const ir::FlushSubnormals flush;
      Context context;
      context.rank = rank;
      context.communicator = network->communicators[rank].get();
      (*body)(context);
    } catch (...) {
      network->exchange.abort(std::current_exception());
    }
    network->exchange.finish(rank);
    inside_launch = false;
  }
};

/// The thread of one device. It lives as long as the process, and sleeps through its exit.
class Worker {
 public:
  Worker(int rank, Doorbell& caller) : rank_(rank), caller_(caller) {
    const detail::BlockedSignals blocked;
    std::thread([this] {
      is_worker = true;
      detail::openmp::unbind_this_thread();
      detail::on_large_stack([this] { serve(); });
    }).detach();
  }

  void start(const Job& job) {
    job_ = job;
    hand_over(this);
    is_busy_ = true;
    doorbell_.ring();
  }

  bool is_done() const { return !is_busy_; }

 private:
  [[noreturn]] void serve() {
    for (bool may_spin = false;;) {
      doorbell_.wait_until(may_spin, [this] { return is_busy_.load(); });
      take_over(this);
      job_.run(rank_);
      may_spin = job_.may_spin;
      hand_over(this);
      is_busy_ = false;
      caller_.ring();
    }
  }

  Doorbell doorbell_;
  // The flag and the job share a cache line, so one transfer between cores starts the worker.
  std::atomic<bool> is_busy_ = false;
  Job job_;
  int rank_;
  Doorbell& caller_;
};

class Launcher {
 public:
  void launch(int ranks, const std::function<void(Context&)>& body) {
    // With one launch at a time, every device sees all collectives in the same order.
    const std::scoped_lock lock(mutex_);
    hire_workers(ranks - 1);
    Network& network = networks_.try_emplace(ranks, ranks).first->second;
    network.exchange.start();
    const Job job{.body = &body,
                  .network = &network,
                  .team = std::clamp(core_count() / ranks, 1, team_size()),
                  .may_spin = network.exchange.may_spin()};
    const std::span workers = std::span(workers_).first(ranks - 1);
    for (const auto& worker : workers) worker->start(job);
    job.run(0);
    for (const auto& worker : workers) {
      doorbell_.wait_until(job.may_spin, [&] { return worker->is_done(); });
      take_over(worker.get());
    }
    if (const std::exception_ptr error = network.exchange.error()) {
      restart_arrows();
      std::rethrow_exception(error);
    }
  }

 private:
  void hire_workers(int count) {
    workers_.reserve(count);
    for (int rank = static_cast<int>(workers_.size()) + 1; rank <= count; ++rank) {
      try {
        workers_.push_back(std::make_unique<Worker>(rank, doorbell_));
      } catch (const std::system_error& error) {
        detail::fail("cannot start a thread for device {}: {}", rank, error.what());
      }
    }
  }

  Doorbell doorbell_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::map<int, Network> networks_;
};

/// Never destroyed, as its threads never end. The child of a `fork` lacks them, and starts anew.
Launcher& launcher() {
  static Launcher* current = [] {
    pthread_atfork(nullptr, nullptr, [] { current = new Launcher; });
    return new Launcher;
  }();
  return *current;
}

void check_not_inside_launch() {
  if (inside_launch) {
    detail::fail("cannot use the devices from a callback inside another pmap, which holds them");
  }
}

}  // namespace

bool is_device_thread() { return is_worker; }

void launch(int ranks, const std::function<void(Context&)>& body) {
  detail::invariant(ranks >= 1, "a launch has at least one rank");
  check_not_inside_launch();
  launcher().launch(ranks, body);
}

void launch(std::span<const Device> devices, std::uint64_t program_hash,
            const std::function<void(Context&)>& body) {
  if (std::ranges::all_of(devices, is_local)) return launch(static_cast<int>(devices.size()), body);
  check_not_inside_launch();
  const mpi::Roster roster(devices);
  detail::invariant(!roster.own_ranks.empty(), "a launch has a rank in this process");
  const auto ranks = static_cast<int>(roster.own_ranks.size());
  mpi::Meeting::hold(roster.processes, program_hash, ranks, [&](mpi::Meeting& meeting) {
    launch(ranks, [&](Context& context) {
      context.rank = roster.own_ranks[context.rank];
      const auto communicator =
          mpi::connect_across_processes(meeting, roster, context.rank, *context.communicator);
      context.communicator = communicator.get();
      body(context);
    });
  });
}

}  // namespace weft::runtime
