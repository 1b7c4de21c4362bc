// The two-operand einsum. Its axes are sorted into those of a batch of matrix products.
#include "weft/ir/primitives/dot.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "weft/ir/define.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/eval/walk.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/primitives/combiners.h"

namespace weft::ir {
namespace {

using detail::fail;

void expect_labels(const Dims& labels, const Dims& second, const Dims& third) {
  for (int i = 0; i < labels.size(); ++i) {
    if (position(labels, labels[i]) != i) fail("label {} is repeated in {}", labels[i], labels);
    if (!contains(second, labels[i]) && !contains(third, labels[i])) {
      fail("label {} of {} is in neither {} nor {}", labels[i], labels, second, third);
    }
  }
}

/// For each of `wanted`, the item of `values` that has this label.
Dims by_label(const Dims& values, const Dims& labels, const Dims& wanted) {
  Dims result;
  for (const std::int64_t label : wanted) result.push_back(values[position(labels, label)]);
  return result;
}

std::vector<Type> dot_type(const Op& op, Types operands) {
  const auto& dot = op.as<Dot>();
  expect_operand_count(op, operands, 2);
  expect_one_dtype(op, operands);
  const Type &lhs = operands[0], &rhs = operands[1];
  expect_in(kNumbers, op, lhs);
  expect_one_per_axis("the list of labels", dot.lhs, lhs);
  expect_one_per_axis("the list of labels", dot.rhs, rhs);
  expect_labels(dot.lhs, dot.rhs, dot.result);
  expect_labels(dot.rhs, dot.lhs, dot.result);
  expect_labels(dot.result, dot.lhs, dot.rhs);
  for (int axis = 0; axis < lhs.rank(); ++axis) {
    const int other = position(dot.rhs, dot.lhs[axis]);
    if (other >= 0 && lhs.shape[axis] != rhs.shape[other]) {
      fail("cannot multiply {} by {}: {} != {}", lhs, rhs, lhs.shape[axis], rhs.shape[other]);
    }
  }
  return {{lhs.dtype, by_label(join(lhs.shape, rhs.shape), join(dot.lhs, dot.rhs), dot.result)}};
}

/// Transposes an array whose axes have the labels `from`, so that they have the labels `to`.
template <class Wide>
std::vector<Wide> reorder(std::vector<Wide> elements, const Shape& shape, const Dims& from,
                          const Dims& to) {
  if (from == to) return elements;
  std::vector<Wide> reordered(elements.size());
  const Shape new_shape = by_label(shape, from, to);
  copy_strided(dtype_of<Wide>(), new_shape,
               {elements.data(), by_label(strides_of(shape), from, to)},
               {reordered.data(), strides_of(new_shape)});
  return reordered;
}

/// A long sum goes in blocks. In one run, its error in f64 would outgrow that of compiled code.
constexpr std::int64_t kTermsInBlock = 1024;

template <class Wide>
std::vector<Wide> multiply_matrices(const Wide* lhs, const Wide* rhs, DotRoles::Sizes sizes) {
  const auto [batch, rows, columns, summed] = sizes;
  std::vector<Wide> result(batch * rows * columns);
  std::vector<Wide> block_totals(summed > kTermsInBlock ? columns : 0);
  for (std::int64_t row = 0; row < batch * rows; ++row) {
    const auto add_block = [&](std::int64_t first, Wide* totals) {
      for (std::int64_t k = first; k < std::min(first + kTermsInBlock, summed); ++k) {
        const Wide factor = lhs[row * summed + k];
        const Wide* others = rhs + (row / rows * summed + k) * columns;
        for (std::int64_t j = 0; j < columns; ++j)
          totals[j] = Add{}(totals[j], Multiply{}(factor, others[j]));
      }
    };
    Wide* totals = &result[row * columns];
    add_block(0, totals);
    for (std::int64_t first = kTermsInBlock; first < summed; first += kTermsInBlock) {
      std::ranges::fill(block_totals, Wide{});
      add_block(first, block_totals.data());
      std::transform(totals, totals + columns, block_totals.begin(), totals, Add{});
    }
  }
  return result;
}

void evaluate_dot(const Op& op, Views operands, Views results) {
  const View &lhs = operands[0], &rhs = operands[1], &result = results[0];
  if (result.type.size() == 0) return;
  const DotRoles roles(op.as<Dot>(), lhs.type.shape, rhs.type.shape);
  const Dims product_labels = join(join(roles.batch, roles.m), roles.n);

  with_wide_type(result.type.dtype, [&]<class Wide>(Wide) {
    const std::vector<Wide> left = reorder(widened<Wide>(lhs), lhs.type.shape, roles.lhs.labels,
                                           join(join(roles.batch, roles.m), roles.k));
    const std::vector<Wide> right = reorder(widened<Wide>(rhs), rhs.type.shape, roles.rhs.labels,
                                            join(join(roles.batch, roles.k), roles.n));
    narrow_into(reorder(multiply_matrices(left.data(), right.data(), roles.sizes()),
                        roles.result.extents(product_labels), product_labels, roles.result.labels),
                result);
  });
}

}  // namespace

Shape LabelledShape::extents(const Dims& some_labels) const {
  return by_label(shape, labels, some_labels);
}

DotRoles::DotRoles(const Dot& dot, const Shape& lhs_shape, const Shape& rhs_shape)
    : lhs{dot.lhs, lhs_shape}, rhs{dot.rhs, rhs_shape}, result{dot.result, {}} {
  for (const std::int64_t label : dot.result) {
    const bool in_lhs = contains(dot.lhs, label), in_rhs = contains(dot.rhs, label);
    (in_lhs && in_rhs ? batch : in_lhs ? m : n).push_back(label);
    result.shape.push_back((in_lhs ? lhs : rhs).extent(label));
  }
  for (const std::int64_t label : dot.lhs) {
    if (!contains(dot.result, label)) k.push_back(label);
  }
}

const PrimitiveWith<Dot> kDot("dot",
                              {.family = Family::kDot, .type = dot_type, .evaluate = evaluate_dot});

}  // namespace weft::ir
