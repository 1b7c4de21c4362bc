// An interpreted loop is a loop over the leaves of the interpreter's values, whose body is the
// trace of the interpreted body. The same goes for branches and `pmap`.
#include "weft/transforms/extend/fallback.h"

#include <algorithm>
#include <string>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/staging/closed_op.h"

namespace weft::detail {
namespace {

using Values = std::vector<Unpacked>;

Arrays leaves_of(std::span<const Unpacked> values) {
  Arrays leaves;
  for (const Unpacked& value : values)
    leaves.insert(leaves.end(), value.leaves.begin(), value.leaves.end());
  return leaves;
}

std::int64_t leaf_count(std::span<const Unpacked> values) { return std::ssize(leaves_of(values)); }

Values with_leaves(Values values, std::span<const Array> leaves) {
  auto next = leaves.begin();
  for (Unpacked& value : values) {
    for (Array& leaf : value.leaves) leaf = *next++;
  }
  return values;
}

/// Each value's flag, once for each of its leaves.
Dims for_each_leaf(const Dims& flags, std::span<const Unpacked> values) {
  Dims repeated;
  for (int i = 0; i < flags.size(); ++i) {
    repeated =
        ir::join(repeated, Dims::filled(static_cast<int>(values[i].leaves.size()), flags[i]));
  }
  return repeated;
}

std::string leaf_types(const Unpacked& value) {
  std::string text;
  for (const Array& leaf : value.leaves)
    text += (text.empty() ? "" : ", ") + format_as(leaf.type());
  return "{" + text + "}";
}

/// A trace on leaves, and what it returned: values of ended tracers, good for their types.
struct Body {
  Traced traced;
  Values results;
};

/// Applies an interpreter to one op's programs.
class Descent {
 public:
  Descent(const Hooks& hooks, const ir::Op& op, Values operands)
      : hooks_(hooks), op_(op), operands_(std::move(operands)) {}

  Values apply() && {
    if (op_.is(ir::kCond)) return cond();
    if (op_.is(ir::kWhile)) return while_loop();
    if (op_.is(ir::kScan)) return scan();
    if (op_.is(ir::kPmap)) return pmap();
    if (op_.is(ir::kCheckpoint)) return checkpoint();
    if (op_.is(ir::kBarrier)) return with_leaves(operands_, bind_all(op_, leaves_of(operands_)));
    if (op_.family() == ir::Family::kCall) return hooks_.run(op_.programs()[0], operands_);
    return pass_through();
  }

 private:
  using Function = std::function<Values(const Values&)>;

  Values cond() {
    const Array index = predicate(operands_[0]);
    operands_.erase(operands_.begin());
    std::vector<Body> branches = each(
        op_.programs(), [&](const ir::Program& branch) { return trace_body(interpreted(branch)); });
    Mask is_tracked(branches[0].results.size());
    for (const Body& branch : branches) is_tracked = either(is_tracked, tracked(branch.results));
    for (Body& branch : branches) {
      branch = with_results_lifted(std::move(branch), is_tracked);
      check_alike("the branches give", branches[0].results, branch.results);
    }
    const auto traces = each(branches, [](const Body& branch) { return branch.traced; });
    return results_of(closed_cond(index, traces), branches[0]);
  }

  Values while_loop() {
    ir::While params = op_.as<ir::While>();
    const Body body =
        trace_loop(op_.programs()[1], params.constants, std::ssize(operands_) - params.constants);
    const Body test = trace_body([&](const Values& inputs) {
      return Values{as_constant(predicate(hooks_.run(op_.programs()[0], inputs)[0]))};
    });
    params.constants = leaf_count(before(operands_, params.constants));
    return results_of(closed_while(params, test.traced, body.traced), body);
  }

  Values scan() {
    ir::Scan params = op_.as<ir::Scan>();
    const std::int64_t first_x = params.constants + params.carries;
    split_into_rows(joined(Mask(first_x, false), Mask(operands_.size() - first_x, true)),
                    params.length);
    const Body body = trace_loop(op_.programs()[0], params.constants, params.carries);
    params.carries = leaf_count(part(operands_, params.constants, params.carries));
    params.constants = leaf_count(before(operands_, params.constants));
    return results_of(closed_scan(params, body.traced), body);
  }

  Values pmap() {
    ir::Pmap params = op_.as<ir::Pmap>();
    split_into_rows(each(params.in_mapped, [](std::int64_t flag) { return flag != 0; }),
                    params.size);
    const Body body = [&] {
      const AxisScope scope(params);
      return trace_body(interpreted(op_.programs()[0]));
    }();
    params.in_mapped = for_each_leaf(params.in_mapped, operands_);
    params.out_mapped = for_each_leaf(params.out_mapped, body.results);
    return results_of(closed_pmap(params, body.traced), body);
  }

  Values checkpoint() const {
    const Body body = trace_body(interpreted(op_.programs()[0]));
    return results_of(closed_call(op_, body.traced), body);
  }

  /// An op on constants needs no rule, and neither does an effect that can read its operands.
  Values pass_through() const {
    const bool may_peek = op_.primitive()->is_effect;
    const Arrays arrays = each(operands_, [&](const Unpacked& x) {
      return x.is_constant() ? x.leaves[0] : may_peek ? hooks_.peek(x) : Array();
    });
    if (std::ranges::any_of(arrays, is_absent)) {
      fail("{} has no rule for the primitive `{}`: add one to its apply", name(), op_.name());
    }
    return each(bind_all(op_, arrays), as_constant);
  }

  Function interpreted(const ir::Program& program) const {
    return [&](const Values& inputs) { return hooks_.run(program, inputs); };
  }

