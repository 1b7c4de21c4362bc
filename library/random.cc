#include "weft/library/random.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"
#include "weft/core/trace/trace.h"
#include "weft/library/random/normal_tail.h"
#include "weft/library/random/words_below.h"

namespace weft::random {

using namespace detail;

namespace {

DType unsigned_dtype(int bytes) {
  return bytes == 1 ? u8 : bytes == 2 ? u16 : bytes == 4 ? u32 : u64;
}

int fraction_bits(DType dtype) { return weft::detail::traits_of(dtype).fraction_bits; }

double least_normal(DType dtype) {
  return dtype == f16 ? 0x1p-14 : dtype == f64 ? 0x1p-1022 : 0x1p-126;
}

void check_key(const Array& key) {
  if (key.type() != ir::Type{u32, 2}) {
    fail("a key is a u32[2], not {}; make one with random::key, or vmap over several",
         format_as(key.type()));
  }
}

void check_integer(const char* what, const Array& x) {
  if (!is_integer(x.dtype())) fail("{} must be an integer, not {}", what, format_as(x.type()));
}

void check_integer_scalar(const char* what, const Array& x) {
  check_integer(what, x);
  if (x.ndim() != 0)
    fail("{} must be a scalar, not {}; vmap over several", what, format_as(x.type()));
}

/// `draw()`, with the operations that make an array of this shape compiled together.
Array in_one_kernel(const Shape& shape, const std::function<Array()>& draw) {
  check_shape(shape);
  return in_one_program(ir::product(shape), [&] { return Arrays{draw()}; }).front();
}

/// A u64 that no other key or count gives. The count is a u32 or a u64.
Array hash(const Array& key, const Array& count) {
  check_key(key);
  const Array high = count.dtype() == u64 ? (count >> 32).astype(u32) : scalar_of(0, u32);
  return bind_one(ir::kThreefry, {key[0], key[1], high, count.astype(u32)});
}

/// The hash of each element's row-major position. No element depends on another, so whatever is
/// made from these is one parallel kernel.
Array hash_positions(const Array& key, const Shape& shape) {
  check_shape(shape);
  const std::int64_t size = ir::product(shape);
  const DType counter = size <= std::int64_t{1} << 32 ? u32 : u64;
  return hash(key, strict::reshape(strict::iota(counter, size, 0), shape));
}

Array as_keys(const Array& hashes) {
  return stack({(hashes >> 32).astype(u32), hashes.astype(u32)}, {.axis = -1});
}

/// Floats in [0, 1): random bits as the fraction of a number in [1, 2), less 1.
Array unit_floats(const Array& key, const Shape& shape, DType dtype) {
  if (!is_float(dtype)) fail("the dtype must be a float, not {}", format_as(dtype));
  const DType word = unsigned_dtype(itemsize(dtype)), drawn = dtype == bf16 ? u8 : word;
  return in_one_kernel(shape, [&] {
    const Array fraction =
        bits(key, shape, drawn).astype(word) >> (8 * itemsize(drawn) - fraction_bits(dtype));
    return strict::bitcast(fraction | ir::Scalar::of(1).astype(dtype).bits, dtype) - 1;
  });
}

/// `transform` of floats in [0, 1). Those of f16 and bf16 are too few to reach the tails of a
/// distribution, so it works in f32 and is rounded.
template <class Transform>
Array from_unit_floats(const Array& key, const Shape& shape, DType dtype,
                       const Transform& transform) {
  return in_one_kernel(shape, [&] {
    return strict::convert(transform(unit_floats(key, shape, accumulator_dtype(dtype))), dtype);
  });
}

/// Horner's rule, with the coefficient of the highest power first.
Array polynomial(std::span<const float> coefficients, const Array& x) {
  Array sum = coefficients.front();
  for (const float coefficient : coefficients.subspan(1)) sum = sum * x + coefficient;
  return sum;
}

/// The f32 approximation from Giles, "Approximating the erfinv function", in the form that JAX
/// uses. Near 1 the rounding of x * x costs it up to 90 ULP, so `erfinv` would be more accurate,
/// and too far from JAX's draws to reproduce a model that was initialised there.
Array erfinv_as_in_jax(const Array& x) {
  constexpr float kCentre[] = {2.81022636e-08F,  3.43273939e-07F, -3.5233877e-06F,
                               -4.39150654e-06F, 0.00021858087F,  -0.00125372503F,
                               -0.00417768164F,  0.246640727F,    1.50140941F};
  constexpr float kTail[] = {-0.000200214257F, 0.000100950558F, 0.00134934322F,
                             -0.00367342844F,  0.00573950773F,  -0.0076224613F,
                             0.00943887047F,   1.00167406F,     2.83297682F};
  const Array w = -log1p(-(x * x));
  return x * where(w < 5, polynomial(kCentre, w - 2.5), polynomial(kTail, sqrt(w) - 3));
}

/// The next float above `x`, skipping the subnormals around zero.
Array next_up(const Array& x) {
  const Array word = strict::bitcast(x, unsigned_dtype(itemsize(x.dtype())));
  const Array neighbour = strict::bitcast(where(x > 0, word + 1, word - 1), x.dtype());
  return where(x == 0, least_normal(x.dtype()), neighbour);
}

Array next_down(const Array& x) { return -next_up(-x); }

/// The float above -1. At -1 the inverse of the normal distribution function is infinite.
double above_minus_one(DType dtype) { return std::ldexp(1.0, -1 - fraction_bits(dtype)) - 1; }

/// Floats in [0, 1), stretched to [low, high).
Array stretched(const Array& unit, const Array& low, const Array& high) {
  check_broadcasts_to(low.type(), unit.shape());
  check_broadcasts_to(high.type(), unit.shape());
  // Bounds whose distance overflows are halved.
  const Array scale = where(isinf(high - low), 2, scalar_of(1, unit.dtype()));
  const Array start = low / scale, draws = (unit * (high / scale - start) + start) * scale;
  // Rounding can reach `high`. A `clip` would halve the derivative of a draw that is exactly `low`.
  const Array last = with_slopes_of(high, next_down(strict::stop_gradient(high)));
  const Array below = where(draws >= high, last, draws);
  return where(below < low, low, below);
}

/// Normal draws between two bounds, by inverting the distribution function as JAX does.
Array central_normal(const Array& unit, const Array& low, const Array& high) {
  constexpr double kSqrt2 = std::numbers::sqrt2;
  const Array levels = stretched(unit, erf(low / kSqrt2), erf(high / kSqrt2));
  return kSqrt2 * erfinv(where(levels <= -1, above_minus_one(unit.dtype()), levels));
}

/// Whether it is a number that is known to be less than `limit`.
bool is_known_below(const Array& x, double limit) {
  const ir::Scalar* known = literal_value(x);
  return known && known->as<double>() < limit;
}

bool is_known_above(const Array& x, double limit) {
  const ir::Scalar* known = literal_value(x);
  return known && known->as<double>() > limit;
}

/// Normal draws between any two bounds. In a tail, `erf` is too near to 1 to be inverted.
Array bounded_normal(const Array& unit, const Array& low, const Array& high) {
  if (is_known_below(low, kNormalTail) && is_known_above(high, -kNormalTail)) {
    return central_normal(unit, low, high);
  }
  // Each method gets harmless bounds where the other is used, to keep NaN out of the derivative.
  const Array is_right = low >= kNormalTail, is_tail = is_right || high <= -kNormalTail;
  const Array central = central_normal(unit, where(is_tail, 0, low), where(is_tail, 1, high));
  const Array inner = where(is_tail, where(is_right, low, -high), kNormalTail);
  const Array outer = where(is_tail, where(is_right, high, -low), 2 * kNormalTail);
  const Array tail = normal_tail_quantile(unit, inner, outer);
  return where(is_tail, where(is_right, tail, -tail), central);
}

/// Whether a uniform draw is below the f32 `p`. The floats in [0, 1) are 2^-23 apart, which would
/// round up the chance of a rare event, so for those more bits of the same hash fill the gaps.
Array is_drawn_below(const Array& key, const Shape& shape, const Array& p) {
  constexpr double kRare = 0x1p-13;
  const Array coarse = unit_floats(key, shape, f32);
  if (is_known_above(p, kRare)) return coarse < p;
  const Array fine = in_one_kernel(
      shape, [&] { return (hash_positions(key, shape) >> 40).astype(i32).astype(f32) * 0x1p-47; });
  return where(p <= kRare, fine, 0) < p - coarse;
}

/// A bound of `randint`, moved into the range of `dtype`, or for an upper bound to just past it.
/// The result is wide enough to hold that.
Array limit_bound(const Array& bound, DType dtype, int past_end) {
  check_integer("a bound", bound);
  if (dtype == u64) return maximum(bound, 0).astype(u64);
  const Array wide = as_indices(bound, 0).astype(i64);
  if (dtype == i64) return wide;
  return clip(wide, ir::identity_of(ir::kMax, dtype).as<std::int64_t>(),
              ir::identity_of(ir::kMin, dtype).as<std::int64_t>() + past_end);
}

/// Sorts by random keys, several times, until it is unlikely that two elements tied in every round.
Array shuffle(Array key, Array x, int axis) {
  const double size = static_cast<double>(std::max<std::int64_t>(x.size(), 1));
  const int rounds = static_cast<int>(std::ceil(3 * std::log(size) / std::log(0x1p32 - 1)));
  for (int round = 0; round < rounds; ++round) {
    const auto [rest, current] = split(key);
    x = strict::gather_along(x, argsort(bits(current, x.shape()), {.axis = axis}), axis);
    key = rest;
  }
  return x;
}

/// How many items `x` offers: its extent along an axis, or its value if it is a scalar.
std::int64_t item_count(const Array& x, const Axis& axis) {
  if (x.ndim() > 0) return x.shape()[normalize_axis(axis, x.type())];
  check_integer("the number of items", x);
  const auto count = x.item<std::int64_t>();
  if (count < 0) fail("there cannot be {} items", count);
  return count;
}

Array items_at(const Array& x, const Axis& axis, const Array& indices) {
  return x.ndim() == 0 ? indices : take(x, indices, {.axis = axis, .mode = "clip"});
}

Array weighted_indices(const Array& key, const Array& weights, const Shape& shape, bool replace) {
  if (replace) {
    const Array totals = cumsum(weights / unit_for(greatest_magnitude(weights, {0})));
    return searchsorted(totals, totals[-1] * (1 - uniform(key, shape, totals.dtype())));
  }
  const Array scores = gumbel(key, weights.shape(), weights.dtype()) + log(weights);
  return top_k(scores, ir::product(shape)).second.reshape(shape);
}

}  // namespace

Array key(Operand seed) {
  return public_call("random::key", seed.location(), [&] {
    check_integer_scalar("a seed", seed);
    // As in JAX, a negative number fills both words, and a negative i32 array only the low one.
    const Array word =
        seed.is_weak() || itemsize(seed.dtype()) == 8 ? Array(seed) : seed.astype(u32);
    return as_keys(word.astype(u64));
  });
}

std::pair<Array, Array> split(Operand key) {
  return public_call("random::split", key.location(), [&]() -> std::pair<Array, Array> {
    const Array keys = random::split(std::move(key), 2);
    return {keys[0], keys[1]};
  });
}

Array split(Operand key, std::int64_t count) {
  return public_call("random::split", key.location(),
                     [&] { return as_keys(hash_positions(key, count)); });
}

Array fold_in(Operand key, Operand data) {
  return public_call("random::fold_in", key.location(), [&] {
    check_integer_scalar("the data", data);
    return as_keys(hash(key, data.astype(u32)));
  });
}

Array bits(Operand key, const Shape& shape, DType dtype) {
  return public_call("random::bits", key.location(), [&]() -> Array {
    if (!is_unsigned_integer(dtype)) fail("the dtype must be unsigned, not {}", format_as(dtype));
    return in_one_kernel(shape, [&] {
      const Array hashes = hash_positions(key, shape);
      return dtype == u64 ? hashes
                          : ((hashes >> 32).astype(u32) ^ hashes.astype(u32)).astype(dtype);
    });
  });
}

Array uniform(Operand key, const Shape& shape, const UniformOptions& options) {
  return public_call("random::uniform", key.location(), [&] {
    for (const Array& bound : {options.minval, options.maxval}) check_real(bound);
    const Array unit = unit_floats(key, shape, options.dtype);
    return stretched(unit, options.minval.astype(options.dtype),
                     options.maxval.astype(options.dtype));
  });
}

Array uniform(Operand key, const Shape& shape, DType dtype) {
  return public_call("random::uniform", key.location(),
                     [&] { return unit_floats(key, shape, dtype); });
}

Array normal(Operand key, const Shape& shape, DType dtype) {
  return public_call("random::normal", key.location(), [&]() -> Array {
    if (is_complex(dtype)) {
      const auto [for_real, for_imag] = split(key);
      const Array real_part = normal(for_real, shape, real_dtype(dtype));
      return to_complex(real_part, normal(for_imag, shape, real_dtype(dtype))) /
             std::numbers::sqrt2;
    }
    return from_unit_floats(key, shape, dtype, [](const Array& unit) {
      const Array levels = 2 * unit + above_minus_one(unit.dtype());
      return std::numbers::sqrt2 *
             (unit.dtype() == f32 ? erfinv_as_in_jax(levels) : erfinv(levels));
    });
  });
}

Array truncated_normal(Operand key, Operand lower, Operand upper) {
  return public_call("random::truncated_normal", key.location(), [&] {
    return truncated_normal(std::move(key), lower, upper,
                            broadcast_shape(lower.type(), upper.type()));
  });
}

Array truncated_normal(Operand key, Operand lower, Operand upper, const Shape& shape, DType dtype) {
  return public_call("random::truncated_normal", key.location(), [&] {
    for (const Operand& bound : {lower, upper}) check_real(bound);
    const Array unit = unit_floats(key, shape, accumulator_dtype(dtype));
    const Array low = lower.astype(dtype), high = upper.astype(dtype);
    check_broadcasts_to(low.type(), shape);
    check_broadcasts_to(high.type(), shape);
    const Array draws =
        bounded_normal(unit, in_accumulator(low), in_accumulator(high)).astype(dtype);
    const Array inside = clip(strict::stop_gradient(draws), next_up(strict::stop_gradient(low)),
                              next_down(strict::stop_gradient(high)));
    // A draw that has been rounded onto a bound still moves with that bound.
    return is_tracer(draws) ? with_slopes_of(draws, inside) : inside;
  });
}

Array exponential(Operand key, const Shape& shape, DType dtype) {
  return public_call("random::exponential", key.location(), [&]() -> Array {
    return from_unit_floats(key, shape, dtype, [](const Array& unit) { return -log1p(-unit); });
  });
}

Array gumbel(Operand key, const Shape& shape, DType dtype) {
  return public_call("random::gumbel", key.location(), [&]() -> Array {
    return from_unit_floats(key, shape, dtype, [](const Array& unit) {
      return -log(-log(unit + least_normal(unit.dtype())));
    });
  });
}

Array bernoulli(Operand key, Operand p) { return bernoulli(std::move(key), p, p.shape()); }

Array bernoulli(Operand key, Operand p, const Shape& shape) {
  return public_call("random::bernoulli", key.location(), [&]() -> Array {
    check_broadcasts_to(p.type(), shape);
    if (!p.is_weak() && float_dtype(p.dtype()) == f64) return unit_floats(key, shape, f64) < p;
    return is_drawn_below(key, shape, as_chosen(strict::convert(p, f32)));
  });
}

Array randint(Operand key, const Shape& shape, Operand minval, Operand maxval, DType dtype) {
  return public_call("random::randint", key.location(), [&] {
    if (!is_integer(dtype)) fail("the dtype must be an integer, not {}", format_as(dtype));
    check_broadcasts_to(minval.type(), shape);
    check_broadcasts_to(maxval.type(), shape);
    const Array low = limit_bound(minval, dtype, 0), high = limit_bound(maxval, dtype, 1);
    const DType word = itemsize(dtype) == 8 ? u64 : u32;
    const Array span = where(high <= low, 1, high - low).astype(word);
    return (low.astype(word) + words_below(key, shape, span)).astype(dtype);
  });
}

Array categorical(Operand key, Operand logits, const CategoricalOptions& options) {
  return public_call("random::categorical", key.location(), [&] {
    const int axis = normalize_axis(options.axis, logits.type());
    const Shape batch = ir::drop(logits.shape(), axis);
    const Shape& shape = options.shape.empty() ? batch : options.shape;
    check_broadcasts_to({logits.dtype(), batch}, shape);
    const int drawn_axis = shape.size() - batch.size() + axis;
    // Large logits would round the noise, and the first of those that then tie would be favoured.
    const Array scores = in_accumulator(as_float(strict::stop_gradient(logits)));
    const Array greatest = strict::reduce(ir::kReduceMax, scores, {axis});
    const Array is_large = abs(greatest) > 256 && isfinite(greatest);
    const Array shift = aligned_with(scores, {axis}, where(is_large, greatest, 0));
    const Array noise = gumbel(
        std::move(key), ir::inserted(shape, drawn_axis, logits.shape()[axis]), scores.dtype());
    return argmax(noise + (scores - shift), {.axis = drawn_axis});
  });
}

Array permutation(Operand key, Operand x, const PermutationOptions& options) {
  return public_call("random::permutation", key.location(), [&]() -> Array {
    check_key(key);
    if (x.ndim() == 1 || (x.ndim() > 1 && options.independent)) {
      return weak_like(shuffle(key, x, normalize_axis(options.axis, x.type())), x);
    }
    return items_at(x, options.axis, shuffle(key, arange(item_count(x, options.axis)), 0));
  });
}

Array choice(Operand key, Operand x, const Shape& shape, const ChoiceOptions& options) {
  return public_call("random::choice", key.location(), [&]() -> Array {
    check_shape(shape);
    const std::int64_t count = item_count(x, options.axis), draws = ir::product(shape);
    if (draws == 0) return items_at(x, options.axis, zeros(shape, i32));
    if (count == 0 || (!options.replace && draws > count)) {
      fail("cannot draw {} of {} items{}", draws, count,
           options.replace ? "" : " without replacement");
    }
    if (const std::optional<Array>& p = options.p) {
      if (p->shape() != Shape{count})
        fail("{} items need as many weights, not {}", count, format_as(p->type()));
      check_real(*p);
      const Array weights = in_accumulator(as_float(*p));
      return items_at(x, options.axis, weighted_indices(key, weights, shape, options.replace));
    }
    return items_at(x, options.axis,
                    options.replace ? randint(key, shape, 0, count)
                                    : permutation(key, count)[slice(draws)].reshape(shape));
  });
}

}  // namespace weft::random
