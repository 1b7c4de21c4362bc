// Nothing here changes a result. In particular x * 0, x - x and x + 0 stay, for the sake of NaN,
// infinity and -0.
#include <algorithm>
#include <string>
#include <unordered_map>

#include "weft/ir/evaluate.h"
#include "weft/ir/fingerprint.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/in_place.h"
#include "weft/lowering/passes/passes.h"
#include "weft/lowering/passes/rewrite.h"

namespace weft::lowering {
namespace {

std::vector<ir::Type> types_of(const Rewriter& rewriter, const Vars& vars) {
  std::vector<ir::Type> types;
  types.reserve(vars.size());
  for (const ir::Var var : vars) types.push_back(rewriter.type(var));
  return types;
}

/// Folding with the evaluator gives the bits of an eager run, subnormals flushed and all.
std::optional<Vars> fold_constants(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (op.family() != ir::Family::kElementwise) return std::nullopt;
  std::vector<ir::Scalar> values;
  for (const ir::Var input : inputs) {
    const ir::Equation* producer = rewriter.producer(input);
    if (!producer || !producer->op.is(ir::kConstant)) return std::nullopt;
    values.push_back(producer->op.as<ir::Constant>().value);
  }
  const std::vector<ir::Type> types = types_of(rewriter, inputs);
  std::vector<ir::View> operands;
  for (std::size_t i = 0; i < values.size(); ++i) operands.push_back({types[i], &values[i].bits});
  const ir::Type type = op.result_types(types).front();
  ir::Scalar result{type.dtype, 0};
  const ir::View results[] = {{type, &result.bits}};
  const ir::FlushSubnormals flush;
  ir::evaluate(op, operands, results);
  return Vars{rewriter.constant(result)};
}

/// Afterwards no kernel or library has to read or write an empty array.
std::optional<Vars> remove_empties(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  const auto is_empty = [&](ir::Var var) { return rewriter.type(var).size() == 0; };
  if (op.family() == ir::Family::kHost || op.family() == ir::Family::kControl ||
      !op.programs().empty() || std::ranges::none_of(inputs, is_empty)) {
    return std::nullopt;
  }
  const ir::Type type = op.result_types(types_of(rewriter, inputs)).front();
  const ir::Scalar zero{type.dtype, 0};
  if (type.size() == 0) return Vars{rewriter.filled(type, zero)};
  if (op.is(ir::kPad)) return Vars{rewriter.add(ir::kBroadcast({type.shape}), {inputs[1]})};
  if (op.is(ir::kConcatenate)) {
    Vars pieces = inputs;
    std::erase_if(pieces, is_empty);
    return Vars{rewriter.add(op, pieces)};
  }
  if (is_scatter(op)) return Vars{inputs[0]};
  const ir::Primitive* combiner = op.primitive()->combiner;
  return Vars{rewriter.filled(type, combiner ? ir::identity_of(*combiner, type.dtype) : zero)};
}

/// A window that is larger than its array is always dropped.
std::optional<Vars> remove_oversized_windows(Rewriter& rewriter, const ir::Op& op,
                                             const Vars& inputs) {
  if (op.family() != ir::Family::kIndex ||
      std::ranges::equal(op.as<ir::Windows>().window, rewriter.type(inputs[0]).shape,
                         std::less_equal())) {
    return std::nullopt;
  }
  if (!op.is(ir::kGather)) return Vars{inputs[0]};
  return Vars{rewriter.filled(op.result_types(types_of(rewriter, inputs)).front(), {})};
}

std::optional<Vars> remove_identities(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (op.is(ir::kStopGradient)) return inputs;
  if (op.is(ir::kSelect) && inputs[1] == inputs[2] &&
      rewriter.type(inputs[0]).shape == rewriter.type(inputs[1]).shape) {
    return Vars{inputs[1]};
  }
  if (op.is(ir::kConvert)) return Vars{rewriter.convert(inputs[0], op.as<ir::Convert>().dtype)};
  if (op.is(ir::kReshape) || op.is(ir::kBroadcast)) {
    const ir::Type result{rewriter.type(inputs[0]).dtype, op.as<ir::Reshape>().shape};
    if (result.size() != rewriter.type(inputs[0]).size()) return std::nullopt;
    const ir::Equation* producer = rewriter.producer(inputs[0]);
    const bool is_reshaped = producer && producer->op.is(ir::kReshape);
    return Vars{rewriter.reshape(is_reshaped ? producer->inputs[0] : inputs[0], result.shape)};
  }
  return std::nullopt;
}

std::string key_of(const ir::Op& op, const Vars& inputs) {
  std::string key = std::to_string(inputs.size()) + ":";
  key.append(reinterpret_cast<const char*>(inputs.data()), inputs.size() * sizeof(ir::Var));
  return key + ir::fingerprint(op);
}

}  // namespace

ir::Program simplify(const ir::Program& program) {
  std::unordered_map<std::string, Vars> seen;
  return rewrite_flat(program, [&](Rewriter& rewriter, const ir::Op& original, const Vars& inputs) {
    const ir::Op op = map_programs(original, simplify);
    if (op.has_effects() || op.is(ir::kBarrier)) return rewriter.add_all(op, inputs);

    const auto [entry, is_new] = seen.try_emplace(key_of(op, inputs));
    if (!is_new) return entry->second;
    for (const auto rule :
         {remove_empties, remove_oversized_windows, remove_identities, fold_constants}) {
      if (std::optional<Vars> outputs = rule(rewriter, op, inputs)) return entry->second = *outputs;
    }
    return entry->second = rewriter.add_all(op, inputs);
  });
}

}  // namespace weft::lowering
