#include "weft/runtime/cpu/threads.h"

#include <exception>
#include <vector>

#include "weft/runtime/cpu/crew.h"
#include "weft/runtime/cpu/handover.h"

namespace weft::runtime {

void split_over_team(RangeFunction function, const void* closure, std::int64_t units) {
  if (units <= 1) return units == 1 ? function(closure, 0, 1) : void();
  if (Crew* crew = Crew::current()) {
    void* const call[] = {&function, &closure};
    const auto kernel = [](void* const* own, std::int64_t begin, std::int64_t end) {
      (*static_cast<RangeFunction*>(own[0]))(*static_cast<const void**>(own[1]), begin, end);
    };
    return crew->share_out(kernel, call, units);
  }
  const auto run_share = [&](std::int64_t thread, std::int64_t threads) {
    take_over(&function);
    const auto [begin, end] = even_share(units, thread, threads);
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

void run_shares(std::int64_t shares, const std::function<void(std::int64_t)>& f) {
  std::vector<std::exception_ptr> errors(shares);
  parallel_for(shares, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t share = begin; share < end; ++share) {
      try {
        f(share);
      } catch (...) {
        errors[share] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace weft::runtime
