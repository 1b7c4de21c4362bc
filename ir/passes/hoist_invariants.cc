#include "weft/ir/passes/hoist_invariants.h"

#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/ir/unwritten.h"

namespace weft::ir {
namespace {

using detail::from, detail::joined, detail::Mask;

/// Cuts the body at some of its invariant variables, which `before` passes to `step`.
HoistedBody cut_at(const Vars& passed, const Program& body, std::int64_t constants,
                   const Invariants& invariants) {
  Mask is_passed(body.var_count()), step_reads(body.var_count());
  for (const Var var : passed) is_passed[var] = true;
  for (const Var output : body.outputs()) step_reads[output] = true;
  Mask before_reads = is_passed;
  const auto before_computes = [&](Var var) -> bool { return before_reads[var]; };
  const auto step_computes = [&](Var var) { return step_reads[var] && !is_passed[var]; };

  // An invariant that is not passed may be computed on both sides.
  std::vector<const Equation*> before, step;
  for (auto equation = body.equations().rbegin(); equation != body.equations().rend(); ++equation) {
    if (std::ranges::any_of(equation->outputs, before_computes)) {
      before.push_back(&*equation);
      for (const Var input : equation->inputs) before_reads[input] = true;
    }
    if (!invariants.contains(*equation) || std::ranges::any_of(equation->outputs, step_computes)) {
      step.push_back(&*equation);
      for (const Var input : equation->inputs) step_reads[input] = true;
    }
  }
  std::ranges::reverse(before);
  std::ranges::reverse(step);
  return {extract(body, before, body.inputs().first(constants), passed),
          extract(body, step, joined(passed, from(body.inputs(), constants)), body.outputs())};
}

/// A library needs its operands in memory, so even a view costs a copy there.
bool is_library_call(const Op& op) {
  using enum Family;
  return op.family() == kDot || op.family() == kWindow || op.family() == kHost;
}

/// Finds the values of a loop's body that are better computed before the loop.
class HoistingChoice {
 public:
  HoistingChoice(const Program& body, const Invariants& invariants)
      : body_(body),
        invariants_(invariants),
        source_size_(body.var_count()),
        uses_(body.var_count()),
        is_needed_before_(body.var_count()) {
    for (const Var input : body.inputs()) source_size_[input] = body.type(input).size();
    for (const Equation& equation : body.equations()) {
      if (invariants.contains(equation)) note_source_size(equation);
    }
    for (const Var output : body.outputs()) uses_[output] = Use::kFused;
    std::for_each(body.equations().rbegin(), body.equations().rend(),
                  [&](const Equation& equation) { choose(equation); });
  }

  Vars chosen() && { return std::move(chosen_); }

 private:
  enum class Use : std::uint8_t { kNone, kFused, kInMemory };

  void note_source_size(const Equation& equation) {
    std::int64_t size = 0;
    for (const Var input : equation.inputs) size = std::max(size, source_size_[input]);
    for (const Var output : equation.outputs) {
      const bool is_costly =
          is_library_call(equation.op) || equation.op.family() == Family::kReduce;
      source_size_[output] = is_costly ? std::max(size, body_.type(output).size()) : size;
    }
  }

  bool widens_halves(const Equation& equation) const {
    return equation.op.is(kConvert) && itemsize(body_.type(equation.inputs[0]).dtype) == 2 &&
           equation.op.as<Convert>().dtype == f32;
  }

  /// A view is free where it is fused, and a result that is larger than what it is made from is
  /// quicker to compute than to load.
  bool pays(const Equation& equation, Var result) const {
    if (equation.op.is(kReshape) || equation.inputs.empty()) return false;
    if (uses_[result] == Use::kInMemory || is_library_call(equation.op)) return true;
    if (equation.op.family() == Family::kShape || widens_halves(equation)) return false;
    // Two copies of one computation might round differently.
    return is_needed_before_[result] || body_.type(result).size() <= source_size_[result];
  }

  /// Goes backwards. What stays in the body makes its operands candidates in turn.
  void choose(const Equation& equation) {
    bool stays = equation.op.has_effects(), runs_before = false;
    for (const Var output : equation.outputs) {
      const bool is_used = uses_[output] != Use::kNone;
      const bool moves = is_used && invariants_.contains(output) && pays(equation, output);
      if (moves) chosen_.push_back(output);
      stays |= is_used && !moves;
      runs_before |= moves || is_needed_before_[output];
    }
    const Use use = is_library_call(equation.op) ? Use::kInMemory
                    : equation.op.is(kReshape)   ? uses_[equation.outputs[0]]
                                                 : Use::kFused;
    for (const Var input : equation.inputs) {
      if (stays) uses_[input] = std::max(uses_[input], use);
      if (runs_before) is_needed_before_[input] = true;
    }
  }

