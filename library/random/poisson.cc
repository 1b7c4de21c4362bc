// The two methods use their keys as JAX does, but compute in f64, which large rates need.
#include "weft/library/random/poisson.h"

#include <numbers>

#include "weft/core/ops/internal.h"
#include "weft/library/random.h"
#include "weft/transforms/control.h"

namespace weft::random {
namespace {

constexpr double kLargeRate = 10;

/// The f32 draws of `uniform`, with more bits of the same hashes in the gaps between them.
Array fine_uniform(const Array& key, const Shape& shape) {
  const Array hashes = bits(key, shape, u64);
  const Array coarse = ((hashes >> 32).astype(u32) ^ hashes.astype(u32)) >> 9;
  return ((coarse.astype(i64) << 29 | (hashes >> 35).astype(i64)).astype(f64) + 0.5) * 0x1p-52;
}

/// Knuth's method: how many uniform draws it takes until their product is below exp(-rate), less 1.
Array count_arrivals(const Array& key, const Array& rate) {
  struct State {
    Array key, count, log_product;
  };
  const auto any_goes_on = [&](const State& state) { return any(state.log_product > -rate); };
  const auto step = [&](const State& last) -> State {
    const auto [rest, own] = split(last.key);
    const Array log_product = last.log_product + log(fine_uniform(own, rate.shape()));
    return {rest, last.count + (log_product > -rate), log_product};
  };
  return while_loop(any_goes_on, step, State{key, zeros_like(rate, i64), zeros_like(rate)}).count;
}

/// The logarithm of the chance of `rate + excess`. For a large count the terms would cancel, so
/// Stirling's series takes the place of lgamma.
Array log_of_chance(const Array& rate, const Array& excess) {
  const Array count = rate + excess;
  const Array by_series = excess - count * log1p(excess / rate) -
                          0.5 * log(2 * std::numbers::pi * count) - 1 / (12 * count);
  return where(count < 1000, count * log(rate) - rate - lgamma(count + 1), by_series);
}

/// Hörmann, "The transformed rejection method for generating Poisson random variables".
Array count_by_rejection(const Array& key, const Array& rate, const Array& is_needed) {
  struct State {
    Array key, offset, is_accepted;
  };
  const Array b = 0.931 + 2.53 * sqrt(rate), a = -0.059 + 0.02483 * b;
  const Array inverse_alpha = 1.1239 + 1.1328 / (b - 3.4), squeeze = 0.9277 - 3.6224 / (b - 2);
  // Counts are offsets from this, since f64 does not hold every i64.
  const Array base = floor(rate), fraction = rate - base;
  const auto any_goes_on = [&](const State& state) { return is_needed && !all(state.is_accepted); };
  const auto step = [&](const State& last) -> State {
    const Array keys = random::split(last.key, 3);
    const Array u = fine_uniform(keys[1], rate.shape()) - 0.5, margin = 0.5 - abs(u);
    const Array v = fine_uniform(keys[2], rate.shape());
    const Array offset = floor((2 * a / margin + b) * u + fraction + 0.43);
    const Array level = log(v * inverse_alpha / (a / (margin * margin) + b));
    const Array is_possible = offset >= -base && (margin >= 0.013 || v <= margin);
    const Array accepts = (margin >= 0.07 && v <= squeeze) ||
                          (is_possible && level <= log_of_chance(rate, offset - fraction));
    return {keys[0], where(accepts, offset, last.offset), last.is_accepted || accepts};
  };
  const State start{key, zeros_like(rate), zeros_like(rate, bool_)};
  return base.astype(i64) + while_loop(any_goes_on, step, start).offset.astype(i64);
}

}  // namespace

Array draw_poisson(const Array& key, const Array& rate) {
  const Array is_large = rate >= kLargeRate && isfinite(rate);
  return where(is_large, count_by_rejection(key, where(is_large, rate, 1e5), any(is_large)),
               count_arrivals(key, where(rate < kLargeRate, rate, 0)));
}

}  // namespace weft::random
