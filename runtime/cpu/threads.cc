#include "weft/runtime/cpu/threads.h"

#include "weft/runtime/cpu/handover.h"

namespace weft::runtime {

void split_over_team(RangeFunction function, const void* closure, std::int64_t units) {
  if (units <= 1) return units == 1 ? function(closure, 0, 1) : void();
  const auto run_share = [&](std::int64_t thread, std::int64_t threads) {
    take_over(&function);
    const std::int64_t share = units / threads, extra = units % threads;
    const std::int64_t begin = thread * share + std::min(thread, extra);
    const std::int64_t end = begin + share + (thread < extra ? 1 : 0);
    if (begin < end) function(closure, begin, end);
    hand_over(&closure);
  };
  hand_over(&function);
  // The whole team starts even for few units, because resizing it costs more than idling.
  detail::run_on_team(
      [](const void* data, int thread, int threads) {
        (*static_cast<decltype(run_share)*>(data))(thread, threads);
      },
      &run_share);
  take_over(&closure);
}

}  // namespace weft::runtime
