#include "weft/ir/passes/order_reads_first.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/passes/reorder.h"

namespace weft::ir {
namespace {

class Orderer {
 public:
  explicit Orderer(const Program& program)
      : program_(program),
        equations_(program.equations()),
        producer_(program.var_count(), kNone),
        array_(program.var_count()),
        readers_(program.var_count()),
        states_(equations_.size(), State::kLater) {
    std::iota(array_.begin(), array_.end(), 0);
    for (int i = 0; i < std::ssize(equations_); ++i) {
      const auto& [op, inputs, outputs, location] = equations_[i];
      for (const Var output : outputs) producer_[output] = i;
      for (const Var input : inputs) readers_[array_[input]].push_back(i);
      if (is_view(op) && is_buffer(program.type(outputs[0])))
        array_[outputs[0]] = array_[inputs[0]];
    }
  }

  /// The positions of the equations, in their new order.
  std::vector<int> run() && {
    for (int i = 0; i < std::ssize(equations_); ++i) place(i, 0);
    return std::move(order_);
  }

 private:
  enum class State : std::uint8_t { kLater, kWaiting, kPlaced };
  static constexpr int kNone = -1, kMaxDepth = 128;

  /// Places an equation after all that it needs. That fails if it needs one that waits for it.
  bool place(int index, int depth) {
    if (index == kNone || states_[index] == State::kPlaced) return true;
    const Equation& equation = equations_[index];
    if (states_[index] == State::kWaiting || depth > kMaxDepth ||
        (depth > 0 && !can_run_early(equation.op))) {
      return false;
    }
    states_[index] = State::kWaiting;
    const bool is_ready = std::ranges::all_of(
        equation.inputs, [&](Var input) { return place(producer_[input], depth + 1); });
    if (is_ready) {
      for (const Var buffer : updated_buffers(program_, equation)) {
        for (const int reader : std::exchange(readers_[array_[buffer]], {}))
          place(reader, depth + 1);
      }
      order_.push_back(index);
    }
    states_[index] = is_ready ? State::kPlaced : State::kLater;
    return is_ready;
  }

  const Program& program_;
  std::span<const Equation> equations_;
  // By variable.
  std::vector<int> producer_;
  /// The array that a variable is a view of, and the equations that use an array or its views.
  Vars array_;
  std::vector<std::vector<int>> readers_;
  std::vector<State> states_;
  std::vector<int> order_;
};

}  // namespace

Program order_reads_first(const Program& program) {
  return reordered(program, Orderer(program).run(), order_reads_first);
}

}  // namespace weft::ir
