#include "weft/library/mcmc/warmup.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "weft/core/ops/ops.h"
#include "weft/transforms/control.h"

namespace weft::mcmc {
namespace {

/// The iterations before the first window, in it, and after the last one.
struct Phases {
  std::int64_t opening, first_window, closing;
};

Phases phases_of(std::int64_t length) {
  // Stan has no least closing phase, but a search that is shorter ends on a wild step size.
  constexpr std::int64_t kMinForWindows = 20, kMinClosing = 10;
  constexpr Phases kUsual{75, 25, 50};
  if (length < kMinForWindows) return {length, 0, 0};
  if (length >= kUsual.opening + kUsual.first_window + kUsual.closing) return kUsual;
  const std::int64_t opening = length * 15 / 100, closing = std::max(length / 10, kMinClosing);
  return {opening, length - opening - closing, closing};
}

/// The search leans towards steps that are ten times as large, which are cheaper to try.
DualAveraging start_search(const Array& step_size) {
  const Array zero = zeros_like(step_size);
  return {zero, log(10 * step_size), zero, zero};
}

Moments empty_window(const Array& like) {
  return {zeros({}, like.dtype()), zeros_like(like), zeros_like(like)};
}

/// Gives the logarithm of the step size to try next, too. The constants are Hoffman and Gelman's.
std::pair<DualAveraging, Array> searched(const DualAveraging& old, const Array& shortfall) {
  constexpr double kShrinkage = 0.05, kDamping = 10;
  // Where no step size meets the target, this keeps it from becoming 0 or infinite.
  constexpr double kMaxLogStep = 60;
  const Array count = old.count + 1, total = old.shortfall + shortfall, root = sqrt(count);
  const Array next = clip(old.centre - root * total / (kShrinkage * (count + kDamping)),
                          -kMaxLogStep, kMaxLogStep);
  // The newest has the weight count^-0.75.
  const Array average = old.average + (next - old.average) / (root * sqrt(root));
  return {{count, old.centre, total, average}, next};
}

Moments with_draw(const Moments& old, const Array& position, const Array& counts) {
  const Array count = old.count + counts;
  const Array deviation = where(counts, position - old.mean, 0);
  const Array mean = old.mean + deviation / maximum(count, 1);
  return {count, mean, old.squares + deviation * (position - mean)};
}

/// A few made-up draws keep the variance above 0. Stan gives them the variance 0.001, which swamps
/// an element of a small scale. Here it is 0.001 of the last estimate, and the first one is 1.
Tuning after_window(const Tuning& tuning) {
  constexpr double kMadeUpDraws = 5, kFraction = 1e-3;
  const auto& [count, mean, squares] = tuning.window;
  const Array total =
      count * squares / (count - 1) + kMadeUpDraws * kFraction * tuning.inverse_mass;
  return start_tuning(tuning.step_size, total / (count + kMadeUpDraws));
}

}  // namespace

WarmupPlan plan_warmup(std::int64_t length) {
  // Enough for any length that an i32 can count.
  constexpr int kMaxWindows = 32;
  const auto [opening, first_window, closing] = phases_of(length);
  const std::int64_t last_end = length - closing;
  std::vector<std::int64_t> ends;
  for (std::int64_t end = opening, size = first_window; end < last_end; size *= 2) {
    // A window takes all the rest if the next would not fit.
    end = end + 3 * size > last_end ? last_end : end + size;
    ends.push_back(end);
  }
  ends.resize(kMaxWindows, -1);
  const Array bounds = array(std::vector{length, opening}, i32);
  return {bounds[0], bounds[1], array(ends, i32)};
}

Tuning start_tuning(const Array& step_size, const Array& inverse_mass) {
  return {step_size, inverse_mass, start_search(step_size), empty_window(inverse_mass)};
}

Tuning retuned(const Tuning& tuning, const Transition& last, const Array& done,
               const WarmupPlan& plan, double target_acceptance) {
  const auto [search, log_step] = searched(tuning.search, target_acceptance - last.acceptance);
  const Tuning next{exp(where(done == plan.length, search.average, log_step)), tuning.inverse_mass,
                    search,
                    with_draw(tuning.window, last.point.position, done > plan.first_window)};
  return cond(any(done == plan.window_ends), after_window, [](const Tuning& t) { return t; }, next);
}

}  // namespace weft::mcmc
