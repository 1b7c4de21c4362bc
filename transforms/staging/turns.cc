#include "weft/transforms/staging/turns.h"

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"

namespace weft::detail {

std::thread Turns::start(const Place& place, std::function<void()> work) {
  const auto sleeper = std::make_shared<Sleeper>();
  sleeper->is_over = [] { return true; };
  std::thread thread([this, sleeper, work = std::move(work)] {
    sleep(*sleeper);
    work();
    pass();
  });
  sleepers_[place] = sleeper;
  return thread;
}

void Turns::wait(const Place& place, Condition is_over, Condition can_give_up) {
  const auto sleeper = std::make_shared<Sleeper>();
  sleeper->is_over = std::move(is_over);
  sleeper->can_give_up = std::move(can_give_up);
  sleepers_[place] = sleeper;
  pass();
  sleep(*sleeper);
}

void Turns::pass() {
  const auto first_with = [&](Condition Sleeper::* condition) {
    return std::ranges::find_if(sleepers_,
                                [&](const auto& entry) { return (*entry.second.*condition)(); });
  };
  auto next = first_with(&Sleeper::is_over);
  if (next == sleepers_.end()) next = first_with(&Sleeper::can_give_up);
  invariant(next != sleepers_.end(), "some thread can go on or give up");
  const std::shared_ptr<Sleeper> sleeper = std::move(sleepers_.extract(next).mapped());
  const std::scoped_lock lock(mutex_);
  sleeper->has_turn = true;
  sleeper->bell.notify_one();
}

void Turns::sleep(Sleeper& sleeper) {
  std::unique_lock lock(mutex_);
  sleeper.bell.wait(lock, [&] { return sleeper.has_turn; });
}

}  // namespace weft::detail
