#include "weft/lowering/passes/shorten_tapes.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>

#include "weft/base/lists.h"
#include "weft/base/min_cut.h"
#include "weft/ir/analysis/cost.h"
#include "weft/ir/analysis/links.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using detail::joined, detail::Mask, detail::MinCut;
using ir::Equation, ir::Rewriter, ir::Var, ir::Vars;

/// The search for the best cut takes more than linear time.
constexpr std::size_t kMaxSearchedEquations = 4096;

/// Chooses what the reader of a tape computes again. Costs are instructions times bytes.
class Recomputation {
 public:
  /// `is_on_tape` flags the step's outputs that only the reader uses.
  Recomputation(const ir::Scan& scan, const ir::Program& step, const Mask& is_on_tape)
      : step_(step), links_(step), cut_(2 * step.var_count()), is_for_writer_(step.var_count()) {
    for (const Var var : detail::flagged(step.outputs(), is_on_tape))
      cut_.charge(cut_.always(), needed(var), MinCut::kForbidden);
    for (const Var var : detail::flagged(step.outputs(), detail::inverted(is_on_tape)))
      is_for_writer_[var] = true;
    charge_for_saving(scan, is_on_tape);
    for (const Var input : step.inputs())
      cut_.charge(computed(input), cut_.never(), MinCut::kForbidden);
    std::for_each(step.equations().rbegin(), step.equations().rend(),
                  [&](const Equation& equation) { charge_for_computing(equation); });
  }

  /// By variable.
  Mask choose() && { return detail::from(std::move(cut_).solve(), step_.var_count()); }

 private:
  // Each variable has two choices: whether the reader needs it, and whether it computes it.
  static int needed(Var var) { return var; }
  int computed(Var var) const { return step_.var_count() + var; }

  double bytes(Var var) const { return static_cast<double>(step_.type(var).bytes()); }

  /// Constants are free, and rows that are in memory anyway need only be loaded.
  void charge_for_saving(const ir::Scan& scan, const Mask& is_on_tape) {
    std::vector<double> share(step_.var_count(), 1);
    for (const Var x : step_.inputs().subspan(scan.constants + scan.carries)) share[x] = 0.5;
    for (auto y = scan.carries; y < std::ssize(is_on_tape); ++y) {
      if (!is_on_tape[y]) share[step_.outputs()[y]] = 0.5;
    }
    for (const Var constant : step_.inputs().first(scan.constants)) share[constant] = 0;
    for (Var var = 0; var < step_.var_count(); ++var)
      cut_.charge(needed(var), computed(var), share[var] * kCostOfTape * bytes(var));
  }

  /// Goes backwards. What the writer computes only for the tape costs the same on either side.
  void charge_for_computing(const Equation& equation) {
    const bool stays =
        equation.op.has_effects() ||
        std::ranges::any_of(equation.outputs, [&](Var var) -> bool { return is_for_writer_[var]; });
    for (const Var input : equation.inputs) is_for_writer_[input] = is_for_writer_[input] || stays;
    if (!gives_same_bits_again(equation)) {
      for (const Var var : equation.outputs)
        cut_.charge(computed(var), cut_.never(), MinCut::kForbidden);
      return;
    }
    const Var result = equation.outputs[0];
    const int cost = stays ? ir::elementwise_cost(equation.op.primitive()) : 0;
    cut_.charge(computed(result), cut_.never(), cost * bytes(result));
    for (const Var input : equation.inputs) {
      cut_.charge(computed(result), may_contract(equation, input) ? computed(input) : needed(input),
                  MinCut::kForbidden);
    }
  }

  bool may_contract(const Equation& sum, Var term) const {
    return (sum.op.is(ir::kAdd) || sum.op.is(ir::kSub)) && links_.made_by(term, ir::kMul);
  }

  /// A product is fused with a sum if that is its only use, which must hold in both loops. And a
  /// test is always saved, so that they take the same side of a kink.
  bool gives_same_bits_again(const Equation& equation) const {
    const ir::Family family = equation.op.family();
    if (family == ir::Family::kShape) return true;
    return family == ir::Family::kElementwise && is_float(step_.type(equation.outputs[0]).dtype) &&
           std::ranges::none_of(equation.inputs, [&](Var input) {
             return may_contract(equation, input) && links_.uses[input] > 1;
           });
  }

  const ir::Program& step_;
  const ir::Links links_;
  MinCut cut_;
  /// By variable: whether the writer would compute it if there were no tape.
  Mask is_for_writer_;
};

/// The rows that one scan saves for another, and how to do with fewer.
class Tape {
 public:
  /// `outputs` has, by operand of the reader, the writer's result that it is.
  Tape(const Equation& writer, std::map<std::int64_t, std::int64_t> outputs)
      : scan_(writer.op.as<ir::Scan>()),
        step_(ir::simplify(writer.op.programs()[0])),
        outputs_(std::move(outputs)) {
    Mask is_on_tape(step_.outputs().size());
    for (const auto& [operand, output] : outputs_) {
      is_on_tape[output] = true;
      wanted_.push_back(step_.outputs()[output]);
    }
    find_sources(Recomputation(scan_, step_, is_on_tape).choose());
  }

  bool can_be_shortened() const { return !recomputed_.empty(); }
  bool has_writer() const { return has_writer_; }

