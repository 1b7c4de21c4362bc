#include "weft/lowering/unrolled/sums_by_row.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "weft/base/lists.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/links.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering::unrolled {
namespace {

using ir::Equation, ir::Rewriter, ir::Var, ir::Vars;

/// The same op on arrays with the rows as one more leading axis, if it only moves or adds elements.
std::optional<ir::Op> with_rows(const ir::Op& op, std::int64_t rows) {
  const auto lead = [](const Dims& dims, std::int64_t first) {
    return ir::inserted(dims, 0, first);
  };
  if (op.is(ir::kAdd) || op.is(ir::kSub) || op.is(ir::kNeg) || op.is(ir::kConvert)) return op;
  if (op.is(ir::kReshape)) return ir::kReshape({lead(op.as<ir::Reshape>().shape, rows)});
  if (op.is(ir::kTranspose))
    return ir::kTranspose({lead(ir::behind_new_axis(op.as<ir::Transpose>().permutation), 0)});
  if (op.is(ir::kConcatenate)) return ir::kConcatenate({op.as<ir::Concatenate>().axis + 1});
  if (!op.is(ir::kPad)) return std::nullopt;
  const auto& [low, high, interior] = op.as<ir::Pad>();
  return ir::kPad({lead(low, 0), lead(high, 0), lead(interior, 0)});
}

class ScanRewriter {
 public:
  ScanRewriter(const ir::Op& scan, std::int64_t rows)
      : scan_(scan),
        body_(scan.programs()[0]),
        constants_(scan.as<ir::Scan>().constants),
        rows_(rows),
        producer_(ir::Links(body_).producer),
        users_(body_.var_count()) {
    for (const Var output : body_.outputs()) users_[output].push_back(nullptr);
    for (const Equation& equation : body_.equations()) {
      for (const Var input : equation.inputs) users_[input].push_back(&equation);
    }
    for (std::int64_t i = 0; i < scan.as<ir::Scan>().carries; ++i) find_total(i);
  }

  bool has_totals() const { return !terms_.empty(); }

  std::optional<Vars> add_to(Rewriter& outer, const Vars& operands) const {
    if (!has_totals()) return std::nullopt;
    Vars inputs = operands;
    for (const auto& [i, terms] : terms_) inputs[constants_ + i] = outer.filled(totals_type(i), {});
    Vars results = outer.add_all(scan_.with_programs({new_body()}), inputs);
    for (const auto& [i, terms] : terms_) {
      const Var total = outer.add(ir::kReduceSum({{0}}), {results[i]});
      results[i] = outer.add(ir::kAdd, {operands[constants_ + i], total});
    }
    return results;
  }

 private:
  ir::Type totals_type(std::int64_t carry) const {
    const ir::Type& type = body_.type(body_.outputs()[carry]);
    return {type.dtype, ir::inserted(type.shape, 0, rows_)};
  }

  /// Notes the carry if nothing happens to it but that sums over the rows are added.
  void find_total(std::int64_t carry) {
    Var var = body_.inputs()[constants_ + carry];
    if (body_.type(var).size() > kMaxUnrolledElements) return;
    Vars terms;
    std::vector<const Equation*> additions;
    for (; users_[var].size() == 1 && users_[var][0]; var = additions.back()->outputs[0]) {
      const Equation& addition = *additions.emplace_back(users_[var][0]);
      if (!addition.op.is(ir::kAdd)) return;
      terms.push_back(addition.inputs[addition.inputs[0] == var ? 1 : 0]);
      if (body_.type(terms.back()) != body_.type(var) || !is_sum_over_rows(terms.back())) return;
    }
    if (terms.empty() || users_[var].size() != 1 || var != body_.outputs()[carry]) return;
    terms_[carry] = terms;
    additions_.insert(additions.begin(), additions.end());
  }

  /// The axis of the first operand along which the equation adds up the rows, or -1.
  int summed_axis(const Equation& equation) const {
    const ir::Op& op = equation.op;
    if (!op.is(ir::kReduceSum) && !op.is(ir::kDot)) return -1;
    const Shape& shape = body_.type(equation.inputs[0]).shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const bool is_summed =
          op.is(ir::kDot) ? !ir::contains(op.as<ir::Dot>().result, op.as<ir::Dot>().lhs[axis])
                          : ir::contains(op.as<ir::Reduce>().axes, axis);
      if (is_summed && shape[axis] == rows_) return axis;
    }
    return -1;
  }

