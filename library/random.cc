#include "weft/library/random.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "weft/core/ops/internal.h"
#include "weft/core/trace.h"

namespace weft::random {

using namespace detail;

namespace {

DType unsigned_dtype(int bytes) {
  return bytes == 1 ? u8 : bytes == 2 ? u16 : bytes == 4 ? u32 : u64;
}

/// The bits of a float that follow the leading 1.
int fraction_bits(DType dtype) {
  return dtype == f16 ? 10 : dtype == bf16 ? 7 : dtype == f32 ? 23 : 52;
}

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
    const Array totals = cumsum(weights);
    return searchsorted(totals, totals[-1] * (1 - uniform(key, shape, totals.dtype())));
  }
  const Array scores = gumbel(key, weights.shape(), weights.dtype()) + log(weights);
  return top_k(scores, ir::product(shape)).second.reshape(shape);
}

}  // namespace

Array key(Operand seed) {
  const CallSite site("random::key", seed.location());
  check_integer_scalar("a seed", seed);
  // As in JAX, a negative number fills both words, and a negative i32 array only the low one.
  const Array word = seed.is_weak() || itemsize(seed.dtype()) == 8 ? Array(seed) : seed.astype(u32);
  return as_keys(word.astype(u64));
}

std::pair<Array, Array> split(Operand key) {
  const CallSite site("random::split", key.location());
  const Array keys = random::split(std::move(key), 2);
  return {keys[0], keys[1]};
}

Array split(Operand key, std::int64_t count) {
  const CallSite site("random::split", key.location());
  return as_keys(hash_positions(key, count));
}

Array fold_in(Operand key, Operand data) {
  const CallSite site("random::fold_in", key.location());
  check_integer_scalar("the data", data);
  return as_keys(hash(key, data.astype(u32)));
}

Array bits(Operand key, const Shape& shape, DType dtype) {
  const CallSite site("random::bits", key.location());
  if (!is_unsigned_integer(dtype)) fail("the dtype must be unsigned, not {}", format_as(dtype));
  return in_one_kernel(shape, [&] {
    const Array hashes = hash_positions(key, shape);
    return dtype == u64 ? hashes : ((hashes >> 32).astype(u32) ^ hashes.astype(u32)).astype(dtype);
  });
}

Array uniform(Operand key, const Shape& shape, const UniformOptions& options) {
  const CallSite site("random::uniform", key.location());
  const Array unit = unit_floats(key, shape, options.dtype);
  const Array low = options.minval.astype(options.dtype),
              high = options.maxval.astype(options.dtype);
  check_broadcasts_to(low.type(), shape);
  check_broadcasts_to(high.type(), shape);
  // A `maximum` would halve the derivative wherever the draw is exactly `low`.
  const Array scaled = unit * (high - low) + low;
  return where(scaled < low, low, scaled);
}

Array uniform(Operand key, const Shape& shape, DType dtype) {
  const CallSite site("random::uniform", key.location());
  return unit_floats(key, shape, dtype);
}

Array normal(Operand key, const Shape& shape, DType dtype) {
  const CallSite site("random::normal", key.location());
  // The inverse of the distribution function is infinite at -1, so the draws start just above it.
  const double above_minus_one = std::ldexp(1.0, -1 - fraction_bits(dtype)) - 1;
  return in_one_kernel(shape, [&] {
    const Array draws = 2 * unit_floats(key, shape, dtype) + above_minus_one;
    return std::numbers::sqrt2 * (dtype == f32 ? erfinv_as_in_jax(draws) : erfinv(draws));
  });
}

Array truncated_normal(Operand key, Operand lower, Operand upper) {
  const CallSite site("random::truncated_normal", key.location());
  return truncated_normal(std::move(key), lower, upper,
                          broadcast_shape(lower.type(), upper.type()));
}

