#include "weft/lowering/passes/move_products.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "weft/base/lists.h"
#include "weft/ir/analysis/links.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/hoist_invariants.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/calls.h"

namespace weft::lowering {
namespace {

using ir::Equation, ir::Rewriter, ir::Var, ir::Vars;

/// The weight must have this many times the elements that are stacked for each step.
constexpr std::int64_t kMinSaving = 2;

/// A product that is done after the loop.
struct LateProduct {
  const Equation* dot;
  /// The loop's result that it is, or that it is added to if that is a carry.
  std::int64_t result;
  /// The labels of that result's axes.
  Dims labels;
};

/// Chooses the products that leave one scan.
class Choice {
 public:
  explicit Choice(const ir::Op& loop)
      : scan(loop.as<ir::Scan>()),
        body(loop.programs()[0]),
        links(body),
        invariants(body, scan.constants) {
    for (const Var row : detail::joined(body.inputs().subspan(scan.constants + scan.carries),
                                        body.outputs().subspan(scan.carries))) {
      bytes_left_ += scan.length * body.type(row).bytes();
    }
    bytes_left_ = std::max(bytes_left_, kMaxStackedBytes);
    for (std::int64_t carry = 0; carry < scan.carries; ++carry) choose_terms(carry);
    for (const Equation& equation : body.equations()) choose_if_early(equation);
    for (auto y = scan.carries; y < std::ssize(body.outputs()); ++y) choose_if_late(y);
  }

  /// The scan's operand that the variable is a row of.
  std::optional<std::int64_t> xs_of(Var var) const {
    const std::int64_t position =
        std::ranges::find(body.inputs(), links.unreshaped(var)) - body.inputs().begin();
    const bool is_row =
        position >= scan.constants + scan.carries && position < std::ssize(body.inputs());
    return is_row ? std::optional(position) : std::nullopt;
  }

  const ir::Scan scan;
  const ir::Program& body;
  const ir::Links links;
  const ir::Invariants invariants;
  std::vector<const Equation*> early;
  std::vector<LateProduct> late;

 private:
  struct Factors {
    Var rows, weight;
  };

  std::optional<Factors> rows_and_weight(const Equation& equation) const {
    if (!equation.op.is(ir::kDot)) return std::nullopt;
    const Var a = equation.inputs[0], b = equation.inputs[1];
    if (invariants.contains(a) == invariants.contains(b)) return std::nullopt;
    return invariants.contains(b) ? Factors{a, b} : Factors{b, a};
  }

  /// Takes the room to stack these variables, if that is worth it for such a weight.
  bool makes_room(const Vars& rows, Var weight) {
    std::int64_t bytes = 0;
    for (const Var row : rows)
      bytes += stacked_.contains(row) || xs_of(row) ? 0 : body.type(row).bytes();
    const ir::Type& type = body.type(weight);
    if (type.size() < kMinMovedWeight || type.bytes() < kMinSaving * bytes ||
        scan.length * bytes > bytes_left_) {
      return false;
    }
    bytes_left_ -= scan.length * bytes;
    stacked_.insert(rows.begin(), rows.end());
    return true;
  }

  void choose_if_early(const Equation& equation) {
    const std::optional<Factors> factors = rows_and_weight(equation);
    if (factors && xs_of(factors->rows) && makes_room(equation.outputs, factors->weight)) {
      early.push_back(&equation);
    }
  }

  void choose_if_late(std::int64_t y) {
    const Equation* dot = links.made_by(body.outputs()[y], ir::kDot);
    if (!dot || links.uses[dot->outputs[0]] != 1) return;
    const std::optional<Factors> factors = rows_and_weight(*dot);
    if (factors && !xs_of(factors->rows) && makes_room({factors->rows}, factors->weight)) {
      late.push_back({dot, y, dot->op.as<ir::Dot>().result});
    }
  }

