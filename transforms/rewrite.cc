// A rewrite traces the old program's equations one by one, so a replacement is written in ordinary
// operations and is type-checked as any traced code is. The compiler's own passes lie below
// `Array`, and add ops to an `ir::Rewriter` instead.
#include "weft/transforms/rewrite.h"

#include <algorithm>
#include <deque>
#include <map>

#include "weft/base/lists.h"
#include "weft/ir/passes/live_part.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/extend/changed_rules.h"
#include "weft/transforms/make_ir.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/user.h"

namespace weft::detail {
namespace {

using Rule = std::function<void(ir::Cursor&)>;

bool commutes(const ir::Op& op) {
  const ir::Primitive* const commutative[] = {&ir::kAdd,   &ir::kMul,   &ir::kMax,      &ir::kMin,
                                              &ir::kHypot, &ir::kEqual, &ir::kNotEqual, &ir::kAnd,
                                              &ir::kOr,    &ir::kXor};
  return std::ranges::count(commutative, &op.primitive()) > 0;
}

/// A float constant is compared in its own precision, so that 0.1 finds an f32.
bool is_constant(const ir::Op& op, ir::Scalar number) {
  if (!op.is(ir::kConstant)) return false;
  const ir::Scalar value = op.as<ir::Constant>().value;
  const ir::Scalar converted = number.astype(value.dtype);
  return converted == value && (is_complex(value.dtype) || number.imag().as<double>() == 0) &&
         (is_inexact(value.dtype) || converted.as<double>() == number.as<double>());
}

ir::Program rewrite_program(const ir::Program& program, const Rule& rule);

/// The closure of a `custom_jvp` or a `custom_linear`, rewritten.
ir::Closure rewritten_closure(const ir::Closure& closure, const ir::Op& op,
                              const RuleInputs& inputs, bool is_body_kept, const Rule& rule) {
  const auto changed = [&](std::span<const Array> arrays) {
    return eval(rewrite_program(
                    closed_program("a custom rule", rule_of(closure).function, inputs.types), rule),
                arrays);
  };
  const ClosedRule result = changed_rule({.author = "the rewrite",
                                          .original = rule_of(closure),
                                          .changed = changed,
                                          .lifetime = {},
                                          .original_inputs = inputs,
                                          .inputs = inputs,
                                          .is_forward = op.is(ir::kCustomJvp),
                                          .is_body_kept = is_body_kept});
  invariant(result.captured.empty(), "a rewritten program holds its arrays");
  return closure_of(closure.name, result.rule);
}

/// `op` with its derivative rule rewritten, if it has one.
ir::Op with_rule_rewritten(const ir::Op& op, const ir::Op& old,
                           const std::vector<ir::Type>& operands, const Rule& rule) {
  if (op.is(ir::kCustomJvp)) {
    ir::CustomJvp params = op.as<ir::CustomJvp>();
    params.rule = rewritten_closure(params.rule, op, rule_inputs(op, operands),
                                    do_the_same(op.programs()[0], old.programs()[0]), rule);
    return op.with(params);
  }
  if (op.is(ir::kCustomLinear)) {
    ir::CustomLinear params = op.as<ir::CustomLinear>();
    params.transpose = rewritten_closure(params.transpose, op, rule_inputs(op, operands),
                                         /*is_body_kept=*/true, rule);
    return op.with(params);
  }
  return op;
}

ir::Op with_insides_rewritten(const ir::Op& old, const std::vector<ir::Type>& operands,
                              const Rule& rule) {
  std::optional<AxisScope> scope;
  if (old.is(ir::kPmap)) scope.emplace(old.as<ir::Pmap>());
  const auto rewrite = [&](const ir::Program& nested) { return rewrite_program(nested, rule); };
  return with_rule_rewritten(ir::map_programs(old, rewrite), old, operands, rule);
}

/// A user's primitive whose expansion has changed is that primitive no longer: its rules would
/// compute what the old expansion did.
ir::Op detached_if_changed(const ir::Op& op, const ir::Op& old,
                           const std::vector<ir::Type>& operands, const Rule& rule) {
  if (!is_user_defined(op) || !rules_of(op).expand ||
      do_the_same(op.programs()[0], old.programs()[0])) {
    return op;
  }
  const ir::Op call = rules_of(op).jvp ? as_custom_jvp(old) : ir::Op(ir::kCall);
  return with_rule_rewritten(call.with_programs(joined(op.programs())), old, operands, rule);
}

}  // namespace

/// One sweep of a rule over one program. It knows the array that stands for each old variable.
class RuleSweep {
 public:
  RuleSweep(const ir::Program& program, std::span<const Array> inputs)
      : program_(program), values_(program.var_count()), producers_(program.var_count()) {
    assign(program.inputs(), inputs, nullptr);
  }

  Arrays run(const Rule& rule) && {
    for (const ir::Equation& old : program_.equations()) {
      const SiteScope site(site_of(old));
      ir::Equation& equation = equations_.emplace_back(old);
      equation.op = with_insides_rewritten(old.op, types(old.inputs), rule);
      ir::Cursor cursor(*this, equation);
      rule(cursor);
      if (cursor.replacement_) {
        assign(equation.outputs, *cursor.replacement_, nullptr);
      } else {
        const ir::Op op = detached_if_changed(equation.op, old.op, types(old.inputs), rule);
        assign(equation.outputs, bind_all(op, values(equation.inputs)), &equation);
      }
    }
    return values(program_.outputs());
  }

