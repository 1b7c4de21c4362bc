// First steps that build a pattern which the compiler treats specially, at a size next to its
// threshold. Chance alone seldom does. A `side` of -1, 0 or 1 is below, at or above that size.

#include <cstdlib>
#include <utility>

#include "tests/random/generator.h"
#include "weft/core/ops/internal.h"
#include "weft/ir/passes/defer_scan_outputs.h"
#include "weft/lowering/thresholds.h"
#include "weft/lowering/tiling/limits.h"

namespace weft::testing {
namespace {

using namespace lowering;
namespace strict = detail::strict;

Value large_input(Generator& g, const ir::Type& type) {
  g.make_room(type.shape);
  return g.input(type);
}

Value row_sums(const Value& terms) {
  return {sum(terms.array, {.axis = 1, .keepdims = true}),
          summed(terms.bounds, terms.shape()[1], terms.dtype())};
}

/// Two passes over each row, which share a costly value.
void centre_rows(Generator& g, const Shape& shape) {
  const Value x = large_input(g, {g.one_of({f32, f64}), shape});
  // These sums are exact, so one lost element shows.
  g.keep(row_sums(x));
  const Value costly = apply_smooth(ir::kTanh, {{x}});
  const Value share = scaled(row_sums(costly), 1 / power_of_two_above(shape[1]));
  g.keep(combine(ir::kSub, costly, share));
}

template <std::int64_t Length>
void long_rows(Generator& g, int side) {
  centre_rows(g, {g.between(2, 3), Length + side});
}

void short_rows(Generator& g, int side) {
  centre_rows(g, {g.between(64, 99), kMaxShortRow + side});
}

void few_short_rows(Generator& g, int side) {
  centre_rows(g, {kMinShortRows + side, g.between(2, 10)});
}

void stream(Generator& g, int side) {
  // Half of the bytes are read, and half are written.
  constexpr std::int64_t kLength = 512, kRows = kMinPrefetchedBytes / 2 / 8 / kLength;
  const Value x = large_input(g, {f64, {kRows + side, kLength}});
  g.keep(combine(ir::kSub, x, row_sums(x)));
}

void stride(Generator& g, int side) {
  const std::int64_t step = (kMaxShuffledStride + side) * g.one_of({1, -1});
  const std::int64_t count = g.between(64, 99), span = std::abs(step) * (count - 1);
  const Value x = large_input(g, {g.dtype(is_any), {span + 1}});
  g.keep(x.moved_to(strict::slice(x.array, {{step < 0 ? span : 0}, {step}, {count}})));
}

void transpose_in_tiles(Generator& g, int side) {
  const Value x = large_input(g, {g.one_of({f32, f64}), {16, kMinTiledElements / 16 + side}});
  g.keep(x.moved_to(transpose(x.array)));
}

void transpose_padded(Generator& g, int side) {
  const Value x = large_input(g, {g.dtype(is_any), {64, 61 + side}});
  const Array padded = strict::pad(x.array, zeros({}, x.dtype()), {{0, 1}, {0, 2}, {0, 0}});
  g.keep(x.moved_to(transpose(padded)));
}

/// A band of an outer product, which is read at two places and then transposed.
void generate_band(Generator& g, int side) {
  const std::int64_t rows = 256, columns = kMinRegeneratedElements / rows + side;
  g.make_room({rows, columns});
  const DType dtype = g.one_of({f32, f64, i32});
  const Value outer = combine(ir::kMul, g.input({dtype, {rows, 1}}), g.input({dtype, {columns}}));
  const Value band = outer.moved_to(triu(tril(outer.array, 2), -2));
  const Value steps = combine(ir::kSub, band, band.moved_to(roll(band.array, 1, {.axis = 1})));
  g.keep(steps.moved_to(transpose(steps.array)));
}

void scatter_wide_rows(Generator& g, int side) {
  constexpr std::int64_t kRows = 9, kWidth = 130;
  const std::int64_t count = side < 0 ? 20 : 2000 + side;
  const Value updates = large_input(g, {g.one_of({f32, i32}), {count, kWidth}});
  const auto at = zeros({kRows, kWidth}, updates.dtype()).at(g.input({i32, {count}}).array);
  if (g.chance(0.5)) return g.keep(updates.moved_to(at.set(updates.array)));
  g.keep({at.add(updates.array), summed(updates.bounds, count, updates.dtype(), count)});
}

void save_costly_values(Generator& g, int side) {
  const Value xs = large_input(g, {g.one_of({f32, f64}), {5, ir::kMaxDeferredRow + side}});
  Value saved;
  const auto body = [&](const Array& last, const Array& x) {
    saved = apply_smooth(ir::kCos, {{xs.moved_to(last)}});
    return std::pair(x, saved.array);
  };
  const Array stacked = scan(body, xs.array[0], xs.array, {.reverse = g.chance(0.5)}).second;
  g.keep(saved.moved_to(stacked));
}

void transpose_plainly(Generator& g, int side) {
  const Value x = large_input(g, {g.dtype(is_any), {128, kMinTiledScalars / 128 + side}});
  g.keep(x.moved_to(transpose(x.array)));
}

/// With a `side` of 1 both ends are used, and so all is sorted.
void use_some_ranks(Generator& g, int side) {
  const Value x = large_input(g, {g.dtype(is_numeric), {g.one_of({2, 17}), g.between(200, 1100)}});
  const Array sorted = sort(x.array, {.descending = g.chance(0.5)});
  if (side <= 0) g.keep(x.moved_to(sorted[{slice(), slice(side < 0 ? 0 : 99, 101)}]));
  if (side > 0) g.keep(x.moved_to(concatenate({sorted[{slice(), 0}], sorted[{slice(), -1}]})));
}

void convolve(Generator& g, const Shape& input, const Shape& kernel,
              const nn::ConvOptions& options) {
  const DType dtype = g.one_of({f32, f64});
  const Value x = large_input(g, {dtype, input}), w = large_input(g, {dtype, kernel});
  const Array y = nn::conv(x.array, w.array, options);
  g.make_room(y.shape());
  g.keep({y, summed(times(x.bounds, w.bounds), w.size() / kernel.back(), dtype)});
}

void convolve_few_channels(Generator& g, int side) {
  const std::int64_t channels = side < 0 ? 1 : kMaxThinChannels + side;
  convolve(g, {2, g.between(20, 50), channels}, {kMaxUnrolledTaps + g.below(2), channels, 1},
           {.padding = "same"});
}

/// With a `side` of 1 the padding reaches beyond the kernel.
void convolve_dilated_input(Generator& g, int side) {
  convolve(g, {2, g.between(3, 9), 6}, {3, 6, 5},
           {.padding = 2 + side, .input_dilation = g.between(2, 3)});
}

/// The squared distances between all pairs of two sets of points in f64.
Value pair_distances(Generator& g, const Shape& pairs, std::int64_t axes) {
  g.make_room({pairs[0], pairs[1], axes});
  const Value offsets =
      combine(ir::kSub, g.input({f64, {pairs[0], 1, axes}}), g.input({f64, {pairs[1], axes}}));
  const Value squares = combine(ir::kMul, offsets, offsets);
  return {sum(squares.array, {.axis = 2}), summed(squares.bounds, axes, f64)};
}

/// With a `side` of -1 there are too few rows for tasks, and with 1 some are left over.
void sum_pairs_both_ways(Generator& g, int side) {
  const Shape pairs{kMinLargeTrips * kBlockRows + side, g.one_of({256, 263, 480})};
  const Value distances = pair_distances(g, pairs, g.one_of({2, kMaxFusedConcatenation + 1}));
  Value terms = apply_smooth(ir::kTanh, {{scaled(distances, 1.0 / 64)}});
  if (g.chance(0.5)) terms.array = where(distances.array < g.one_of({0.1, 9.0}), terms.array, 0);
  for (const int axis : {0, 1})
    g.keep({sum(terms.array, {.axis = axis}), summed(terms.bounds, pairs[axis], f64)});
}

/// Scores, a mask that leaves a band of them or all, and a second product.
void masked_products(Generator& g, int side) {
  const std::int64_t rows = 256 + g.below(2), columns = 512, terms = g.between(8, 20);
  const DType dtype = g.one_of({f32, f64});
  g.make_room({2, rows, columns});
  const Value q = g.input({dtype, {2, rows, terms}}), k = g.input({dtype, {2, terms, columns}}),
              v = g.input({dtype, {2, columns, 17}});
  Value scores{matmul(q.array, k.array), summed(times(q.bounds, k.bounds), terms, dtype)};
  if (side < 1) scores.array = side < 0 ? tril(scores.array) : triu(scores.array, 200);
  g.keep({matmul(scores.array, v.array), summed(times(scores.bounds, v.bounds), columns, dtype)});
}

/// Sums what each row's least distance picks, as its gradient does. A `side` of 1 leaves ties.
void pick_nearest(Generator& g, int side) {
  const Shape pairs{g.between(600, 700), 128};
  Array distances = pair_distances(g, pairs, 3).array;
  if (side < 1) distances = distances + arange(pairs[1], f64) / 4096;
  const Array is_nearest = distances == min(distances, {.axis = 1, .keepdims = true});
  const Value weights = g.input({f64, {pairs[0], 1}});
  g.keep({sum(is_nearest.astype(f64) * weights.array, {.axis = 0}),
          summed(weights.bounds, pairs[0], f64)});
}

/// A chain of stencils in a loop whose carries trade places. Integers keep it exact.
void leapfrog(Generator& g, int side) {
  const std::int64_t size = (g.chance(0.5) ? 1 : 16) * kMinStencilElements + side;
  const Value x = large_input(g, {i32, {size}});
  const auto step = [&](const Array&, const std::pair<Array, Array>& state) {
    const Array flux = roll(state.second, 1) * state.second - x.array;
    return std::pair(state.second, pad(flux, 1)[slice(2, none)] - flux - state.first);
  };
  const auto [before, last] = fori_loop(0, g.between(2, 5), step, std::pair(x.array, x.array + 1));
  g.keep({before});
  g.keep({last});
}

/// Steps that are worth a team only together, whatever the width of the vectors.
void small_steps(Generator& g, int side) {
  const Array x = large_input(g, {i32, {kChunkSize + side}}).array;
  const auto step = [&](const Array&, Array v) {
    for (int i = 0; i < 8; ++i) v = v * sum(v).astype(i32) + x;
    return v;
  };
  g.keep({fori_loop(0, 4, step, x)});
}

void scatter_at_constants(Generator& g, int side) {
  const std::int64_t count = kMinGatheredUpdates + side,
                     rows = kMinGatheringRows + g.between(0, 999);
  const Value weights = large_input(g, {i32, {count}});
  const Array spread = arange(count, i32) % (rows / g.between(1, 3));
  const Array to = g.input({i32, {count}}).array + spread, from = flip(to);
  const auto step = [&](const Array&, const Array& x) {
    return x.at(to).add(weights.array * x[from]);
  };
  g.keep({fori_loop(0, kMinTripsToGather, step, g.input({i32, {rows}}).array)});
}

void scatter_many(Generator& g, int side) {
  const std::int64_t count = kMinUpdatesInCopies + 2 * side;
  const Value updates = large_input(g, {g.one_of({f32, f64, i32}), {count, g.between(1, 3)}});
  const auto at = zeros({g.between(2, 99), updates.shape()[1]}, updates.dtype())
                      .at(g.input({i32, {count}}).array);
  if (g.chance(0.3)) return g.keep(updates.moved_to(at.max(updates.array)));
  g.keep({at.add(updates.array), summed(updates.bounds, count, updates.dtype(), count)});
}

/// A product of the xs with a weight, and a sum of products.
void products_in_scan(Generator& g, int side) {
  constexpr std::int64_t kWidth = 32;
  const DType dtype = g.one_of({f32, f64});
  const std::int64_t steps = kMinTripsToPrepare + g.between(0, 3);
  const Value weight = large_input(g, {dtype, {kWidth, kMinMovedWeight / kWidth + side}});
  const Value xs = g.input({dtype, {steps, 2, kWidth}});
  const auto step = [&](const Array& total, const Array& x) {
    const Array y = matmul(x, weight.array);
    return std::pair(total + matmul(x.T(), y), y);
  };
  const auto [total, ys] =
      scan(step, zeros_like(weight.array), xs.array, {.reverse = g.chance(0.5)});
  const Bounds of_ys = summed(times(xs.bounds, weight.bounds), kWidth, dtype);
  g.keep({ys, of_ys});
  g.keep({total, summed(times(xs.bounds, of_ys), 2 * steps, dtype)});
}

/// One scan saves two rows for another, which can compute both from one.
void tape(Generator& g, int side) {
  constexpr std::int64_t kSteps = 16;
  const Value xs = large_input(g, {f64, {kSteps, kMinShortenedTape / 2 / 8 / kSteps + side}});
  Value half, square, difference;
  const auto save = [&](const Array& last, const Array& x) {
    half = scaled(xs.moved_to(last), 0.5);
    square = combine(ir::kMul, half, half);
    return std::pair(x, std::pair(half.array, square.array));
  };
  const auto load = [&](const Array& unused, const std::pair<Array, Array>& rows) {
    difference = combine(ir::kSub, half.moved_to(rows.first), square.moved_to(rows.second));
    return std::pair(unused, difference.array);
  };
  const std::pair<Array, Array> saved = scan(save, xs.array[0], xs.array).second;
  const Array stacked = scan(load, zeros({}, f64), saved, {.reverse = true}).second;
  g.keep(difference.moved_to(stacked));
}

/// Each factor is stored either way round.
void multiply_in_tiles(Generator& g, int side) {
  const std::int64_t rows = kMinStreamedBytes / 8 / 256 + side;
  const Value left = large_input(g, {f64, {rows, 9}}), right = large_input(g, {f64, {9, 256}});
  g.keep(
      combine(ir::kAdd, large_input(g, {f64, {rows, 256}}),
              {matmul(left.array, right.array), summed(times(left.bounds, right.bounds), 9, f64)}));

  const std::int64_t shapes[][3] = {{kMaxThinRows + side, 130, kMinSplitMatrix / 128},
                                    {260, 70, side < 0 ? kMinTiledTerms - 1 : 140},
                                    {1, 256 + side, kMinTiledMatrix / 256}};
  for (const auto [m, n, k] : shapes) {
    const DType dtype = g.one_of({f32, f64});
    const Value a = large_input(g, {dtype, {m, k}}), b = large_input(g, {dtype, {k, n}});
    const Value turned_a = large_input(g, {dtype, {k, m}}),
                turned_b = large_input(g, {dtype, {n, k}});
    g.make_room({m, n});
    g.keep(
        {matmul(turned_a.array.T(), b.array), summed(times(turned_a.bounds, b.bounds), k, dtype)});
    g.keep(
        {matmul(-a.array, turned_b.array.T()), summed(times(a.bounds, turned_b.bounds), k, dtype)});
  }
}

/// Two scans that turn each row's few integers. The second reads what the first has saved.
void turn_small_rows(Generator& g, const Shape& shape) {
  const Value xs = large_input(g, {g.one_of({i32, i64}), shape});
  const auto body = [](const Array& last, const Array& x) {
    return std::pair(roll(last, 1, {.axis = 1}) + x, last);
  };
  const auto [end, states] = scan(body, xs.array[0], xs.array);
  g.keep({scan(body, end, states, {.reverse = true}).first});
}

void few_rows_in_lanes(Generator& g, int side) { turn_small_rows(g, {40, kMinLaneRows + side, 2}); }

void long_tapes(Generator& g, int side) {
  turn_small_rows(g, {side < 0 ? 20 : kMaxScratchOnStack / 64, 130 + side, 3});
}

void solve_batch(Generator& g, int side) {
  const std::int64_t rows = kMinUnrolledRuns + side, order = g.between(2, 6);
  const Value noise = squeezed(large_input(g, {f64, {rows, order, order}}), 0, 1.0 / 16);
  const Array a = noise.array + flip(diag(arange(2, order + 2, f64)), {.axis = 0});
  g.keep({linalg::inv(a), {8, 64 * (noise.bounds.error + 16 * spacing(f64)), 0}});
}

using Pattern = void (*)(Generator&, int side);
constexpr Pattern kPatterns[] = {
    long_rows<kMaxCachedRow>,
    long_rows<kMaxFlatSum>,
    long_rows<kMaxFlatSum + kSumBlock>,
    short_rows,
    few_short_rows,
    stream,
    stride,
    transpose_in_tiles,
    transpose_padded,
    generate_band,
    scatter_wide_rows,
    save_costly_values,
    transpose_plainly,
    use_some_ranks,
    convolve_few_channels,
    convolve_dilated_input,
    sum_pairs_both_ways,
    masked_products,
    pick_nearest,
    leapfrog,
    small_steps,
    scatter_at_constants,
    scatter_many,
    products_in_scan,
    tape,
    multiply_in_tiles,
    few_rows_in_lanes,
    long_tapes,
    solve_batch,
};

}  // namespace

void start_with_pattern(Generator& g, std::uint64_t seed) {
  kPatterns[seed / 3 % std::size(kPatterns)](g, static_cast<int>(seed % 3) - 1);
}

}  // namespace weft::testing