  /// The carry must be a sum that nothing else reads.
  void choose_terms(std::int64_t carry) {
    const Var sum = body.inputs()[scan.constants + carry];
    const ir::Type& type = body.type(sum);
    if (type.dtype != f32 && type.dtype != f64) return;
    bool adds_to_itself = false;
    std::vector<LateProduct> terms;
    // Each variable comes with its axes in the order of the carry's.
    std::vector<std::pair<Var, Dims>> open = {{body.outputs()[carry], Dims::range(0, type.rank())}};
    while (!open.empty()) {
      const auto [var, axes] = open.back();
      open.pop_back();
      const auto& [dtype, shape] = body.type(var);
      if (links.uses[var] != 1 || shape.size() != type.rank() ||
          ir::pick(shape, axes) != type.shape || (dtype != f32 && dtype != type.dtype)) {
        continue;
      }
      adds_to_itself |= var == sum && axes == Dims::range(0, type.rank());
      const Equation* producer = links.producer[var];
      if (!producer) continue;
      const ir::Op& op = producer->op;
      if (op.is(ir::kDot)) {
        terms.push_back({producer, carry, ir::pick(op.as<ir::Dot>().result, axes)});
      } else if (op.is(ir::kTranspose)) {
        open.emplace_back(producer->inputs[0], ir::pick(op.as<ir::Transpose>().permutation, axes));
      } else if ((op.is(ir::kAdd) && has_operands_of(*producer, shape)) ||
                 (op.is(ir::kConvert) && body.type(producer->inputs[0]).dtype == f32)) {
        for (const Var input : producer->inputs) open.emplace_back(input, axes);
      }
    }
    if (!adds_to_itself) return;
    for (const LateProduct& term : terms) {
      const Vars& factors = term.dot->inputs;
      if (!invariants.contains(factors[0]) && !invariants.contains(factors[1]) &&
          makes_room(factors, term.dot->outputs[0])) {
        late.push_back(term);
      }
    }
  }

  bool has_operands_of(const Equation& equation, const Shape& shape) const {
    return std::ranges::all_of(equation.inputs,
                               [&](Var input) { return body.type(input).shape == shape; });
  }

  std::int64_t bytes_left_ = 0;
  std::set<Var> stacked_;
};

/// Writes the scan without the chosen products, and those around it.
class Mover {
 public:
  Mover(const Choice& choice, Rewriter& outer, const Vars& operands)
      : choice_(choice),
        body_(choice.body),
        outer_(outer),
        operands_(operands),
        invariants_(
            ir::add_invariants(outer, body_, detail::before(operands, choice.scan.constants))),
        names_(body_.var_count(), kGone) {}

  Vars run(const ir::Op& loop) && {
    for (const Var input : body_.inputs()) names_[input] = step_.add_input(body_.type(input));
    for (const Equation* dot : choice_.early) {
      operands_.push_back(for_all_steps(*dot));
      names_[dot->outputs[0]] = step_.add_input(body_.type(dot->outputs[0]));
    }
    const Vars outputs = copy_step();
    results_ = outer_.add_all(loop.with_programs({std::move(step_).finish(outputs)}), operands_);
    for (const LateProduct& product : choice_.late) {
      Var& result = results_[product.result];
      result = product.result < choice_.scan.carries ? add_all_steps(result, product)
                                                     : for_all_steps(*product.dot);
    }
    return detail::before(results_, std::ssize(body_.outputs()));
  }

 private:
  /// Stands for a late product, and for what is computed from such products alone.
  static constexpr Var kGone = -1;

  Vars copy_step() {
    for (const Equation& equation : body_.equations()) {
      if (std::ranges::count(choice_.early, &equation) > 0 ||
          std::ranges::count(choice_.late, &equation, &LateProduct::dot) > 0) {
        continue;
      }
      Vars inputs = detail::picked(names_, equation.inputs);
      step_.set_location(equation.location);
      const Vars results =
          std::erase(inputs, kGone) > 0 ? inputs : step_.add_all(equation.op, inputs);
      for (std::size_t i = 0; i < results.size(); ++i) names_[equation.outputs[i]] = results[i];
    }
    Vars outputs = detail::picked(names_, body_.outputs());
    std::ranges::replace(outputs, kGone, step_.constant({}));
    for (const LateProduct& product : choice_.late) {
      for (const Var factor : product.dot->inputs) {
        if (invariants_[factor] || choice_.xs_of(factor)) continue;
        if (ys_.emplace(factor, outputs.size()).second) outputs.push_back(names_[factor]);
      }
    }
    return outputs;
  }

