// An interpreted loop is a loop over the leaves of the interpreter's values, whose body is the
// trace of the interpreted body. The same goes for branches, `pmap` and `checkpoint`.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "weft/base/scratchpad.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/dims.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/extend/bodies.h"
#include "weft/transforms/extend/joins.h"
#include "weft/transforms/staging/closed_op.h"

namespace weft::detail {
namespace {

Array predicate(const Hooks& hooks, const ir::Op& op, const Unpacked& value) {
  Array plain = value.is_constant() ? value.leaves[0] : hooks.peek(value);
  if (!is_absent(plain)) return plain;
  fail(
      "the predicate is one of the values of {}, which cannot be read: override its peek, or give "
      "its apply a rule for `{}`",
      hooks.interpreter->name_in_errors(), op.name());
}

void check_rows(const Hooks& hooks, const ir::Op& op, const Values& values, std::int64_t rows) {
  for (const Array& leaf : leaves_of(values)) {
    if (leaf.ndim(current_site().location) > 0 && leaf.shape()[0] == rows) continue;
    refuse(
        "a value of {} has the leaf {}, which cannot be split into {} rows: give each leaf the "
        "leading axis of its array, or give apply a rule for `{}`",
        hooks.interpreter->name_in_errors(), leaf.type(), rows, op.name());
  }
}

/// The body with its first outputs joined to the targets. The interpreter does not run again.
Body joined_body(const Hooks& hooks, const Body& body, const Values& inputs, const Mask& is_split,
                 const Values& targets, const Mask& is_state) {
  if (are_settled(body.outputs, targets, is_state)) return body;
  const auto convert = [&](const Values& given) {
    return joined_with(hooks, replay(hooks, body, given), targets, is_state);
  };
  return trace_body(hooks, convert, inputs, is_split);
}

// Branches.

/// The branch with these trees of state as its last results, whether it changes them or not.
Body giving_state(const Hooks& hooks, const Body& branch, const Values& inputs, const Mask& trees) {
  if (branch.changes == trees) return {branch.traced, branch.outputs, Mask(trees.size())};
  const auto with_state = [&](const Values& given) {
    const StateGuard guard(hooks);
    const Values results = replay(hooks, branch, given);
    return joined(results, flagged(read_state(hooks), trees));
  };
  return trace_body(hooks, with_state, inputs);
}

/// A result that is constant in some branches only is lifted there.
void lift_branches(const Hooks& hooks, std::vector<Body>& branches, const Values& inputs) {
  const auto lacks = [](const Unpacked& own, const Unpacked& other) {
    return own.is_constant() && !other.is_constant();
  };
  for (Body& branch : branches) {
    for (const Body& other : branches) {
      if (std::ranges::equal(branch.outputs, other.outputs, std::not_fn(lacks))) continue;
      const auto lift = [&](const Values& given) {
        return lifted_like(hooks, replay(hooks, branch, given), other.outputs);
      };
      branch = trace_body(hooks, lift, inputs);
    }
  }
}

/// The first branch is joined to each of the others, and then they to it.
void settle_branches(const Hooks& hooks, std::vector<Body>& branches, const Values& inputs,
                     const Mask& is_state) {
  Body& first = branches[0];
  const auto differs = [&](const Body& other) {
    return !are_settled(first.outputs, other.outputs, is_state);
  };
  for (std::int64_t round = 0; std::ranges::any_of(branches, differs); ++round) {
    const Values start = first.outputs;
    for (const Body& other : branches)
      first = joined_body(hooks, first, inputs, {}, other.outputs, is_state);
    for (Body& other : branches)
      other = joined_body(hooks, other, inputs, {}, first.outputs, is_state);
    const auto other = std::ranges::find_if(branches, differs);
    if (other == branches.end()) return;
    check_rounds(hooks, round, start);
    if (are_settled(start, first.outputs, is_state))
      fail_to_settle(hooks, "the branches give", first.outputs, other->outputs, is_state);
  }
}

// Loops.

/// A `scan` or a `while`. The trees of state that its body changes are its last carries.
class Loop {
 public:
  Loop(const Hooks& hooks, const ir::Op& op, const Values& operands)
      : hooks_(hooks), op_(op), operands_(operands), threaded_(hooks.state->size()) {
    const bool is_scan = op.is(ir::kScan);
    const auto constants = is_scan ? op.as<ir::Scan>().constants : op.as<ir::While>().constants;
    own_carries_ = is_scan ? op.as<ir::Scan>().carries : std::ssize(operands) - constants;
    constants_ = before(operands, constants);
    carries_ = part(operands, constants, own_carries_);
    rows_ = from(operands, constants + own_carries_);
  }

