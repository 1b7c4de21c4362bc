#include "weft/lowering/passes/lower_dots.h"

#include <algorithm>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/wide_products.h"
#include "weft/lowering/products.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/calls.h"
#include "weft/runtime/cpu/product_route.h"

namespace weft::lowering {
namespace {

/// An operand, with a label for each axis.
struct Factor {
  ir::Var var;
  Dims labels;
};

/// Labels can say what a transposition says, at no cost.
Factor skip_transposes(const ir::Rewriter& rewriter, Factor factor) {
  for (const ir::Equation* producer = rewriter.producer(factor.var);
       producer && producer->op.is(ir::kTranspose); producer = rewriter.producer(factor.var)) {
    const Dims inverse = ir::inverse_permutation(producer->op.as<ir::Transpose>().permutation);
    factor = {producer->inputs[0], ir::pick(factor.labels, inverse)};
  }
  return factor;
}

/// Puts the factor's axes in the order that their labels have in `order`.
Factor arrange(ir::Rewriter& rewriter, const Factor& factor, const Dims& order) {
  Dims permutation;
  for (const std::int64_t label : order) {
    if (const int axis = ir::position(factor.labels, label); axis >= 0) permutation.push_back(axis);
  }
  return {rewriter.transpose(factor.var, permutation), ir::pick(factor.labels, permutation)};
}

/// A dot's operands and the labels of its result.
struct Product {
  ir::DotRoles roles(const ir::Rewriter& rewriter) const {
    return {{lhs.labels, rhs.labels, result},
            rewriter.type(lhs.var).shape,
            rewriter.type(rhs.var).shape};
  }

