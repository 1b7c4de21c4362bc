// The two-operand einsum. Its axes are sorted into those of a batch of matrix products.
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

/// The labels by their part in result[batch, rows, columns] = lhs[batch, rows, summed] *
/// rhs[batch, summed, columns].
struct Roles {
  Dims batch, rows, columns, summed;

  explicit Roles(const Dot& dot) {
    for (const std::int64_t label : dot.result) {
      if (!contains(dot.lhs, label)) {
        columns.push_back(label);
      } else {
        (contains(dot.rhs, label) ? batch : rows).push_back(label);
      }
    }
    for (const std::int64_t label : dot.lhs) {
      if (!contains(dot.result, label)) summed.push_back(label);
    }
  }
};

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

struct Extents {
  std::int64_t batch, rows, columns, summed;
};

template <class Wide>
std::vector<Wide> multiply_matrices(const Wide* lhs, const Wide* rhs, Extents extents) {
  const auto [batch, rows, columns, summed] = extents;
  std::vector<Wide> result(batch * rows * columns);
  for (std::int64_t row = 0; row < batch * rows; ++row) {
    Wide* totals = &result[row * columns];
    for (std::int64_t k = 0; k < summed; ++k) {
      const Wide factor = lhs[row * summed + k];
      const Wide* others = rhs + (row / rows * summed + k) * columns;
      for (std::int64_t j = 0; j < columns; ++j) {
        totals[j] = Add{}(totals[j], Multiply{}(factor, others[j]));
      }
    }
  }
  return result;
}

void evaluate_dot(const Op& op, Views operands, Views results) {
  const auto& dot = op.as<Dot>();
  const View &lhs = operands[0], &rhs = operands[1], &result = results[0];
  if (result.type.size() == 0) return;
  const Roles roles(dot);
  const Dims labels = join(dot.lhs, dot.rhs), extents = join(lhs.type.shape, rhs.type.shape);
  const auto size_of = [&](const Dims& role) { return product(by_label(extents, labels, role)); };
  const Dims product_labels = join(join(roles.batch, roles.rows), roles.columns);

  with_wide_type(result.type.dtype, [&]<class Wide>(Wide) {
    const std::vector<Wide> left = reorder(widened<Wide>(lhs), lhs.type.shape, dot.lhs,
                                           join(join(roles.batch, roles.rows), roles.summed));
    const std::vector<Wide> right = reorder(widened<Wide>(rhs), rhs.type.shape, dot.rhs,
                                            join(join(roles.batch, roles.summed), roles.columns));
    std::vector<Wide> products = multiply_matrices(
        left.data(), right.data(),
        {size_of(roles.batch), size_of(roles.rows), size_of(roles.columns), size_of(roles.summed)});
    narrow_into(reorder(std::move(products), by_label(extents, labels, product_labels),
                        product_labels, dot.result),
                result);
  });
}

}  // namespace

const PrimitiveWith<Dot> kDot("dot",
                              {.family = Family::kDot, .type = dot_type, .evaluate = evaluate_dot});

}  // namespace weft::ir