  Values scan() && {
    ir::Scan params = op_.as<ir::Scan>();
    check_rows(hooks_, op_, rows_, params.length);
    const Body body = settled_body();
    params.constants = leaf_count(constants_);
    params.carries = leaf_count(carries_);
    return results_of(closed_scan(params, body.traced), body);
  }

  Values while_loop() && {
    const Body body = settled_body();
    const Body test = trace_body(hooks_, std::bind_front(&Loop::answer, this), inputs());
    if (test_changes_state_) return with_test_in_body();
    const ir::While params{leaf_count(constants_), op_.as<ir::While>().max_steps};
    return results_of(closed_while(params, test.traced, body.traced), body);
  }

 private:
  /// What a loop has settled on. Each round of an enclosing loop meets it again, and starts there.
  struct Outcome {
    const InterpreterBase* interpreter;
    Values given, carries;
    Mask threaded;
  };
  using Outcomes = Scratchpad<std::map<std::string, std::vector<Outcome>>>;

  Values inputs() const { return joined(constants_, carries_, rows_); }
  Mask is_split() const {
    return joined(Mask(constants_.size() + carries_.size(), false), Mask(rows_.size(), true));
  }
  Mask is_state() const {
    return joined(Mask(own_carries_, false), Mask(count_flags(threaded_), true));
  }

  /// Assigns the state among a step's inputs, and gives the others.
  Values take_state(const Values& given) const {
    const std::int64_t first = std::ssize(constants_) + own_carries_,
                       count = count_flags(threaded_);
    write_state(hooks_, threaded_, part(given, first, count));
    return joined(before(given, first), from(given, first + count));
  }

  Values step(const Values& given) const {
    const Values outside = flagged(read_state(hooks_), threaded_);
    const Values results = interpreted(hooks_, op_.programs().back())(take_state(given));
    const Values state = flagged(read_state(hooks_), threaded_);
    write_state(hooks_, threaded_, outside);
    return joined(
        lifted_like(hooks_, before(results, own_carries_), before(carries_, own_carries_)), state,
        from(results, own_carries_));
  }

  Values answer(const Values& given) {
    const StateGuard outside(hooks_);
    const Values own = take_state(given);
    const StateGuard inside(hooks_);
    const Array goes_on = predicate(hooks_, op_, interpreted(hooks_, op_.programs()[0])(own)[0]);
    test_changes_state_ = count_flags(inside.changes()) > 0;
    return {as_constant(goes_on)};
  }

  void thread(const Mask& trees) {
    threaded_ = either(threaded_, trees);
    carries_ = joined(before(carries_, own_carries_), flagged(read_state(hooks_), threaded_));
  }

  std::optional<Outcome> own_among(const std::vector<Outcome>& outcomes) const {
    const UnwatchedReads no_captures;
    const auto found = std::ranges::find_if(outcomes, [&](const Outcome& outcome) {
      return outcome.interpreter == hooks_.interpreter && are_alike(outcome.given, operands_) &&
             outcome.threaded.size() == threaded_.size();
    });
    return found == outcomes.end() ? std::nullopt : std::optional(*found);
  }

  Body settled_body() {
    const Outcomes known;
    if (known.is_outermost()) return settle();
    std::vector<Outcome>& outcomes = (*known)[ir::loose_fingerprint(op_)];
    const std::optional<Outcome> earlier = own_among(outcomes);
    if (earlier) {
      thread(earlier->threaded);
      carries_ = joined_with(hooks_, lifted_like(hooks_, carries_, earlier->carries),
                             earlier->carries, is_state());
    }
    Body body = settle();
    if (!earlier) outcomes.push_back({hooks_.interpreter, operands_, carries_, threaded_});
    return body;
  }

  /// Traces the body, and joins the carries with what it gives, until that changes them no more.
  Body settle() {
    for (std::int64_t round = 0;; ++round) {
      Body body = trace_body(hooks_, std::bind_front(&Loop::step, this), inputs(), is_split());
      if (count_flags(body.changes) > 0) {
        thread(body.changes);
        continue;
      }
      // What the body makes of a constant that it cannot read says too little to be joined.
      Values wider = lifted_like(hooks_, carries_, before(body.outputs, std::ssize(carries_)));
      if (are_alike(wider, carries_))
        wider = joined_with(hooks_, carries_, body.outputs, is_state());
      if (!are_settled(wider, carries_, is_state())) {
        check_rounds(hooks_, round, carries_);
        carries_ = std::move(wider);
        continue;
      }
      body = joined_body(hooks_, body, inputs(), is_split(), carries_, is_state());
      if (are_settled(carries_, body.outputs, is_state())) return body;
      fail_to_settle(hooks_, "the carry and the body's result are", carries_, body.outputs,
                     is_state());
    }
  }