  bool is_sum_over_rows(Var var) const {
    const Equation* equation = producer_[var];
    if (!equation || users_[var].size() != 1 || !is_float(body_.type(var).dtype)) return false;
    if (summed_axis(*equation) >= 0) return true;
    if (!with_rows(equation->op, rows_)) return false;
    if (equation->op.is(ir::kPad)) {
      return ir::is_zero_constant(producer_[equation->inputs[1]]) &&
             is_sum_over_rows(equation->inputs[0]);
    }
    return std::ranges::all_of(equation->inputs, [&](Var input) {
      return (equation->op.is(ir::kReshape) ||
              body_.type(input).rank() == body_.type(var).rank()) &&
             is_sum_over_rows(input);
    });
  }

  /// Adds what each row gives to such a sum.
  Var by_row(Rewriter& rewriter, Var var) const {
    const Equation& equation = *producer_[var];
    const ir::Op& op = equation.op;
    const int axis = summed_axis(equation);
    if (axis < 0) {
      Vars operands;
      for (const Var input : equation.inputs) {
        const bool is_padding = op.is(ir::kPad) && !operands.empty();
        operands.push_back(is_padding ? rewriter.renamed({&input, 1})[0] : by_row(rewriter, input));
      }
      return rewriter.add(with_rows(op, rows_).value(), operands);
    }
    const Vars operands = rewriter.renamed(equation.inputs);
    if (op.is(ir::kDot)) {
      const auto& [lhs, rhs, result] = op.as<ir::Dot>();
      return rewriter.add(ir::kDot({lhs, rhs, ir::inserted(result, 0, lhs[axis])}), operands);
    }
    const Dims all = Dims::range(0, rewriter.type(operands[0]).rank()),
               &summed = op.as<ir::Reduce>().axes;
    const Dims others = ir::drop(summed, {ir::position(summed, axis)});
    const Var terms =
        rewriter.transpose(operands[0], ir::join({axis}, ir::join(ir::drop(all, summed), others)));
    if (others.empty()) return terms;
    return rewriter.add(ir::kReduceSum({Dims::range(all.size() - others.size(), all.size())}),
                        {terms});
  }

  ir::Program new_body() const {
    Rewriter rewriter(body_);
    std::map<std::int64_t, Var> totals;
    for (std::int64_t i = 0; i < std::ssize(body_.inputs()); ++i) {
      if (terms_.contains(i - constants_)) {
        totals[i - constants_] = rewriter.add_input(totals_type(i - constants_));
      } else {
        rewriter.copy_as_inputs(body_.inputs().subspan(i, 1));
      }
    }
    for (const Equation& equation : body_.equations()) {
      if (!additions_.contains(&equation)) rewriter.copy(equation);
    }
    Vars outputs = rewriter.renamed(body_.outputs());
    for (const auto& [i, terms] : terms_) {
      outputs[i] = totals[i];
      for (const Var term : terms)
        outputs[i] = rewriter.add(ir::kAdd, {outputs[i], by_row(rewriter, term)});
    }
    return std::move(rewriter).finish(outputs);
  }

  const ir::Op& scan_;
  const ir::Program& body_;
  std::int64_t constants_, rows_;
  // By variable. An output counts as a null user.
  std::vector<const Equation*> producer_;
  std::vector<std::vector<const Equation*>> users_;
  /// By carry: what is added to it.
  std::map<std::int64_t, Vars> terms_;
  std::set<const Equation*> additions_;
};

}  // namespace

std::optional<ir::Program> with_sums_by_row(const ir::Program& program, std::int64_t rows) {
  const auto has_one = [&](const Equation& equation) {
    return equation.op.is(ir::kScan) && ScanRewriter(equation.op, rows).has_totals();
  };
  if (rows == 1 || std::ranges::none_of(program.equations(), has_one)) return std::nullopt;
  const auto rewrite = [&](Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
    return op.is(ir::kScan) ? ScanRewriter(op, rows).add_to(rewriter, inputs) : std::nullopt;
  };
  return ir::eliminate_dead_code(ir::replace_own_equations(program, rewrite));
}

}  // namespace weft::lowering::unrolled
