// The parts of neural networks, as pure functions. Images have their channels last.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"
#include "weft/core/ops/reduce.h"

namespace weft::nn {

// Activations.

/// max(x, 0), with the slope 0 at 0.
Array relu(Operand x);
/// x where it is positive, and `negative_slope * x` elsewhere. The default is 0.01.
Array leaky_relu(Operand x);
Array leaky_relu(Operand x, Operand negative_slope);
/// x where it is positive, and `alpha * expm1(x)` elsewhere. The default is 1.
Array elu(Operand x);
Array elu(Operand x, Operand alpha);
/// 1 / (1 + exp(-x)).
Array sigmoid(Operand x);
/// log(sigmoid(x)), without underflow.
Array log_sigmoid(Operand x);
/// log(1 + exp(x)), without overflow.
Array softplus(Operand x);
/// x * sigmoid(x).
Array silu(Operand x);

struct GeluOptions {
  /// Whether a tanh stands in for the normal distribution function.
  detail::Flag approximate = true;
};
/// x times the probability that a standard normal variable is less than x.
Array gelu(Operand x);
Array gelu(Operand x, const GeluOptions& options);

// Normalisation.

struct SoftmaxOptions {
  Axes axis = -1;
};
/// exp(x), scaled to sum to 1 along an axis.
Array softmax(Operand x);
Array softmax(Operand x, const SoftmaxOptions& options);
/// log(softmax(x)), without underflow.
Array log_softmax(Operand x);
Array log_softmax(Operand x, const SoftmaxOptions& options);
using weft::logsumexp;

struct LayerNormOptions {
  Axes axis = -1;
  double epsilon = 1e-5;
};
/// `x` with mean 0 and variance 1 along an axis.
Array layer_norm(Operand x);
Array layer_norm(Operand x, const LayerNormOptions& options);
/// The same, times `gain`, plus `bias`.
Array layer_norm(Operand x, Operand gain, Operand bias, const LayerNormOptions& options = {});

struct RmsNormOptions {
  Axes axis = -1;
  double epsilon = 1e-6;
};
/// `x` with mean square 1 along an axis.
Array rms_norm(Operand x);
Array rms_norm(Operand x, const RmsNormOptions& options);
/// The same, times `gain`.
Array rms_norm(Operand x, Operand gain, const RmsNormOptions& options = {});

struct GroupNormOptions {
  double epsilon = 1e-5;
};
/// [N, spatial..., C] with mean 0 and variance 1 in each group of each image's channels.
Array group_norm(Operand x, std::int64_t groups, const GroupNormOptions& options = {});
/// The same, times `gain`, plus `bias`.
Array group_norm(Operand x, std::int64_t groups, Operand gain, Operand bias,
                 const GroupNormOptions& options = {});

/// One number for each channel. Training starts from zeros and ones.
struct BatchStatistics {
  Array mean, variance;
};
struct BatchNormOptions {
  double epsilon = 1e-5;
  /// The share that one batch gets in the running statistics.
  double momentum = 0.1;
};
/// Normalises [..., C] by known statistics, times `gain`, plus `bias`.
Array batch_norm(Operand x, Operand gain, Operand bias, const BatchStatistics& running,
                 const BatchNormOptions& options = {});
/// The same by the statistics of `x` itself. It also gives the next running ones, as constants.
std::pair<Array, BatchStatistics> batch_norm_training(Operand x, Operand gain, Operand bias,
                                                      const BatchStatistics& running,
                                                      const BatchNormOptions& options = {});

// Attention.

struct AttentionOptions {
  /// Whether query i sees only the keys from 0 to i, however many there are of each.
  detail::Flag causal = false;
  /// True where a query sees a key. It broadcasts to [batch, head, query, key].
  std::optional<Array> mask = {};
  /// Added to the scaled scores. It broadcasts likewise.
  std::optional<Array> bias = {};
  /// The factor of the scores. By default 1 / sqrt(features).
  std::optional<Array> scale = {};
};
/// softmax(scale q k + bias) v for each head of [batch, position, head, feature]. The batch axis
/// may be left out. If `k` and `v` have fewer heads, each serves a run of the heads of `q`. A query
/// that sees no key gives zeros.
Array attention(Operand q, Operand k, Operand v, const AttentionOptions& options = {});

struct RotaryOptions {
  /// Pair i of n turns by base^(-i / n) radians for each position.
  double base = 10'000;
  /// Whether a pair is two neighbours, and not one feature from each half.
  detail::Flag interleaved = false;
  /// The radians for each pair, in place of `base`. If they are few, the last features stay.
  std::optional<Array> frequencies = {};
};
/// Turns pairs of features of [..., position, head, feature] by angles that grow with the position.
Array rotary(Operand x, const RotaryOptions& options = {});
/// The same for other positions than 0, 1, 2... They broadcast to [..., position].
Array rotary(Operand x, Operand positions, const RotaryOptions& options = {});

// Labels and dropout.

/// -log(softmax(logits))[label] along the last axis, for each label. A negative label gives 0, and
/// one that is too great NaN. Floats in the shape of `logits` are the chances of the classes.
Array cross_entropy(Operand logits, Operand labels);

struct OneHotOptions {
  /// By default f32.
  std::optional<DType> dtype = {};
  Axis axis = -1;
};
/// A new axis with 1 at each label and 0 elsewhere. A label that is out of range has no 1.
Array one_hot(Operand labels, std::int64_t class_count, const OneHotOptions& options = {});
Array one_hot(Operand labels, std::int64_t class_count, DType dtype);

/// Zeros each element with probability `rate`, and scales the others to keep the mean.
Array dropout(Operand key, Operand x, Operand rate);

// Initial weights, as JAX draws them. The last two axes of `shape` are the inputs and the outputs,
// and any others are a convolution's window. The normal ones are cut at two standard deviations.

/// Weights of variance 2 / (inputs + outputs).
Array xavier_uniform(Operand key, const Shape& shape, DType dtype = f32);
Array xavier_normal(Operand key, const Shape& shape, DType dtype = f32);
/// Weights of variance 2 / inputs.
Array he_uniform(Operand key, const Shape& shape, DType dtype = f32);
Array he_normal(Operand key, const Shape& shape, DType dtype = f32);

// Windows. A stride or a dilation is one number, or one for each spatial axis.

/// "valid" for none, "same" for as much as gives ceil(extent / stride) results, or the widths:
/// `{{low, high}, ...}`. A negative width crops.
struct Padding {
  Padding(const char* name);
  template <std::convertible_to<std::string_view> Text>
  Padding(const Text& name) : value(std::string(name)) {}
  template <std::convertible_to<PadWidths> Widths>
  Padding(const Widths& widths) : value(PadWidths(widths)) {}
  Padding(std::initializer_list<PadWidths::Pair> pairs);

