// The scores of a run of training, step by step.
#pragma once

#include <limits>
#include <span>
#include <vector>

namespace examples {

struct Scores {
  /// Means over a step's batch, before the model has learnt from it.
  double loss = 0, accuracy = 0;
  /// NaN, unless the step ends an epoch.
  double test_accuracy = std::numeric_limits<double>::quiet_NaN();
};

using History = std::vector<Scores>;

/// The mean training scores of one or more steps, with the test accuracy of the last.
inline Scores summarise(std::span<const Scores> steps) {
  Scores sums;
  for (const Scores& step : steps) {
    sums.loss += step.loss;
    sums.accuracy += step.accuracy;
  }
  const auto count = static_cast<double>(steps.size());
  return {sums.loss / count, sums.accuracy / count, steps.back().test_accuracy};
}

}  // namespace examples
