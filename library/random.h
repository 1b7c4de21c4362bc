// Random numbers with no hidden state. A key is a u32[2], and one key always gives the same
// numbers: JAX's, unless those are biased. Use each key once, and `split` it to get more.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"

namespace weft::random {

/// The key for an integer seed, of which all 64 bits count.
Array key(Operand seed);
/// Two new keys.
std::pair<Array, Array> split(Operand key);
/// `count` new keys, as the rows of an array.
Array split(Operand key, std::int64_t count);
/// A new key for each 32-bit integer `data`, such as a step's number.
Array fold_in(Operand key, Operand data);

/// Random bits of an unsigned dtype.
Array bits(Operand key, const Shape& shape = {}, DType dtype = u32);

struct UniformOptions {
  Array minval = 0;
  Array maxval = 1;
  DType dtype = f32;
};
/// Floats in [minval, maxval).
Array uniform(Operand key, const Shape& shape = {}, const UniformOptions& options = {});
Array uniform(Operand key, const Shape& shape, DType dtype);

/// The standard normal distribution.
Array normal(Operand key, const Shape& shape = {}, DType dtype = f32);
/// The standard normal distribution, given that it lies strictly between `lower` and `upper`.
Array truncated_normal(Operand key, Operand lower, Operand upper);
Array truncated_normal(Operand key, Operand lower, Operand upper, const Shape& shape,
                       DType dtype = f32);
/// The exponential distribution of mean 1.
Array exponential(Operand key, const Shape& shape = {}, DType dtype = f32);
/// The standard Gumbel distribution.
Array gumbel(Operand key, const Shape& shape = {}, DType dtype = f32);

/// Bools that are true with probability `p`, by default in its shape.
Array bernoulli(Operand key, Operand p = 0.5);
Array bernoulli(Operand key, Operand p, const Shape& shape);
/// Integers in [minval, maxval). An empty range gives `minval`.
Array randint(Operand key, const Shape& shape, Operand minval, Operand maxval, DType dtype = i32);

struct CategoricalOptions {
  Axis axis = -1;
  /// The shape of the result. By default, that of the other axes of the logits.
  Shape shape = {};
};
/// Indices along an axis, with the probabilities `softmax(logits)`.
Array categorical(Operand key, Operand logits, const CategoricalOptions& options = {});

struct PermutationOptions {
  Axis axis = 0;
  /// Whether each row along the axis gets an order of its own.
  detail::Flag independent = false;
};
/// `x` shuffled along an axis. An integer n stands for `arange(n)`.
Array permutation(Operand key, Operand x, const PermutationOptions& options = {});

struct ChoiceOptions {
  detail::Flag replace = true;
  /// A weight for each item. By default they are equal.
  std::optional<Array> p = {};
  Axis axis = 0;
};
/// Items of `x` along an axis, whose place `shape` takes. An integer n stands for `arange(n)`.
Array choice(Operand key, Operand x, const Shape& shape = {}, const ChoiceOptions& options = {});

}  // namespace weft::random
