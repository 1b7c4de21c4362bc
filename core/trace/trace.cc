#include "weft/core/trace/trace.h"

#include <algorithm>

#include "weft/base/agenda.h"
#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/default_floats.h"
#include "weft/core/execute/eager.h"
#include "weft/core/trace/constant_value.h"
#include "weft/core/trace/level.h"
#include "weft/ir/limits.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/live_part.h"
#include "weft/ir/primitives.h"

namespace weft::detail {
namespace {

thread_local int open_traces = 0;

/// Turns every op into an equation, also those on constants: `zeros({1000, 1000})` should fuse into
/// its users, and not be stored with the program.
class Staging final : public InterpreterBase {
 public:
  explicit Staging(const char* name) : InterpreterBase(name, InterpreterKind::kTrace) {
    ++open_traces;
  }
  ~Staging() override { --open_traces; }

  Traced run(const FlatFunction& f, std::span<const ir::Type> types) && {
    const Activation activation(*this);
    const auto inputs =
        each(types, [&](const ir::Type& type) { return recorder_.add_input(type); });
    std::vector<ir::Var> outputs = variables(f(tracers(inputs)));
    return std::move(recorder_).finish(std::move(outputs));
  }

  Array add_input(const ir::Type& type) { return make_tracer(recorder_.add_input(type), type); }

  /// What has been recorded so far, with this tracer as its output.
  Traced up_to(const Array& tracer) const {
    return Recorder(recorder_).finish({carried_by<ir::Var>(tracer)});
  }

 private:
  bool intercepts(const ir::Op& /*op*/) override { return true; }
  const Array* known_value(const Array& /*tracer*/) override { return nullptr; }

  Arrays process(const ir::Op& op, std::span<const Array> operands) override {
    return tracers(recorder_.record(op, variables(operands)));
  }

  Arrays tracers(const std::vector<ir::Var>& vars) const {
    return each(vars, [&](ir::Var var) { return make_tracer(var, recorder_.type(var)); });
  }

  std::vector<ir::Var> variables(std::span<const Array> arrays) {
    return each(arrays, [&](const Array& array) {
      if (owns(array)) return carried_by<ir::Var>(array);
      check_usable(array);
      return recorder_.capture(array);
    });
  }

  Recorder recorder_;
};

}  // namespace

ir::Var Recorder::add_input(ir::Type type) {
  return inputs_.emplace_back(builder_.add_input(std::move(type)));
}

ir::Var Recorder::capture(const Array& array) {
  note_read(array);
  if (const ir::Scalar* value = literal_value(array)) {
    const auto [entry, is_new] = var_of_literal_.try_emplace(*value);
    if (is_new) entry->second = record(ir::kConstant({*value}), {}).front();
    return entry->second;
  }
  const auto [entry, is_new] = var_of_node_.try_emplace(Access::node(array).get());
  if (is_new) {
    // Eager differentiation records a small program on each call, and would spend its time growing.
    constexpr std::size_t kFirstCapacity = 8;
    captured_inputs_.reserve(kFirstCapacity);
    captured_.reserve(kFirstCapacity);
    entry->second = captured_inputs_.emplace_back(builder_.add_input(array.type()));
    captured_.push_back(with_weakness(as_chosen(array), false));
  }
  return entry->second;
}

std::vector<ir::Var> Recorder::record(const ir::Op& op, std::vector<ir::Var> operands) {
  return builder_.add(op, std::move(operands), current_site().location);
}

Traced Recorder::finish(std::vector<ir::Var> outputs) && {
  captured_inputs_.insert(captured_inputs_.end(), inputs_.begin(), inputs_.end());
  return {std::move(builder_).build(std::move(captured_inputs_), std::move(outputs)),
          std::move(captured_)};
}

Traced trace(const char* name, const FlatFunction& f, std::span<const ir::Type> types) {
  // A function that calls itself under `cond` would trace until the stack is full. Transformations
  // trace around a program as deep as any, so this bound is looser than that on programs.
  if (open_traces >= 2 * ir::kMaxNesting) {
    fail(
        "programs cannot be nested more than {} deep. Both branches of a cond are traced, so write "
        "recursion as a while_loop",
        ir::kMaxNesting);
  }
  return Staging(name).run(f, types);
}

Array add_input_beside(const Array& tracer, const ir::Type& type) {
  return static_cast<Staging&>(interpreter_of(tracer)).add_input(type);
}

bool can_run_alone(const ir::Op& op) {
  const auto has_free_axes = [](const ir::Program& nested) { return !nested.free_axes().empty(); };
  return !op.has_effects() && !op.has_user_ops() && op.family() != ir::Family::kCollective &&
         std::ranges::none_of(op.programs(), has_free_axes);
}

std::optional<Array> constant_value(const Array& array) {
  if (!is_tracer(array)) return array;
  const auto* staging = dynamic_cast<const Staging*>(&interpreter_of(array));
  if (!staging) return std::nullopt;
  const UnwatchedReads own_copies;
  const auto [recorded, captured] = staging->up_to(array);
  const ir::LivePart live(ir::without_effects(recorded), ir::LivePart::Nested::kPrune);
  Arrays inputs;
  for (const std::int64_t i : flagged_positions(live.used_inputs())) {
    const auto input = i < std::ssize(captured) ? constant_value(captured[i]) : std::nullopt;
    if (!input) return std::nullopt;
    inputs.push_back(*input);
  }
  const ir::Program program = live.build(live.used_inputs());
  if (!std::ranges::all_of(program.equations(), can_run_alone, &ir::Equation::op)) return {};
  return Level().run([&] { return eval(program, inputs); }).front();
}

Arrays in_one_program(std::int64_t size, const std::function<Arrays()>& f) {
  // Deferred ops are compiled together anyway, and their numbers do not become constants.
  if (may_defer() || !is_eager() || size <= kMaxEvaluatedWork) return f();
  const Traced traced =
      trace(current_site().operation, [&](std::span<const Array>) { return f(); }, {});
  return bind_all(ir::Op(ir::kCall).with_programs({traced.program}), traced.captured);
}

bool is_tracing() { return open_traces > 0; }

}  // namespace weft::detail
