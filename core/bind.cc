#include "weft/core/bind.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>
#include <string_view>
#include <typeinfo>

#include <cxxabi.h>
#include <llvm/ADT/SmallVector.h>

#include "weft/base/fail.h"
#include "weft/base/large_stack.h"
#include "weft/base/lists.h"
#include "weft/core/default_floats.h"
#include "weft/core/execute/eager.h"
#include "weft/core/storage.h"
#include "weft/core/trace/intercepts.h"
#include "weft/core/trace/level.h"
#include "weft/core/trace/variables.h"
#include "weft/ir/primitives.h"
#include "weft/ir/wrappers.h"

namespace weft {
namespace detail {

struct Run : std::enable_shared_from_this<Run> {
  Run(InterpreterBase& runner, const Run* outer, const char* runner_name)
      : interpreter(&runner),
        below(outer),
        height(outer ? outer->height + 1 : 1),
        name(runner_name),
        type(&typeid(runner)) {}

  InterpreterBase* interpreter;
  const Run* below;
  int height;
  /// These two name the interpreter, which a leaked tracer outlives.
  const char* name;
  const std::type_info* type;
  /// Atomic, because a tracer that has leaked to another thread reads it.
  std::atomic<bool> has_ended = false;
};

namespace {

// Every operation touches this, and the default model would call the dynamic linker.
[[gnu::tls_model("initial-exec")]] constinit thread_local const Run* top_of_stack = nullptr;

/// Hides the interpreters above `top` for a scope.
class StackCut {
 public:
  explicit StackCut(const Run* top) : outer_(std::exchange(top_of_stack, top)) {}
  StackCut(const StackCut&) = delete;
  StackCut& operator=(const StackCut&) = delete;
  ~StackCut() { top_of_stack = outer_; }

