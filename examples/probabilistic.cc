// A small probabilistic language. A model is a function that calls `sample` and `observe`, and
// handlers say what those mean: one draws, and one scores. Neither has a rule for loops or
// branches, because `carry` takes their state through them.
#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>
#include <utility>
#include <vector>

#include <fmt/base.h>
#include <weft/weft.h>

#include "examples/common/command_line.h"

using namespace weft;

namespace {

// Both are about a normal distribution. With no handler, they give its mean and the observed value.
const Primitive<> kSample("sample", {.expand = [](Array mean, Array) { return mean; }});
const Primitive<> kObserve("observe", {.expand = [](Array, Array, Array value) { return value; }});

/// It tracks no arrays, and gets only these two primitives.
struct Handler : Interpreter<Array> {
  Array lift(const Array& constant) override { return constant; }
  const Array* lower(const Array& value) override { return &value; }
  bool intercepts(const ir::Op& op) override { return op.is(kSample) || op.is(kObserve); }
};

/// Draws everything, the observations too, and counts the elements that were sampled.
struct Draw : Handler {
  explicit Draw(Array first_key) : key(std::move(first_key)) {
    carry(key);
    carry(unknowns);
  }

  std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
    const Array &mean = in[0], &scale = in[1], keys = random::split(key, 2);
    key = keys[0];
    if (op.is(kSample)) unknowns += mean.size();
    return {mean + scale * random::normal(keys[1], mean.shape(), mean.dtype())};
  }

  Array key, unknowns = array(0);
};

/// Takes the samples from a vector, one after another, and adds up the log-density of everything.
struct Score : Handler {
  explicit Score(Array all_samples) : samples(std::move(all_samples)) {
    carry(next);
    carry(total);
  }

  std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
    const Array &mean = in[0], &scale = in[1];
    const Array value = op.is(kObserve) ? in[2] : take(mean.shape(), mean.size());
    total -= sum(square((value - mean) / scale) / 2 + log(scale * std::sqrt(2 * std::numbers::pi)));
    return {value};
  }

  Array take(const Shape& shape, std::int64_t size) {
    const Array first = std::exchange(next, next + size);
    return samples[first + arange(size)].reshape(shape);
  }

  Array samples, next = array(0), total = array(0.0);
};

constexpr double kWander = 0.5, kNoise = 0.3;

/// A level drifts and wanders, and is measured with noise after each step. The drift is unknown.
Array model(const Array& measurements) {
  const Array drift = kSample(array(0.0), 1.0);
  const auto step = [&](const Array& level, const Array& measured) {
    const Array next = kSample(level + drift, kWander);
    return std::pair(next, kObserve(next, kNoise, measured));
  };
  return scan(step, array(0.0), measurements).second;
}

/// The measurements are jointly normal around drift * t, so the posterior is a weighted regression.
std::pair<Array, Array> exact_mean_and_sd(const Array& measurements) {
  const Array t = arange(measurements.size(), f64) + 1;
  const Array covariance =
      kWander * kWander * minimum(t[{slice(), newaxis}], t) + kNoise * kNoise * eye(t.size(), f64);
  const Array weights = linalg::solve(covariance, t), precision = 1 + sum(weights * t);
  return {sum(weights * measurements) / precision, 1 / sqrt(precision)};
}

void run(int steps, int draws, int seed) {
  Draw draw(random::key(seed));
  const Array measurements = draw.run(model, zeros({steps}, f64));
  fmt::print("measurements");
  for (const double y : measurements.to_vector<double>()) fmt::print(" {:.6f}", y);

  const auto log_density = [&](const Array& samples) {
    Score score(samples);
    score.run(model, measurements);
    return score.total;
  };
  const Array start = zeros({draw.unknowns.item<int>()}, f64);
  const auto result = mcmc::sample(log_density, start, random::key(seed + 1LL), {.draws = draws});
  const Array drifts = result.draws[{slice(), slice(), 0}];
  const Array average = mean(drifts), spread = sqrt(mean(square(drifts - average)));

  const auto [exact_mean, exact_sd] = exact_mean_and_sd(measurements);
  fmt::println("\n{:>8} {:>8} {:>8}", "drift", "mean", "sd");
  fmt::println("{:>8} {:8.4f} {:8.4f}", "sampled", average.item<double>(), spread.item<double>());
  fmt::println("{:>8} {:8.4f} {:8.4f}", "exact", exact_mean.item<double>(),
               exact_sd.item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  int steps = 12, draws = 4000, seed = 0;
  examples::CommandLine command_line("Draws data from a model, and infers its drift from them.");
  command_line.add("--steps", steps, 1, "How many measurements to draw");
  command_line.add("--draws", draws, 1, "How many draws from the posterior to take");
  command_line.add("--seed", seed, 0, "The seed of the data and of the sampler");
  return command_line.run(argc, argv, [&] { run(steps, draws, seed); });
}
