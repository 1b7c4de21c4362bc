#include "weft/core/interpreter.h"

#include <algorithm>
#include <atomic>

#include "weft/core/eager.h"
#include "weft/core/storage.h"
#include "weft/core/variables.h"
#include "weft/ir/fail.h"
#include "weft/ir/primitives.h"

namespace weft {
namespace detail {

struct Run {
  InterpreterBase* interpreter;
  const Run* below;
  const char* name;
  /// Atomic, because a tracer that has leaked to another thread reads it.
  std::atomic<bool> has_ended = false;
};

namespace {

thread_local const Run* top_of_stack = nullptr;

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

bool is_concerned(const Run& run, const ir::Op& op, std::span<const Array> operands) {
  const auto is_own = [&](const Array& operand) { return run.interpreter->owns(operand); };
  return std::ranges::any_of(operands, is_own) || run.interpreter->intercepts(op);
}

/// Names a tracer in an error.
std::string describe(const Tracer& tracer) {
  std::string text = "this " + format_as(tracer.type);
  if (tracer.location.line() != 0) {
    text += std::string(" from ") + tracer.location.file_name() + ":" +
            std::to_string(tracer.location.line());
  }
  return text;
}

}  // namespace

Arrays bind_all(const ir::Op& op, std::span<const Array> operands) {
  const Run* run = top_of_stack;
  while (run && !is_concerned(*run, op, operands)) run = run->below;
  const StackCut cut(run ? run->below : nullptr);
  return run ? run->interpreter->process(op, operands) : compute(op, operands);
}

Array bind_one(const ir::Op& op, std::span<const Array> operands) {
  return std::move(bind_all(op, operands).front());
}

bool is_eager() { return top_of_stack == nullptr; }

bool is_tracer(const Array& array) {
  return !is_absent(array) && Access::node(array)->kind == Node::Kind::kTracer;
}

std::vector<ir::Type> types_of(std::span<const Array> arrays) {
  std::vector<ir::Type> types;
  types.reserve(arrays.size());
  for (const Array& array : arrays) types.push_back(array.type());
  return types;
}

bool InterpreterBase::owns(const Array& array) const {
  return is_tracer(array) && as_tracer(array).run == run_;
}

InterpreterBase::Activation::Activation(InterpreterBase& interpreter, const char* name)
    : run_(std::make_shared<Run>(&interpreter, top_of_stack, name)) {
  interpreter.run_ = run_;
  top_of_stack = run_.get();
}

InterpreterBase::Activation::~Activation() {
  run_->has_ended = true;
  top_of_stack = run_->below;
}

Tracer InterpreterBase::tracer_of(ir::Type type) const {
  return {{Node::Kind::kTracer, std::move(type)}, run_, current_site().location};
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
        describe(tracer), tracer.run->name);
  }
  fail(
      "{} leaked: it is being traced by {}, and is used on another thread or outside the traced "
      "function. Pass it as an argument or return it",
      describe(tracer), tracer.run->name);
}

Array known_array(const Array& array) {
  if (is_absent(array)) throw_unusable(array);
  if (!is_tracer(array)) return array;
  const Tracer& tracer = as_tracer(array);
  if (!is_on_stack(tracer.run.get())) throw_unusable(array);
  if (const Array* known = tracer.run->interpreter->known_value(tracer)) return known_array(*known);
  fail(
      "{} is traced by {}, so C++ cannot read it or branch on it. Use cond, while_loop or where "
      "for control flow, and debug_print to see it",
      describe(tracer), tracer.run->name);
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

}  // namespace
}  // namespace detail

std::vector<Array> eval(const ir::Program& program, std::span<const Array> inputs,
                        Location location) {
  const detail::CallSite site("eval", location);
  detail::check_inputs(program, inputs);

  std::vector<int> uses(program.var_count());
  for (const ir::Equation& equation : program.equations()) {
    for (const ir::Var input : equation.inputs) ++uses[input];
  }
  for (const ir::Var output : program.outputs()) ++uses[output];

  detail::Variables variables(std::move(uses));
  variables.assign(program.inputs(), {inputs.begin(), inputs.end()});
  for (const ir::Equation& equation : program.equations()) {
    const detail::SiteScope equation_site(equation.site());
    const ir::Op& op = equation.op;
    // A constant stays a literal, which each trace that meets it records for itself.
    variables.assign(equation.outputs,
                     op.is(ir::kConstant)
                         ? detail::Arrays{detail::literal(op.as<ir::Constant>().value)}
                         : detail::bind_all(op, variables.take(equation.inputs)));
  }
  return variables.take(program.outputs());
}

}  // namespace weft