  std::variant<std::string, PadWidths> value;
};

struct ConvOptions {
  Dims stride = 1;
  Padding padding = "valid";
  /// The spacing of the kernel's taps.
  Dims dilation = 1;
  /// The channels are split into this many groups, which do not mix.
  detail::AnyInteger groups = 1;
  /// The spacing of the input's elements, with zeros between. It makes a transposed convolution.
  Dims input_dilation = 1;
};
/// The correlation of [N, spatial..., C] with [spatial..., C / groups, O], over 1 to 3 spatial
/// axes, which gives [N, spatial..., O]. The axis N may be left out.
Array conv(Operand x, Operand kernel, const ConvOptions& options = {});

struct ConvTransposeOptions {
  /// The spacing of the input's elements.
  Dims stride = 1;
  /// "same" gives extent * stride results. Widths pad the spaced input.
  Padding padding = "valid";
  Dims dilation = 1;
  detail::AnyInteger groups = 1;
  /// Whether the kernel is that of the `conv` to be transposed, [spatial..., O / groups, C].
  detail::Flag transpose_kernel = false;
};
/// `conv` of an input whose elements are `stride` apart, which enlarges it.
Array conv_transpose(Operand x, Operand kernel, const ConvTransposeOptions& options = {});

struct PoolOptions {
  Dims stride = 1;
  Padding padding = "valid";
  /// Whether an average counts the padding, as zeros.
  detail::Flag count_include_pad = true;
};
/// The greatest element of each window of [..., spatial..., C]. Of equal ones, the first gets the
/// whole gradient.
Array max_pool(Operand x, const Shape& window, const PoolOptions& options = {});
/// The average of each window of [..., spatial..., C].
Array avg_pool(Operand x, const Shape& window, const PoolOptions& options = {});

}  // namespace weft::nn
