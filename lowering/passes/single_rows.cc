#include "weft/lowering/passes/single_rows.h"

#include <algorithm>
#include <functional>

#include "weft/base/lists.h"
#include "weft/ir/analysis/idle_rows.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {
namespace {

using ir::Rewriter, ir::Var, ir::Vars;

/// The equation that makes the elements, which views then only repeat or arrange.
const ir::Equation* origin_of(const ir::IdleRows& rows, Var var) {
  const ir::Equation* equation = rows.producer(var);
  while (equation && (equation->op.is(ir::kReshape) || equation->op.is(ir::kBroadcast))) {
    equation = rows.producer(equation->inputs[0]);
  }
  return equation;
}

bool is_zeros(const ir::IdleRows& rows, Var var) {
  return ir::is_zero_constant(origin_of(rows, var));
}

/// A branch that `vmap` skips unless some row takes it.
class SkippedBranch {
 public:
  /// `taken` is the position of the rows' flags among the branches' inputs.
  SkippedBranch(const ir::Op& cond, std::int64_t taken)
      : skip_(cond.programs()[0]), run_(cond.programs()[1]), taken_(taken) {}

  /// Whether a row that does not take it gets the same results from both sides: zeros, or inputs.
  bool spares_other_rows() const {
    const ir::IdleRows skipped(skip_, skip_.inputs()[taken_]), idle(run_, run_.inputs()[taken_]);
    const std::int64_t rows = run_.type(run_.inputs()[taken_]).size();
    for (std::size_t i = 0; i < run_.outputs().size(); ++i) {
      const Var kept = idle.source_of(run_.outputs()[i]);
      const std::optional<std::int64_t> input = passed_input(i);
      const bool agrees = input ? *input != taken_ && kept == run_.inputs()[*input]
                                : is_zeros(skipped, skip_.outputs()[i]) && is_zeros(idle, kept);
      const ir::Type& type = run_.type(run_.outputs()[i]);
      if (!agrees || type.rank() == 0 || type.shape[0] != rows) return false;
    }
    return true;
  }

  /// A `while` of at most one trip, whose last carry flags the active rows.
  Vars as_loop(const Symbols& operands) const {
    Symbols carries = call(skip_, operands);
    carries.push_back(operands[taken_]);
    const auto any_active = [](const Symbols& /*constants*/, const Symbols& state) {
      return Symbols{state.back().apply(ir::kReduceMax({{0}}))};
    };
    const Symbols last = repeat_while(any_active, operands, carries,
                                      std::bind_front(&SkippedBranch::run_once, this));
    return vars_of(detail::before(last, std::ssize(last) - 1));
  }

 private:
  /// The input that a result is if the branch is skipped.
  std::optional<std::int64_t> passed_input(std::size_t result) const {
    const auto found = std::ranges::find(skip_.inputs(), skip_.outputs()[result]);
    if (found == skip_.inputs().end()) return std::nullopt;
    return found - skip_.inputs().begin();
  }

  Symbols run_once(Symbols inputs, const Symbols& carries) const {
    const Symbol active = inputs[taken_] = carries.back();
    for (std::size_t i = 0; i + 1 < carries.size(); ++i) {
      if (const auto input = passed_input(i)) inputs[*input] = carries[i];
    }
    Symbols next = call(run_, inputs);
    for (std::size_t i = 0; i < next.size(); ++i) {
      if (passed_input(i)) continue;
      // The carry has the zeros that the other rows get.
      const Shape shape = next[i].type().shape;
      const Shape column = ir::join({shape[0]}, Dims::filled(shape.size() - 1, 1));
      next[i] = choice(active.reshape(column), next[i], carries[i]);
    }
    next.push_back(active & active.constant(0));
    return next;
  }

  const ir::Program &skip_, &run_;
  std::int64_t taken_;
};

/// The position of `taken` among the branches' inputs, if the op is `cond(any(taken), ...)`.
std::optional<std::int64_t> find_taken(const Rewriter& rewriter, const ir::Op& op,
                                       const Vars& inputs) {
  if (!op.is(ir::kCond) || op.programs().size() != 2) return std::nullopt;
  const ir::Equation* index = rewriter.producer(inputs[0]);
  if (!index || !index->op.is(ir::kConvert)) return std::nullopt;
  const ir::Equation* any = rewriter.producer(index->inputs[0]);
  if (!any || !any->op.is(ir::kReduceMax)) return std::nullopt;
  const ir::Type flags = rewriter.type(any->inputs[0]);
  const auto found = std::ranges::find(inputs, any->inputs[0]);
  if (found == inputs.end() || flags.dtype != bool_ || flags.rank() != 1) return std::nullopt;
  return found - inputs.begin() - 1;
}

class Untier {
 public:
  bool has_changed() const { return has_changed_; }

  ir::Op untied(const ir::Op& control) {
    const ir::Op op = ir::map_programs(control, [&](const ir::Program& program) {
      return ir::replace_own_equations(
          ir::replace_own_equations(program, std::bind_front(&Untier::branch_as_loop, this)),
          std::bind_front(&Untier::untie_nested, this));
    });
    if (!op.is(ir::kWhile) || !ir::leaves_idle_rows_alone(op)) return pruned(op);
    const ir::Program &test = op.programs()[0], &body = op.programs()[1];
    const Var active = body.inputs()[ir::tested_input(test).value()];
    return pruned(op.with_programs({test, without_mirrors(body, active)}));
  }

 private:
  static ir::Op pruned(const ir::Op& op) {
    return ir::map_programs(
        op, [](const ir::Program& program) { return ir::eliminate_dead_code(program); });
  }

  std::optional<Vars> untie_nested(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
    if (op.programs().empty()) return std::nullopt;
    return rewriter.add_all(untied(op), inputs);
  }

  std::optional<Vars> branch_as_loop(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
    const std::optional<std::int64_t> taken = find_taken(rewriter, op, inputs);
    if (!taken) return std::nullopt;
    const SkippedBranch branch(op, *taken);
    if (!branch.spares_other_rows()) return std::nullopt;
    has_changed_ = true;
    return branch.as_loop(symbols_of(&rewriter, detail::from(inputs, 1)));
  }

  ir::Program without_mirrors(const ir::Program& body, Var active) {
    const ir::IdleRows rows(body, active);
    const auto own_row = [&](Rewriter& rewriter, const ir::Op& /*op*/,
                             const Vars& inputs) -> std::optional<Vars> {
      const ir::Equation& select = rewriter.old_equation();
      if (!rows.chooses_by_row(&select)) return std::nullopt;
      const ir::Equation* other = origin_of(rows, select.inputs[2]);
      if (!other || !other->op.is(ir::kGather) || other->inputs[0] != select.inputs[1] ||
          body.type(select.inputs[1]) != body.type(select.outputs[0])) {
        return std::nullopt;
      }
      has_changed_ = true;
      return Vars{inputs[1]};
    };
    return ir::replace_own_equations(body, own_row);
  }

  bool has_changed_ = false;
};

}  // namespace

std::optional<ir::Op> for_single_rows(const ir::Op& loop) {
  Untier untier;
  const ir::Op untied = untier.untied(loop);
  return untier.has_changed() ? std::optional(untied) : std::nullopt;
}

bool has_single_rows(const ir::Op& loop) {
  return !ir::any_op(loop, [](const ir::Op& op) {
    if (!op.is(ir::kWhile)) return false;
    const ir::Program& test = op.programs()[0];
    const std::optional<std::int64_t> active = ir::tested_input(test);
    return active && test.type(test.inputs()[*active]).size() > 1;
  });
}

}  // namespace weft::lowering