  Arrays values(std::span<const ir::Var> vars) const { return picked(values_, vars); }
  std::vector<ir::Type> types(std::span<const ir::Var> vars) const { return program_.types(vars); }

  std::optional<const ir::Cursor> producer(ir::Var var) const {
    if (!producers_[var]) return std::nullopt;
    return ir::Cursor(*this, *producers_[var]);
  }

  bool matches(const ir::Pattern& pattern, const ir::Equation& equation) const {
    if (!pattern.primitive_ && equation.outputs.size() != 1) return false;
    if (pattern.found_) fail("a pattern cannot be a variable alone: begin it with a primitive");
    return match_equation(pattern, equation, {}, {});
  }

 private:
  using Goals = std::vector<std::pair<const ir::Pattern*, ir::Var>>;
  using Found = std::map<Array*, ir::Var>;

  void assign(std::span<const ir::Var> vars, std::span<const Array> arrays,
              const ir::Equation* producer) {
    for (std::size_t i = 0; i < vars.size(); ++i) {
      values_[vars[i]] = arrays[i];
      producers_[vars[i]] = producer;
    }
  }

  /// Each step takes all that remains to be matched, so that a later failure can still turn round
  /// the operands of an earlier op that commutes.
  bool match_goals(Goals goals, Found found) const {
    if (goals.empty()) {
      for (const auto& [array, var] : found) *array = values_[var];
      return true;
    }
    const auto [pattern, var] = goals.back();
    goals.pop_back();
    if (pattern->found_) {
      return found.try_emplace(pattern->found_, var).first->second == var &&
             match_goals(goals, found);
    }
    const ir::Equation* equation = producers_[var];
    return equation && equation->outputs.size() == 1 &&
           match_equation(*pattern, *equation, goals, found);
  }

  bool match_equation(const ir::Pattern& pattern, const ir::Equation& equation, const Goals& goals,
                      const Found& found) const {
    if (pattern.number_)
      return is_constant(equation.op, *pattern.number_) && match_goals(goals, found);
    if (!equation.op.is(*pattern.primitive_) || equation.inputs.size() != pattern.operands_.size())
      return false;
    const auto match_operands = [&](const std::vector<ir::Var>& inputs) {
      Goals more = goals;
      for (std::size_t i = 0; i < inputs.size(); ++i)
        more.emplace_back(&pattern.operands_[i], inputs[i]);
      return match_goals(std::move(more), found);
    };
    return match_operands(equation.inputs) ||
           (commutes(equation.op) && match_operands({equation.inputs[1], equation.inputs[0]}));
  }

  const ir::Program& program_;
  Arrays values_;
  std::deque<ir::Equation> equations_;
  /// Null for an input, and for the results of an equation that was replaced.
  std::vector<const ir::Equation*> producers_;
};

namespace {

ir::Program rewrite_program(const ir::Program& program, const Rule& rule) {
  const auto run = [&](std::span<const Array> inputs) {
    return RuleSweep(program, inputs).run(rule);
  };
  const ir::Program traced =
      closed_program("the rewrite rule", run, program.input_types(), program);
  return ir::LivePart(traced, ir::LivePart::Nested::kKeepWhole).build();
}

}  // namespace
}  // namespace weft::detail

namespace weft::ir {

void walk(const Program& program,
          const std::function<void(const Equation&, const Program&)>& visit) {
  for (const Equation& equation : program.equations()) {
    visit(equation, program);
    for (const Program& nested : equation.op.programs()) walk(nested, visit);
  }
}

std::vector<Array> Cursor::operands() const { return sweep_->values(equation_->inputs); }

std::vector<Type> Cursor::result_types() const { return sweep_->types(equation_->outputs); }

std::optional<const Cursor> Cursor::producer(int operand) const {
  if (operand < 0 || operand >= std::ssize(equation_->inputs)) {
    detail::fail("there is no operand {} among {}", operand, equation_->inputs.size());
  }
  return sweep_->producer(equation_->inputs[operand]);
}

bool Cursor::matches(const Pattern& pattern) const { return sweep_->matches(pattern, *equation_); }

void Cursor::replace(std::span<const Array> results) {
  if (std::ranges::any_of(results, detail::is_absent)) detail::throw_empty_array(location());
  replacement_ = detail::conformed(detail::joined(results), result_types(), "the replacement");
}

Program rewrite(const Program& program, const std::function<void(Cursor&)>& rule) {
  Program result = detail::rewrite_program(program, rule);
  verify(result);
  return result;
}

Pattern::Pattern(const Primitive& primitive, Pattern a)
    : primitive_(&primitive), operands_{std::move(a)} {}
Pattern::Pattern(const Primitive& primitive, Pattern a, Pattern b)
    : primitive_(&primitive), operands_{std::move(a), std::move(b)} {}
Pattern::Pattern(const Primitive& primitive, Pattern a, Pattern b, Pattern c)
    : primitive_(&primitive), operands_{std::move(a), std::move(b), std::move(c)} {}

}  // namespace weft::ir
