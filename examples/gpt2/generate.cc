#include "examples/gpt2/generate.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "examples/common/output.h"
#include "examples/gpt2/text.h"

namespace examples::gpt2 {
namespace {

using namespace weft;
using Clock = std::chrono::steady_clock;

constexpr int kUsualTokens = 100;

struct Progress {
  /// The tokens that are not in the cache yet, as [1, count], and the position of the first.
  Array tokens, start;
  Cache cache;
};

/// Adds the tokens to the cache, and picks the next. The greatest of logits with Gumbel noise is a
/// draw from their softmax.
Progress advance(const Gpt& gpt, Progress progress, const Array& key, double temperature) {
  auto& [tokens, start, cache] = progress;
  Array scores = next_logits(gpt, tokens, start, cache);
  if (temperature > 0) {
    scores += temperature * random::gumbel(random::fold_in(key, start), scores.shape());
  }
  return {argmax(scores, {.axis = -1, .keepdims = true}), start + tokens.shape(1), cache};
}

/// Takes the times at which the work began and at which each token came. The first two steps
/// compile, so they count only if there are no others.
void report_speed(const std::vector<Clock::time_point>& times) {
  const auto seconds = [](Clock::duration time) {
    return std::chrono::duration<double>(time).count();
  };
  const std::size_t count = times.size() - 1, skipped = count > 2 ? 2 : 0;
  note("{} tokens at {:.1f} tokens/s", count,
       static_cast<double>(count - skipped) / seconds(times.back() - times[skipped]));
}

}  // namespace

Generation::Generation(const Description& description, GenerationOptions options)
    : description_(description), options_(std::move(options)) {
  const std::string text = options_.prompt.value_or("");
  check_text(text, "the prompt");
  prompt_ = description.encode(text);
  if (description.start_token && (prompt_.empty() || description.always_starts)) {
    prompt_.insert(prompt_.begin(), *description.start_token);
  }
  if (prompt_.empty())
    throw std::invalid_argument("this model has no token that begins a text; give a --prompt");
  if (!options_.logits_path.empty()) check_writable(options_.logits_path);

  // The last token is printed but never read, so it needs no position.
  const int positions = description.config.positions;
  const auto room = static_cast<int>(positions + 1 - std::ssize(prompt_));
  if (room <= 0) {
    throw std::invalid_argument(fmt::format(
        "the prompt is too long: it has {} tokens, but the model sees at most {}; shorten it",
        prompt_.size(), positions));
  }
  if (options_.tokens > room) {
    throw std::invalid_argument(fmt::format(
        "the prompt is too long for --tokens {}: it has {} tokens, and the model sees at most {}; "
        "shorten it, or give --tokens {} or less",
        options_.tokens, prompt_.size(), positions, room));
  }
  if (options_.tokens < 0) options_.tokens = std::min(room, kUsualTokens);
}

void Generation::run(const Gpt& gpt, const Shards& shards) const {
  const Array prompt = array(prompt_, {1, -1}), key = random::key(options_.seed);
  if (!options_.logits_path.empty())
    io::save_npy(options_.logits_path, jit(logits)(gpt, prompt)[0]);

  const auto step = jit(advance);
  Progress progress{
      prompt, array(0),
      blank_cache(gpt.config, prompt.size() + std::max(options_.tokens - 1, 0), shards)};
  if (options_.shows_plan) {
    const Progress later{prompt[{slice(), slice(1)}], progress.start, progress.cache};
    report_plan("one token", step.lower(gpt, later, key, options_.temperature).collectives());
  }

  // Open MPI's launcher can lose the start of a line that comes in many pieces.
  std::string unprinted;
  const auto show = [&](const std::string& piece) {
    unprinted += piece;
    if (process_count() == 1) print_once(stdout, std::exchange(unprinted, {}));
  };
  show(options_.prompt.value_or(""));
  CharacterStream characters;
  std::vector<Clock::time_point> times = {Clock::now()};
  for (int i = 0; i < options_.tokens; ++i) {
    progress = step(gpt, std::move(progress), key, options_.temperature);
    const int token = progress.tokens.item<int>();
    times.push_back(Clock::now());
    if (std::ranges::count(description_.end_tokens, token) > 0) break;
    show(characters.add(description_.tokenizer.bytes_of(token)));
  }
  report("{}", unprinted + characters.finish());
  if (options_.tokens > 0) report_speed(times);
}

}  // namespace examples::gpt2
