#include "weft/transforms/control.h"

#include <algorithm>
#include <limits>
#include <string>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/core/switches.h"
#include "weft/transforms/staging/branches.h"
#include "weft/transforms/staging/closed_op.h"
#include "weft/transforms/staging/loop_state.h"

namespace weft::detail {
namespace {

void check_not_empty(std::span<const Array> arrays) {
  if (std::ranges::any_of(arrays, is_absent)) throw_empty_array(current_site().location);
}

Arrays run(const Traced& traced, std::span<const Array> inputs) {
  return eval(traced.program, joined(traced.captured, inputs));
}

void check_answer(const Array& answer) {
  if (const ir::Type& type = answer.type(); type != ir::Type{bool_, {}}) {
    fail("the test must give one bool, not {}: reduce it with any or all, or compare it", type);
  }
}

/// The traces of a `while_loop`, which agree on what is carried.
std::pair<Traced, Traced> trace_test_and_body(const FlatFunction& test, const FlatFunction& body,
                                              LoopState& state) {
  const auto checked_test = [&](std::span<const Array> carry) {
    Arrays answer = test(carry);
    check_answer(answer[0]);
    return answer;
  };
  while (true) {
    Traced traced_body = state.trace_body(body);
    Traced traced_test = state.trace(checked_test);
    if (!state.lacks_twins()) return {std::move(traced_test), std::move(traced_body)};
  }
}

void check_max_steps(std::int64_t max_steps) {
  if (max_steps < 0) fail("max_steps is {}, and must not be negative", max_steps);
}

std::string not_done_after(std::int64_t max_steps) {
  return "the loop is not done after max_steps = " + std::to_string(max_steps) + " steps: raise it";
}

/// A loop that also carries a count and the test's last answer. So the test runs no more often than
/// it would without the bound, and the op's own test has no effects.
Arrays bounded_while(const Traced& test, const Traced& body, const Arrays& init,
                     std::int64_t max_steps) {
  check_max_steps(max_steps);
  const auto may_go_on = [&](std::span<const Array> state) {
    return Arrays{state[1] && state[0] < max_steps};
  };
  const auto step = [&](std::span<const Array> state) {
    const Arrays next = run(body, state.subspan(2));
    return joined(Arrays{state[0] + 1}, run(test, next), next);
  };
  const Arrays start = joined(Arrays{scalar_of(0, i64)}, run(test, init), init);
  const std::vector<ir::Type> types = types_of(start);
  const Arrays last = closed_while({0, max_steps}, trace("while_loop", may_go_on, types),
                                   trace("while_loop", step, types))(start);
  bind_all(ir::kCheck({not_done_after(max_steps)}), Arrays{!last[1]});
  return from(last, 2);
}

std::int64_t scan_length(const Arrays& xs, const ScanOptions& options) {
  std::optional<std::int64_t> length = options.length;
  if (length && *length < 0) fail("length is {}, and must not be negative", *length);
  for (const Array& x : xs) {
    if (x.ndim() == 0) fail("cannot scan over {}, which has no leading axis", x.type());
    const std::int64_t rows = x.shape()[0];
    if (options.length && rows != *length) {
      fail("length is {}, but {} has {} rows", *length, x.type(), rows);
    }
    if (length && rows != *length) {
      fail("the leading axes of {} and {} differ: {} != {}", xs[0].type(), x.type(), *length, rows);
    }
    length = rows;
  }
  if (!length) fail("there is no array to scan over: give {{.length = n}}");
  return *length;
}

void check_integer_scalar(const char* what, const Array& array) {
  if (array.ndim() != 0 || !is_integer(array.dtype())) {
    fail("{} must be one integer, not {}", what, array.type());
  }
}

/// The dtype of a loop's index. Bare bounds give i32 if it holds them, whatever their C++ types
/// are.
DType counter_dtype(const Operand& low, const Operand& high) {
  if (!is_bare_number(low) || !is_bare_number(high)) {
    const DType common = Promotion(low, high).dtype();
    return is_integer(common) ? common : i64;
  }
  const auto is_small = [](const Operand& bound) {
    return std::abs(bound.item<double>()) <= std::numeric_limits<std::int32_t>::max();
  };
  return is_small(low) && is_small(high) ? i32 : i64;
}

// With WEFT_DISABLE_JIT, loops are those of C++, so that a debugger sees values in their bodies.

/// Tells whether the loop is done. It stops early if rows of a `vmap` may differ in the answer.
bool untraced_while(const FlatFunction& test, const FlatFunction& body, Arrays& carry,
                    std::optional<std::int64_t> max_steps) {
  check_not_empty(carry);
  if (max_steps) check_max_steps(*max_steps);
  for (std::int64_t steps = 0;; ++steps) {
    const Array answer = test(carry)[0];
    check_answer(answer);
    if (is_tracer(answer)) return false;
    if (!answer.item<bool>()) return true;
    if (steps == max_steps) fail("{}", not_done_after(steps));
    take_next_carry(carry, body(carry));
  }
}

Arrays untraced_scan(const FlatFunction& body, Arrays carry, const Arrays& xs, std::int64_t length,
                     bool reverse) {
  check_not_empty(carry);
  std::vector<Arrays> ys;
  for (std::int64_t step = 0; step < length; ++step) {
    const std::int64_t row = reverse ? length - 1 - step : step;
    const Arrays returned = body(joined(carry, each(xs, [&](const Array& x) { return x[row]; })));
    take_next_carry(carry, returned);
    ys.resize(returned.size() - carry.size());
    for (std::size_t i = 0; i < ys.size(); ++i) ys[i].push_back(returned[carry.size() + i]);
  }
  for (Arrays& rows : ys) {
    if (reverse) std::ranges::reverse(rows);
    carry.push_back(stack(rows));
  }
  return carry;
}

}  // namespace

void throw_structure_changes(const char* what, const std::vector<std::string>& first,
                             const std::vector<std::string>& second) {
  if (first == second) {
    fail("{} differ in a member that is not an array: make it an Array if it is to change", what);
  }
  const auto listed = [](const std::vector<std::string>& paths) {
    std::string text;
    for (const std::string& path : paths) text += (text.empty() ? "" : ", ") + path;
    return text;
  };
  fail("{} differ in structure: one has the {} leaves ({}), and the other the {} leaves ({})", what,
       first.size(), listed(first), second.size(), listed(second));
}

Array index_of_truth(const Array& predicate) {
  if (predicate.ndim() != 0) {
    fail("the predicate must be a scalar, not {}: use where to choose element by element",
         predicate.type());
  }
  return strict::convert(strict::convert(predicate, bool_), i32);
}

Array index_of_case(const Array& index, std::size_t count) {
  check_integer_scalar("the index", index);
  if (itemsize(index.dtype()) < 4 || index.dtype() == i32) return strict::convert(index, i32);
  // A wide index is clamped first, because converting it would wrap.
  return strict::convert(clip(with_weakness(index, false), 0, count - 1), i32);
}

Arrays cond_flat(const Array& index, std::span<const FlatFunction> branches,
                 std::span<const Array> operands) {
  check_not_empty(operands);
  if (should_skip_tracing() && !is_tracer(index)) {
    return branches[std::clamp(index.item<int>(), 0, static_cast<int>(branches.size()) - 1)](
        operands);
  }
  return traced_cond(index, branches, operands);
}

Arrays while_flat(const FlatFunction& test, const FlatFunction& body, Arrays init,
                  const LoopOptions& options) {
  if (should_skip_tracing() && untraced_while(test, body, init, options.max_steps)) return init;
  check_not_empty(init);
  LoopState state(std::move(init));
  const auto [traced_test, traced_body] = trace_test_and_body(test, body, state);
  const Arrays start = state.carry_operands();
  if (options.max_steps && *options.max_steps != unlimited) {
    return state.results_from(bounded_while(traced_test, traced_body, start, *options.max_steps));
  }
  return state.results_from(
      closed_while({0, options.max_steps.value_or(-1)}, traced_test, traced_body)(start));
}

Arrays fori_flat(const Operand& low, const Operand& high, const FlatFunction& body,
                 const Arrays& init, const LoopOptions& options) {
  check_integer_scalar("the lower bound", low);
  check_integer_scalar("the upper bound", high);
  const DType dtype = counter_dtype(low, high);
  // The index goes last, so that errors count the carry's leaves as the user does.
  const auto step = [&](std::span<const Array> state) {
    const Array index = with_weakness(state.back(), low.is_weak() && high.is_weak());
    const Arrays next = body(joined(Arrays{index}, state.first(state.size() - 1)));
    return joined(next, Arrays{state.back() + 1});
  };
  const Arrays start = joined(init, Arrays{promote_to(low, dtype)});

  // A scan can be differentiated, but is compiled for its length. Arrays tend to change, so where
  // nothing can be differentiating they get a loop that serves all bounds.
  const bool are_numbers = literal_value(low) && literal_value(high);
  if (!are_numbers && (is_eager() || is_tracer(low) || is_tracer(high))) {
    const Array end = promote_to(high, dtype);
    const auto test = [&](std::span<const Array> state) { return Arrays{state.back() < end}; };
    return before(while_flat(test, step, start, options), std::ssize(init));
  }
  const std::int64_t length =
      std::max<std::int64_t>(high.item<std::int64_t>() - low.item<std::int64_t>(), 0);
  if (options.max_steps && length > *options.max_steps) {
    fail("the loop takes {} steps, but max_steps = {}: raise it", length, *options.max_steps);
  }
  return before(scan_flat(step, start, {}, {.length = length}), std::ssize(init));
}

Arrays scan_flat(const FlatFunction& body, Arrays init, const Arrays& xs,
                 const ScanOptions& options) {
  check_not_empty(xs);
  const std::int64_t length = scan_length(xs, options);
  // Without a step, only a trace can tell the types of the results.
  if (should_skip_tracing() && length > 0) {
    return untraced_scan(body, std::move(init), xs, length, options.reverse);
  }
  check_not_empty(init);
  LoopState state(std::move(init), xs);
  Traced traced = state.trace_body(body);
  const Arrays start = state.carry_operands();
  const ir::Scan params{0, std::ssize(start), length, options.reverse};
  Arrays results = state.results_from(
      closed_scan(params, std::move(traced))(joined(start, state.row_operands())));
  state.attach_recipes(results,
                       [options](const FlatFunction& wide, Arrays carry, const Arrays& rows) {
                         return scan_flat(wide, std::move(carry), rows, options);
                       });
  return results;
}

}  // namespace weft::detail
