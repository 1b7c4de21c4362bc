// Steps that move, reduce, index and multiply arrays.

#include <algorithm>
#include <cstdlib>

#include "tests/random/generator.h"
#include "weft/core/ops/internal.h"
#include "weft/lowering/thresholds.h"

namespace weft::testing {
namespace {

using detail::Arrays, detail::bind_one;
using namespace ir;
namespace strict = detail::strict;

/// The reference evaluator takes a few nanoseconds for each.
constexpr std::int64_t kMaxMultiplications = 2'000'000;

/// Ascending, and not empty unless there are no axes.
Dims some_axes(Generator& g, int rank) {
  Dims axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (g.chance(0.4)) axes.push_back(axis);
  }
  return axes.empty() && rank > 0 ? Dims{g.below(rank)} : axes;
}

// Shape.

void count_up(Generator& g) {
  const Shape shape = g.shape();
  if (shape.empty()) return;
  const int axis = g.below(shape.size());
  const DType dtype = g.dtype(is_numeric);
  const Bounds bounds = rounded({static_cast<double>(shape[axis]), 0, 1}, dtype);
  g.keep({strict::iota(dtype, shape, axis), bounds});
}

void regroup(Generator& g) {
  const Value x = g.pick(is_any);
  if (x.size() == 0) return g.keep(x.moved_to(strict::reshape(x.array, g.shuffled(x.shape()))));
  // Each extent either joins the one before it, or splits off a factor, or stays.
  Shape shape;
  for (const std::int64_t extent : x.shape()) {
    const std::int64_t factor = g.one_of({1, 2, 3, 4, 8});
    if (!shape.empty() && g.chance(0.4)) {
      shape[shape.size() - 1] *= extent;
    } else {
      const bool splits = extent % factor == 0 && g.chance(0.6);
      shape = join(shape, splits ? Dims{extent / factor, factor} : Dims{extent});
    }
  }
  g.keep(x.moved_to(strict::reshape(x.array, g.chance(0.25) ? g.shuffled(shape) : shape)));
}

void repeat_along_new_axis(Generator& g) {
  const Value x = g.pick(is_any);
  const int axis = g.below(x.rank() + 1);
  const Array thin = axis == 0 ? x.array : strict::reshape(x.array, inserted(x.shape(), axis, 1));
  g.keep(x.moved_to(strict::broadcast(thin, inserted(x.shape(), axis, g.extent()))));
}

void permute(Generator& g) {
  const Value x = g.pick_filled(is_any);
  g.keep(x.moved_to(strict::transpose(x.array, g.shuffled(Dims::range(0, x.rank())))));
}

void cut(Generator& g) {
  const Value x = g.pick_filled(is_any);
  Slice slice{Dims::filled(x.rank(), 0), Dims::filled(x.rank(), 1), x.shape()};
  for (const std::int64_t axis : some_axes(g, x.rank())) {
    const std::int64_t step = g.one_of({1, 1, 1, -1, -1, 2, -2, 3});
    const std::int64_t most = ceil_div(x.shape()[axis], std::abs(step));
    const std::int64_t count = g.one_of({most, most - 1, std::min(most, g.extent())});
    const std::int64_t span = std::abs(step) * std::max<std::int64_t>(count - 1, 0);
    slice.start[axis] = g.between(0, x.shape()[axis] - 1 - span) + (step < 0 ? span : 0);
    slice.step[axis] = step;
    slice.shape[axis] = count;
  }
  g.keep(x.moved_to(strict::slice(x.array, slice)));
}

void surround(Generator& g) {
  const Value x = g.pick(is_any);
  const Value filler = g.pick_broadcastable({x.dtype(), {}});
  const Dims nothing = Dims::filled(x.rank(), 0);
  Pad pad{nothing, nothing, nothing};
  for (const std::int64_t axis : some_axes(g, x.rank())) {
    pad.low[axis] = g.one_of({0, 1, 2, 17});
    pad.high[axis] = g.one_of({0, 1, 3});
    pad.interior[axis] = g.one_of({0, 0, 0, 1, 2});
  }
  g.keep({strict::pad(x.array, filler.array, pad), either(x.bounds, filler.bounds)});
}

void join_parts(Generator& g) {
  const Value first = g.pick_filled(is_any);
  const int axis = g.below(first.rank());
  Arrays parts = {first.array};
  Bounds bounds = first.bounds;
  for (auto more = g.chance(0.6) ? 1 : g.between(2, lowering::kMaxFusedConcatenation + 2); more > 0;
       --more) {
    Type type = first.array.type();
    if (g.chance(0.5)) type.shape[axis] = std::min(g.extent(), type.shape[axis] + 1);
    const Value part = g.pick(type);
    parts.push_back(part.array);
    bounds = either(bounds, part.bounds);
  }
  g.keep({strict::concatenate(g.shuffled(parts), axis), bounds});
}

/// Each element meets its neighbour, so the value before is read at two places and must be stored.
Value with_neighbour(Generator& g, const Value& x) {
  const int axis = g.below(x.rank());
  const Array neighbour = g.chance(0.7) ? roll(x.array, g.one_of({1, -1}), {.axis = axis})
                                        : flip(x.array, {.axis = axis});
  return g.tamed(combine(*g.one_of({&kAdd, &kSub}), x, x.moved_to(neighbour)));
}

void stencil(Generator& g) {
  Value x = g.pick_filled(is_numeric);
  const bool is_long = g.depth() == 0 && x.size() < 3000 && g.chance(0.15);
  const auto rounds = is_long ? lowering::kStepsPerFunction + g.between(-8, 8) : g.between(1, 3);
  // Only integers go through so many rounds with no loss.
  if (is_long && is_float(x.dtype())) x = g.input({i32, x.shape()});
  for (int round = 0; round < rounds; ++round) x = with_neighbour(g, x);
  g.keep(x);
}

// Reduce.

/// Combines `count` elements of `x` at a time, by way of `apply`.
Value accumulate(const ir::Primitive& combiner, Value x, std::int64_t count, std::int64_t run,
                 const std::function<Array(const Array&)>& apply) {
  if (&combiner == &kMax || &combiner == &kMin) return x.moved_to(apply(x.array));
  // Half floats have no precision left after more than a few roundings.
  if (count > 16) x = converted(x, detail::accumulator_dtype(x.dtype()));
  if (&combiner == &kAdd) return {apply(x.array), summed(x.bounds, count, x.dtype(), run)};
  x = near_one(x, count);
  return {apply(x.array), multiplied(x.bounds, count, x.dtype())};
}

Value any_reduction(Generator& g, const Value& x, const Dims& axes) {
  const std::int64_t count = product(pick(x.shape(), axes));
  const auto* reduction = g.one_of({&kReduceSum, &kReduceSum, &kReduceSum, &kReduceProd});
  // The extreme of no floats is infinite.
  const bool has_extremes = count > 0 || !is_float(x.dtype());
  if (x.dtype() == bool_ || (has_extremes && g.chance(0.35))) {
    reduction = g.one_of({&kReduceMax, &kReduceMin});
  }
  return accumulate(*(*reduction)->combiner, x, count, 1024,
                    [&](const Array& array) { return strict::reduce(*reduction, array, axes); });
}

void reduce(Generator& g) {
  const Value x = g.chance(0.8) ? g.pick_filled(is_any) : g.pick(is_any);
  g.keep(any_reduction(g, x, some_axes(g, x.rank())));
}

/// Like softmax and layer norm: reductions whose results go back into the rows that they came from.
void normalise(Generator& g) {
  Value x = g.pick_filled(is_numeric);
  const Dims axes = g.chance(0.6) ? Dims{x.rank() - 1} : some_axes(g, x.rank());
  const Shape kept = detail::with_unit_axes(x.shape(), axes);
  const auto rounds =
      g.chance(0.1) ? lowering::kMaxKernelReductions + g.between(-1, 2) : g.between(1, 3);
  for (int round = 0; round < rounds; ++round) {
    if (is_float(x.dtype()) && g.chance(0.3)) x = apply_smooth(kTanh, {{x}});
    const Value reduced = any_reduction(g, x, axes);
    if (g.chance(0.2)) g.keep(reduced);
    const Value factor = converted(g.tamed(reduced), x.dtype());
    x = g.tamed(combine(*g.one_of({&kSub, &kSub, &kMul}), x,
                        factor.moved_to(strict::reshape(factor.array, kept))));
  }
  g.keep(x);
}

void running_total(Generator& g) {
  const Value x = g.pick_filled(is_any);
  const Cumulative along{g.below(x.rank()), g.chance(0.3)};
  const auto* total = x.dtype() == bool_ || g.chance(0.4)
                          ? g.one_of({&kCumMax, &kCumMin})
                          : g.one_of({&kCumSum, &kCumSum, &kCumProd});
  const std::int64_t count = x.shape()[along.axis];
  g.keep(accumulate(*(*total)->combiner, x, count, count,
                    [&](const Array& array) { return bind_one((*total)(along), {array}); }));
}

void order(Generator& g) {
  const Value x = g.pick_filled(is_any, kExact);
  if (g.chance(0.3))
    return g.keep(x.moved_to(top_k(x.array, g.between(1, x.shape().back())).first));
  g.keep(g.chance(0.5) ? Value{bind_one(kArgsort({g.chance(0.5)}), {x.array})}
                       : x.moved_to(sort(x.array, {.axis = g.below(x.rank())})));
}

// Index.

struct Places {
  Windows windows;
  Arrays indices;
  Shape grid;
};

/// Windows of an array. Some repeat, and some stick out.
Places any_places(Generator& g, const Shape& shape) {
  Places places{{g.shuffled(some_axes(g, shape.size())), shape, g.chance(0.5)}, {}, {}};
  for (const std::int64_t axis : places.windows.axes) {
    places.windows.window[axis] = g.chance(0.65) ? 1 : g.between(1, shape[axis]);
  }
  Type type{g.dtype(is_integer), g.chance(0.3) ? Shape() : g.shape(product(places.windows.window))};
  type.shape = subrange(type.shape, 0, std::min(type.rank(), 2));
  for (const std::int64_t axis : places.windows.axes) {
    Array index = g.pick_broadcastable(type).array;
    if (shape[axis] > 16 && itemsize(type.dtype) >= 4) index = index * (shape[axis] / 11);
    places.grid = detail::broadcast_shape({i32, places.grid}, index.type());
    places.indices.push_back(index);
  }
  return places;
}

void gather(Generator& g) {
  const Value x = g.pick_filled(is_any);
  const auto [windows, indices, grid] = any_places(g, x.shape());
  g.keep(x.moved_to(strict::gather(x.array, indices, windows)));
}

void scatter(Generator& g) {
  const Value x = g.pick_filled(is_any);
  const auto [windows, indices, grid] = any_places(g, x.shape());
  const std::int64_t count = product(grid);
  const auto* update = g.one_of({&kScatterSet, &kScatterSet, &kScatterMax, &kScatterMin});
  if (is_numeric(x.dtype()) && g.chance(0.5)) {
    // A product has a derivative only where no index repeats.
    const bool may_multiply = g.is_smooth() ? count <= 1 : count <= 16 || !is_float(x.dtype());
    update = may_multiply && g.chance(0.35) ? &kScatterMul : &kScatterAdd;
  }
  Value values = g.pick({x.dtype(), join(grid, windows.window)});
  Bounds bounds = either(x.bounds, values.bounds);
  if (update == &kScatterAdd) bounds = summed(bounds, count + 1, x.dtype(), count + 1);
  if (update == &kScatterMul) {
    values = near_one(values, count);
    bounds = rounded(times(x.bounds, multiplied(values.bounds, count, x.dtype())), x.dtype());
  }
  g.keep({strict::scatter(*update, x.array, values.array, indices, windows), bounds});
}

// Products.

Bounds sum_of_products(const Value& a, const Value& b, std::int64_t count) {
  const DType accumulator = detail::accumulator_dtype(a.dtype());
  return rounded(summed(times(a.bounds, b.bounds), count, accumulator), a.dtype());
}

void contract(Generator& g) {
  const Value lhs = g.chance(0.9) ? g.pick_filled(is_numeric) : g.pick(is_numeric);
  Dot labels{Dims::range(0, lhs.rank()), {}, {}};
  Dims extents = lhs.shape();
  std::int64_t terms = 1;
  for (int label = 0; label < lhs.rank(); ++label) {
    const bool is_summed = g.chance(label == lhs.rank() - 1 ? 0.75 : 0.25);
    if (is_summed || g.chance(0.25)) labels.rhs.push_back(label);
    if (is_summed) terms *= extents[label];
    if (!is_summed) labels.result.push_back(label);
  }
  for (int more = g.one_of({0, 1, 1, 1, 2}); more > 0; --more) {
    labels.rhs.push_back(extents.size());
    labels.result.push_back(extents.size());
    extents.push_back(g.extent());
  }
  if (g.chance(0.4)) labels.rhs = g.shuffled(labels.rhs);
  if (g.chance(0.3)) labels.result = g.shuffled(labels.result);
  if (!g.fits(pick(extents, labels.rhs)) || product(extents) > kMaxMultiplications) return;
  const Value rhs = g.pick({lhs.dtype(), pick(extents, labels.rhs)});
  const Array result =
      g.chance(0.7) ? strict::dot(lhs.array, rhs.array, labels)
                    : strict::dot(rhs.array, lhs.array, {labels.rhs, labels.lhs, labels.result});
  g.keep({result, sum_of_products(lhs, rhs, terms)});
}

void convolve(Generator& g) {
  Conv conv{.input = {g.between(1, 3)},
            .kernel = {},
            .stride = {},
            .low = {},
            .high = {},
            .dilation = {}};
  for (int axes = g.one_of({1, 2, 2, 3}); axes > 0; --axes) {
    conv.input.push_back(g.between(2, 7));
    conv.kernel.push_back(g.between(1, 3));
    for (Dims* list : {&conv.stride, &conv.dilation}) list->push_back(g.one_of({1, 1, 2}));
    for (Dims* list : {&conv.low, &conv.high}) list->push_back(g.one_of({0, 0, 1, 2}));
  }
  // Whether a zero of the padding times a NaN is left out or is NaN depends on the library.
  if (!g.is_finite()) conv.low = conv.high = Dims::filled(conv.stride.size(), 0);
  conv.groups = g.one_of({1, 1, 2});
  const std::int64_t channels = g.one_of({1, 2, 3, 8});
  conv.input.push_back(conv.groups * channels);
  conv.kernel = join(conv.kernel, {channels, conv.groups * g.one_of({1, 2, 5})});
  const Shape output = conv.output();
  if (!g.fits(conv.input) || !g.fits(conv.kernel) || !g.fits(output)) return;

  const DType dtype = g.dtype(is_float);
  const auto apply = [&](const PrimitiveWith<Conv>& primitive, const Shape& first,
                         const Shape& second, std::int64_t terms) {
    const Value a = g.pick({dtype, first});
    const Value b = g.pick({dtype, second});
    g.keep({bind_one(primitive(conv), {a.array, b.array}), sum_of_products(a, b, terms)});
  };
  const std::int64_t weights = product(conv.kernel);
  switch (g.below(3)) {
    case 0:
      return apply(kConv, conv.input, conv.kernel, weights / conv.kernel.back());
    case 1:
      return apply(kConvInput, output, conv.kernel, weights / conv.input.back());
    default:
      return apply(kConvKernel, conv.input, output, product(output) / output.back());
  }
}

constexpr Step kSteps[] = {
    {4, count_up},   {10, regroup},      {6, repeat_along_new_axis},
    {12, permute},   {12, cut},          {7, surround},
    {9, join_parts}, {7, stencil},       {22, reduce},
    {10, normalise}, {7, running_total}, {3, order},
    {11, gather},    {13, scatter},      {18, contract},
    {5, convolve},
};

}  // namespace

std::span<const Step> array_steps() { return kSteps; }

}  // namespace weft::testing
