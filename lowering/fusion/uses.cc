#include "weft/lowering/fusion/uses.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "weft/ir/analysis/cost.h"
#include "weft/ir/analysis/links.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// By variable: the equations that read it, and one more if it is an output.
std::vector<int> count_readers(const ir::Program& program) {
  std::vector<int> readers(program.var_count());
  for (const ir::Var output : program.outputs()) readers[output] = 1;
  for (const ir::Equation& equation : program.equations()) {
    for (const ir::Var input : std::set(equation.inputs.begin(), equation.inputs.end()))
      ++readers[input];
  }
  return readers;
}

std::vector<bool> find_cheap(const ir::Program& program) {
  constexpr ir::Var kNoSource = -1;
  // What a user of each variable has to do for it: some work, on at most one array.
  std::vector<int> cost(program.var_count());
  std::vector<ir::Var> source(program.var_count());
  std::iota(source.begin(), source.end(), 0);

  std::vector<bool> is_cheap(program.var_count());
  // Of a costly value and the only function of it, one has to be stored. So let it be the function.
  std::vector<bool> is_costly(program.var_count());
  const std::vector<int> readers = count_readers(program);
  for (const ir::Equation& equation : program.equations()) {
    const bool is_view = equation.op.family() == ir::Family::kShape;
    if (!is_view && equation.op.family() != ir::Family::kElementwise) continue;
    const ir::Var result = equation.outputs[0];
    int total = is_view ? 0 : ir::elementwise_cost(equation.op.primitive());
    ir::Var only_source = kNoSource;
    bool has_one_source = true;
    for (const ir::Var input : equation.inputs) {
      // A broadcast operand is small, and will be stored or hoisted.
      if (program.type(input).size() < program.type(result).size()) continue;
      total += cost[input];
      if (source[input] == kNoSource) continue;
      has_one_source &= only_source == kNoSource || only_source == source[input];
      only_source = source[input];
    }
    const auto is_only_use_of = [&](ir::Var input) {
      return input == only_source && is_costly[input] && readers[input] == 1 &&
             program.type(result).bytes() <= program.type(input).bytes();
    };
    if (!has_one_source || total > ir::kMaxRecomputedCost ||
        (!is_view && std::ranges::any_of(equation.inputs, is_only_use_of))) {
      is_costly[result] = !is_view;
      continue;
    }
    is_cheap[result] = true;
    cost[result] = total;
    source[result] = only_source;
  }
  return is_cheap;
}

std::vector<std::optional<int>> find_generated(const ir::Program& program) {
  constexpr std::int64_t kMinRepeats = 16;
  std::vector<std::optional<int>> cost(program.var_count());
  // The elementwise equations behind each generated variable. One that is met twice counts once.
  std::vector<std::set<const ir::Equation*>> behind(program.var_count());
  for (const ir::Equation& equation : program.equations()) {
    const bool is_view = equation.op.family() == ir::Family::kShape;
    if (!is_view && equation.op.family() != ir::Family::kElementwise) continue;
    const ir::Var result = equation.outputs[0];
    const std::int64_t size = program.type(result).size();
    const auto is_at_hand = [&](ir::Var input) {
      return cost[input] || program.type(input).size() <= size / kMinRepeats;
    };
    if (size < kMinRegeneratedElements || !std::ranges::all_of(equation.inputs, is_at_hand))
      continue;
    std::set<const ir::Equation*> own;
    if (!is_view) own.insert(&equation);
    for (const ir::Var input : equation.inputs)
      own.insert(behind[input].begin(), behind[input].end());
    int total = 0;
    for (const ir::Equation* step : own) total += ir::elementwise_cost(step->op.primitive());
    if (total > kMaxRegeneratedCost) continue;
    cost[result] = total;
    behind[result] = std::move(own);
  }
  return cost;
}

std::vector<bool> find_contractible(const ir::Program& program, const ir::Links& links) {
  std::vector<bool> may_contract(program.var_count());
  for (const ir::Equation& equation : program.equations()) {
    if (!equation.op.is(ir::kAdd) && !equation.op.is(ir::kSub) && !equation.op.is(ir::kReduceSum))
      continue;
    for (const ir::Var input : equation.inputs) {
      const DType dtype = program.type(input).dtype;
      may_contract[input] = links.uses[input] == 1 && links.made_by(input, ir::kMul) &&
                            (dtype == f32 || dtype == f64);
    }
  }
  return may_contract;
}

}  // namespace

Uses::Uses(const ir::Program& program)
    : buffer(program.var_count()),
      is_cheap(find_cheap(program)),
      cost_to_generate(find_generated(program)) {
  std::iota(buffer.begin(), buffer.end(), 0);
  for (const ir::Equation& equation : program.equations()) {
    if (equation.op.is(ir::kReshape)) buffer[equation.outputs[0]] = buffer[equation.inputs[0]];
  }
  ir::Links links(program);
  may_contract = find_contractible(program, links);
  producer = std::move(links.producer);
}

}  // namespace weft::lowering