  Values results_of(const ClosedOp& loop, const Body& body) const {
    const Values outputs = with_leaves(body.outputs, loop(leaves_of(inputs())));
    write_state(hooks_, threaded_, part(outputs, own_carries_, count_flags(threaded_)));
    return joined(before(outputs, own_carries_), from(outputs, std::ssize(carries_)));
  }

  /// A test gives nothing but its answer, so one that changes state runs at the end of the body,
  /// and the answer is carried.
  Values with_test_in_body() const {
    const ir::Program &test = op_.programs()[0], &body = op_.programs()[1];
    const auto rotated = [&](std::span<const Array> operands) {
      const Arrays constants = before(operands, std::ssize(constants_));
      const auto with_answer = [&](const Arrays& carries) {
        return joined(eval(test, joined(constants, carries)), carries);
      };
      const auto last_answer = [](std::span<const Array> state) { return Arrays{state[0]}; };
      const auto next = [&](std::span<const Array> state) {
        return with_answer(eval(body, joined(constants, from(state, 1))));
      };
      const Arrays start = with_answer(from(operands, std::ssize(constants_)));
      const ClosedOp loop = closed_while({0, op_.as<ir::While>().max_steps},
                                         trace("while_loop", last_answer, types_of(start)),
                                         trace("while_loop", next, types_of(start)));
      return from(loop(start), 1);
    };
    return interpret(hooks_, rotated, operands_);
  }

  const Hooks& hooks_;
  const ir::Op& op_;
  const Values& operands_;
  Values constants_, carries_, rows_;
  /// The carries that are no state.
  std::int64_t own_carries_;
  /// For each tree of state, whether it is among the carries.
  Mask threaded_;
  bool test_changes_state_ = false;
};

/// Each value's flag, once for each of its leaves.
Dims for_each_leaf(const Dims& flags, std::span<const Unpacked> values) {
  Dims repeated;
  for (int i = 0; i < flags.size(); ++i) {
    repeated =
        ir::join(repeated, Dims::filled(static_cast<int>(values[i].leaves.size()), flags[i]));
  }
  return repeated;
}

}  // namespace

Values enter_cond(const Hooks& hooks, const ir::Op& op, const Values& operands) {
  const Array index = predicate(hooks, op, operands[0]);
  const Values inputs = from(operands, 1);
  std::vector<Body> branches;
  Mask trees(hooks.state->size());
  for (const ir::Program& program : op.programs()) {
    branches.push_back(trace_body(hooks, interpreted(hooks, program), inputs));
    trees = either(trees, branches.back().changes);
  }
  for (Body& branch : branches) branch = giving_state(hooks, branch, inputs, trees);
  lift_branches(hooks, branches, inputs);
  settle_branches(
      hooks, branches, inputs,
      joined(Mask(op.programs()[0].outputs().size(), false), Mask(count_flags(trees), true)));

  const auto traces = each(branches, [](const Body& branch) { return branch.traced; });
  branches[0].changes = trees;
  return take_outputs(hooks, branches[0], closed_cond(index, traces)(leaves_of(inputs)));
}

Values enter_loop(const Hooks& hooks, const ir::Op& op, const Values& operands) {
  Loop loop(hooks, op, operands);
  return op.is(ir::kScan) ? std::move(loop).scan() : std::move(loop).while_loop();
}

Values enter_pmap(const Hooks& hooks, const ir::Op& op, const Values& operands) {
  ir::Pmap params = op.as<ir::Pmap>();
  const Mask is_split = each(params.in_mapped, [](std::int64_t flag) { return flag != 0; });
  check_rows(hooks, op, flagged(operands, is_split), params.size);
  const Body body = [&] {
    const AxisScope scope(params);
    return trace_body(hooks, interpreted(hooks, op.programs()[0]), operands, is_split);
  }();
  if (count_flags(body.changes) > 0) {
    refuse(
        "{} changes what it carries inside a pmap, and each device would end with its own. Run it "
        "inside the pmap's function and return its state from there, as with psum, or use vmap",
        hooks.interpreter->name_in_errors());
  }
  params.in_mapped = for_each_leaf(params.in_mapped, operands);
  params.out_mapped = for_each_leaf(params.out_mapped, body.outputs);
  return take_outputs(hooks, body, closed_pmap(params, body.traced)(leaves_of(operands)));
}

Values enter_checkpoint(const Hooks& hooks, const ir::Op& op, const Values& operands) {
  const Body body = trace_body(hooks, interpreted(hooks, op.programs()[0]), operands);
  return take_outputs(hooks, body, closed_call(op, body.traced)(leaves_of(operands)));
}

}  // namespace weft::detail
