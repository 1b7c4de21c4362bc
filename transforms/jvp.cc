// Forward mode: each array travels with its tangent.

#include <utility>

#include "weft/ir/fail.h"
#include "weft/transforms/rules.h"

namespace weft::detail {
namespace {

class JvpInterpreter final : public Interpreter<Dual> {
  Dual lift(const Array& constant) override { return {constant, {}}; }

  const Array* lower(const Dual& dual) override {
    return is_absent(dual.tangent) || !is_float(dual.primal.dtype()) ? &dual.primal : nullptr;
  }

  const Array* peek(const Dual& dual) override { return &dual.primal; }

  std::vector<Dual> apply(const ir::Op& op, std::span<const Dual> operands) override {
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
  std::vector<ir::Type> types;
  types.reserve(inputs.size());
  for (Dual& input : inputs) {
    types.push_back(input.primal.type(current_site().location));
    input.primal = with_weakness(std::move(input.primal), false);
    input.tangent = with_weakness(std::move(input.tangent), false);
  }
  return JvpInterpreter().run_flat("differentiation", f, std::move(inputs), std::move(types));
}

}  // namespace weft::detail
