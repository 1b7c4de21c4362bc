#include "weft/library/optim.h"

#include <algorithm>
#include <numbers>

#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"
#include "weft/core/placement.h"
#include "weft/core/storage.h"

namespace weft {

using namespace detail;

namespace {

/// The sum of the squares of all float elements, each divided by `unit` to keep that in range.
struct Squares {
  Array total, unit;
};

Dims all_axes(const Array& x) { return Dims::range(0, x.ndim()); }

Squares squares_in_one_pass(const Arrays& singles) {
  Array total = 0.0;
  for (const Array& x : singles) total += wide_sum_of_squares(x, all_axes(x));
  const Array unit = unit_for(strict::convert(sqrt(strict::stop_gradient(total)), f32));
  return {strict::convert(total / square(strict::convert(unit, f64)), f32), unit};
}

Squares squares_in_two_passes(const Arrays& floats) {
  Array magnitude = 0.0F, total = 0.0F;
  for (const Array& x : floats) magnitude += total_magnitude(x, all_axes(x));
  const Array unit = weak_like(unit_for(magnitude), magnitude), inverse = 1 / unit;
  for (const Array& x : floats) total += sum(square(x * inverse));
  return {total, unit};
}

Squares squares_of(const Arrays& leaves) {
  Arrays floats;
  for (const Array& leaf : leaves) {
    if (is_float(leaf.dtype())) floats.push_back(in_accumulator(leaf));
    if (is_complex(leaf.dtype())) floats.insert(floats.end(), {real(leaf), imag(leaf)});
  }
  // A default f32 would lose its record on the way through f64.
  const auto is_chosen_f32 = [](const Array& x) { return x.dtype() == f32 && !is_default(x); };
  return !floats.empty() && std::ranges::all_of(floats, is_chosen_f32)
             ? squares_in_one_pass(floats)
             : squares_in_two_passes(floats);
}

}  // namespace

Array detail::norm_of_leaves(const Arrays& leaves) {
  const auto [total, unit] = squares_of(leaves);
  return root_of_squares(total) * unit;
}

Arrays detail::clip_norm_of_leaves(Arrays leaves, const Array& max_norm) {
  // The norm itself may be out of range, so the leaves shrink in two steps.
  const auto [total, unit] = squares_of(leaves);
  const Array fits = sqrt(total) * unit <= max_norm;
  const Array into_units = where(fits, 1, 1 / unit);
  const Array onto_limit = where(fits, 1, where(fits, 1, max_norm) / sqrt(where(fits, 1, total)));
  for (Array& leaf : leaves) {
    if (!is_inexact(leaf.dtype())) continue;
    leaf = weak_like(strict::convert(leaf * into_units * onto_limit, leaf.dtype()), leaf);
  }
  return leaves;
}

Array detail::clip_leaf(const Array& leaf, const Array& limit) {
  if (!is_inexact(leaf.dtype())) return leaf;
  const Array bound = promote_for_update(leaf, with_weakness(limit, true)).second;
  return weak_like(clip(leaf, -bound, bound), leaf);
}

namespace optim {
namespace {

void check_steps(const char* name, std::int64_t steps, Location location) {
  const CallSite site(name, location);
  if (steps <= 0) fail("a schedule needs at least one step to change over, not {}", steps);
}

/// The step as a weak f64, so that a rate suits parameters of any dtype.
Array as_real(const Array& step) {
  check_real(step);
  return with_weakness(step.astype(f64), true);
}

/// How far a step is through `steps` of them, from 0 to 1.
Array progress(const Array& step, std::int64_t steps) { return clip(as_real(step) / steps, 0, 1); }

/// From 1 down to 0.
Array half_cosine(const Array& fraction) { return 0.5 * (1 + cos(std::numbers::pi * fraction)); }

/// The weight that a running average has gathered, which falls short of 1 in the first steps.
Array gathered_weight(double decay, const Array& step) { return 1 - pow(decay, as_real(step) + 1); }

/// The gradient, cut to where its square is in range. Beyond that a second moment would be infinite
/// for good, and stop its parameter. An infinite gradient gives NaN, so that it still shows.
Array with_square_in_range(const Array& gradient) {
  return as_one_operation(gradient, [](const Array& x) {
    const double limit = x.dtype() == f64 ? 0x1p511 : 0x1p63;
    return clip(x, -limit, limit) + 0 * x;
  });
}

void check_like_parameter(const char* what, const Array& array, const Array& parameter) {
  if (array.shape() != parameter.shape()) {
    fail("the parameter {} has {} {}; the shapes must be equal", format_as(parameter.type()), what,
         format_as(array.type()));
  }
}

}  // namespace

Schedule linear_schedule(double initial, double final, std::int64_t steps, Location location) {
  check_steps("optim::linear_schedule", steps, location);
  return [=](const Array& step) {
    const detail::FloatScope own_floats;
    return final + (initial - final) * (1 - progress(step, steps));
  };
}

Schedule exponential_decay(double initial, std::int64_t steps, double factor,
                           const DecayOptions& options, Location location) {
  check_steps("optim::exponential_decay", steps, location);
  return [=](const Array& step) {
    const Array periods = as_real(step) / steps;
    return initial * pow(factor, options.staircase ? floor(periods) : periods);
  };
}

Schedule cosine_decay_schedule(double initial, std::int64_t steps, double alpha,
                               Location location) {
  check_steps("optim::cosine_decay_schedule", steps, location);
  const detail::FloatScope own_floats;
  return warmup_cosine_decay_schedule(initial, initial, 0, steps, alpha * initial);
}

Schedule warmup_cosine_decay_schedule(double initial, double peak, std::int64_t warmup_steps,
                                      std::int64_t total_steps, double final, Location location) {
  check_steps("optim::warmup_cosine_decay_schedule", total_steps - warmup_steps, location);
  return [=](const Array& step) {
    const detail::FloatScope own_floats;
    const Array falling =
        final +
        (peak - final) * half_cosine(progress(step - warmup_steps, total_steps - warmup_steps));
    if (warmup_steps <= 0) return falling;
    return where(step < warmup_steps, linear_schedule(initial, peak, warmup_steps)(step), falling);
  };
}

Schedule piecewise_constant_schedule(double initial, std::map<std::int64_t, double> factors) {
  return [initial, factors = std::move(factors)](const Array& step) {
    Array rate = broadcast_to(initial, step.shape());
    for (const auto& [boundary, factor] : factors)
      rate = where(step >= boundary, rate * factor, rate);
    return rate;
  };
}

Array Optimizer::first_step() { return array(0); }

Array Optimizer::zero_moment(const Array& leaf) {
  // The squares of small gradients would vanish in f16.
  const Array moment =
      is_default(leaf) ? zeros(leaf.shape()) : zeros(leaf.shape(), accumulator_dtype(leaf.dtype()));
  return is_on_mesh(leaf) ? device_put(moment, *sharding_of(leaf)) : moment;
}

Optimizer::Leaves Optimizer::update_leaves(Leaves leaves, const Arrays& gradients) const {
  const std::size_t count = leaves.values.size();
  if (leaves.first_moments.size() != (moment_count_ > 0 ? count : 0) ||
      leaves.second_moments.size() != (moment_count_ > 1 ? count : 0)) {
    fail("the state is not that of this optimiser and these parameters; get it from init()");
  }
  const Array rate = [&] {
    const UserCode user_code;
    return rate_(leaves.step);
  }();
  check_broadcasts_to(rate.type(), {});
  for (std::size_t i = 0; i < count; ++i) {
    Array& value = leaves.values[i];
    if (is_complex(value.dtype())) {
      fail("the parameter {} is complex; make its real and imaginary parts two leaves",
           value.type());
    }
    if (!is_float(value.dtype())) continue;
    check_like_parameter("the gradient", gradients[i], value);
    const auto [parameter, gradient] = promote_for_update(in_accumulator(value), gradients[i]);
    Leaf leaf{parameter, gradient, {}, {}};
    const auto exchange_moments = [&] {
      if (moment_count_ > 0) std::swap(leaf.first_moment, leaves.first_moments[i]);
      if (moment_count_ > 1) std::swap(leaf.second_moment, leaves.second_moments[i]);
    };
    exchange_moments();
    if (moment_count_ > 0) check_like_parameter("the state", leaf.first_moment, value);
    const Array step_size = promote_for_update(parameter, with_weakness(rate, true)).second;
    const Array moved = leaf.value - step_size * direction_(leaf, leaves.step);
    exchange_moments();
    value = weak_like(strict::convert(moved, is_default(value) ? parameter.dtype() : value.dtype()),
                      value);
  }
  leaves.step += 1;
  return leaves;
}

Optimizer sgd(Schedule rate, const SgdOptions& options) {
  const auto direction = [options](Optimizer::Leaf& leaf, const Array& /*step*/) {
    if (options.momentum == 0) return leaf.gradient;
    leaf.first_moment = leaf.gradient + options.momentum * leaf.first_moment;
    return options.nesterov ? leaf.gradient + options.momentum * leaf.first_moment
                            : leaf.first_moment;
  };
  return {std::move(rate), options.momentum == 0 ? 0 : 1, direction};
}

Optimizer adam(Schedule rate, const AdamOptions& options) {
  return adamw(std::move(rate), {options.b1, options.b2, options.eps, 0});
}

Optimizer adamw(Schedule rate, const AdamWOptions& options) {
  const auto direction = [options](Optimizer::Leaf& leaf, const Array& step) {
    const auto [b1, b2, eps, weight_decay] = options;
    const Array gradient = with_square_in_range(leaf.gradient);
    leaf.first_moment = b1 * leaf.first_moment + (1 - b1) * gradient;
    leaf.second_moment = b2 * leaf.second_moment + (1 - b2) * square(gradient);
    const Array average = leaf.first_moment / gathered_weight(b1, step);
    const Array size = sqrt(leaf.second_moment) * rsqrt(gathered_weight(b2, step));
    const Array scaled = average / (size + eps);
    return weight_decay == 0 ? scaled : scaled + weight_decay * leaf.value;
  };
  return {std::move(rate), 2, direction};
}

}  // namespace optim
}  // namespace weft