  /// Traces `f` on values like the operands, or like one row of those that are split.
  Body trace_body(const Function& f) const {
    std::vector<ir::Type> types;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      for (const Array& leaf : operands_[i].leaves) {
        types.push_back(leaf.type(current_site().location));
        if (i < is_split_.size() && is_split_[i]) types.back().shape = ir::drop(leaf.shape(), {0});
      }
    }
    Values results;
    const auto on_leaves = [&](std::span<const Array> leaves) {
      results = f(with_leaves(operands_, leaves));
      return leaves_of(results);
    };
    Traced traced = trace(op_.primitive().name(), on_leaves, types);
    return {std::move(traced), std::move(results)};
  }

  /// Traces a loop's body, and lifts the carries that it makes tracked, until no more are.
  Body trace_loop(const ir::Program& program, std::int64_t first, std::int64_t count) {
    while (true) {
      Body body = trace_body(interpreted(program));
      const Values carry = part(operands_, first, count);
      const Mask is_tracked = either(tracked(carry), tracked(before(body.results, count)));
      if (is_tracked == tracked(carry)) {
        body = with_results_lifted(std::move(body), is_tracked);
        check_alike("the carry and the body's result are", carry, before(body.results, count));
        return body;
      }
      std::ranges::move(lifted(carry, is_tracked), operands_.begin() + first);
    }
  }

  static Mask tracked(const Values& values) {
    return each(values, [](const Unpacked& value) { return !value.is_constant(); });
  }

  /// Lifts the constants that are flagged. `flags` may be the shorter.
  Values lifted(Values values, const Mask& flags) const {
    for (const std::int64_t i : flagged_positions(flags)) {
      if (values[i].is_constant()) values[i] = hooks_.lift(values[i].leaves[0]);
    }
    return values;
  }

  Body with_results_lifted(Body body, const Mask& flags) const {
    if (either(tracked(body.results), flags) == tracked(body.results)) return body;
    return trace_body([&](const Values& inputs) {
      const auto& [program, captured] = body.traced;
      const Arrays outputs = eval(program, joined(captured, leaves_of(inputs)));
      return lifted(with_leaves(body.results, outputs), flags);
    });
  }

  Values results_of(const ClosedOp& op, const Body& body) const {
    return with_leaves(body.results, op(leaves_of(operands_)));
  }

  Array predicate(const Unpacked& value) const {
    Array plain = value.is_constant() ? value.leaves[0] : hooks_.peek(value);
    if (!is_absent(plain)) return plain;
    fail(
        "the predicate is one of the values of {}, which cannot be read: override its peek, or "
        "give "
        "its apply a rule for `{}`",
        name(), op_.name());
  }

  void split_into_rows(Mask flags, std::int64_t rows) {
    is_split_ = std::move(flags);
    for (const Array& leaf : leaves_of(flagged(operands_, is_split_))) {
      if (leaf.ndim(current_site().location) > 0 && leaf.shape()[0] == rows) continue;
      fail(
          "a value of {} has the leaf {}, which cannot be split into {} rows: give each leaf the "
          "leading axis of its array, or give apply a rule for `{}`",
          name(), leaf.type(), rows, op_.name());
    }
  }

  void check_alike(const char* what, const Values& first, const Values& second) const {
    for (std::size_t i = 0; i < first.size(); ++i) {
      const bool types_agree = types_of(first[i].leaves) == types_of(second[i].leaves);
      if (types_agree && first[i].structure == second[i].structure) continue;
      fail(
          "{} values of {} that differ in {}: {} and {}. Make lift and apply give one structure "
          "for each type of array",
          what, name(), types_agree ? "a member that is not an array" : "their leaves",
          leaf_types(first[i]), leaf_types(second[i]));
    }
  }

  std::string name() const { return hooks_.interpreter.name_in_errors(); }

  const Hooks& hooks_;
  const ir::Op& op_;
  Values operands_;
  /// Which operands the nested program sees one row of. Empty if none.
  Mask is_split_;
};

}  // namespace

void LiftedValues::add(Unpacked value, Array constant) {
  // Only a value that holds the constant itself is sure to stand for no other.
  if (std::ranges::count(value.leaves, Access::node(constant), Access::node) == 0) return;
  entries_.emplace_back(std::move(value), std::move(constant));
}

const Array* LiftedValues::find(const Unpacked& value) const {
  for (const auto& [lifted, constant] : entries_) {
    if (std::ranges::equal(lifted.leaves, value.leaves, {}, Access::node, Access::node) &&
        lifted.structure == value.structure) {
      return &constant;
    }
  }
  return nullptr;
}

std::vector<Unpacked> apply_fallback(const Hooks& hooks, const ir::Op& op,
                                     std::vector<Unpacked> operands) {
  return Descent(hooks, op, std::move(operands)).apply();
}

ir::Type first_type(const InterpreterBase& interpreter, std::span<const Array> leaves) {
  if (leaves.empty()) {
    fail("a value of {} has no array to take its type from: override type_of",
         interpreter.name_in_errors());
  }
  return leaves[0].type(current_site().location);
}

void throw_wrong_count(const InterpreterBase& interpreter, const ir::Op& op, std::size_t given,
                       std::span<const ir::Type> expected) {
  fail("the rule of {} for `{}` gives {} values, but should give {}", interpreter.name_in_errors(),
       op.name(), given, expected.size());
}

void throw_wrong_type(const InterpreterBase& interpreter, const ir::Op& op, const ir::Type& given,
                      const ir::Type& expected) {
  fail("the rule of {} for `{}` gives a value of {}, but should give {}",
       interpreter.name_in_errors(), op.name(), given, expected);
}

Unpacked as_constant(const Array& array) { return {{with_weakness(array, false)}}; }

}  // namespace weft::detail
