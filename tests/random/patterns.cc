// First steps that build a pattern which the compiler treats specially, at a size next to its
// threshold. Chance alone seldom does. A `side` of -1, 0 or 1 is below, at or above that size.

#include <cstdlib>
#include <utility>

#include "tests/random/generator.h"
#include "weft/core/ops/internal.h"
#include "weft/ir/passes/defer_scan_outputs.h"
#include "weft/lowering/thresholds.h"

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
    few_rows_in_lanes,
    long_tapes,
    solve_batch,
};

}  // namespace

void start_with_pattern(Generator& g, std::uint64_t seed) {
  kPatterns[seed / 3 % std::size(kPatterns)](g, static_cast<int>(seed % 3) - 1);
}

}  // namespace weft::testing
