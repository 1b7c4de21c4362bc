#include "examples/gpt2/fine_tune.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "examples/common/checkpoint.h"
#include "examples/common/log_folder.h"
#include "examples/common/output.h"
#include "examples/common/progress_bar.h"

namespace examples::gpt2 {
namespace {

using namespace weft;
using Clock = std::chrono::steady_clock;
namespace fs = std::filesystem;

/// The mean loss of guessing each token of the rows from those before it, and the share of hits.
std::pair<Array, Array> loss_and_accuracy(const Gpt& gpt, const Array& rows) {
  const Array guesses = logits(gpt, rows[{slice(), slice(-1)}]);
  const Array answers = rows[{slice(), slice(1, none)}];
  return {mean(nn::cross_entropy(guesses, answers)),
          mean(argmax(guesses, {.axis = -1}) == answers)};
}

/// A text's tokens, as a ring. The rows of a batch begin evenly spread over it, and each goes on
/// where it stopped, so that few steps see all parts of a long text.
class Ring {
 public:
  Ring(const Description& description, std::string_view text) : tokens_(description.encode(text)) {
    if (tokens_.size() < 2)
      throw std::invalid_argument(
          "the text has too few tokens to learn from; give --train a longer one");
    if (!description.end_tokens.empty()) tokens_.push_back(description.end_tokens[0]);
  }

  const std::vector<int>& tokens() const { return tokens_; }

  /// Each row has one more token than `length`, as the last answer.
  Array batch(std::int64_t step, int rows, int length) const {
    const std::int64_t size = std::ssize(tokens_);
    std::vector<int> batch;
    for (int row = 0; row < rows; ++row) {
      const std::int64_t first = row * size / rows + step * length;
      for (int i = 0; i <= length; ++i) batch.push_back(tokens_[(first + i) % size]);
    }
    return array(batch, {rows, length + 1});
  }

 private:
  std::vector<int> tokens_;
};

class Tuner {
 public:
  Tuner(Gpt gpt, const Description& description, std::string_view text,
        const TuningOptions& options)
      : options_(options),
        length_(std::min(options.length, description.config.positions)),
        ring_(description, text),
        optimizer_(optim::adamw(options.learning_rate, {.weight_decay = 0.01})),
        structure_(tree_map([](const Array&) { return array(0); }, gpt)),
        path_(LogFolder::checkpoint_in(options.logdir)) {
    const std::string& settings = description.files.at("config.json");
    if (process_index() == 0) log_.emplace(options.logdir, 1);
    state_.recipe = {
        {"--batch", options.batch_size},
        {"--length", length_},
        {"--lr", options.learning_rate},
        {"--model (a checksum)", checksum(bitcast(gpt.wpe.weight[0], i32).to_vector<int>())},
        {"--model (a checksum of config.json)", checksum({settings.begin(), settings.end()})},
        {"--train (a checksum)", checksum(ring_.tokens())}};
    state_.learner.params = to_named(std::exchange(gpt, {}));
    state_.learner.optimizer = optimizer_.init(state_.learner.params);
    if (log_ && options.clobber) fs::remove(path_);
    barrier();
    if (fs::exists(path_)) resume();
  }

  Gpt run() {
    const auto update = jit([this](const Learner& learner, const Array& rows) {
      const auto [scores, gradients] =
          value_and_grad(loss_and_accuracy)(from_named(structure_, learner.params), rows);
      const auto [params, state] =
          optimizer_.update(learner.params, to_named(gradients), learner.optimizer);
      return std::pair{Learner{params, state}, stack({scores.first, scores.second})};
    });
    if (options_.shows_plan)
      report_plan("one step", update.lower(state_.learner, next_batch()).collectives());
    note("{} tokens, in steps of {} x {}", ring_.tokens().size(), options_.batch_size, length_);

    ProgressBar progress("training", options_.steps);
    for (progress.advance_to(step()); step() < options_.steps; progress.advance()) {
      const Clock::time_point start = Clock::now();
      Array scores;
      std::tie(state_.learner, scores) = update(std::move(state_.learner), next_batch());
      record(scores.to_vector<double>());
      unreported_seconds_.push_back(std::chrono::duration<double>(Clock::now() - start).count());
      if (is_due(std::clamp(options_.steps / 10, 1, kMostStepsInLine))) {
        progress.erase();
        report_steps();
      }
      if (is_due(options_.checkpoint_steps)) save_checkpoint(path_, state_);
    }
    if (log_) log_->summarise_up_to(state_.history);
    return from_named(structure_, state_.learner.params);
  }

 private:
  static constexpr int kMostStepsInLine = 50;

  std::int64_t step() const { return std::ssize(state_.history); }
  bool is_due(int every) const { return step() % every == 0 || step() == options_.steps; }
  Array next_batch() const { return ring_.batch(step(), options_.batch_size, length_); }

  void resume() {
    state_ = load_checkpoint(path_, state_);
    if (step() > options_.steps) {
      throw std::runtime_error(
          fmt::format("{} is at step {}, but --steps is {}; give more, or --clobber to start again",
                      path_, step(), options_.steps));
    }
    note("resuming from step {} of {}", step(), path_);
  }

  void record(const std::vector<double>& scores) {
    state_.history.push_back({.loss = scores[0], .accuracy = scores[1]});
    if (std::isfinite(scores[0])) return;
    throw std::runtime_error(
        fmt::format("the loss is {} at step {}; give a lower --lr", scores[0], step()));
  }

  void report_steps() {
    const std::vector<double> seconds = std::exchange(unreported_seconds_, {});
    const Scores scores = summarise(std::span(state_.history).last(seconds.size()));
    report("step {}  loss {:.4f}  accuracy {:.4f}  {:.3f} s a step", step(), scores.loss,
           scores.accuracy,
           std::reduce(seconds.begin(), seconds.end()) / static_cast<double>(seconds.size()));
    if (log_) log_->summarise_up_to(state_.history);
  }

  TuningOptions options_;
  int length_;
  Ring ring_;
  optim::Optimizer optimizer_;
  /// The model without its arrays, which would be kept alive.
  Gpt structure_;
  std::string path_;
  std::optional<LogFolder> log_;
  Checkpoint state_;
  std::vector<double> unreported_seconds_;
};

}  // namespace

Gpt fine_tune(Gpt gpt, const Description& description, std::string_view text,
              const TuningOptions& options) {
  Tuner tuner(std::move(gpt), description, text, options);
  const Gpt tuned = tuner.run();
  save_model(options.logdir, description.files, tuned);
  note("wrote {0}/loss.svg, and the model, which --model {0} runs", options.logdir);
  return tuned;
}

}  // namespace examples::gpt2
