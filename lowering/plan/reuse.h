// Which inputs of a schedule may be the same memory as which outputs.
//
// Almost any input of an optimiser's step is dead before almost any output is written, so a list of
// the pairs would grow with the square of the leaves. This keeps their lifetimes instead.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace weft::lowering {

class Reuse {
 public:
  struct Input {
    std::int64_t bytes;
    /// A step, or -1 for none.
    int last_read;
  };
  struct Output {
    std::int64_t bytes;
    /// A step, or -1 for none.
    int first_write;
    /// The inputs that this step reads last, and can overwrite as it goes.
    std::vector<int> overwritten = {};
  };

  Reuse() = default;
  Reuse(std::vector<Input> inputs, std::vector<Output> outputs);

  bool allows(std::size_t output, std::size_t input) const;
  /// A few of the inputs that it allows, best first.
  std::vector<int> best_inputs(std::size_t output) const;

  /// Offers each output inputs until `take(output, input)` is true. That must refuse an input which
  /// is taken already, and the refusal of a dead input must hold for all outputs.
  template <class Take>
  void hand_out(const Take& take) const {
    int next = 0;
    for (const int output : outputs_by_birth_) {
      const auto takes = [&](int input) { return take(output, input); };
      if (std::ranges::any_of(outputs_[output].overwritten, takes)) continue;
      const auto [first, end] = dead_inputs_[output];
      next = std::max(next, first);
      while (next < end && !takes(inputs_by_death_[next++])) continue;
    }
  }

 private:
  struct Range {
    int first, end;
  };

  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  /// Their numbers, sorted by their size and then by their step.
  std::vector<int> inputs_by_death_, outputs_by_birth_;
  /// For each output, the part of `inputs_by_death_` that is of its size and dead before it.
  std::vector<Range> dead_inputs_;
};

}  // namespace weft::lowering
