#include "weft/lowering/passes/complex/on_pairs.h"

#include <memory>
#include <span>
#include <string>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/define.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/runtime/calls.h"

namespace weft::lowering {
namespace {

using Views = std::span<const ir::View>;

const runtime::HostOperation& wrapped_by(const ir::Op& op) {
  return *static_cast<const runtime::HostOperation*>(op.as<ir::Callback>().function.code.get());
}

std::vector<ir::Type> result_types(const ir::Op& op, std::span<const ir::Type> /*operands*/) {
  return detail::each(wrapped_by(op).results, type_of_pairs);
}

std::vector<ir::View> with_types(Views views, const std::vector<ir::Type>& types) {
  std::vector<ir::View> typed;
  for (std::size_t i = 0; i < views.size(); ++i) typed.push_back({types[i], views[i].data});
  return typed;
}

void evaluate(const ir::Op& op, Views operands, Views results) {
  const runtime::HostOperation& wrapped = wrapped_by(op);
  runtime::run_on_host(wrapped.op, with_types(operands, wrapped.operands),
                       with_types(results, wrapped.results));
}

constexpr ir::Primitive::Definition definition(bool is_effect) {
  return {.family = ir::Family::kHost,
          .type = result_types,
          .evaluate = evaluate,
          .is_effect = is_effect,
          .is_placeholder = true};
}

const ir::PrimitiveWith<ir::Callback> kOnPairs("on_pairs", definition(false));
const ir::PrimitiveWith<ir::Callback> kEffectOnPairs("effect_on_pairs", definition(true));

}  // namespace

ir::Type type_of_pairs(const ir::Type& type) {
  return is_complex(type.dtype) ? ir::Type{real_dtype(type.dtype), ir::join(type.shape, 2)} : type;
}

ir::Op on_pairs(const ir::Op& op, std::vector<ir::Type> operands) {
  std::vector<ir::Type> results = op.result_types(operands);
  const auto wrapped = std::make_shared<const runtime::HostOperation>(
      runtime::HostOperation{op, std::move(operands), std::move(results)});
  return (ir::can_speculate(op) ? kOnPairs : kEffectOnPairs)({{std::string(op.name()), wrapped}});
}

}  // namespace weft::lowering
