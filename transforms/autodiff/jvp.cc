// Forward mode: each array travels with its tangent.

#include <typeinfo>
#include <utility>

#include "weft/base/fail.h"
#include "weft/transforms/interpreter.h"
#include "weft/transforms/rules/tables.h"
#include "weft/transforms/rules/user.h"

namespace weft::detail {
namespace {

class JvpInterpreter final : public Interpreter<Dual> {
 public:
  JvpInterpreter() : Interpreter("differentiation", InterpreterKind::kBuiltIn) {}

 private:
  Dual lift(const Array& constant) override { return {constant, {}}; }
  ir::Type type_of(const Dual& dual) override { return dual.primal.type(current_site().location); }

  const Array* lower(const Dual& dual) override {
    return is_absent(dual.tangent) || !is_inexact(dual.primal.dtype()) ? &dual.primal : nullptr;
  }

  const Array* peek(const Dual& dual) override { return &dual.primal; }

  std::vector<Dual> apply(const ir::Op& op, std::span<const Dual> operands) override {
    if (is_user_defined(op)) return jvp_user(op, operands);
    const JvpRule* rule = rules().jvp.find(op.primitive());
    if (!rule) fail("`{}` has no derivative: give the function one with custom_jvp", op.name());
    std::vector<Dual> results = (*rule)(op, operands);
    for (const Dual& result : results) {
      invariant(is_absent(result.tangent) || result.tangent.type() == result.primal.type(),
                "a tangent has its primal's type");
    }
    return results;
  }
};

}  // namespace

std::vector<Dual> jvp_flat(const FlatFunction& f, std::vector<Dual> inputs) {
  for (Dual& input : inputs) {
    input.primal = with_weakness(std::move(input.primal), false);
    input.tangent = with_weakness(std::move(input.tangent), false);
  }
  return JvpInterpreter().run_flat(f, std::move(inputs));
}

bool is_jvp_tracer(const Array& array) {
  if (!is_tracer(array)) return false;
  const InterpreterBase& interpreter = interpreter_of(array);
  return typeid(interpreter) == typeid(JvpInterpreter);
}

bool is_traced_only_by_jvp(const Array& array) {
  return !is_tracer(array) ||
         (is_jvp_tracer(array) && is_traced_only_by_jvp(*interpreter_of(array).known_value(array)));
}

}  // namespace weft::detail
