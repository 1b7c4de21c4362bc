// How a process waits for others without hanging. Internal.
#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "weft/runtime/mpi/library.h"

namespace weft::runtime::mpi {

using Seconds = std::chrono::duration<double>;

/// `WEFT_COLLECTIVE_TIMEOUT`. Throws `Error` if that is no positive number.
Seconds timeout();

/// Paces a loop that polls. MPI's blocking calls would spin, and could not be interrupted.
class Patience {
 public:
  /// Yields the core at first, and sleeps once the wait has grown long.
  void pause() const;
  bool has_run_out() const { return waited() > timeout(); }

 private:
  Seconds waited() const { return std::chrono::steady_clock::now() - start_; }

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Guards the few MPI calls that can only block. Unless the scope ends within the timeout, this
/// says what was `awaited` and ends the process, and with it the job.
class Watchdog {
 public:
  explicit Watchdog(std::string awaited);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

 private:
  // Not a std::jthread, whose stop token needs a newer libstdc++ than a plug-in's host may have.
  std::promise<void> end_of_scope_;
  std::thread thread_;
};

/// Operations in flight, and the memory that they use. MPI cannot cancel a collective, so if they
/// are abandoned that memory is never freed.
class Requests {
 public:
  Requests() = default;
  Requests(const Requests&) = delete;
  Requests& operator=(const Requests&) = delete;
  ~Requests();

  /// The place for the next operation's request.
  Handle* next() { return &requests_.emplace_back(); }

  template <class T>
  std::shared_ptr<T> keep(std::shared_ptr<T> memory) {
    kept_.push_back(memory);
    return memory;
  }

  /// Lets MPI make progress.
  bool are_done();

 private:
  std::vector<Handle> requests_;
  std::vector<std::shared_ptr<const void>> kept_;
};

}  // namespace weft::runtime::mpi