Array truncated_normal(Operand key, Operand lower, Operand upper, const Shape& shape, DType dtype) {
  const CallSite site("random::truncated_normal", key.location());
  constexpr double kSqrt2 = std::numbers::sqrt2;
  const Array low = lower.astype(dtype), high = upper.astype(dtype);
  const Array draws =
      uniform(std::move(key), shape, {erf(low / kSqrt2), erf(high / kSqrt2), dtype});
  return clip(kSqrt2 * erfinv(draws), next_up(strict::stop_gradient(low)),
              -next_up(-strict::stop_gradient(high)));
}

Array exponential(Operand key, const Shape& shape, DType dtype) {
  const CallSite site("random::exponential", key.location());
  return in_one_kernel(shape, [&] { return -log1p(-unit_floats(key, shape, dtype)); });
}

Array gumbel(Operand key, const Shape& shape, DType dtype) {
  const CallSite site("random::gumbel", key.location());
  return in_one_kernel(
      shape, [&] { return -log(-log(unit_floats(key, shape, dtype) + least_normal(dtype))); });
}

Array bernoulli(Operand key, Operand p) { return bernoulli(std::move(key), p, p.shape()); }

Array bernoulli(Operand key, Operand p, const Shape& shape) {
  const CallSite site("random::bernoulli", key.location());
  check_broadcasts_to(p.type(), shape);
  return unit_floats(key, shape, p.is_weak() ? f32 : float_dtype(p.dtype())) < p;
}

Array randint(Operand key, const Shape& shape, Operand minval, Operand maxval, DType dtype) {
  const CallSite site("random::randint", key.location());
  if (!is_integer(dtype)) fail("the dtype must be an integer, not {}", format_as(dtype));
  check_broadcasts_to(minval.type(), shape);
  check_broadcasts_to(maxval.type(), shape);
  const Array low = limit_bound(minval, dtype, 0), high = limit_bound(maxval, dtype, 1);
  const DType word = itemsize(dtype) == 8 ? u64 : u32;
  // The whole range of a word has the span 0, and the primitive's remainder by 0 changes nothing.
  const Array span = where(high <= low, 1, high - low).astype(word);
  const auto reduced = [&](const Array& x) { return bind_one(ir::kRem, {x, span}); };

  // Two words together, modulo the span, are far less biased than one.
  const auto [high_key, low_key] = split(std::move(key));
  const Array half_word = reduced(scalar_of(std::uint64_t{1} << (4 * itemsize(word)), word));
  const Array whole_word = reduced(half_word * half_word);
  const Array offset =
      reduced(bits(high_key, shape, word)) * whole_word + reduced(bits(low_key, shape, word));
  return (low.astype(word) + reduced(offset)).astype(dtype);
}

Array categorical(Operand key, Operand logits, const CategoricalOptions& options) {
  const CallSite site("random::categorical", key.location());
  const int axis = normalize_axis(options.axis, logits.type());
  const Shape batch = ir::drop(logits.shape(), axis);
  const Shape& shape = options.shape.empty() ? batch : options.shape;
  check_broadcasts_to({logits.dtype(), batch}, shape);
  const int drawn_axis = shape.size() - batch.size() + axis;
  const Array noise = gumbel(std::move(key), ir::inserted(shape, drawn_axis, logits.shape()[axis]),
                             float_dtype(logits.dtype()));
  return argmax(noise + logits, {.axis = drawn_axis});
}

Array permutation(Operand key, Operand x, const PermutationOptions& options) {
  const CallSite site("random::permutation", key.location());
  check_key(key);
  if (x.ndim() == 1 || (x.ndim() > 1 && options.independent)) {
    return weak_like(shuffle(key, x, normalize_axis(options.axis, x.type())), x);
  }
  return items_at(x, options.axis, shuffle(key, arange(item_count(x, options.axis)), 0));
}

Array choice(Operand key, Operand x, const Shape& shape, const ChoiceOptions& options) {
  const CallSite site("random::choice", key.location());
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
    return items_at(x, options.axis, weighted_indices(key, as_float(*p), shape, options.replace));
  }
  return items_at(x, options.axis,
                  options.replace ? randint(key, shape, 0, count)
                                  : permutation(key, count)[slice(draws)].reshape(shape));
}

}  // namespace weft::random
