// Threads of which only one runs at a time, in a fixed order. What they share needs no lock, and
// once all of them wait, that is known for certain. Internal.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace weft::detail {

/// The thread that makes it has the first turn. Only the one whose turn it is may call it.
class Turns {
 public:
  /// Each thread has its own. Of those that can go on, the one with the least does.
  using Place = std::vector<std::int64_t>;
  using Condition = std::function<bool()>;

  /// `work` must not throw.
  std::thread start(const Place& place, std::function<void()> work);

  /// Lets the others run until `is_over` holds. If no thread can go on, the first for which
  /// `can_give_up` holds does all the same, and there must be one.
  void wait(const Place& place, Condition is_over, Condition can_give_up);

 private:
  struct Sleeper {
    Condition is_over, can_give_up;
    bool has_turn = false;
    std::condition_variable bell;
  };

  void pass();
  void sleep(Sleeper& sleeper);

  std::mutex mutex_;
  std::map<Place, std::shared_ptr<Sleeper>> sleepers_;
};

}  // namespace weft::detail
