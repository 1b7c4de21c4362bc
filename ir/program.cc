#include "weft/ir/program.h"

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"
#include "weft/ir/limits.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"

namespace weft::ir {
namespace {

std::vector<Type> types_at(const std::vector<Type>& types, std::span<const Var> vars) {
  std::vector<Type> result;
  result.reserve(vars.size());
  for (const Var var : vars) {
    if (var < 0 || var >= std::ssize(types)) detail::fail("the program has no variable {}", var);
    result.push_back(types[var]);
  }
  return result;
}

void collect_free_axes(const Op& op, std::vector<std::string>& axes) {
  const auto add = [&](const std::string& name) {
    if (op.is(kPmap) && op.as<Pmap>().axis_name == name) return;
    if (std::ranges::find(axes, name) == axes.end()) axes.push_back(name);
  };
  if (op.family() == Family::kCollective) std::ranges::for_each(op.as<Collective>().axes, add);
  for (const Program& nested : op.programs()) std::ranges::for_each(nested.free_axes(), add);
}

}  // namespace

struct Program::Body {
  std::vector<Type> types;
  std::vector<Var> inputs, outputs;
  std::vector<Equation> equations;
  bool has_effects = false, has_user_ops = false;
  /// The levels of programs in here.
  int nesting = 0;
  std::vector<std::string> free_axes;
};

Program::Program(std::shared_ptr<const Body> body) : body_(std::move(body)) {}

std::span<const Var> Program::inputs() const { return body_->inputs; }
std::span<const Var> Program::outputs() const { return body_->outputs; }
std::span<const Equation> Program::equations() const { return body_->equations; }
int Program::var_count() const { return static_cast<int>(body_->types.size()); }
const Type& Program::type(Var var) const { return body_->types[var]; }
bool Program::has_effects() const { return body_->has_effects; }
bool Program::has_user_ops() const { return body_->has_user_ops; }
std::span<const std::string> Program::free_axes() const { return body_->free_axes; }

std::vector<Type> Program::types(std::span<const Var> vars) const {
  return types_at(body_->types, vars);
}

Var ProgramBuilder::add_input(Type type) {
  expect_valid_shape(type.shape);
  inputs_.push_back(static_cast<Var>(types_.size()));
  types_.push_back(std::move(type));
  return inputs_.back();
}

std::vector<Var> ProgramBuilder::add(Op op, std::vector<Var> inputs, Location location) {
  const detail::CallSite site(op.primitive().name(), location);
  // Eager differentiation builds a small program on each call, and would spend its time growing it.
  constexpr std::size_t kFirstCapacity = 8;
  if (equations_.empty()) {
    equations_.reserve(kFirstCapacity);
    types_.reserve(types_.size() + kFirstCapacity);
  }
  std::vector<Var> outputs;
  for (Type& result : op.result_types(types_at(types_, inputs))) {
    outputs.push_back(static_cast<Var>(types_.size()));
    types_.push_back(std::move(result));
  }
  equations_.push_back({std::move(op), std::move(inputs), outputs, location});
  return outputs;
}

std::vector<Var> ProgramBuilder::add_all(const Program& program, std::span<const Var> inputs) {
  expect_same_types("the arguments", types_at(types_, inputs), program.input_types());
  std::vector<Var> renamed(program.var_count(), -1);
  for (std::size_t i = 0; i < inputs.size(); ++i) renamed[program.inputs()[i]] = inputs[i];
  for (Equation equation : program.equations()) {
    for (Var& input : equation.inputs) input = renamed[input];
    for (Var& output : equation.outputs) {
      types_.push_back(program.type(output));
      renamed[output] = static_cast<Var>(types_.size()) - 1;
      output = renamed[output];
    }
    equations_.push_back(std::move(equation));
  }
  std::vector<Var> outputs;
  outputs.reserve(program.outputs().size());
  for (const Var output : program.outputs()) outputs.push_back(renamed[output]);
  return outputs;
}

Program ProgramBuilder::build(std::vector<Var> outputs) && {
  return std::move(*this).build(std::move(inputs_), std::move(outputs));
}

Program ProgramBuilder::build(std::vector<Var> inputs, std::vector<Var> outputs) && {
  auto body = std::make_shared<Program::Body>();
  body->types = std::move(types_);
  body->inputs = std::move(inputs);
  body->outputs = std::move(outputs);
  body->equations = std::move(equations_);
  for (const Equation& equation : body->equations) {
    body->has_effects = body->has_effects || equation.op.has_effects();
    body->has_user_ops = body->has_user_ops || equation.op.has_user_ops();
    collect_free_axes(equation.op, body->free_axes);
    for (const Program& nested : equation.op.programs()) {
      body->nesting = std::max(body->nesting, nested.body_->nesting + 1);
    }
  }
  if (body->nesting > kMaxNesting) {
    detail::fail("programs cannot be nested more than {} deep", kMaxNesting);
  }
  return Program(std::move(body));
}

}  // namespace weft::ir