  Factor lhs, rhs;
  Dims result;
  /// Whether the factors are halves, and the result is f32.
  bool is_wide = false;
};

Product product_of(const ir::Rewriter& rewriter, const ir::Dot& dot, const ir::Vars& inputs) {
  Factor lhs = skip_transposes(rewriter, {inputs[0], dot.lhs});
  Factor rhs = skip_transposes(rewriter, {inputs[1], dot.rhs});
  // Libraries want the result's rows contiguous, so its last axis should come from the right.
  if (!dot.result.empty() && !ir::contains(rhs.labels, dot.result.back())) std::swap(lhs, rhs);
  return {lhs, rhs, dot.result};
}

/// Halves accumulate in f32, which only cuBLAS does by itself.
void widen_halves(ir::Rewriter& rewriter, Product& product) {
  const DType dtype = rewriter.type(product.lhs.var).dtype;
  if (dtype != f16 && dtype != bf16) return;
  product.lhs.var = rewriter.convert(product.lhs.var, f32);
  product.rhs.var = rewriter.convert(product.rhs.var, f32);
}

/// The reverse, for the tensor cores.
void use_halves(const ir::Rewriter& rewriter, Product& product, const Target& target) {
  const auto halves = halves_behind(rewriter, {product.lhs.var, product.rhs.var});
  if (!halves || (rewriter.type(halves->front()).dtype == bf16 && !target.multiplies_bf16)) return;
  product.lhs = skip_transposes(rewriter, {halves->front(), product.lhs.labels});
  product.rhs = skip_transposes(rewriter, {halves->back(), product.rhs.labels});
  product.is_wide = true;
}

// With no library.

/// Makes one axis of those with these labels, in their order. It keeps the first label.
Factor merge_axes(ir::Rewriter& rewriter, const Factor& factor, const Dims& merged) {
  Dims order, labels;
  Shape shape;
  const ir::LabelledShape array{factor.labels, rewriter.type(factor.var).shape};
  for (const std::int64_t label : factor.labels) {
    if (label != merged.back() && ir::contains(merged, label)) continue;
    const Dims group = label == merged.back() ? merged : Dims{label};
    order = ir::join(order, group);
    labels.push_back(group[0]);
    shape.push_back(array.size(group));
  }
  return {rewriter.reshape(arrange(rewriter, factor, order).var, shape), labels};
}

/// Tiles need a single loop over the terms.
void merge_summed_axes(ir::Rewriter& rewriter, Product& product) {
  const ir::DotRoles dot = product.roles(rewriter);
  const auto is_long = [&](std::int64_t label) { return dot.lhs.extent(label) > 1; };
  if (std::ranges::count_if(dot.k, is_long) <= 1) return;
  product.lhs = merge_axes(rewriter, product.lhs, dot.k);
  product.rhs = merge_axes(rewriter, product.rhs, dot.k);
}

/// The order of the axes of the array of all terms.
Dims order_of_terms(const ir::DotRoles& dot, DType dtype) {
  // Each result is then a sum of its own, so that a schedule can keep a tile of them in registers.
  if (is_large_matmul(dot, dtype))
    return ir::join(ir::join(dot.batch, dot.m), ir::join(dot.n, dot.k));
  // The larger factor is read in memory order. That decides between a sum along rows and one that
  // accumulates rows.
  const bool lhs_leads = ir::product(dot.lhs.shape) >= ir::product(dot.rhs.shape);
  return lhs_leads ? ir::join(dot.lhs.labels, dot.n) : ir::join(dot.rhs.labels, dot.m);
}

ir::Var multiply_and_sum(ir::Rewriter& rewriter, const Product& product, const Dims& order) {
  const ir::DotRoles dot = product.roles(rewriter);
  const auto spread = [&](const Factor& factor, const ir::LabelledShape& array) {
    Shape shape;
    for (const std::int64_t label : order) {
      shape.push_back(ir::contains(array.labels, label) ? array.extent(label) : 1);
    }
    return rewriter.reshape(arrange(rewriter, factor, order).var, shape);
  };
  ir::Var terms =
      rewriter.add(ir::kMul, {spread(product.lhs, dot.lhs), spread(product.rhs, dot.rhs)});
  Dims axes;
  for (int axis = 0; axis < order.size(); ++axis) {
    if (ir::contains(dot.k, order[axis])) axes.push_back(axis);
  }
  if (!axes.empty()) terms = rewriter.add(ir::kReduceSum({axes}), {terms});
  return arrange(rewriter, {terms, ir::drop(order, axes)}, product.result).var;
}

ir::Var expand(ir::Rewriter& rewriter, Product product, const Dims& order) {
  const DType dtype = rewriter.type(product.lhs.var).dtype;
  widen_halves(rewriter, product);
  return rewriter.convert(multiply_and_sum(rewriter, product, order), dtype);
}

/// Whether no array has the batch innermost, and the result's last axis is not a short part of its
/// rows or columns. Tiles would fill their vectors badly then.
bool has_long_rows(const ir::DotRoles& dot) {
  const auto last_label = [](const ir::LabelledShape& array) {
    int axis = array.shape.size() - 1;
    while (array.shape[axis] == 1) --axis;
    return array.labels[axis];
  };
  const std::int64_t last = last_label(dot.result), extent = dot.result.extent(last);
  for (const std::int64_t label : {last_label(dot.lhs), last_label(dot.rhs), last}) {
    if (ir::contains(dot.batch, label)) return false;
  }
  return extent >= kMinProductSide ||
         extent == dot.result.size(ir::contains(dot.n, last) ? dot.n : dot.m);
}

bool is_faster_in_tiles(const ir::Rewriter& rewriter, const Product& product, Company company) {
  const ir::DotRoles dot = product.roles(rewriter);
  const auto [batch, m, n, k] = dot.sizes();
  if (!suits_tiles(dot.sizes()) || !has_long_rows(dot)) return false;
  const DType dtype = rewriter.type(product.lhs.var).dtype;
  if (std::optional<runtime::Matmul> matmul = runtime::as_matmul(dot, dtype)) {
    matmul->is_with_itself = product.lhs.var == product.rhs.var;
    if (runtime::is_large_gram_matrix(*matmul)) return false;
  }
  if (company == Company::kLoop) return true;
  if (company == Company::kNone && dtype == f32 && std::min({m, n, k}) >= kMinLoneLibrarySide)
    return false;
  return batch * m * n >= ir::ceil_div(kMinCompiledMatmul, k);
}

// On a library.

ir::Var call_library(ir::Rewriter& rewriter, const Product& product) {
  const auto [lhs_array, rhs_array, result, batch, m, n, k] = product.roles(rewriter);
  Factor lhs = product.lhs, rhs = product.rhs;
  if (!runtime::strides_as_matrices(lhs_array, batch, m, k)) {
    lhs = arrange(rewriter, lhs, ir::join(batch, ir::join(m, k)));
  }
  if (!runtime::strides_as_matrices(rhs_array, batch, k, n)) {
    rhs = arrange(rewriter, rhs, ir::join(batch, ir::join(k, n)));
  }
  const auto strides = runtime::strides_as_matrices(result, batch, m, n);
  const Dims labels =
      strides && strides->column == 1 ? result.labels : ir::join(batch, ir::join(m, n));
  const auto& primitive = product.is_wide ? kWideDot : ir::kDot;
  const ir::Var dot = rewriter.add(primitive({lhs.labels, rhs.labels, labels}), {lhs.var, rhs.var});
  return arrange(rewriter, {dot, labels}, result.labels).var;
}

/// The length of the parts of a long sum. One that leaves nothing over spares copies of the
/// factors.
std::int64_t part_length(std::int64_t terms) {
  for (std::int64_t length = runtime::kPartTerms; length > runtime::kPartTerms / 2; --length) {
    if (terms % length == 0) return length;
  }
  return runtime::kPartTerms;
}

/// Replaces the factor's summed axes by two: one for the parts, and one for the terms in each.
Factor cut_into_parts(ir::Rewriter& rewriter, const Factor& factor, const Dims& summed,
                      const ir::LabelledShape& parts) {
  Dims before, after;
  for (int axis = 0; axis < factor.labels.size(); ++axis) {
    if (ir::contains(summed, factor.labels[axis])) continue;
    (axis < ir::position(factor.labels, summed[0]) ? before : after).push_back(factor.labels[axis]);
  }
  const ir::LabelledShape array{factor.labels, rewriter.type(factor.var).shape};
  const std::int64_t terms = array.size(summed);
  ir::Var rows =
      rewriter.reshape(arrange(rewriter, factor, ir::join(before, ir::join(summed, after))).var,
                       {array.size(before), terms, array.size(after)});
  if (const std::int64_t missing = ir::product(parts.shape) - terms; missing > 0) {
    rows = rewriter.add(ir::kPad({{0, 0, 0}, {0, missing, 0}, {0, 0, 0}}),
                        {rows, rewriter.constant({rewriter.type(rows).dtype, 0})});
  }
  const Shape shape = ir::join(array.extents(before), ir::join(parts.shape, array.extents(after)));
  return {rewriter.reshape(rows, shape), ir::join(before, ir::join(parts.labels, after))};
}

/// Has the library multiply a batch of short parts of the sum, and adds those up in a kernel.
ir::Var call_library_in_parts(ir::Rewriter& rewriter, const Product& product) {
  const ir::DotRoles dot = product.roles(rewriter);
  const std::int64_t terms = dot.sizes().k, length = part_length(terms);
  const std::int64_t part = std::ranges::max(ir::join(dot.lhs.labels, dot.rhs.labels)) + 1;
  const ir::LabelledShape parts{{part, part + 1}, {ir::ceil_div(terms, length), length}};
  const Product batch{cut_into_parts(rewriter, product.lhs, dot.k, parts),
                      cut_into_parts(rewriter, product.rhs, dot.k, parts),
                      ir::inserted(product.result, 0, part), product.is_wide};
  return rewriter.add(ir::kReduceSum({{0}}), {call_library(rewriter, batch)});
}

}  // namespace

bool is_large_matmul(const ir::DotRoles& dot, DType dtype) {
  const auto [batch, m, n, k] = dot.sizes();
  return is_float(dtype) && m > 1 && n > 1 && k > 1 && m * n >= ir::ceil_div(kMinLibraryMatmul, k);
}

std::optional<ir::Vars> expand_dot(ir::Rewriter& rewriter, const ir::Op& op,
                                   const ir::Vars& inputs) {
  Product product = product_of(rewriter, op.as<ir::Dot>(), inputs);
  const DType dtype = rewriter.type(inputs[0]).dtype;
  if (is_large_matmul(product.roles(rewriter), dtype)) merge_summed_axes(rewriter, product);
  return ir::Vars{expand(rewriter, product, order_of_terms(product.roles(rewriter), dtype))};
}

std::optional<ir::Vars> expand_dot_for_tiles(ir::Rewriter& rewriter, const ir::Op& op,
                                             const ir::Vars& inputs, Company company) {
  Product product = product_of(rewriter, op.as<ir::Dot>(), inputs);
  if (!is_faster_in_tiles(rewriter, product, company)) return std::nullopt;
  merge_summed_axes(rewriter, product);
  const ir::DotRoles dot = product.roles(rewriter);
  // The terms of a thin product tell `split_thin_products` how the right factor lies in memory.
  const bool is_thin = dot.sizes().m <= kMaxThinRows && dot.sizes().batch == 1 && dot.n.size() == 1;
  return ir::Vars{expand(rewriter, product,
                         is_thin ? ir::join(dot.m, dot.rhs.labels)
                                 : order_of_terms(dot, rewriter.type(inputs[0]).dtype))};
}

ir::Var fit_dot_to_library(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs,
                           const Target& target) {
  Product product = product_of(rewriter, op.as<ir::Dot>(), inputs);
  const DType dtype = rewriter.type(inputs[0]).dtype;
  target.is_gpu() ? use_halves(rewriter, product, target) : widen_halves(rewriter, product);
  const auto [batch, m, n, k] = product.roles(rewriter).sizes();
  // A long sum drifts. A CPU's runtime cuts it, and for cuBLAS the parts must fit in about as much
  // memory as the factors.
  if (target.is_gpu() && dtype == f32 && k > runtime::kMaxLibraryTerms &&
      m * n / (m + n) <= runtime::kPartTerms) {
    return call_library_in_parts(rewriter, product);
  }
  return rewriter.convert(call_library(rewriter, product), dtype);
}

}  // namespace weft::lowering
