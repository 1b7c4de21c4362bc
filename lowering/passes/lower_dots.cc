#include <algorithm>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/passes.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {

using ir::Rewriter, ir::Vars;

namespace {

/// An array with a label for each axis.
struct Labelled {
  Dims labels;
  Shape shape;

  std::int64_t extent(std::int64_t label) const { return shape[ir::position(labels, label)]; }
  Shape extents(const Dims& some) const {
    Shape result;
    for (const std::int64_t label : some) result.push_back(extent(label));
    return result;
  }

  /// The stride with which a group of axes can be walked as one, if there is one.
  std::optional<std::int64_t> stride(const Dims& group) const {
    const Dims strides = ir::strides_of(shape);
    std::optional<std::int64_t> outer;
    for (const std::int64_t label : group) {
      if (extent(label) == 1) continue;
      const std::int64_t own = strides[ir::position(labels, label)];
      if (outer && *outer != own * extent(label)) return std::nullopt;
      outer = own;
    }
    return outer.value_or(ir::product(shape));
  }

  std::optional<runtime::MatrixStrides> as_matrices(const Dims& batch, const Dims& rows,
                                                    const Dims& columns) const {
    const auto by_batch = stride(batch), by_row = stride(rows), by_column = stride(columns);
    if (!by_batch || !by_row || !by_column || (by_row != 1 && by_column != 1)) return std::nullopt;
    return runtime::MatrixStrides{*by_batch, *by_row, *by_column};
  }
};

/// A product's labels by their roles: result[batch, m, n] = lhs[batch, m, k] rhs[batch, k, n].
struct Product {
  Product(const ir::Dot& dot, const Shape& lhs_shape, const Shape& rhs_shape)
      : lhs{dot.lhs, lhs_shape}, rhs{dot.rhs, rhs_shape}, result{dot.result, {}} {
    for (const std::int64_t label : dot.result) {
      const bool in_lhs = ir::contains(dot.lhs, label), in_rhs = ir::contains(dot.rhs, label);
      (in_lhs && in_rhs ? batch : in_lhs ? m : n).push_back(label);
      result.shape.push_back((in_lhs ? lhs : rhs).extent(label));
    }
    for (const std::int64_t label : dot.lhs) {
      if (!ir::contains(dot.result, label)) k.push_back(label);
    }
  }