  Vars add_writer(Rewriter& rewriter, const ir::Op& op, const Vars& operands) {
    Rewriter step(step_);
    step.copy_as_inputs(step_.inputs());
    for (const Equation& equation : step_.equations()) step.copy(equation);
    const Vars outputs = joined(step_.outputs(), rows_);
    const Vars results =
        rewriter.add_all(op.with_programs({std::move(step).finish_with_old(outputs)}), operands);

    const Vars rows = joined(detail::from(step_.inputs(), scan_.constants + scan_.carries),
                             detail::from(outputs, scan_.carries));
    const Vars stacks = joined(detail::from(operands, scan_.constants + scan_.carries),
                               detail::from(results, scan_.carries));
    for (const Var row : rows_) stacks_.push_back(stacks[position_in(rows, row)]);
    for (const Var constant : constants_)
      given_constants_.push_back(operands[position_in(step_.inputs(), constant)]);
    has_writer_ = true;
    return detail::before(results, std::ssize(step_.outputs()));
  }

  Vars add_reader(Rewriter& rewriter, const ir::Op& op, const Vars& operands) const {
    const ir::Program& old_step = op.programs()[0];
    Rewriter step;
    const Vars constants = step.add_inputs(step_.types(constants_));
    Vars arguments = step.add_inputs(old_step.input_types());
    const Vars rows = step.add_inputs(step_.types(rows_));
    const Vars values =
        step.call(ir::extract(step_, recomputed_, joined(constants_, rows_), wanted_),
                  joined(constants, rows));
    for (std::size_t i = 0; const auto& [operand, output] : outputs_)
      arguments[operand] = values[i++];
    const Vars outputs = step.call(old_step, arguments);
    ir::Scan scan = op.as<ir::Scan>();
    scan.constants += std::ssize(constants);
    return rewriter.add_all(op.with(scan).with_programs({std::move(step).finish(outputs)}),
                            joined(given_constants_, operands, stacks_));
  }

 private:
  static std::int64_t position_in(std::span<const Var> vars, Var var) {
    return std::ranges::find(vars, var) - vars.begin();
  }

  void find_sources(const Mask& is_computed) {
    Mask is_needed(step_.var_count());
    for (const Var var : wanted_) is_needed[var] = true;
    for (auto i = std::ssize(step_.equations()) - 1; i >= 0; --i) {
      const Equation& equation = step_.equations()[i];
      if (equation.outputs.empty()) continue;
      if (const Var result = equation.outputs[0]; !is_needed[result] || !is_computed[result])
        continue;
      recomputed_.push_back(&equation);
      for (const Var input : equation.inputs) is_needed[input] = true;
    }
    std::ranges::reverse(recomputed_);
    for (Var var = 0; var < step_.var_count(); ++var) {
      if (!is_needed[var] || is_computed[var]) continue;
      (position_in(step_.inputs(), var) < scan_.constants ? constants_ : rows_).push_back(var);
    }
  }

  ir::Scan scan_;
  ir::Program step_;
  std::map<std::int64_t, std::int64_t> outputs_;
  /// In the writer's step, `recomputed_` makes `wanted_` from `constants_` and `rows_`.
  Vars wanted_, constants_, rows_;
  std::vector<const Equation*> recomputed_;
  /// Those two in the new program, once the writer has been added.
  Vars given_constants_, stacks_;
  bool has_writer_ = false;
};

/// By its writer and by its reader. A scan has a part in one at most.
using Tapes = std::map<const Equation*, std::shared_ptr<Tape>>;

void find_tape(const ir::Program& program, const ir::Links& links, const Equation& reader,
               Tapes& tapes) {
  const auto& scan = reader.op.as<ir::Scan>();
  const Equation* writer = nullptr;
  std::map<std::int64_t, std::int64_t> outputs;
  std::int64_t bytes = 0;
  for (auto i = scan.constants + scan.carries; i < std::ssize(reader.inputs); ++i) {
    const Var rows = reader.inputs[i];
    const Equation* producer = links.made_by(rows, ir::kScan);
    if (!producer || links.uses[rows] > 1 || (writer && producer != writer)) continue;
    const auto output = std::ranges::find(producer->outputs, rows) - producer->outputs.begin();
    if (output < producer->op.as<ir::Scan>().carries) continue;
    writer = producer;
    outputs[i] = output;
    bytes += program.type(rows).bytes();
  }
  if (bytes < kMinShortenedTape || tapes.contains(writer) ||
      writer->op.programs()[0].equations().size() > kMaxSearchedEquations) {
    return;
  }
  const auto tape = std::make_shared<Tape>(*writer, std::move(outputs));
  if (!tape->can_be_shortened()) return;
  tapes[writer] = tapes[&reader] = tape;
}

}  // namespace

ir::Program shorten_tapes(const ir::Program& original) {
  const ir::Program program = ir::map_nested_programs(original, shorten_tapes);
  const ir::Links links(program);
  Tapes tapes;
  for (const Equation& equation : program.equations()) {
    if (equation.op.is(ir::kScan)) find_tape(program, links, equation, tapes);
  }
  if (tapes.empty()) return program;
  return ir::eliminate_dead_code(ir::replace_own_equations(
      program,
      [&](Rewriter& rewriter, const ir::Op& op, const Vars& inputs) -> std::optional<Vars> {
        const auto found = tapes.find(&rewriter.old_equation());
        if (found == tapes.end()) return std::nullopt;
        Tape& tape = *found->second;
        return tape.has_writer() ? tape.add_reader(rewriter, op, inputs)
                                 : tape.add_writer(rewriter, op, inputs);
      }));
}

}  // namespace weft::lowering
