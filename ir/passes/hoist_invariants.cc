#include "weft/ir/passes/hoist_invariants.h"

#include <algorithm>

#include "weft/base/lists.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

using detail::picked;

/// Control flow might not end, and effects and collectives must happen as often as was written. A
/// user's C++ code may throw, so it must not run for a loop that makes no trip.
bool can_move(const Op& op) {
  return op.programs().empty() && !op.has_effects() && op.family() != Family::kCollective &&
         op.primitive()->user_rules == nullptr;
}

/// A library needs its operands in memory, so even a view costs a copy there.
bool is_library_call(const Op& op) {
  using enum Family;
  return op.family() == kDot || op.family() == kWindow || op.family() == kHost;
}

/// Finds the values of a loop's body that are better computed before the loop.
class Invariants {
 public:
  Invariants(const Program& body, std::int64_t constants)
      : body_(body),
        source_size_(body.var_count(), kVaries),
        uses_(body.var_count()),
        is_needed_before_(body.var_count()) {
    for (const Var input : body.inputs().first(constants)) {
      source_size_[input] = body.type(input).size();
    }
    for (const Equation& equation : body.equations()) classify(equation);
    for (const Var output : body.outputs()) uses_[output] = Use::kFused;
    std::for_each(body.equations().rbegin(), body.equations().rend(),
                  [&](const Equation& equation) { choose(equation); });
  }

  bool contains(Var var) const { return source_size_[var] != kVaries; }
  const Vars& worth_hoisting() const { return chosen_; }

 private:
  enum class Use : std::uint8_t { kNone, kFused, kInMemory };
  static constexpr std::int64_t kVaries = -1;

  void classify(const Equation& equation) {
    const auto is_invariant = [&](Var var) { return contains(var); };
    if (!can_move(equation.op) || !std::ranges::all_of(equation.inputs, is_invariant)) return;
    std::int64_t size = 0;
    for (const Var input : equation.inputs) size = std::max(size, source_size_[input]);
    for (const Var output : equation.outputs) {
      source_size_[output] =
          is_library_call(equation.op) ? std::max(size, body_.type(output).size()) : size;
    }
  }

  /// A view is free where it is fused, and a result that is larger than what it is made from is
  /// quicker to compute than to load.
  bool pays(const Equation& equation, Var result) const {
    if (equation.op.is(kReshape) || equation.inputs.empty()) return false;
    if (uses_[result] == Use::kInMemory || is_library_call(equation.op)) return true;
    if (equation.op.family() == Family::kShape) return false;
    // Two copies of one computation might round differently.
    return is_needed_before_[result] || body_.type(result).size() <= source_size_[result];
  }

  /// Goes backwards. What stays in the body makes its operands candidates in turn.
  void choose(const Equation& equation) {
    bool stays = equation.op.has_effects(), runs_before = false;
    for (const Var output : equation.outputs) {
      const bool is_used = uses_[output] != Use::kNone;
      const bool moves = is_used && contains(output) && pays(equation, output);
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
  // By variable.
  /// The largest array in memory that an invariant is computed from.
  std::vector<std::int64_t> source_size_;
  /// How the equations that stay in the body read it.
  std::vector<Use> uses_;
  std::vector<bool> is_needed_before_;
  Vars chosen_;
};

/// Adds the invariant equations in front of the loop, and gives the values that are hoisted.
Vars compute_before(Rewriter& rewriter, const Program& body, const Invariants& invariants,
                    const Vars& operands) {
  Vars names(body.var_count());
  for (std::size_t i = 0; i < operands.size(); ++i) names[body.inputs()[i]] = operands[i];
  for (const Equation& equation : body.equations()) {
    if (equation.outputs.empty() || !invariants.contains(equation.outputs[0])) continue;
    rewriter.set_location(equation.location);
    const Vars outputs = rewriter.add_all(equation.op, picked(names, equation.inputs));
    for (std::size_t i = 0; i < outputs.size(); ++i) names[equation.outputs[i]] = outputs[i];
  }
  return picked(names, invariants.worth_hoisting());
}

/// The program with more inputs in front, which stand for the variables in `replaced`, if any.
Program with_leading_inputs(const Program& program, std::span<const Type> types,
                            const Vars& replaced) {
  Rewriter rewriter;
  Vars names(program.var_count());
  std::vector<bool> is_replaced(program.var_count());
  for (std::size_t i = 0; i < types.size(); ++i) {
    const Var input = rewriter.add_input(types[i]);
    if (replaced.empty()) continue;
    names[replaced[i]] = input;
    is_replaced[replaced[i]] = true;
  }
  for (const Var input : program.inputs()) names[input] = rewriter.add_input(program.type(input));
  for (const Equation& equation : program.equations()) {
    rewriter.set_location(equation.location);
    const Vars outputs = rewriter.add_all(equation.op, picked(names, equation.inputs));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!is_replaced[equation.outputs[i]]) names[equation.outputs[i]] = outputs[i];
    }
  }
  return std::move(rewriter).finish(picked(names, program.outputs()));
}

template <class Loop>
std::optional<Vars> hoist_from(Rewriter& rewriter, const Op& op, const Vars& inputs) {
  Loop loop = op.as<Loop>();
  const Program& body = op.programs().back();
  const Invariants invariants(body, loop.constants);
  const Vars& hoisted = invariants.worth_hoisting();
  if (hoisted.empty()) return std::nullopt;

  const Location location = detail::current_site().location;
  const Vars operands = detail::joined(compute_before(rewriter, body, invariants, inputs), inputs);
  rewriter.set_location(location);
  const std::vector<Type> types = body.types(hoisted);
  std::vector<Program> programs;
  if (op.is(kWhile)) programs.push_back(with_leading_inputs(op.programs()[0], types, {}));
  programs.push_back(with_leading_inputs(body, types, hoisted));
  loop.constants += std::ssize(hoisted);
  return rewriter.add_all(op.with(loop).with_programs(std::move(programs)), operands);
}

std::optional<Vars> hoist(Rewriter& rewriter, const Op& op, const Vars& inputs) {
  if (op.is(kScan)) return hoist_from<Scan>(rewriter, op, inputs);
  if (op.is(kWhile)) return hoist_from<While>(rewriter, op, inputs);
  return std::nullopt;
}

}  // namespace

Program hoist_invariants(const Program& program) {
  return replace_nesting_equations(program, hoist);
}

}  // namespace weft::ir
