// Interval arithmetic at run time. It proves that the terms which a loop leaves out are all 0.
//
// Where a mask has put -1e30 in place of the scores, and the rows' maxima lie in [2, 9], then
// exp(scores - maxima) lies in [0, 0]. Times values in [-4, 5] that is [0, 0] again, so those terms
// add nothing. If a row is wholly masked or a value is NaN, the same steps give no such proof.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {

/// Two scalars, between which all the elements lie. NaN says that nothing is known.
struct Interval {
  Symbol low, high;
};

/// Adds the equations that bound some elements of a program's variables, without computing those.
class Bounds {
 public:
  /// `at_hand` gives the variables that are there to be measured. `truth` is the constant true.
  using AtHand = std::function<std::optional<Symbol>(ir::Var)>;
  Bounds(const ir::Program& program, AtHand at_hand, Symbol truth);

  /// Says what is known of the elements in question. A bool is known to be `value`.
  void assume(ir::Var var, Interval interval) { known_[var] = interval; }
  void assume(ir::Var var, bool value) { known_bools_[var] = value; }

  /// Nothing if the variable comes from an op that has no rule.
  std::optional<Interval> of(ir::Var var);
  static Interval measure(Symbol array);

  // These add to the claims, or give false if the claim can never be shown.

  bool claim_zero(ir::Var var);
  /// That the elements change nothing in the result of a reduction or a dot, which is `total`
  /// without them. A sum needs no total.
  bool claim_neutral(const ir::Equation& fold, std::optional<Symbol> total);

  void require(Symbol condition) { proof_ = proof_.apply(ir::kAnd, condition); }

  /// A bool that tells whether all the claims hold.
  Symbol proof() const { return proof_; }

 private:
  std::optional<Interval> derive(const ir::Equation& equation);
  std::optional<Interval> elementwise(const ir::Op& op, Interval x, std::optional<Interval> y);
  std::optional<Interval> of_choice(const ir::Equation& select);
  std::optional<Interval> of_any(std::span<const ir::Var> vars);
  std::optional<Interval> of_terms(const ir::Equation& sum);
  std::optional<bool> known_bool(ir::Var var) const;
  Interval sum(Interval a, Interval b);
  Interval product(Interval a, Interval b);
  bool require_zero(const std::optional<Interval>& interval);

  const ir::Program& program_;
  std::vector<const ir::Equation*> producers_;
  AtHand at_hand_;
  /// It also has the conditions under which no NaN hides inside an interval, as inf - inf might.
  Symbol proof_;
  std::unordered_map<ir::Var, std::optional<Interval>> known_;
  std::unordered_map<ir::Var, bool> known_bools_;
};

}  // namespace weft::lowering
