// Transposition: a linear program is run backwards, from its outputs' cotangents to its inputs'.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <llvm/ADT/SmallVector.h>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/execute/eager.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/primitives.h"
#include "weft/transforms/autodiff/cotangent_sum.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/tables.h"
#include "weft/transforms/rules/user.h"

namespace weft::detail {
namespace {

bool any_flagged(const Mask& flags, std::span<const ir::Var> vars) {
  return std::ranges::any_of(vars, [&](ir::Var var) -> bool { return flags[var]; });
}

/// The variables that an output with a cotangent depends on.
Mask needed_variables(const ir::Program& program, std::span<const Array> cotangents) {
  Mask needed(program.var_count());
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    if (!is_absent(cotangents[i])) needed[program.outputs()[i]] = true;
  }
  for (auto it = program.equations().rbegin(); it != program.equations().rend(); ++it) {
    if (!any_flagged(needed, it->outputs)) continue;
    for (const ir::Var input : it->inputs) needed[input] = true;
  }
  return needed;
}

Arrays transpose_op(const ir::Op& op, std::span<const Array> cotangents,
                    std::span<const LinearOperand> operands) {
  if (is_user_defined(op)) return transpose_user(op, cotangents, operands);
  const TransposeRule* rule = rules().transpose.find(op.primitive());
  if (!rule) fail_not_linear(op);
  return (*rule)(op, cotangents, operands);
}

class Transposer {
 public:
  explicit Transposer(const ir::Program& program)
      : program_(program),
        values_(program.var_count()),
        sums_(program.var_count()),
        summed_with_(program.var_count()) {
    std::iota(summed_with_.begin(), summed_with_.end(), 0);
    for (const auto& [op, inputs, outputs, location] : program.equations()) {
      if (op.is(ir::kReshape) && ir::is_buffer(program.type(inputs[0]))) {
        summed_with_[outputs[0]] = summed_with_[inputs[0]];
      }
    }
  }

  Arrays run(std::span<const Array> inputs, std::span<const Array> cotangents,
             std::span<const Array> sums) && {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      values_[program_.inputs()[i]] = with_weakness(inputs[i], false);
    }
    const Mask needed = needed_variables(program_, cotangents);
    for (const ir::Equation& equation : program_.equations()) {
      if (any_flagged(needed, equation.outputs)) compute_unless_linear(equation);
    }
    accumulate(program_.inputs().first(sums.size()), sums);
    accumulate(program_.outputs(), cotangents);
    for (auto it = program_.equations().rbegin(); it != program_.equations().rend(); ++it) {
      pull_back(*it);
    }
    return take_input_cotangents(sums);
  }

 private:
  bool is_linear(ir::Var var) const { return is_absent(values_[var]); }

  void compute_unless_linear(const ir::Equation& equation) {
    if (std::ranges::any_of(equation.inputs, [&](ir::Var var) { return is_linear(var); })) return;
    if (equation.op.is(ir::kConstant)) {
      values_[equation.outputs[0]] = literal(equation.op.as<ir::Constant>().value);
      return;
    }
    llvm::SmallVector<Array, kFewOperands> operands;
    for (const ir::Var input : equation.inputs) operands.push_back(values_[input]);
    const SiteScope site(site_of(equation));
    Arrays results = bind_all(equation.op, operands);
    for (std::size_t i = 0; i < results.size(); ++i) {
      values_[equation.outputs[i]] = std::move(results[i]);
    }
  }

  void pull_back(const ir::Equation& equation) {
    const SiteScope site(site_of(equation));
    // Moving them out frees each cotangent as soon as it has been used.
    llvm::SmallVector<Array, 1> cotangents;
    for (const ir::Var var : equation.outputs)
      cotangents.push_back(sums_[var].take(program_.type(var)));
    if (std::ranges::all_of(cotangents, is_absent)) return;
    llvm::SmallVector<LinearOperand, kFewOperands> operands;
    for (const ir::Var var : equation.inputs)
      operands.emplace_back(values_[var], program_.type(var));

    const ir::Op& op = equation.op;
    if (ir::is_read(op) && cotangents[0].size() > 0 &&
        ir::is_small_part(cotangents[0].type(), operands[0].type)) {
      const auto index = [&](const LinearOperand& x) { return fixed_operand(op, x); };
      sum_of(equation.inputs[0])
          .add({op, operands[0].type, each(std::span(operands).subspan(1), index), cotangents[0]});
      return;
    }
    if (!op.programs().empty()) lend_sums(equation, operands);
    accumulate(equation.inputs, transpose_op(op, cotangents, operands));
  }

  /// An op that reads little of a buffer adds to its sum in place.
  void lend_sums(const ir::Equation& equation, std::span<LinearOperand> operands) {
    const auto can_lend = [&](ir::Var var) {
      return sum_of(var).has_array() && ir::is_buffer(program_.type(var));
    };
    if (std::ranges::none_of(equation.inputs, can_lend)) return;
    const std::vector<double> reads = count_reads(equation.op, operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const ir::Type& type = operands[i].type;
      if (!can_lend(equation.inputs[i]) || reads[i] == 0 || std::isinf(reads[i])) continue;
      // After very many reads a sum of the op's own, in a wider dtype, costs little.
      const DType dtype = sum_of(equation.inputs[i]).dtype();
      if (dtype_of_sum(dtype, reads[i]) == dtype ||
          reads[i] * ir::kMinPartsPerBuffer <= static_cast<double>(type.size())) {
        operands[i].sum = sum_of(equation.inputs[i]).lend(type.shape);
      }
    }
  }

  /// A variable that is used several times gets the sum of its uses' cotangents.
  void accumulate(std::span<const ir::Var> vars, std::span<const Array> cotangents) {
    invariant(cotangents.size() == vars.size(), "there is a cotangent for each variable");
    for (std::size_t i = 0; i < vars.size(); ++i) {
      const ir::Var var = vars[i];
      if (is_absent(cotangents[i]) || !is_linear(var)) continue;
      invariant(cotangents[i].shape() == program_.type(var).shape,
                "a cotangent has its variable's shape");
      sum_of(var).add(with_weakness(cotangents[i], false));
    }
  }

  /// One that started from an array in `starts` keeps that dtype.
  Arrays take_input_cotangents(std::span<const Array> starts) {
    const std::span<const ir::Var> vars = program_.inputs();
    Arrays taken;
    taken.reserve(vars.size());
    for (std::size_t i = 0; i < vars.size(); ++i) {
      const bool has_start = i < starts.size() && !is_absent(starts[i]);
      taken.push_back(sums_[vars[i]].take(has_start ? starts[i].type() : program_.type(vars[i])));
    }
    return taken;
  }

  CotangentSum& sum_of(ir::Var var) { return sums_[summed_with_[var]]; }

  const ir::Program& program_;
  // By variable.
  /// The linear variables are those that have no value.
  Arrays values_;
  std::vector<CotangentSum> sums_;
  /// A reshaped buffer has no sum of its own, so that reads of both add to one array.
  std::vector<ir::Var> summed_with_;
};

}  // namespace

Arrays transpose_flat(const ir::Program& program, std::span<const Array> inputs,
                      std::span<const Array> cotangents, std::span<const Array> sums) {
  return Transposer(program).run(inputs, cotangents, sums);
}

}  // namespace weft::detail
