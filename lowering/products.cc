#include "weft/lowering/products.h"

#include <algorithm>
#include <set>
#include <utility>

#include "weft/ir/analysis/links.h"
#include "weft/ir/passes/in_place.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using Producers = std::vector<const ir::Equation*>;

/// The array that the larger factor of a `mul` is a view or a conversion of.
ir::Var matrix_behind(const ir::Program& program, const Producers& producers,
                      const ir::Equation& mul) {
  ir::Var array =
      std::ranges::max(mul.inputs, {}, [&](ir::Var factor) { return program.type(factor).size(); });
  for (int views = 0; views < ir::kMaxFollowedViews && producers[array]; ++views) {
    const ir::Equation& producer = *producers[array];
    const bool is_view = producer.op.is(ir::kGather) ? is_dynamic_slice(program, producer)
                                                     : ir::is_view(producer.op);
    if (!is_view && !producer.op.is(ir::kConvert)) break;
    array = producer.inputs[0];
  }
  return array;
}

/// Whether fusion might spare an array from being stored. An input has no producer.
bool may_fuse(const ir::Equation* producer) {
  using enum ir::Family;
  if (!producer) return false;
  const ir::Family family = producer->op.family();
  return family == kElementwise || family == kShape || family == kReduce ||
         producer->op.is(ir::kGather);
}

}  // namespace

std::optional<ProductSizes> as_matrix_product(const Shape& a, const Shape& b, const Dims& axes) {
  const int rank = std::max(a.size(), b.size());
  const auto extent = [&](const Shape& shape, int axis) -> std::int64_t {
    const int own = axis - (rank - shape.size());
    return own < 0 ? 1 : shape[own];
  };
  ProductSizes sizes{1, 1, 1, 1};
  const std::int64_t* last = &sizes.batch;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t in_a = extent(a, axis), in_b = extent(b, axis);
    if (in_a == 1 && in_b == 1) continue;
    if (ir::contains(axes, axis)) {
      if (in_a != in_b || sizes.k > 1) return std::nullopt;
      sizes.k = in_a;
      continue;
    }
    std::int64_t& role = in_a == in_b ? sizes.batch : in_b == 1 ? sizes.m : sizes.n;
    role *= std::max(in_a, in_b);
    last = &role;
  }
  if (last == &sizes.batch || sizes.k == 1) return std::nullopt;
  if (last == &sizes.m) std::swap(sizes.m, sizes.n);
  return sizes;
}

bool suits_tiles(const ProductSizes& sizes) {
  const auto [batch, m, n, k] = sizes;
  if (k < kMinTiledTerms || std::max(m, n) < kMinProductSide ||
      m * n < ir::ceil_div(kMinLibraryMatmul, k)) {
    return false;
  }
  // Threads share out the results, and never one sum.
  if (m > 1) return k <= std::max(kMaxUnsharedTerms, batch * m * n / 4);
  return k >= kMinProductSide && k <= 8 * batch * n &&
         batch * n >= ir::ceil_div(kMinTiledMatrix, k);
}

// With one row, memory is the limit. Ordinary fusion then does better if it can compute the matrix
// on the way, or let x w and r x share one pass over x.
std::vector<bool> find_tiled_products(const ir::Program& program) {
  const ir::Links links(program);
  const Producers& producers = links.producer;
  std::vector<bool> is_tiled(program.var_count());
  std::set<ir::Var> summed_along_rows, summed_down_columns;
  std::vector<std::pair<ir::Var, ir::Var>> rows_and_matrices;
  for (const ir::Equation& equation : program.equations()) {
    if (!equation.op.is(ir::kReduceSum)) continue;
    const ir::Var terms = equation.inputs[0], result = equation.outputs[0];
    const ir::Equation* mul = producers[terms];
    if (!mul || !mul->op.is(ir::kMul) || links.uses[terms] > 1 ||
        program.type(terms).dtype == bool_)
      continue;
    const Dims& axes = equation.op.as<ir::Reduce>().axes;
    const std::optional<ProductSizes> sizes = as_matrix_product(
        program.type(mul->inputs[0]).shape, program.type(mul->inputs[1]).shape, axes);
    if (!sizes) continue;
    is_tiled[result] = suits_tiles(*sizes);
    if (sizes->m > 1) continue;
    const ir::Var matrix = matrix_behind(program, producers, *mul);
    (sums_along_rows(program.type(terms).shape, axes) ? summed_along_rows : summed_down_columns)
        .insert(matrix);
    rows_and_matrices.emplace_back(result, matrix);
  }
  for (const auto& [row, matrix] : rows_and_matrices) {
    const bool is_shared =
        summed_along_rows.contains(matrix) && summed_down_columns.contains(matrix);
    if (is_shared || may_fuse(producers[matrix])) is_tiled[row] = false;
  }
  return is_tiled;
}

bool sums_along_rows(const Shape& terms, const Dims& axes) {
  return ir::product(ir::subrange(terms, static_cast<int>(axes[0]), terms.size())) ==
         ir::product(ir::pick(terms, axes));
}

bool is_dynamic_slice(const ir::Program& program, const ir::Equation& equation) {
  return equation.op.is(ir::kGather) &&
         std::ranges::all_of(std::span(equation.inputs).subspan(1),
                             [&](ir::Var index) { return program.type(index).size() == 1; });
}

}  // namespace weft::lowering
