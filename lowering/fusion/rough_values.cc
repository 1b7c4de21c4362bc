#include "weft/lowering/fusion/rough_values.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <ranges>

#include "weft/ir/primitives.h"

namespace weft::lowering {
namespace {

/// The worst that happens to a value before it is rounded to a half.
enum class Fate : std::uint8_t {
  /// Its relative error stays as it is.
  kScaled,
  /// Terms may cancel, so it must be about as good as any function in f32.
  kSummed,
  kSeenInFull,
};

bool is_among(const ir::Op& op, std::initializer_list<const ir::Primitive*> primitives) {
  return std::ranges::count(primitives, &op.primitive()) > 0;
}

Fate fate_of_operands(const ir::Op& op, Fate of_result) {
  if (op.family() == ir::Family::kShape ||
      is_among(op, {&ir::kConvert, &ir::kMul, &ir::kDiv, &ir::kNeg, &ir::kSelect})) {
    return of_result;
  }
  const bool sums = is_among(op, {&ir::kAdd, &ir::kSub, &ir::kReduceSum});
  return sums ? std::max(of_result, Fate::kSummed) : Fate::kSeenInFull;
}

/// By variable.
std::vector<Fate> find_fates(const ir::Program& program) {
  std::vector<Fate> fates(program.var_count());
  for (ir::Var var = 0; var < program.var_count(); ++var) {
    const DType dtype = program.type(var).dtype;
    if (!is_float(dtype) || dtype == f64) fates[var] = Fate::kSeenInFull;
  }
  const auto suffer = [&](ir::Var var, Fate fate) {
    if (program.type(var).dtype == f32) fates[var] = std::max(fates[var], fate);
  };
  for (const ir::Var output : program.outputs()) suffer(output, Fate::kSeenInFull);
  for (const auto& [op, inputs, outputs, location] : std::views::reverse(program.equations())) {
    const Fate fate =
        outputs.size() == 1 ? fate_of_operands(op, fates[outputs[0]]) : Fate::kSeenInFull;
    for (const ir::Var input : inputs) suffer(input, fate);
  }
  return fates;
}

}  // namespace

std::vector<bool> find_rough_values(const ir::Program& program) {
  const std::vector<Fate> fates = find_fates(program);
  std::vector<bool> is_rough(program.var_count()), follows_rough(program.var_count());
  for (const auto& [op, inputs, outputs, location] : program.equations()) {
    if (outputs.size() != 1) continue;
    const ir::Var result = outputs[0];
    const bool is_inexact =
        std::ranges::any_of(inputs, [&](ir::Var input) -> bool { return follows_rough[input]; });
    if (is_among(op, {&ir::kExp, &ir::kLogistic, &ir::kErf})) {
      is_rough[result] = fates[result] <= Fate::kSummed;
    } else if (is_among(op, {&ir::kTanh, &ir::kErfc}) || (op.is(ir::kDiv) && is_inexact)) {
      // A quotient of exact numbers, such as a mean, stays correctly rounded.
      is_rough[result] = fates[result] == Fate::kScaled;
    }
    follows_rough[result] = is_rough[result] || is_inexact;
  }
  return is_rough;
}

}  // namespace weft::lowering
