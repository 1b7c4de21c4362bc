#include "weft/lowering/passes/store_together.h"

#include <optional>
#include <span>
#include <vector>

#include "weft/ir/define.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::lowering {
namespace {

std::vector<ir::Type> result_types(const ir::Op& op, std::span<const ir::Type> operands) {
  const auto [axis, results] = op.as<Together>();
  ir::Type type = operands[0];
  type.shape[axis] *= std::ssize(operands) / results;
  return std::vector(results, type);
}

void evaluate(const ir::Op& op, std::span<const ir::View> operands,
              std::span<const ir::View> results) {
  const std::size_t pieces = operands.size() / results.size();
  for (std::size_t i = 0; i < results.size(); ++i) {
    ir::evaluate(ir::kConcatenate({op.as<Together>().axis}), operands.subspan(i * pieces, pieces),
                 results.subspan(i, 1));
  }
}

std::optional<ir::Vars> as_concatenations(ir::Rewriter& rewriter, const ir::Op& op,
                                          const ir::Vars& inputs) {
  if (!op.is(kStoreTogether)) return std::nullopt;
  const auto [axis, count] = op.as<Together>();
  const std::int64_t pieces = std::ssize(inputs) / count;
  ir::Vars results;
  for (auto first = inputs.begin(); first != inputs.end(); first += pieces) {
    results.push_back(
        pieces == 1 ? *first : rewriter.add(ir::kConcatenate({axis}), {first, first + pieces}));
  }
  return results;
}

}  // namespace

const ir::PrimitiveWith<Together> kStoreTogether("store_together", {.family = ir::Family::kHost,
                                                                    .type = result_types,
                                                                    .evaluate = evaluate,
                                                                    .is_placeholder = true});

ir::Program without_stores_together(const ir::Program& program) {
  return ir::replace_equations(program, as_concatenations);
}

}  // namespace weft::lowering
