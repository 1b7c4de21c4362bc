#include "weft/lowering/tiling/phases.h"

#include <algorithm>
#include <utility>

#include "weft/ir/analysis/cost.h"
#include "weft/ir/analysis/links.h"

namespace weft::lowering {
namespace {

/// A kept value comes back from the second cache, which takes about this many instructions.
constexpr int kCostOfKeeping = 8;

class PhasePlanner {
 public:
  PhasePlanner(const LabelledProgram& block, std::int64_t columns)
      : block_(block),
        columns_(columns),
        producers_(ir::Links(block.program).producer),
        ready_in_(block.program.var_count()),
        first_in_(block.program.var_count(), kNever),
        last_in_(block.program.var_count(), kNever),
        uses_(block.program.var_count()),
        is_kept_(block.program.var_count()) {}

  std::vector<Phase> run() && {
    for (int i = 0; i < std::ssize(block_.program.equations()); ++i) place(i);
    for (const ir::Var output : block_.program.outputs()) {
      ++uses_[output];
      if (!has_columns(output)) continue;
      ir::Vars& outputs = phase(ready_in_[output]).outputs;
      if (std::ranges::count(outputs, output) == 0) outputs.push_back(output);
      phase(ready_in_[output] + 1);
    }
    for (int number = 0; number < std::ssize(phases_); ++number) {
      for (const ir::Var result : detail::joined(phases_[number].folds, phases_[number].outputs)) {
        compute(result, number);
      }
    }
    return std::move(phases_);
  }

 private:
  static constexpr int kNever = -1;

  bool has_columns(ir::Var var) const { return block_.axis_in(var, columns_) >= 0; }

  Phase& phase(int number) {
    if (number >= std::ssize(phases_)) phases_.resize(number + 1);
    return phases_[number];
  }

  void place(int index) {
    const ir::Equation& equation = block_.program.equations()[index];
    const ir::Var result = equation.outputs[0];
    int& ready = ready_in_[result];
    for (const ir::Var input : equation.inputs) {
      ready = std::max(ready, ready_in_[input]);
      ++uses_[input];
    }
    if (block_.folds(equation, columns_)) {
      phase(ready).folds.push_back(result);
      phase(++ready);
    } else if (!has_columns(result)) {
      phase(ready).before.push_back(index);
    }
  }

  void compute(ir::Var var, int number) {
    if (!producers_[var] || std::exchange(last_in_[var], number) == number) return;
    if (first_in_[var] == kNever) first_in_[var] = number;
    for (const ir::Var input : producers_[var]->inputs) {
      if (has_columns(input)) read(input, number);
    }
  }

  void read(ir::Var var, int number) {
    if (is_kept_[var]) return;
    const bool is_earlier = first_in_[var] != kNever && first_in_[var] < number;
    if (!is_earlier || cost_of_repeating(var, kCostOfKeeping) <= kCostOfKeeping)
      return compute(var, number);
    is_kept_[var] = true;
    phases_[first_in_[var]].kept.push_back(var);
  }

  /// Whether it might be fused with a multiplication in one loop and not in another, which has a
  /// second use for the product.
  bool may_round_differently(const ir::Equation& equation) const {
    const auto is_shared_product = [&](ir::Var input) {
      return producers_[input] && producers_[input]->op.is(ir::kMul) && uses_[input] > 1;
    };
    return (equation.op.is(ir::kAdd) || equation.op.is(ir::kSub)) &&
           std::ranges::any_of(equation.inputs, is_shared_product);
  }

  /// It stops counting beyond `limit`. Nothing is repeated whose bits might differ the second time.
  int cost_of_repeating(ir::Var var, int limit) const {
    const ir::Equation* producer = producers_[var];
    if (!producer || is_kept_[var] || !has_columns(var)) return 0;
    const ir::Op& op = producer->op;
    const bool picks = op.is(ir::kGather) && block_.program.type(producer->inputs[1]).rank() > 0;
    if (picks || may_round_differently(*producer) || op.is(ir::kDot) ||
        op.family() == ir::Family::kReduce)
      return limit + 1;
    int cost = ir::elementwise_cost(op.primitive());
    for (const ir::Var input : producer->inputs) {
      if (cost <= limit) cost += cost_of_repeating(input, limit - cost);
    }
    return cost;
  }

  const LabelledProgram& block_;
  std::int64_t columns_;
  std::vector<Phase> phases_;
  // By variable.
  std::vector<const ir::Equation*> producers_;
  /// The first phase that could use it, and the first and the latest so far that compute it.
  std::vector<int> ready_in_, first_in_, last_in_;
  std::vector<int> uses_;
  detail::Mask is_kept_;
};

}  // namespace

std::vector<Phase> plan_phases(const LabelledProgram& block, std::int64_t columns) {
  return PhasePlanner(block, columns).run();
}

}  // namespace weft::lowering
