// Activations, normalisation and the other layers that have no windows.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"
#include "weft/library/nn.h"
#include "weft/library/nn/gated.h"
#include "weft/library/random.h"

namespace weft::nn {

using namespace detail;

namespace {

/// `compute` on `x` as a float. It works in at least f32, and its result is rounded once.
Array on_floats(const char* name, const Operand& x, std::function<Array(const Array&)> compute) {
  return public_call(name, x.location(), [&] {
    check_real(x);
    const Array result = as_one_operation(in_accumulator(as_float(x)), std::move(compute));
    return weak_like(strict::convert(result, float_dtype(x.dtype())), x);
  });
}

Array logistic(const Array& x) { return bind_one(ir::kLogistic, {x}); }

Array normal_distribution(const Array& x) { return 0.5 * erfc(x * -std::sqrt(0.5)); }

/// (1 + tanh(u)) / 2 is the logistic function of 2 u, which is cheaper and does not cancel.
Array nearly_normal_distribution(const Array& x) {
  const double slope = 2 * std::sqrt(2 / std::numbers::pi);
  return logistic(x * (slope + slope * 0.044715 * square(x)));
}

/// Unlike `maximum` and `abs`, a choice of one branch has the right derivatives at 0.
Array smooth_ramp(const Array& x) {
  const Array is_positive = x >= 0;
  return where(is_positive, x, 0) + log1p(exp(where(is_positive, -x, x)));
}

/// `x` less its maximum. A softmax does not depend on the shift, so neither does its derivative.
Array shifted(const Array& x, const Axes& axes) {
  const Dims selected = selected_axes(axes, x.type());
  const Array greatest = strict::reduce(ir::kReduceMax, strict::stop_gradient(x), selected);
  return x - strict::reshape(greatest, with_unit_axes(x.shape(), selected));
}

Array log_chances(const Array& x, const Dims& axes) {
  const auto aligned = [&](const Array& reduced) { return aligned_with(x, axes, reduced); };
  const Array greatest = strict::reduce(ir::kReduceMax, x, axes);
  const Array fixed = strict::stop_gradient(greatest);
  // The result does not depend on the shift, so that may have a derivative or not. With one, the
  // slope of the likeliest class is a sum over the others, and without, 1 less its own chance. That
  // cancels if it dominates. Compiled, both logits are the same and are computed once.
  const Array is_greatest = x == aligned(fixed);
  const Array dominates =
      sum_of_exps_less_one(strict::stop_gradient(x) - aligned(fixed), is_greatest, axes) < 1;
  const Array logits = x - aligned(where(dominates, greatest, fixed));
  return logits - aligned(log1p(sum_of_exps_less_one(logits, is_greatest, axes)));
}

}  // namespace

Array relu(Operand x) {
  return public_call("nn::relu", x.location(), [&] {
    return x.dtype() == bool_ ? unborrowed(x) : where(x <= 0, 0, Array(x));
  });
}

Array leaky_relu(Operand x, Operand negative_slope) {
  return public_call("nn::leaky_relu", x.location(),
                     [&] { return where(x >= 0, x, negative_slope * x); });
}

Array elu(Operand x, Operand alpha) {
  return public_call("nn::elu", x.location(), [&] {
    // The inner choice keeps an overflow in the unused branch out of the derivative.
    const Array is_positive = x > 0;
    return where(is_positive, x, alpha * expm1(where(is_positive, 0, x)));
  });
}

Array sigmoid(Operand x) { return on_floats("nn::sigmoid", x, logistic); }
Array softplus(Operand x) { return on_floats("nn::softplus", x, smooth_ramp); }

Array log_sigmoid(Operand x) {
  return on_floats("nn::log_sigmoid", x, [](const Array& v) { return -smooth_ramp(-v); });
}

Array silu(Operand x) {
  return on_floats("nn::silu", x, [](const Array& v) { return gated(v, logistic); });
}

Array gelu(Operand x, const GeluOptions& options) {
  const auto distribution = options.approximate ? nearly_normal_distribution : normal_distribution;
  return on_floats("nn::gelu", x, [=](const Array& v) { return gated(v, distribution); });
}

Array softmax(Operand x, const SoftmaxOptions& options) {
  return on_floats("nn::softmax", x, [options](const Array& v) {
    const Array weights = exp(shifted(v, options.axis));
    return weights / sum(weights, {.axis = options.axis, .keepdims = true});
  });
}

Array log_softmax(Operand x, const SoftmaxOptions& options) {
  return on_floats("nn::log_softmax", x, [options](const Array& v) {
    return log_chances(v, selected_axes(options.axis, v.type()));
  });
}

Array layer_norm(Operand x, const LayerNormOptions& options) {
  return on_floats("nn::layer_norm", x, [options](const Array& v) {
    const Dims axes = selected_axes(options.axis, v.type());
    const auto [centred, unit] = deviations_of(v, axes, std::sqrt(std::max(options.epsilon, 0.0)),
                                               std::numeric_limits<double>::infinity());
    const Array variance = mean(square(centred), {.axis = axes});
    const Array inverse = inverse_of_unit(unit);
    return centred * aligned_with(v, axes, rsqrt(variance + options.epsilon * inverse * inverse));
  });
}

Array layer_norm(Operand x, Operand gain, Operand bias, const LayerNormOptions& options) {
  return public_call("nn::layer_norm", x.location(), [&] {
    return layer_norm(std::move(x), options) * std::move(gain) + std::move(bias);
  });
}

Array leaky_relu(Operand x) { return leaky_relu(std::move(x), 0.01); }
Array elu(Operand x) { return elu(std::move(x), 1); }
Array gelu(Operand x) { return gelu(std::move(x), {}); }
Array softmax(Operand x) { return softmax(std::move(x), {}); }
Array log_softmax(Operand x) { return log_softmax(std::move(x), {}); }
Array layer_norm(Operand x) { return layer_norm(std::move(x), {}); }

Array one_hot(Operand labels, std::int64_t class_count, const OneHotOptions& options) {
  return public_call("nn::one_hot", labels.location(), [&]() -> Array {
    const int axis = normalize_axis(options.axis, labels.type(), 1);
    check_shape(ir::inserted(labels.shape(), axis, class_count));
    const Array classes =
        positions_along(axis, labels.ndim() + 1, class_count, index_dtype(class_count));
    const Array result = (expand_dims(labels, axis) == classes).astype(options.dtype.value_or(f32));
    if (options.dtype) return result;
    return made_by(result, std::array{as_chosen(labels)}, [=](std::span<const Array> operands) {
      return Arrays{one_hot(operands[0], class_count, {.dtype = f64, .axis = axis})};
    });
  });
}

Array one_hot(Operand labels, std::int64_t class_count, DType dtype) {
  return one_hot(std::move(labels), class_count, OneHotOptions{.dtype = dtype});
}

Array dropout(Operand key, Operand x, Operand rate) {
  return public_call("nn::dropout", key.location(), [&] {
    if (const ir::Scalar* known = literal_value(rate)) {
      const auto value = known->as<double>();
      if (!(value >= 0 && value <= 1)) fail("the rate must be from 0 to 1, not {}", value);
    }
    const Array values = as_float(x), keep = 1 - weak_like(in_accumulator(rate), rate);
    const Array scale =
        promote_for_update(values, with_weakness(where(keep > 0, keep, 1), true)).second;
    return weak_like(where(random::bernoulli(std::move(key), keep, x.shape()), values / scale, 0),
                     x);
  });
}

}  // namespace weft::nn
