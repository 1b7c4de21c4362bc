// Random draws from distributions that have parameters. These broadcast to `shape`, which by
// default is theirs. Floats are f32 by default, or f64 if a parameter is an array of f64.
#pragma once

#include <optional>
#include <string_view>

#include "weft/core/array.h"

namespace weft::random {

/// The gamma distribution of scale 1, for an `a` that is not negative. The derivative in `a` is
/// that of the draw's quantile.
Array gamma(Operand key, Operand a);
Array gamma(Operand key, Operand a, const Shape& shape, std::optional<DType> dtype = {});
/// The logarithms of the same draws, which do not underflow for a small `a`.
Array loggamma(Operand key, Operand a);
Array loggamma(Operand key, Operand a, const Shape& shape, std::optional<DType> dtype = {});

/// The beta distribution, for positive `a` and `b`. It has derivatives in both.
Array beta(Operand key, Operand a, Operand b);
Array beta(Operand key, Operand a, Operand b, const Shape& shape, std::optional<DType> dtype = {});

/// Counts with the mean `rate`, which must leave them room in the dtype.
Array poisson(Operand key, Operand rate);
Array poisson(Operand key, Operand rate, const Shape& shape, DType dtype = i32);

struct MultivariateNormalOptions {
  std::optional<DType> dtype = {};
  /// "cholesky", which gives NaN for a singular covariance, or "eigh", which takes one.
  std::string_view method = "cholesky";
};
/// Normal vectors with the mean [..., n] and the covariance [..., n, n]. The result is [shape, n].
Array multivariate_normal(Operand key, Operand mean, Operand cov);
Array multivariate_normal(Operand key, Operand mean, Operand cov, const Shape& shape,
                          const MultivariateNormalOptions& options = {});
Array multivariate_normal(Operand key, Operand mean, Operand cov, const Shape& shape, DType dtype);

}  // namespace weft::random
