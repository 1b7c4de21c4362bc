#include "weft/runtime/mpi/waiting.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <utility>

#include "weft/base/fail.h"

namespace weft::runtime::mpi {
namespace {

Seconds read_timeout() {
  const char* setting = std::getenv("WEFT_COLLECTIVE_TIMEOUT");
  if (setting == nullptr || *setting == '\0') return std::chrono::minutes(10);
  const std::string_view text = setting;
  double seconds = 0;
  if (std::from_chars(text.begin(), text.end(), seconds).ptr != text.end() || !(seconds > 0)) {
    detail::fail("WEFT_COLLECTIVE_TIMEOUT is \"{}\", but must be a positive number of seconds",
                 text);
  }
  // The clocks cannot count to infinity.
  return std::min<Seconds>(Seconds(seconds), std::chrono::years(100));
}

}  // namespace

Seconds timeout() {
  static const Seconds setting = read_timeout();
  return setting;
}

void Patience::pause() const {
  constexpr Seconds kSpinTime = std::chrono::milliseconds(1);
  constexpr Seconds kLongestSleep = std::chrono::milliseconds(1);
  // Sleeping thus makes a wait longer by a few percent at most.
  constexpr double kShareOfWait = 0.03;
  if (const Seconds so_far = waited(); so_far < kSpinTime) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::min(so_far * kShareOfWait, kLongestSleep));
  }
}

Watchdog::Watchdog(std::string awaited)
    : thread_([awaited = std::move(awaited), limit = timeout(), end = end_of_scope_.get_future()] {
        if (end.wait_for(limit) == std::future_status::ready) return;
        fmt::println(stderr, "weft: waited {} s (WEFT_COLLECTIVE_TIMEOUT) for {}", limit.count(),
                     awaited);
        std::fflush(nullptr);
        std::_Exit(EXIT_FAILURE);
      }) {}

Watchdog::~Watchdog() {
  end_of_scope_.set_value();
  thread_.join();
}

Requests::~Requests() {
  if (requests_.empty()) return;
  static std::mutex mutex;
  static auto* const abandoned = new std::vector<std::shared_ptr<const void>>;
  const std::scoped_lock lock(mutex);
  abandoned->insert(abandoned->end(), kept_.begin(), kept_.end());
}

bool Requests::are_done() {
  for (; !requests_.empty(); requests_.pop_back()) {
    int is_done = 0;
    Status status;
    library().test(&requests_.back(), &is_done, &status);
    if (is_done == 0) return false;
  }
  return true;
}

}  // namespace weft::runtime::mpi
