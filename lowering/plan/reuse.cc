#include "weft/lowering/plan/reuse.h"

#include <numeric>
#include <utility>

namespace weft::lowering {
namespace {

template <class Key>
std::vector<int> sorted_numbers(std::size_t count, const Key& key) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::ranges::stable_sort(numbers, {}, key);
  return numbers;
}

}  // namespace

Reuse::Reuse(std::vector<Input> inputs, std::vector<Output> outputs)
    : inputs_(std::move(inputs)), outputs_(std::move(outputs)) {
  const auto death = [&](int i) { return std::pair(inputs_[i].bytes, inputs_[i].last_read); };
  const auto birth = [&](int i) { return std::pair(outputs_[i].bytes, outputs_[i].first_write); };
  inputs_by_death_ = sorted_numbers(inputs_.size(), death);
  outputs_by_birth_ = sorted_numbers(outputs_.size(), birth);
  const auto count_before = [&](std::int64_t bytes, int step) {
    const auto end = std::ranges::lower_bound(inputs_by_death_, std::pair(bytes, step), {}, death);
    return static_cast<int>(end - inputs_by_death_.begin());
  };
  for (const Output& output : outputs_) {
    dead_inputs_.push_back(
        {count_before(output.bytes, -1), count_before(output.bytes, output.first_write)});
  }
}

bool Reuse::allows(std::size_t output, std::size_t input) const {
  const auto& [bytes, first_write, overwritten] = outputs_[output];
  return inputs_[input].bytes == bytes &&
         (inputs_[input].last_read < first_write || std::ranges::count(overwritten, input) > 0);
}

std::vector<int> Reuse::best_inputs(std::size_t output) const {
  constexpr int kMaxDeadInputs = 16;
  // Those that died last are the likeliest to be what the output is made from.
  const auto [first, end] = dead_inputs_[output];
  std::vector<int> best = outputs_[output].overwritten;
  const auto dead =
      best.insert(best.end(), inputs_by_death_.begin() + std::max(first, end - kMaxDeadInputs),
                  inputs_by_death_.begin() + end);
  std::sort(dead, best.end());
  return best;
}

}  // namespace weft::lowering