  /// The values of a variable at all steps.
  Var stack_of(Var var) {
    const std::optional<std::int64_t> xs = choice_.xs_of(var);
    return outer_.reshape(xs ? operands_[*xs] : results_[ys_.at(var)],
                          ir::inserted(body_.type(var).shape, 0, choice_.scan.length));
  }

  static std::int64_t label_for_steps(const ir::Dot& dot) {
    const Dims used = ir::join(ir::join(dot.lhs, dot.rhs), {-1});
    return std::ranges::max(used) + 1;
  }

  /// For a product of rows and a weight.
  Var for_all_steps(const Equation& equation) {
    ir::Dot dot = equation.op.as<ir::Dot>();
    const std::int64_t step = label_for_steps(dot);
    const auto factor = [&](Var var, Dims& labels) {
      if (const std::optional<Var> weight = invariants_[var]) return *weight;
      labels = ir::inserted(labels, 0, step);
      return stack_of(var);
    };
    const Vars factors = {factor(equation.inputs[0], dot.lhs), factor(equation.inputs[1], dot.rhs)};
    dot.result = ir::inserted(dot.result, 0, step);
    outer_.set_location(equation.location);
    return outer_.add(ir::kDot(dot), factors);
  }

  Var add_all_steps(Var sum, const LateProduct& product) {
    const auto& [op, inputs, outputs, location] = *product.dot;
    const auto& dot = op.as<ir::Dot>();
    const std::int64_t step = label_for_steps(dot), length = choice_.scan.length;
    const ir::Op whole =
        ir::kDot({ir::inserted(dot.lhs, 0, step), ir::inserted(dot.rhs, 0, step), product.labels});
    outer_.set_location(location);
    const std::int64_t parts = would_be_one_long_sum(*product.dot) ? 2 : 1;
    for (std::int64_t part = 0; part < parts; ++part) {
      const std::int64_t first = part * length / parts, end = (part + 1) * length / parts;
      const Vars factors = detail::each(inputs, [&](Var input) {
        return outer_.slice_axis(stack_of(input), 0, first, end - first);
      });
      sum = outer_.add(ir::kAdd,
                       {sum, outer_.convert(outer_.add(whole, factors), outer_.type(sum).dtype)});
    }
    return sum;
  }

  /// A library would add so many terms in a row that the sum lost more digits than the loop's.
  bool would_be_one_long_sum(const Equation& equation) const {
    const auto& dot = equation.op.as<ir::Dot>();
    const auto& [dtype, shape] = body_.type(equation.inputs[0]);
    std::int64_t terms = choice_.scan.length;
    for (int axis = 0; axis < shape.size(); ++axis)
      terms *= ir::contains(dot.result, dot.lhs[axis]) ? 1 : shape[axis];
    return dtype == f32 && terms > runtime::kPartTerms && terms <= runtime::kMaxLibraryTerms;
  }

  const Choice& choice_;
  const ir::Program& body_;
  Rewriter& outer_;
  Rewriter step_;
  Vars operands_, results_;
  // By variable of the old body.
  std::vector<std::optional<Var>> invariants_;
  Vars names_;
  /// Which of the new loop's results stacks it.
  std::map<Var, std::size_t> ys_;
};

std::optional<Vars> move_products(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (!op.is(ir::kScan) || op.as<ir::Scan>().length < kMinTripsToPrepare) return std::nullopt;
  const Choice choice(op);
  if (choice.early.empty() && choice.late.empty()) return std::nullopt;
  return Mover(choice, rewriter, inputs).run(op);
}

}  // namespace

ir::Program move_products_out_of_scans(const ir::Program& program) {
  bool has_moved = false;
  const ir::Program result = ir::replace_nesting_equations(
      program, [&](Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
        std::optional<Vars> results = move_products(rewriter, op, inputs);
        has_moved |= results.has_value();
        return results;
      });
  return has_moved ? ir::eliminate_dead_code(result) : result;
}

}  // namespace weft::lowering