  const Program& body_;
  const Invariants& invariants_;
  // By variable.
  /// The largest array in memory that an invariant is computed from.
  std::vector<std::int64_t> source_size_;
  /// How the equations that stay in the body read it.
  std::vector<Use> uses_;
  std::vector<bool> is_needed_before_;
  Vars chosen_;
};

/// `HoistingChoice` cannot tell what a branch or an inner loop costs.
bool is_control_flow(const Op& op) { return !op.programs().empty(); }

/// An unwritten array costs nothing only where the op that fills it can see that it is one.
bool is_unwritten(const Op& op) { return op.is(kUnwritten); }

bool touches_buffers(const Program& program) {
  return std::ranges::any_of(program.equations(), [&](const Equation& equation) {
    return std::ranges::any_of(program.types(joined(equation.inputs, equation.outputs)), is_buffer);
  });
}

template <class Loop>
std::optional<Vars> hoist_from(Rewriter& rewriter, const Op& op, const Vars& inputs,
                               const OpTest& may_repeat) {
  Loop loop = op.as<Loop>();
  const Program& body = op.programs().back();
  const Invariants invariants(body, loop.constants, is_control_flow);
  const Vars hoisted = HoistingChoice(body, invariants).chosen();
  if (hoisted.empty()) return std::nullopt;

  // The loop keeps its constants, and gets the hoisted values in front of them.
  const Vars passed = joined(hoisted, body.inputs().first(loop.constants));
  const auto [before, step] = cut_at(passed, body, loop.constants, invariants);
  if (may_repeat && !touches_buffers(before) && may_repeat(op)) return std::nullopt;
  const Vars constants = rewriter.call(before, detail::before(inputs, loop.constants));
  const Vars operands = joined(constants, from(inputs, loop.constants));
  loop.constants = std::ssize(constants);

  std::vector<Program> programs;
  if (op.is(kWhile)) programs.push_back(with_leading_inputs(op.programs()[0], body.types(hoisted)));
  programs.push_back(step);
  return rewriter.add_all(op.with(loop).with_programs(std::move(programs)), operands);
}

}  // namespace

Program hoist_invariants(const Program& program, const OpTest& may_repeat) {
  return replace_nesting_equations(
      program, [&](Rewriter& rewriter, const Op& op, const Vars& inputs) -> std::optional<Vars> {
        if (op.is(kScan)) return hoist_from<Scan>(rewriter, op, inputs, may_repeat);
        if (op.is(kWhile)) return hoist_from<While>(rewriter, op, inputs, may_repeat);
        return std::nullopt;
      });
}

HoistedBody hoist_all_invariants(const Program& body, std::int64_t constants) {
  const Invariants invariants(body, constants, is_unwritten);
  Vars passed;
  Mask step_has(body.var_count());
  const auto pass_if_invariant = [&](Var var) {
    if (invariants.contains(var) && !step_has[var]) passed.push_back(var);
    step_has[var] = true;
  };
  for (const Equation& equation : body.equations()) {
    if (equation.op.is(kConstant)) step_has[equation.outputs[0]] = true;
    if (!invariants.contains(equation)) std::ranges::for_each(equation.inputs, pass_if_invariant);
  }
  std::ranges::for_each(body.outputs(), pass_if_invariant);
  return cut_at(passed, body, constants, invariants);
}

std::vector<Equation> hoistable_equations(const Program& body, std::int64_t constants) {
  const Invariants invariants(body, constants, is_unwritten);
  std::vector<Equation> found;
  for (const Equation& equation : body.equations()) {
    if (invariants.contains(equation) && !equation.op.is(kConstant)) found.push_back(equation);
  }
  return found;
}

std::vector<std::optional<Var>> add_invariants(Rewriter& rewriter, const Program& body,
                                               const Vars& constants) {
  const Invariants invariants(body, std::ssize(constants));
  std::vector<std::optional<Var>> names(body.var_count());
  for (std::size_t i = 0; i < constants.size(); ++i) names[body.inputs()[i]] = constants[i];
  for (const Equation& equation : body.equations()) {
    if (!invariants.contains(equation)) continue;
    const Vars results = rewriter.add_all(
        equation.op, detail::each(equation.inputs, [&](Var input) { return *names[input]; }));
    for (std::size_t i = 0; i < results.size(); ++i) names[equation.outputs[i]] = results[i];
  }
  return names;
}

Program with_leading_inputs(const Program& test, const std::vector<Type>& types) {
  const Mask is_own = joined(Mask(types.size(), false), Mask(test.inputs().size(), true));
  return with_inputs(test, joined(types, test.input_types()), detail::flagged_positions(is_own));
}

}  // namespace weft::ir
