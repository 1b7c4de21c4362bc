// Nothing here changes a result. In particular x * 0, x - x and x + 0 stay, for the sake of NaN,
// infinity and -0.
#include <algorithm>
#include <string>
#include <unordered_map>

#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

std::vector<Type> types_of(const Rewriter& rewriter, const Vars& vars) {
  std::vector<Type> types;
  types.reserve(vars.size());
  for (const Var var : vars) types.push_back(rewriter.type(var));
  return types;
}

/// Folding with the evaluator gives the bits of an eager run, subnormals flushed and all.
std::optional<Vars> fold_constants(Rewriter& rewriter, const Op& op, const Vars& inputs) {
  if (op.family() != Family::kElementwise) return std::nullopt;
  std::vector<Scalar> values;
  for (const Var input : inputs) {
    const Equation* producer = rewriter.producer(input);
    if (!producer || !producer->op.is(kConstant)) return std::nullopt;
    values.push_back(producer->op.as<Constant>().value);
  }
  const std::vector<Type> types = types_of(rewriter, inputs);
  std::vector<View> operands;
  for (std::size_t i = 0; i < values.size(); ++i) operands.push_back({types[i], values[i].data()});
  const Type type = op.result_types(types).front();
  Scalar result{type.dtype, 0};
  const View results[] = {{type, result.data()}};
  const FlushSubnormals flush;
  evaluate(op, operands, results);
  return Vars{rewriter.constant(result)};
}

/// Afterwards no kernel or library has to read or write an empty array.
std::optional<Vars> remove_empties(Rewriter& rewriter, const Op& op, const Vars& inputs) {
  const auto is_empty = [&](Var var) { return rewriter.type(var).size() == 0; };
  if (op.family() == Family::kHost || op.family() == Family::kControl || !op.programs().empty() ||
      std::ranges::none_of(inputs, is_empty)) {
    return std::nullopt;
  }
  const Type type = op.result_types(types_of(rewriter, inputs)).front();
  const Scalar zero{type.dtype, 0};
  if (type.size() == 0) return Vars{rewriter.filled(type, zero)};
  if (op.is(kPad)) return Vars{rewriter.add(kBroadcast({type.shape}), {inputs[1]})};
  if (op.is(kConcatenate)) {
    Vars pieces = inputs;
    std::erase_if(pieces, is_empty);
    return Vars{rewriter.add(op, pieces)};
  }
  if (is_scatter(op)) return Vars{inputs[0]};
  const Primitive* combiner = op.primitive()->combiner;
  return Vars{rewriter.filled(type, combiner ? identity_of(*combiner, type.dtype) : zero)};
}

/// A window that is larger than its array is always dropped.
std::optional<Vars> remove_oversized_windows(Rewriter& rewriter, const Op& op, const Vars& inputs) {
  if (op.family() != Family::kIndex ||
      std::ranges::equal(op.as<Windows>().window, rewriter.type(inputs[0]).shape,
                         std::less_equal())) {
    return std::nullopt;
  }
  if (!op.is(kGather)) return Vars{inputs[0]};
  return Vars{rewriter.filled(op.result_types(types_of(rewriter, inputs)).front(), {})};
}

std::optional<Vars> remove_identities(Rewriter& rewriter, const Op& op, const Vars& inputs) {
  if (op.is(kStopGradient)) return inputs;
  if (op.is(kSelect) && inputs[1] == inputs[2] &&
      rewriter.type(inputs[0]).shape == rewriter.type(inputs[1]).shape) {
    return Vars{inputs[1]};
  }
  if (op.is(kConvert)) return Vars{rewriter.convert(inputs[0], op.as<Convert>().dtype)};
  if (const Equation* producer = op.is(kTranspose) ? rewriter.producer(inputs[0]) : nullptr;
      producer && producer->op.is(kTranspose)) {
    const Dims both =
        pick(producer->op.as<Transpose>().permutation, op.as<Transpose>().permutation);
    return Vars{rewriter.transpose(producer->inputs[0], both)};
  }
  if (op.is(kReshape) || op.is(kBroadcast)) {
    const Type result{rewriter.type(inputs[0]).dtype, op.as<Reshape>().shape};
    if (result.size() != rewriter.type(inputs[0]).size()) return std::nullopt;
    const Equation* producer = rewriter.producer(inputs[0]);
    const bool is_reshaped = producer && producer->op.is(kReshape);
    return Vars{rewriter.reshape(is_reshaped ? producer->inputs[0] : inputs[0], result.shape)};
  }
  return std::nullopt;
}

std::string key_of(const Op& op, const Vars& inputs) {
  std::string key = std::to_string(inputs.size()) + ":";
  key.append(reinterpret_cast<const char*>(inputs.data()), inputs.size() * sizeof(Var));
  return key + fingerprint(op);
}

}  // namespace

Program simplify(const Program& program) {
  std::unordered_map<std::string, Vars> seen;
  return replace_own_equations(
      program, [&](Rewriter& rewriter, const Op& original, const Vars& inputs) {
        const Op op = map_programs(original, simplify);
        if (op.has_effects() || op.is(kBarrier)) return rewriter.add_all(op, inputs);

        const auto [entry, is_new] = seen.try_emplace(key_of(op, inputs));
        if (!is_new) return entry->second;
        for (const auto rule :
             {remove_empties, remove_oversized_windows, remove_identities, fold_constants}) {
          if (std::optional<Vars> outputs = rule(rewriter, op, inputs))
            return entry->second = *outputs;
        }
        return entry->second = rewriter.add_all(op, inputs);
      });
}

}  // namespace weft::ir
