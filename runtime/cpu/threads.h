// Loops that a CPU device splits over its team of threads. Internal.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

#include "weft/base/machine.h"
#include "weft/base/team.h"

namespace weft::runtime {

using detail::core_count, detail::team_size, detail::TeamScope;

/// The units from `first` up to `second` that one thread takes.
inline std::pair<std::int64_t, std::int64_t> even_share(std::int64_t units, std::int64_t thread,
                                                        std::int64_t threads) {
  const std::int64_t share = units / threads, extra = units % threads;
  const std::int64_t begin = thread * share + std::min(thread, extra);
  return {begin, begin + share + (thread < extra ? 1 : 0)};
}

using RangeFunction = void (*)(const void* closure, std::int64_t begin, std::int64_t end);
void split_over_team(RangeFunction function, const void* closure, std::int64_t units);

/// Gives each thread of the team one even share of the units, as `f(begin, end)`, which must not
/// throw. They all have the caller's floating-point state.
template <class F>
void parallel_for(std::int64_t units, const F& f) {
  split_over_team([](const void* closure, std::int64_t begin,
                     std::int64_t end) { (*static_cast<const F*>(closure))(begin, end); },
                  &f, units);
}

/// Runs `f(share)` for a few shares side by side, and then throws what the first to fail has
/// thrown.
void run_shares(std::int64_t shares, const std::function<void(std::int64_t)>& f);

/// Like `parallel_for`, for a pass over memory, which is split only where that pays, and between
/// pages.
template <class F>
void parallel_for_bytes(std::int64_t bytes, const F& f) {
  constexpr std::int64_t kWorthSplitting = 1 << 19, kPage = 4096;
  if (bytes >= kWorthSplitting) {
    parallel_for((bytes + kPage - 1) / kPage, [&](std::int64_t begin, std::int64_t end) {
      f(begin * kPage, std::min(end * kPage, bytes));
    });
  } else if (bytes > 0) {
    f(0, bytes);
  }
}

}  // namespace weft::runtime