 private:
  const Run* outer_;
};

const Tracer& as_tracer(const Array& array) {
  return static_cast<const Tracer&>(*Access::node(array));
}

bool is_on_stack(const Run* wanted) {
  const Run* run = top_of_stack;
  while (run && run != wanted) run = run->below;
  return run != nullptr;
}

bool is_general(const Run& run) {
  return run.interpreter->interpreter_kind() == InterpreterKind::kGeneral;
}

bool is_concerned(const Run& run, const ir::Op& op, std::span<const Array> operands) {
  const auto is_own = [&](const Array& operand) { return run.interpreter->owns(operand); };
  return std::ranges::any_of(operands, is_own) || run.interpreter->intercepts(op) ||
         (is_general(run) && intercepts_inside(*run.interpreter, op));
}

/// The name that an interpreter was given, or else that of its class.
std::string name_of(const char* name, const std::type_info& type) {
  if (name != nullptr) return name;
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  const std::string_view text = demangled ? demangled.get() : type.name();
  const std::string_view unqualified = text.substr(0, text.find('<'));
  return std::string(unqualified.substr(unqualified.rfind(':') + 1));
}

std::string name_of(const Run& run) { return name_of(run.name, *run.type); }

/// Names a tracer in an error.
std::string describe(const Tracer& tracer) {
  std::string text = "this " + format_as(tracer.type);
  if (tracer.location.line() != 0) {
    text += std::string(" from ") + tracer.location.file_name() + ":" +
            std::to_string(tracer.location.line());
  }
  return text;
}

Arrays dispatch(const ir::Op& op, std::span<const Array> operands) {
  const Run* run = top_of_stack;
  while (run && !is_concerned(*run, op, operands)) run = run->below;
  const StackCut cut(run ? run->below : nullptr);
  // A general interpreter computes with the constants, which keep their f64 values that way.
  Arrays chosen;
  if (std::ranges::any_of(operands, is_default) && !(run && is_general(*run))) {
    operands = chosen = each(operands, as_chosen);
  }
  try {
    return run ? run->interpreter->process(op, operands) : compute(op, operands);
  } catch (const std::bad_alloc&) {
    throw_out_of_memory();
  }
}

/// What becomes of a user's op depends on who intercepts it (core/trace/intercepts.h).
Arrays dispatch_with_user_ops(const ir::Op& op, std::span<const Array> operands) {
  const std::optional<ir::Op> marked = with_awaited_ops_marked(op);
  const bool is_transformed =
      top_of_stack && top_of_stack->interpreter->interpreter_kind() != InterpreterKind::kTrace;
  if (marked || is_transformed) ++choices_by_interception();
  return dispatch(marked.value_or(op), operands);
}

}  // namespace

Arrays bind_all(const ir::Op& op, std::span<const Array> operands) {
  if (op.is(ir::kCaptured)) {
    return {*static_cast<const Array*>(op.as<ir::Captured>().array.code.get())};
  }
  Arrays results =
      op.has_user_ops() ? dispatch_with_user_ops(op, operands) : dispatch(op, operands);
  if (std::ranges::any_of(operands, is_default)) follow_op(op, operands, results);
  return results;
}

Array bind_one(const ir::Op& op, std::span<const Array> operands) {
  return std::move(bind_all(op, operands).front());
}

bool is_eager() { return top_of_stack == nullptr; }

std::vector<InterpreterBase*> general_interpreters() {
  std::vector<InterpreterBase*> interpreters;
  for (const Run* run = top_of_stack; run; run = run->below) {
    if (is_general(*run)) interpreters.push_back(run->interpreter);
  }
  return interpreters;
}

Level Level::of(const Node& node) {
  return node.kind == Node::Kind::kTracer ? Level(static_cast<const Tracer&>(node).run) : Level();
}

Level Level::top() { return top_of_stack ? Level(top_of_stack->shared_from_this()) : Level(); }

int Level::height() const { return run_ ? run_->height : 0; }

bool Level::is_live() const { return !run_ || is_on_stack(run_.get()); }

Arrays Level::run(const std::function<Arrays()>& f) const {
  const StackCut cut(run_.get());
  return f();
}

bool is_tracer(const Array& array) {
  return !is_absent(array) && Access::node(array)->kind == Node::Kind::kTracer;
}

std::vector<ir::Type> types_of(std::span<const Array> arrays) {
  std::vector<ir::Type> types;
  types.reserve(arrays.size());
  for (const Array& array : arrays) types.push_back(array.type());
  return types;
}

std::vector<ir::Type> result_types_of(const ir::Op& op, std::span<const Array> operands) {
  llvm::SmallVector<ir::Type, kFewOperands> types;
  for (const Array& operand : operands) types.push_back(operand.type());
  return op.result_types(types);
}

bool InterpreterBase::owns(const Array& array) const {
  return is_tracer(array) && as_tracer(array).run == run_;
}

std::string InterpreterBase::name_in_errors() const { return name_of(name_, typeid(*this)); }

Activation::Activation(InterpreterBase& interpreter) {
  if (interpreter.run_ && is_on_stack(interpreter.run_.get())) {
    fail("this {} is running already: make a second one to nest them",
         interpreter.name_in_errors());
  }
  run_ = std::make_shared<Run>(interpreter, top_of_stack, interpreter.name_);
  outer_ = std::exchange(interpreter.run_, run_);
  if (!outer_ && is_general(*run_)) interpreter.lifetime_ = std::make_shared<bool>();
  top_of_stack = run_.get();
}

Activation::~Activation() {
  run_->has_ended = true;
  if (!outer_) run_->interpreter->lifetime_.reset();
  run_->interpreter->run_ = std::move(outer_);
  top_of_stack = run_->below;
}

Tracer InterpreterBase::tracer_of(ir::Type type) const {
  if (!run_) fail("{} is not running: call wrap from the function given to run", name_in_errors());
  return {{Node::Kind::kTracer, std::move(type)}, run_, current_site().location};
}

InterpreterBase& interpreter_of(const Array& tracer) {
  const Run* run = as_tracer(tracer).run.get();
  if (!is_on_stack(run)) throw_unusable(tracer);
  return *run->interpreter;
}

void InterpreterBase::check_usable(const Array& array) {
  if (is_absent(array) || (is_tracer(array) && !is_on_stack(as_tracer(array).run.get()))) {
    throw_unusable(array);
  }
}

void throw_unusable(const Array& array) {
  if (is_absent(array)) throw_empty_array(current_site().location);
  const Tracer& tracer = as_tracer(array);
  if (tracer.run->has_ended) {
    fail(
        "{} leaked: it was traced by {}, which has ended. Return it from the function instead of "
        "storing it outside",
        describe(tracer), name_of(*tracer.run));
  }
  fail(
      "{} leaked: it is being traced by {}, and is used on another thread or outside the traced "
      "function. Pass it as an argument or return it",
      describe(tracer), name_of(*tracer.run));
}

Array known_array(const Array& array) {
  if (is_absent(array)) throw_unusable(array);
  if (!is_tracer(array)) return array;
  note_read(array);
  const UnwatchedReads interpreters_own;
  const Tracer& tracer = as_tracer(array);
  if (const Array* known = interpreter_of(array).known_value(array)) return known_array(*known);
  fail(
      "{} is traced by {}, so C++ cannot read it or branch on it. Use cond, while_loop or where "
      "for control flow, and debug_print to see it",
      describe(tracer), name_of(*tracer.run));
}

namespace {

void check_inputs(const ir::Program& program, std::span<const Array> inputs) {
  if (inputs.size() != program.inputs().size()) {
    fail("the program takes {} arrays, but {} were given", program.inputs().size(), inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (const ir::Type& expected = program.type(program.inputs()[i]);
        inputs[i].type() != expected) {
      fail("input {} must be {}, not {}", i, format_as(expected), format_as(inputs[i].type()));
    }
  }
}

/// For each variable, its position among the inputs, or -1.
std::vector<int> input_positions(const ir::Program& program) {
  std::vector<int> positions(program.var_count(), -1);
  for (int i = 0; i < std::ssize(program.inputs()); ++i) positions[program.inputs()[i]] = i;
  return positions;
}

/// The results of one equation of a program that runs on these inputs.
Arrays results_of(const ir::Equation& equation, const Arrays& operands,
                  std::span<const Array> inputs, std::span<const int> positions) {
  const ir::Op& op = equation.op;
  // A constant stays a literal, which each trace that meets it records for itself.
  if (op.is(ir::kConstant)) return {literal(op.as<ir::Constant>().value)};
  if (op.is(ir::kConvert) && is_double(op.as<ir::Convert>().dtype)) {
    if (const int i = positions[equation.inputs[0]];
        i >= 0 && inputs[i].dtype() == single_of(op.as<ir::Convert>().dtype)) {
      return {is_default(inputs[i]) ? widen(inputs[i]) : widen_on_request(inputs[i])};
    }
  }
  return bind_all(op, operands);
}

}  // namespace
}  // namespace detail

std::vector<Array> eval(const ir::Program& program, std::span<const Array> inputs,
                        Location location) {
  if (!detail::has_large_stack()) {
    return detail::on_large_stack([&] { return eval(program, inputs, location); });
  }
  const detail::CallSite site("eval", location);
  detail::check_inputs(program, inputs);

  std::vector<int> uses(program.var_count());
  for (const ir::Equation& equation : program.equations()) {
    for (const ir::Var input : equation.inputs) ++uses[input];
  }
  for (const ir::Var output : program.outputs()) ++uses[output];

  const std::vector<int> positions = detail::input_positions(program);
  detail::Variables variables(std::move(uses));
  variables.assign(program.inputs(), {inputs.begin(), inputs.end()});
  for (const ir::Equation& equation : program.equations()) {
    const detail::SiteScope equation_site(detail::site_of(equation));
    variables.assign(equation.outputs, detail::results_of(equation, variables.take(equation.inputs),
                                                          inputs, positions));
  }
  return variables.take(program.outputs());
}

}  // namespace weft