  Labelled lhs, rhs, result;
  Dims batch, m, n, k;
};

struct Factor {
  ir::Var var;
  Dims labels;
};

/// Labels can say what a transposition says, at no cost.
Factor skip_transposes(const Rewriter& rewriter, Factor factor) {
  for (const ir::Equation* producer = rewriter.producer(factor.var);
       producer && producer->op.is(ir::kTranspose); producer = rewriter.producer(factor.var)) {
    const Dims inverse = ir::inverse_permutation(producer->op.as<ir::Transpose>().permutation);
    factor = {producer->inputs[0], ir::pick(factor.labels, inverse)};
  }
  return factor;
}

/// Puts the factor's axes in the order that their labels have in `order`.
Factor arrange(Rewriter& rewriter, const Factor& factor, const Dims& order) {
  Dims permutation;
  for (const std::int64_t label : order) {
    if (const int axis = ir::position(factor.labels, label); axis >= 0) permutation.push_back(axis);
  }
  return {rewriter.transpose(factor.var, permutation), ir::pick(factor.labels, permutation)};
}

ir::Var multiply_and_sum(Rewriter& rewriter, const Product& product, const Factor& lhs,
                         const Factor& rhs) {
  // The larger factor is read in memory order. That decides between a sum along rows and one that
  // accumulates rows.
  const bool lhs_leads = ir::product(product.lhs.shape) >= ir::product(product.rhs.shape);
  const Dims order = lhs_leads ? ir::join(lhs.labels, product.n) : ir::join(rhs.labels, product.m);
  const auto spread = [&](const Factor& factor, const Labelled& array) {
    Shape shape;
    for (const std::int64_t label : order) {
      shape.push_back(ir::contains(array.labels, label) ? array.extent(label) : 1);
    }
    return rewriter.reshape(arrange(rewriter, factor, order).var, shape);
  };
  ir::Var terms = rewriter.add(ir::kMul, {spread(lhs, product.lhs), spread(rhs, product.rhs)});
  Dims axes;
  for (int axis = 0; axis < order.size(); ++axis) {
    if (ir::contains(product.k, order[axis])) axes.push_back(axis);
  }
  if (!axes.empty()) terms = rewriter.add(ir::kReduceSum({axes}), {terms});
  return arrange(rewriter, {terms, ir::drop(order, axes)}, product.result.labels).var;
}

ir::Var call_library(Rewriter& rewriter, const Product& product, Factor lhs, Factor rhs) {
  const auto& [lhs_array, rhs_array, result, batch, m, n, k] = product;
  if (!lhs_array.as_matrices(batch, m, k)) {
    lhs = arrange(rewriter, lhs, ir::join(batch, ir::join(m, k)));
  }
  if (!rhs_array.as_matrices(batch, k, n)) {
    rhs = arrange(rewriter, rhs, ir::join(batch, ir::join(k, n)));
  }
  const std::optional<runtime::MatrixStrides> strides = result.as_matrices(batch, m, n);
  const Dims labels =
      strides && strides->column == 1 ? result.labels : ir::join(batch, ir::join(m, n));
  const ir::Var dot = rewriter.add(ir::kDot({lhs.labels, rhs.labels, labels}), {lhs.var, rhs.var});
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
Factor cut_into_parts(Rewriter& rewriter, const Factor& factor, const Dims& summed,
                      const Labelled& parts) {
  Dims before, after;
  for (int axis = 0; axis < factor.labels.size(); ++axis) {
    if (ir::contains(summed, factor.labels[axis])) continue;
    (axis < ir::position(factor.labels, summed[0]) ? before : after).push_back(factor.labels[axis]);
  }
  const Labelled array{factor.labels, rewriter.type(factor.var).shape};
  const std::int64_t terms = ir::product(array.extents(summed));
  ir::Var rows = rewriter.reshape(
      arrange(rewriter, factor, ir::join(before, ir::join(summed, after))).var,
      {ir::product(array.extents(before)), terms, ir::product(array.extents(after))});
  if (const std::int64_t missing = ir::product(parts.shape) - terms; missing > 0) {
    rows = rewriter.add(ir::kPad({{0, 0, 0}, {0, missing, 0}, {0, 0, 0}}),
                        {rows, rewriter.constant({f32, 0})});
  }
  const Shape shape = ir::join(array.extents(before), ir::join(parts.shape, array.extents(after)));
  return {rewriter.reshape(rows, shape), ir::join(before, ir::join(parts.labels, after))};
}

/// Has the library multiply a batch of short parts of the sum, and adds those up in a kernel.
ir::Var call_library_in_parts(Rewriter& rewriter, const Product& product, Factor lhs, Factor rhs) {
  const std::int64_t terms = ir::product(product.lhs.extents(product.k));
  const std::int64_t length = part_length(terms);
  const std::int64_t part = std::ranges::max(ir::join(lhs.labels, rhs.labels)) + 1;
  const Labelled parts{{part, part + 1}, {ir::ceil_div(terms, length), length}};
  lhs = cut_into_parts(rewriter, lhs, product.k, parts);
  rhs = cut_into_parts(rewriter, rhs, product.k, parts);
  const Product batch({lhs.labels, rhs.labels, ir::inserted(product.result.labels, 0, part)},
                      rewriter.type(lhs.var).shape, rewriter.type(rhs.var).shape);
  return rewriter.add(ir::kReduceSum({{0}}), {call_library(rewriter, batch, lhs, rhs)});
}

std::optional<Vars> lower_dot(Rewriter& rewriter, const ir::Op& op, const Vars& inputs,
                              const Target& target) {
  if (!op.is(ir::kDot)) return std::nullopt;
  const auto& dot = op.as<ir::Dot>();
  Factor lhs = skip_transposes(rewriter, {inputs[0], dot.lhs});
  Factor rhs = skip_transposes(rewriter, {inputs[1], dot.rhs});
  const DType dtype = rewriter.type(lhs.var).dtype;
  // Libraries want the result's rows contiguous, so its last axis should come from the right.
  if (!dot.result.empty() && !ir::contains(rhs.labels, dot.result.back())) std::swap(lhs, rhs);

  const Product product({lhs.labels, rhs.labels, dot.result}, rewriter.type(lhs.var).shape,
                        rewriter.type(rhs.var).shape);
  const std::int64_t m = ir::product(product.lhs.extents(product.m)),
                     n = ir::product(product.rhs.extents(product.n)),
                     k = ir::product(product.lhs.extents(product.k));
  // With a vector among the three, memory is the limit and fusion is worth more than a library.
  const bool is_large = m > 1 && n > 1 && k > 1 && m * n >= ir::ceil_div(kMinLibraryMatmul, k);
  // A long sum drifts. A CPU's runtime cuts it, and for cuBLAS the parts must fit in about as much
  // memory as the factors.
  if (target.is_gpu() && is_large && dtype == f32 && k > runtime::kMaxLibraryTerms &&
      m * n / (m + n) <= runtime::kPartTerms) {
    return Vars{call_library_in_parts(rewriter, product, lhs, rhs)};
  }
  // Halves accumulate in f32, which only cuBLAS does by itself.
  if ((dtype == f16 || dtype == bf16) && !(is_large && target.is_gpu())) {
    lhs.var = rewriter.convert(lhs.var, f32);
    rhs.var = rewriter.convert(rhs.var, f32);
  }
  const ir::Var result = is_large && is_float(dtype)
                             ? call_library(rewriter, product, lhs, rhs)
                             : multiply_and_sum(rewriter, product, lhs, rhs);
  return Vars{rewriter.convert(result, dtype)};
}

}  // namespace

std::optional<runtime::Matmul> as_matmul(const ir::Op& dot, const ir::Type& lhs,
                                         const ir::Type& rhs) {
  const Product product(dot.as<ir::Dot>(), lhs.shape, rhs.shape);
  const auto a = product.lhs.as_matrices(product.batch, product.m, product.k);
  const auto b = product.rhs.as_matrices(product.batch, product.k, product.n);
  const auto c = product.result.as_matrices(product.batch, product.m, product.n);
  if (!a || !b || !c || c->column != 1) return std::nullopt;
  return runtime::Matmul{.dtype = lhs.dtype,
                         .batch = ir::product(product.lhs.extents(product.batch)),
                         .m = ir::product(product.lhs.extents(product.m)),
                         .n = ir::product(product.rhs.extents(product.n)),
                         .k = ir::product(product.lhs.extents(product.k)),
                         .a = *a,
                         .b = *b,
                         .c = *c};
}

ir::Program lower_dots(const ir::Program& program, const Target& target) {
  return ir::replace_equations(program,
                               [&](Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
                                 return lower_dot(rewriter, op, inputs, target);
                               });
}

}  // namespace weft::lowering
