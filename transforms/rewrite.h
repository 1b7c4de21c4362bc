// Passes over a `Program`: walk it, match it, and build a new one. See docs/extending.md.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "weft/core/array.h"
#include "weft/ir/program.h"

namespace weft::detail {
class RuleSweep;
}  // namespace weft::detail

namespace weft::ir {

/// Calls `visit` on each equation, with the program that has its variables. Those of nested
/// programs come right after the equation that holds them.
void walk(const Program& program,
          const std::function<void(const Equation&, const Program&)>& visit);

/// An expression to look for, in braces: `{kLog, {kAdd, 1, {kExp, &x}}}` is `log(1 + exp(x))`.
class Pattern {
 public:
  /// Any value, which a match stores in `*found`. One variable twice means one value twice.
  Pattern(Array* found) : found_(found) {}
  /// A scalar constant with this value, in any dtype.
  template <Number T>
  Pattern(T number) : number_(Scalar::of(number)) {}
  /// The primitive, with any parameters, on operands that match. If it commutes, in either order.
  Pattern(const Primitive& primitive, Pattern a);
  Pattern(const Primitive& primitive, Pattern a, Pattern b);
  Pattern(const Primitive& primitive, Pattern a, Pattern b, Pattern c);

 private:
  friend class detail::RuleSweep;
  Array* found_ = nullptr;
  std::optional<Scalar> number_;
  const Primitive* primitive_ = nullptr;
  std::vector<Pattern> operands_;
};

/// One equation, as a rule of `rewrite` sees it. It is valid until the rule returns.
class Cursor {
 public:
  /// The op, whose nested programs have been rewritten already.
  const Op& op() const { return equation_->op; }
  /// The operands as arrays of the new program, to compute a replacement from.
  std::vector<Array> operands() const;
  /// The types that a replacement must have.
  std::vector<Type> result_types() const;
  /// The line that the equation comes from.
  Location location() const { return equation_->location; }

  /// The equation that gives an operand, unless that is an input or has been replaced.
  std::optional<const Cursor> producer(int operand) const;
  /// Whether the equation is the root of the pattern. Only then are the pattern's variables set.
  bool matches(const Pattern& pattern) const;

  /// Puts these in place of the equation's results. Throws unless they have the same types.
  void replace(const Array& result) { replace({result}); }
  void replace(std::initializer_list<Array> results) {
    replace(std::span(results.begin(), results.size()));
  }
  void replace(std::span<const Array> results);

 private:
  friend class detail::RuleSweep;
  Cursor(const detail::RuleSweep& sweep, const Equation& equation)
      : sweep_(&sweep), equation_(&equation) {}

  const detail::RuleSweep* sweep_;
  const Equation* equation_;
  std::optional<std::vector<Array>> replacement_;
};

/// A new program, made by showing `rule` each equation in turn, in nested programs and in the rules
/// of custom derivatives too. What the rule does not replace is kept, unless nothing needs it any
/// more. The result is verified.
Program rewrite(const Program& program, const std::function<void(Cursor&)>& rule);

}  // namespace weft::ir
