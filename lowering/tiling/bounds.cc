#include "weft/lowering/tiling/bounds.h"

#include <cmath>
#include <utility>

#include "weft/ir/analysis/links.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives/dot.h"

namespace weft::lowering {
namespace {

Interval hull(Interval a, Interval b) {
  return {a.low.apply(ir::kMin, b.low), a.high.apply(ir::kMax, b.high)};
}

Interval negated(Interval x) { return {x.high.apply(ir::kNeg), x.low.apply(ir::kNeg)}; }

/// For an op that only rises or only falls with each operand.
Interval at_corners(const ir::Op& op, Interval a, Interval b) {
  const auto edge = [&](Symbol end) {
    const Symbol first = end.apply(op, b.low), second = end.apply(op, b.high);
    return hull({first, first}, {second, second});
  };
  const Interval lower_edge = edge(a.low);
  return hull(lower_edge, edge(a.high));
}

Symbol is_below_infinity(Symbol x) { return x.apply(ir::kLess, INFINITY); }

Symbol is_finite(Interval x) {
  return is_below_infinity(x.high.apply(ir::kMax, x.low.apply(ir::kNeg)));
}

Symbol excludes_zero(Interval x) {
  const Symbol is_negative = x.high.apply(ir::kLess, 0);
  return is_negative.apply(ir::kOr, x.low.constant(0).apply(ir::kLess, x.low));
}

bool is_increasing(const ir::Op& op) {
  return op.is(ir::kExp) || op.is(ir::kExp2) || op.is(ir::kExpm1) || op.is(ir::kLog) ||
         op.is(ir::kLog1p) || op.is(ir::kSqrt) || op.is(ir::kTanh) || op.is(ir::kLogistic) ||
         op.is(ir::kErf) || op.is(ir::kRound) || op.is(ir::kSign) || op.is(ir::kConvert);
}

bool only_moves(const ir::Op& op) {
  return op.is(ir::kReshape) || op.is(ir::kBroadcast) || op.is(ir::kTranspose) || op.is(ir::kSlice);
}

}  // namespace

Bounds::Bounds(const ir::Program& program, AtHand at_hand, Symbol truth)
    : program_(program),
      producers_(ir::Links(program).producer),
      at_hand_(std::move(at_hand)),
      proof_(truth) {}

Interval Bounds::measure(Symbol array) {
  const ir::Reduce all{Dims::range(0, array.type().rank())};
  if (all.axes.empty()) return {array, array};
  return {array.apply(ir::kReduceMin(all)), array.apply(ir::kReduceMax(all))};
}

std::optional<Interval> Bounds::of(ir::Var var) {
  if (const auto found = known_.find(var); found != known_.end()) return found->second;
  if (!is_float(program_.type(var).dtype)) return std::nullopt;
  const ir::Equation* producer = producers_[var];
  const bool repeats =
      producer && (producer->op.is(ir::kBroadcast) || producer->op.is(ir::kReshape));
  const std::optional<Symbol> array = repeats ? std::nullopt : at_hand_(var);
  const std::optional<Interval> interval = array      ? measure(*array)
                                           : producer ? derive(*producer)
                                                      : std::nullopt;
  return known_[var] = interval;
}

std::optional<Interval> Bounds::derive(const ir::Equation& equation) {
  const ir::Op& op = equation.op;
  if (equation.inputs.empty()) return std::nullopt;
  const ir::Var first = equation.inputs[0];
  if (only_moves(op) || op.is(ir::kReduceMax) || op.is(ir::kReduceMin)) return of(first);
  if (op.is(ir::kSelect)) return of_choice(equation);
  if (op.is(ir::kConcatenate) || op.is(ir::kPad)) return of_any(equation.inputs);
  if (op.is(ir::kConvert) && program_.type(first).dtype == bool_) {
    const auto number = [&](bool value) {
      return Symbol{proof_.rewriter, proof_.rewriter->constant(ir::Scalar::of(value))}.apply(op);
    };
    return Interval{number(known_bool(first).value_or(false)),
                    number(known_bool(first).value_or(true))};
  }
  if (op.is(ir::kReduceSum) || op.is(ir::kDot)) {
    const std::optional<Interval> term = of_terms(equation);
    if (!term) return std::nullopt;
    // Half a term and twice all of them leave room for rounding.
    const Shape& shape = program_.type(first).shape;
    const std::int64_t terms = op.is(ir::kDot)
                                   ? ir::dot_sizes(program_, equation).k
                                   : ir::product(ir::pick(shape, op.as<ir::Reduce>().axes));
    return product(*term,
                   {term->low.constant(0.5), term->low.constant(2.0 * static_cast<double>(terms))});
  }
  if (op.family() != ir::Family::kElementwise || equation.inputs.size() > 2) return std::nullopt;
  const std::optional<Interval> x = of(first), y = of(equation.inputs.back());
  if (!x || !y) return std::nullopt;
  if (op.is(ir::kMul) && first == equation.inputs[1]) {
    const Interval size = elementwise(ir::kAbs, *x, std::nullopt).value();
    return Interval{size.low * size.low, size.high * size.high};
  }
  return elementwise(op, *x, equation.inputs.size() == 2 ? y : std::nullopt);
}

std::optional<Interval> Bounds::elementwise(const ir::Op& op, Interval x,
                                            std::optional<Interval> y) {
  if (is_increasing(op)) return Interval{x.low.apply(op), x.high.apply(op)};
  if (op.is(ir::kNeg)) return negated(x);
  if (op.is(ir::kAbs)) {
    const Interval minus = negated(x);
    return Interval{x.low.apply(ir::kMax, minus.low).apply(ir::kMax, 0),
                    x.high.apply(ir::kMax, minus.high)};
  }
  if (!y) return std::nullopt;
  if (op.is(ir::kAdd)) return sum(x, *y);
  if (op.is(ir::kSub)) return sum(x, negated(*y));
  if (op.is(ir::kMul)) return product(x, *y);
  if (op.is(ir::kMax) || op.is(ir::kMin))
    return Interval{x.low.apply(op, y->low), x.high.apply(op, y->high)};
  if (!op.is(ir::kDiv)) return std::nullopt;
  require(excludes_zero(*y));
  require(is_finite(*y));
  return at_corners(op, x, *y);
}

// -inf is allowed, since masks are made of it.
Interval Bounds::sum(Interval a, Interval b) {
  require(is_below_infinity(a.high.apply(ir::kMax, b.high)));
  return {a.low + b.low, a.high + b.high};
}

Interval Bounds::product(Interval a, Interval b) {
  for (const auto& [one, other] : {std::pair(a, b), std::pair(b, a)}) {
    const Symbol finite = is_finite(one);
    require(finite.apply(ir::kOr, excludes_zero(other)));
  }
  return at_corners(ir::kMul, a, b);
}

std::optional<bool> Bounds::known_bool(ir::Var var) const {
  if (const auto found = known_bools_.find(var); found != known_bools_.end()) return found->second;
  const ir::Equation* producer = producers_[var];
  return producer && only_moves(producer->op) ? known_bool(producer->inputs[0]) : std::nullopt;
}

std::optional<Interval> Bounds::of_choice(const ir::Equation& select) {
  if (const std::optional<bool> test = known_bool(select.inputs[0]))
    return of(select.inputs[*test ? 1 : 2]);
  return of_any(std::span(select.inputs).subspan(1));
}

std::optional<Interval> Bounds::of_any(std::span<const ir::Var> vars) {
  const std::optional<Interval> first = of(vars[0]);
  if (!first || vars.size() == 1) return first;
  const std::optional<Interval> others = of_any(vars.subspan(1));
  return others ? std::optional(hull(*first, *others)) : std::nullopt;
}

/// Of a dot or a `reduce_sum`.
std::optional<Interval> Bounds::of_terms(const ir::Equation& sum) {
  const std::optional<Interval> a = of(sum.inputs[0]), b = of(sum.inputs.back());
  if (!a || !b) return std::nullopt;
  const Interval term = sum.op.is(ir::kDot) ? product(*a, *b) : *a;
  require(is_finite(term));
  return term;
}

bool Bounds::require_zero(const std::optional<Interval>& interval) {
  if (!interval) return false;
  require(interval->low.apply(ir::kEqual, 0));
  require(interval->high.apply(ir::kEqual, 0));
  return true;
}

bool Bounds::claim_zero(ir::Var var) { return require_zero(of(var)); }

bool Bounds::claim_neutral(const ir::Equation& fold, std::optional<Symbol> total) {
  if (fold.op.is(ir::kReduceSum) || fold.op.is(ir::kDot)) return require_zero(of_terms(fold));
  const bool is_max = fold.op.is(ir::kReduceMax);
  const std::optional<Interval> terms =
      is_max || fold.op.is(ir::kReduceMin) ? of(fold.inputs[0]) : std::nullopt;
  if (!terms || !total) return false;
  const Interval totals = measure(*total);
  require(is_max ? terms->high.apply(ir::kLess, totals.low)
                 : totals.high.apply(ir::kLess, terms->low));
  // A NaN would have won.
  require(terms->low.apply(ir::kLessEqual, terms->high));
  return true;
}

}  // namespace weft::lowering
