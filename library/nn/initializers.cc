// Initial weights, scaled so that signals neither grow nor fade from layer to layer.
#include <cmath>

#include "weft/core/ops/internal.h"
#include "weft/library/nn.h"
#include "weft/library/random.h"

namespace weft::nn {

using namespace detail;

namespace {

/// The standard deviation of a standard normal variable that is cut at -2 and 2.
constexpr double kTruncatedDeviation = 0.87962566103423978;

/// The inputs of each output, and the outputs of each input.
std::pair<double, double> fans(const Shape& shape) {
  check_shape(shape);
  const int rank = shape.size();
  if (rank < 2) fail("the shape {} lacks an axis of inputs and one of outputs", format_as(shape));
  const std::int64_t window = ir::product(ir::subrange(shape, 0, rank - 2));
  return {window * shape[rank - 2], window * shape[rank - 1]};
}

double xavier_variance(const Shape& shape) {
  const auto [inputs, outputs] = fans(shape);
  return 2 / (inputs + outputs);
}

double he_variance(const Shape& shape) { return 2 / fans(shape).first; }

Array uniform_weights(const Array& key, const Shape& shape, DType dtype, double variance) {
  // The few values that `uniform` takes in a half have a mean below 0.
  const Array draws =
      random::uniform(key, shape, {.minval = -1, .dtype = accumulator_dtype(dtype)});
  const Array weights = draws * std::sqrt(3 * variance);
  return weights.dtype() == dtype ? weights : weights.astype(dtype);
}

Array normal_weights(const Array& key, const Shape& shape, DType dtype, double variance) {
  return random::truncated_normal(key, -2, 2, shape, dtype) *
         (std::sqrt(variance) / kTruncatedDeviation);
}

}  // namespace

Array xavier_uniform(Operand key, const Shape& shape, DType dtype) {
  return public_call("nn::xavier_uniform", key.location(),
                     [&] { return uniform_weights(key, shape, dtype, xavier_variance(shape)); });
}

Array xavier_normal(Operand key, const Shape& shape, DType dtype) {
  return public_call("nn::xavier_normal", key.location(),
                     [&] { return normal_weights(key, shape, dtype, xavier_variance(shape)); });
}

Array he_uniform(Operand key, const Shape& shape, DType dtype) {
  return public_call("nn::he_uniform", key.location(),
                     [&] { return uniform_weights(key, shape, dtype, he_variance(shape)); });
}

Array he_normal(Operand key, const Shape& shape, DType dtype) {
  return public_call("nn::he_normal", key.location(),
                     [&] { return normal_weights(key, shape, dtype, he_variance(shape)); });
}

}  // namespace weft::nn
