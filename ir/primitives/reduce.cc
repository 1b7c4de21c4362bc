// Reductions and cumulative operations. They accumulate in the wide type and round once.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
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

template <class Combine, class Wide>
struct Accumulator {
  Wide total;

  void add(Wide element) { total = Combine{}(total, element); }
  Wide value() const { return total; }
};

/// A sum of floats carries its own rounding error along, by Knuth's two-sum.
template <>
struct Accumulator<Add, double> {
  double total, error = 0;

  void add(double element) {
    const double sum = total + element, element_part = sum - total;
    error += (total - (sum - element_part)) + (element - element_part);
    total = sum;
  }
  double value() const { return std::isfinite(error) && error != 0 ? total + error : total; }
};

template <>
struct Accumulator<Add, WideComplex> {
  Accumulator<Add, double> real, imag;

  explicit Accumulator(WideComplex start) : real{start.real()}, imag{start.imag()} {}
  void add(WideComplex element) {
    real.add(element.real());
    imag.add(element.imag());
  }
  WideComplex value() const { return {real.value(), imag.value()}; }
};

/// Calls `f` with an accumulator for the op's combiner and the dtype, which holds the identity.
template <class F>
void with_accumulator(const Op& op, DType dtype, F f) {
  const Primitive& combiner = *op.primitive()->combiner;
  with_combiner(combiner, [&]<class Combine>(Combine) {
    with_wide_type(dtype, [&]<class Wide>(Wide) {
      if constexpr (std::is_invocable_v<Combine, Wide, Wide>) {
        f(Accumulator<Combine, Wide>{identity_of(combiner, dtype).as<Wide>()});
      }
    });
  });
}

void expect_combinable(const Op& op, Types operands) {
  expect_operand_count(op, operands, 1);
  expect_in(domain_of_combiner(*op.primitive()->combiner), op, operands[0]);
}

std::vector<Type> reduce_type(const Op& op, Types operands) {
  const Dims& axes = op.as<Reduce>().axes;
  expect_combinable(op, operands);
  expect_distinct_axes(axes, operands[0]);
  if (!std::ranges::is_sorted(axes)) detail::fail("the axes {} must be ascending", axes);
  return {{operands[0].dtype, drop(operands[0].shape, axes)}};
}

/// Walks an operand (array 0) and the result that each of its elements goes into (array 1).
RowWalk walk_reduction(const Shape& shape, const Dims& axes) {
  Shape kept = shape;
  for (const std::int64_t axis : axes) kept[axis] = 1;
  const Dims strides[] = {strides_of(shape), broadcast_strides(kept, kept.size())};
  return {shape, strides};
}

template <class Total>
void reduce(Total identity, RowWalk row, const View& operand, const View& result) {
  using Wide = decltype(identity.value());
  std::vector<Total> totals(result.type.size(), identity);
  Wide block[kBlock];
  for (; !row.done(); row.advance()) {
    for (std::int64_t done = 0; done < row.length(); done += kBlock) {
      const std::int64_t count = std::min(kBlock, row.length() - done), stride = row.stride(1);
      widen(operand.type.dtype, element_at(operand, row.offset(0) + done), 1, count, block);
      Total* first = &totals[row.offset(1) + done * stride];
      if (stride == 0) {
        Total total = *first;  // A local stays in registers.
        for (std::int64_t i = 0; i < count; ++i) total.add(block[i]);
        *first = total;
      } else {
        for (std::int64_t i = 0; i < count; ++i) first[i].add(block[i]);
      }
    }
  }
  std::vector<Wide> values(totals.size());
  std::ranges::transform(totals, values.begin(), &Total::value);
  narrow_into(values, result);
}

void evaluate_reduce(const Op& op, Views operands, Views results) {
  const View& operand = operands[0];
  with_accumulator(op, operand.type.dtype, [&](auto identity) {
    reduce(identity, walk_reduction(operand.type.shape, op.as<Reduce>().axes), operand, results[0]);
  });
}

std::vector<Type> cumulative_type(const Op& op, Types operands) {
  expect_combinable(op, operands);
  expect_axis(op.as<Cumulative>().axis, operands[0]);
  return {operands[0]};
}

template <class Total>
void accumulate(Total identity, const Cumulative& params, const View& operand, const View& result) {
  auto values = widened<decltype(identity.value())>(operand);
  const std::int64_t length = operand.type.shape[params.axis];
  const std::int64_t stride = strides_of(operand.type.shape)[params.axis];
  for (std::int64_t plane = 0; plane < std::ssize(values); plane += length * stride) {
    for (std::int64_t line = plane; line < plane + stride; ++line) {
      Total total = identity;
      for (std::int64_t i = 0; i < length; ++i) {
        auto& value = values[line + (params.reverse ? length - 1 - i : i) * stride];
        total.add(value);
        value = total.value();
      }
    }
  }
  narrow_into(values, result);
}

void evaluate_cumulative(const Op& op, Views operands, Views results) {
  with_accumulator(op, operands[0].type.dtype, [&](auto identity) {
    accumulate(identity, op.as<Cumulative>(), operands[0], results[0]);
  });
}

constexpr Primitive::Definition reduction(const Primitive& combiner) {
  return {.family = Family::kReduce,
          .type = reduce_type,
          .evaluate = evaluate_reduce,
          .combiner = &combiner};
}

constexpr Primitive::Definition cumulative(const Primitive& combiner) {
  return {.family = Family::kReduce,
          .type = cumulative_type,
          .evaluate = evaluate_cumulative,
          .combiner = &combiner};
}

}  // namespace

Scalar identity_of(const Primitive& combiner, DType dtype) {
  if (&combiner == &kAdd) return {dtype, 0};
  if (&combiner == &kMul) return Scalar::of(1).astype(dtype);
  // Conversion saturates an infinity to an integer's limit, but would make either one true.
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (&combiner == &kMin) return Scalar::of(kInfinity).astype(dtype);
  detail::invariant(&combiner == &kMax, "a combiner is add, mul, max or min");
  return dtype == bool_ ? Scalar::of(false) : Scalar::of(-kInfinity).astype(dtype);
}

const PrimitiveWith<Reduce> kReduceSum("reduce_sum", reduction(kAdd));
const PrimitiveWith<Reduce> kReduceProd("reduce_prod", reduction(kMul));
const PrimitiveWith<Reduce> kReduceMax("reduce_max", reduction(kMax));
const PrimitiveWith<Reduce> kReduceMin("reduce_min", reduction(kMin));
const PrimitiveWith<Cumulative> kCumSum("cumsum", cumulative(kAdd));
const PrimitiveWith<Cumulative> kCumProd("cumprod", cumulative(kMul));
const PrimitiveWith<Cumulative> kCumMax("cummax", cumulative(kMax));
const PrimitiveWith<Cumulative> kCumMin("cummin", cumulative(kMin));

}  // namespace weft::ir
