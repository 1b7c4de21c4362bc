#include "weft/runtime/mpi/funnel.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "weft/base/blocked_signals.h"
#include "weft/base/error.h"
#include "weft/base/openmp.h"

namespace weft::runtime::mpi {
namespace {

/// Tasks that any thread gives to one thread.
class TaskQueue {
 public:
  std::future<void> add(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    added_.notify_one();
    return tasks_.emplace_back(std::move(task)).get_future();
  }

  void run_next() {
    std::unique_lock lock(mutex_);
    added_.wait(lock, [this] { return !tasks_.empty(); });
    std::packaged_task<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }

 private:
  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<std::packaged_task<void()>> tasks_;
};

/// The thread that works in place of the main one. It lasts, so that its OpenMP team does.
TaskQueue& deputy() {
  static TaskQueue* const tasks = [] {
    auto* queue = new TaskQueue;
    const detail::BlockedSignals blocked;
    std::thread([queue] {
      detail::openmp::unbind_this_thread();
      while (true) queue->run_next();
    }).detach();
    return queue;
  }();
  return *tasks;
}

/// Null unless the main thread is making the calls of the others.
constinit std::atomic<TaskQueue*> main_thread = nullptr;

}  // namespace

void call_mpi(const std::function<void()>& call) {
  if (TaskQueue* const queue = main_thread) return queue->add(call).get();
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  call();
}

void funnel_calls_during(const std::function<void()>& work) {
  TaskQueue calls;
  std::exception_ptr error;
  bool is_done = false;
  const std::future<void> finished = deputy().add([&, site = detail::current_site()] {
    const detail::SiteScope scope(site);
    main_thread = &calls;
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    main_thread = nullptr;
    calls.add([&] { is_done = true; });
  });
  while (!is_done) calls.run_next();
  finished.wait();
  if (error) std::rethrow_exception(error);
}

}  // namespace weft::runtime::mpi
