// The layers that bring the elements of rows, groups or channels to one size.
#include <algorithm>
#include <cmath>
#include <limits>

#include "weft/library/nn.h"
#include "weft/library/nn/on_floats.h"

namespace weft::nn {

using namespace detail;

namespace {

double root_of(double epsilon) { return std::sqrt(std::max(epsilon, 0.0)); }

/// x / sqrt(mean(square(x)) + epsilon), for an x that is `values` times `unit`.
Array with_unit_square(const Array& values, const Array& unit, const Dims& axes, double epsilon) {
  const Array squares = mean(square(values), {.axis = axes}), inverse = inverse_of_unit(unit);
  return values * aligned_with(values, axes, rsqrt(squares + epsilon * inverse * inverse));
}

void check_per_channel(const char* what, const Array& parameter, const Array& x) {
  if (x.ndim() > 0 && ir::broadcast_shapes(parameter.shape(), Shape{x.shape(-1)}) == x.shape(-1))
    return;
  fail("the {} {} must have one number for each channel of {}, whose channels come last", what,
       parameter.type(), x.type());
}

/// `normalise(x) * gain + bias` for channels, in at least f32.
Array with_gain_and_bias(const Array& x, const Operand& gain, const Operand& bias,
                         const std::function<Array(const Array&)>& normalise) {
  check_per_channel("gain", gain, x);
  check_per_channel("bias", bias, x);
  const Promotion operands = Promotion(x, gain).add(bias);
  const Array normalised = normalise(widened(x, operands));
  return rounded(normalised * widened(gain, operands) + widened(bias, operands), operands);
}

void check_statistics(const BatchStatistics& running, const Array& x) {
  if (is_absent(running.mean) || is_absent(running.variance))
    fail("the running statistics have no values yet: start from zeros and ones");
  check_per_channel("mean", running.mean, x);
  check_per_channel("variance", running.variance, x);
}

/// It keeps the dtype of `old`.
Array moved_towards(const Array& old, const Array& latest, double share) {
  const Promotion operands(old, latest);
  const Array from = widened(strict::stop_gradient(old), operands);
  return strict::convert((1 - share) * from + share * latest, float_dtype(old.dtype()));
}

}  // namespace

Array layer_norm(Operand x, const LayerNormOptions& options) {
  return on_floats("nn::layer_norm", x, [options](const Array& v) {
    const Dims axes = selected_axes(options.axis, v.type());
    const auto [centred, unit] =
        deviations_of(v, axes, root_of(options.epsilon), std::numeric_limits<double>::infinity());
    return with_unit_square(centred, unit, axes, options.epsilon);
  });
}

Array layer_norm(Operand x, Operand gain, Operand bias, const LayerNormOptions& options) {
  return public_call("nn::layer_norm", x.location(), [&] {
    return layer_norm(std::move(x), options) * std::move(gain) + std::move(bias);
  });
}

Array rms_norm(Operand x, const RmsNormOptions& options) {
  return on_floats("nn::rms_norm", x, [options](const Array& v) {
    const Dims axes = selected_axes(options.axis, v.type());
    const Array unit = unit_for(maximum(total_magnitude(v, axes), root_of(options.epsilon)));
    const Array scaled = v * aligned_with(v, axes, inverse_of_unit(unit));
    return with_unit_square(scaled, unit, axes, options.epsilon);
  });
}

Array rms_norm(Operand x, Operand gain, const RmsNormOptions& options) {
  return public_call("nn::rms_norm", x.location(), [&] {
    check_broadcasts_to(gain.type(), x.shape());
    const Promotion operands(x, gain);
    return rounded(rms_norm(widened(x, operands), options) * widened(gain, operands), operands);
  });
}

Array layer_norm(Operand x) { return layer_norm(std::move(x), {}); }
Array rms_norm(Operand x) { return rms_norm(std::move(x), RmsNormOptions()); }

Array group_norm(Operand x, std::int64_t groups, const GroupNormOptions& options) {
  return public_call("nn::group_norm", x.location(), [&] {
    if (x.ndim() < 2 || groups < 1 || x.shape(-1) % groups != 0) {
      fail("{} must be [N, spatial..., C], with channels that make {} equal groups", x.type(),
           groups);
    }
    const int last = x.ndim() - 1;
    const Array grouped =
        x.reshape(ir::join(ir::subrange(x.shape(), 0, last), {groups, x.shape(last) / groups}));
    const Dims axes = ir::join(Dims::range(1, last), last + 1);
    return layer_norm(grouped, {.axis = axes, .epsilon = options.epsilon}).reshape(x.shape());
  });
}

Array group_norm(Operand x, std::int64_t groups, Operand gain, Operand bias,
                 const GroupNormOptions& options) {
  return public_call("nn::group_norm", x.location(), [&] {
    return with_gain_and_bias(x, gain, bias,
                              [&](const Array& v) { return group_norm(v, groups, options); });
  });
}

Array batch_norm(Operand x, Operand gain, Operand bias, const BatchStatistics& running,
                 const BatchNormOptions& options) {
  return public_call("nn::batch_norm", x.location(), [&] {
    check_statistics(running, x);
    return with_gain_and_bias(x, gain, bias, [&](const Array& v) {
      const Promotion own = Promotion().add(v);
      return (v - widened(running.mean, own)) *
             rsqrt(widened(running.variance, own) + options.epsilon);
    });
  });
}

std::pair<Array, BatchStatistics> batch_norm_training(Operand x, Operand gain, Operand bias,
                                                      const BatchStatistics& running,
                                                      const BatchNormOptions& options) {
  return public_call("nn::batch_norm_training", x.location(), [&] {
    check_statistics(running, x);
    if (!(options.momentum >= 0 && options.momentum <= 1))
      fail("the momentum must be from 0 to 1, not {}", options.momentum);
    const Dims axes = Dims::range(0, x.ndim() - 1);
    if (ir::product(ir::pick(x.shape(), axes)) < 2)
      fail("a variance needs several values in each channel, which {} does not have", x.type());
    const Array result = with_gain_and_bias(x, gain, bias, [&](const Array& v) {
      return layer_norm(v, {.axis = axes, .epsilon = options.epsilon});
    });
    const Array fixed = in_accumulator(strict::stop_gradient(as_float(x)));
    const BatchStatistics next{
        moved_towards(running.mean, mean(fixed, {.axis = axes}), options.momentum),
        moved_towards(running.variance, var(fixed, {.axis = axes, .ddof = 1}), options.momentum)};
    return std::pair(result, next);
  });
}

}  // namespace weft::nn
