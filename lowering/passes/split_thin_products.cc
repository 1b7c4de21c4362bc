#include "weft/lowering/passes/split_thin_products.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "weft/ir/dims.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/products.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// The sums of the parts must be small beside the matrix.
std::int64_t count_parts(const ProductSizes& sizes) {
  constexpr std::int64_t kMaxParts = 8, kTermsForEachRow = 128;
  const auto [batch, m, n, k] = sizes;
  if (batch > 1 || m > kMaxThinRows || n * k < kMinSplitMatrix || n > kMaxSplitColumns ||
      k < kTermsForEachRow)
    return 1;
  const auto wanted = static_cast<std::uint64_t>(
      std::clamp<std::int64_t>(k / (kTermsForEachRow * m), 2, kMaxParts));
  return std::gcd(k, static_cast<std::int64_t>(std::bit_floor(wanted)));
}

/// Makes two axes of the one that has `later` others behind it.
ir::Var split_axis(ir::Rewriter& rewriter, ir::Var factor, int later, std::int64_t parts) {
  Shape shape = rewriter.type(factor).shape;
  const int axis = shape.size() - 1 - later;
  shape[axis] /= parts;
  return rewriter.reshape(factor, ir::inserted(shape, axis, parts));
}

}  // namespace

ir::Program split_thin_products(const ir::Program& program) {
  const std::vector<bool> is_tiled = find_tiled_products(program);
  const auto split = [&](ir::Rewriter& rewriter, const ir::Op& op,
                         const ir::Vars& inputs) -> std::optional<ir::Vars> {
    if (!op.programs().empty())
      return rewriter.add_all(ir::map_programs(op, split_thin_products), inputs);
    if (!op.is(ir::kReduceSum) || !is_tiled[rewriter.old_equation().outputs[0]])
      return std::nullopt;
    const ir::Vars factors = rewriter.producer(inputs[0])->inputs;
    const Shape terms = rewriter.type(inputs[0]).shape;
    const Dims& axes = op.as<ir::Reduce>().axes;
    if (axes.size() > 1 || sums_along_rows(terms, axes)) return std::nullopt;
    const std::int64_t parts = count_parts(
        as_matrix_product(rewriter.type(factors[0]).shape, rewriter.type(factors[1]).shape, axes)
            .value());
    if (parts == 1) return std::nullopt;
    const int later = terms.size() - 1 - static_cast<int>(axes[0]);
    const ir::Var in_parts =
        rewriter.add(ir::kMul, {split_axis(rewriter, factors[0], later, parts),
                                split_axis(rewriter, factors[1], later, parts)});
    return rewriter.add_all(op, {rewriter.add(ir::kReduceSum({{axes[0] + 1}}), {in_parts})});
  };
  return ir::replace_own_equations(program, split);
}

}  // namespace weft::lowering
