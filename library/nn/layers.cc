// Activations, softmax and the losses made of it, and dropout.
#include <cmath>
#include <limits>
#include <numbers>

#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"
#include "weft/library/nn.h"
#include "weft/library/nn/gated.h"
#include "weft/library/nn/on_floats.h"
#include "weft/library/random.h"

namespace weft::nn {

using namespace detail;

namespace {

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

/// It never makes the logarithms of all the classes.
Array loss_of_labels(const Array& logits, const Array& labels) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const int axis = logits.ndim() - 1;
  const std::int64_t count = logits.shape(axis);
  const Array is_label = expand_dims(labels, axis) == arange(count, labels.dtype());
  const Array gaps = shifted(logits, axis);
  const Array gap = sum(where(is_label, gaps, 0), {.axis = axis});
  const Array others = sum(where(is_label, 0, exp(gaps)), {.axis = axis});
  // This is log(others + exp(gap)) - gap. For the likeliest class it is measured from that one, so
  // neither a small loss nor its slope is a difference of numbers near 1.
  const Array is_likeliest = gap == 0;
  const Array near = where(is_likeliest, gap, 0), far = where(is_likeliest, 0, gap);
  const Array loss = log1p(others * exp(-near) + expm1(far)) - far;
  return where(labels < 0, 0, where(labels < count, loss, kNan));
}

Array loss_of_chances(const Array& logits, const Array& chances) {
  const Array logs = log_softmax(logits);
  return 0 - sum(chances * where(chances == 0 && isinf(logs), 0, logs), {.axis = -1});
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

Array leaky_relu(Operand x) { return leaky_relu(std::move(x), 0.01); }
Array elu(Operand x) { return elu(std::move(x), 1); }
Array gelu(Operand x) { return gelu(std::move(x), {}); }
Array softmax(Operand x) { return softmax(std::move(x), {}); }
Array log_softmax(Operand x) { return log_softmax(std::move(x), {}); }

Array cross_entropy(Operand logits, Operand labels) {
  return public_call("nn::cross_entropy", logits.location(), [&] {
    check_real(logits);
    const bool are_chances = is_float(labels.dtype());
    if (logits.ndim() == 0 || (!are_chances && !is_integer(labels.dtype())) ||
        labels.shape() != ir::subrange(logits.shape(), 0, logits.ndim() - (are_chances ? 0 : 1))) {
      fail(
          "the logits {} need integer labels in their shape less its last axis, or float chances "
          "in their shape, not {}",
          logits.type(), labels.type());
    }
    const Array scores = as_float(logits), wide = in_accumulator(scores);
    const Array loss = are_chances ? loss_of_chances(wide, with_weakness(labels, true))
                                   : loss_of_labels(wide, as_indices(labels, logits.shape(-1)));
    return weak_like(strict::convert(loss, scores.dtype()), logits);
  });
}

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
