// Quantiles, covariances and histograms, with NumPy's meanings.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"
#include "weft/core/ops/reduce.h"

namespace weft {

/// The middle element, or the average of the two. It is NaN if any is, or if there is none.
Array median(Operand x);
Array median(Operand x, const ReduceOptions& options);

struct QuantileOptions {
  Axes axis = none;
  /// What a place between two elements gives: "linear", "lower", "higher", "midpoint" or "nearest".
  std::string_view method = "linear";
  detail::Flag keepdims = false;
};
/// The value that a share `q` of the elements lies below. The axes of `q` come first in the result.
Array quantile(Operand x, Operand q, const QuantileOptions& options = {});

struct CovarianceOptions {
  /// Whether each row is a variable and each column an observation, or the other way round.
  detail::Flag rowvar = true;
  /// The divisor is the number of observations less `ddof`, which by default is 1, or 0 with
  /// `bias`.
  detail::Flag bias = false;
  detail::OptionalInteger ddof = none;
  /// For each observation: how often it occurs, and how much it counts.
  std::optional<Array> fweights = {};
  std::optional<Array> aweights = {};
};
/// The covariance matrix of the variables in a matrix, or the variance of a vector.
Array cov(Operand x, const CovarianceOptions& options = {});
/// The same for the variables of `x` and then those of `y`.
template <std::derived_from<Array> Y>
Array cov(Operand x, const Y& y, const CovarianceOptions& options = {});

struct BincountOptions {
  std::optional<Array> weights = {};
  detail::AnyInteger minlength = 0;
  /// The number of bins, which a traced `x` needs. Greater elements are dropped.
  detail::OptionalInteger length = none;
};
/// How often each of 0, 1, 2... occurs in a vector of integers, or the sum of its weights.
Array bincount(Operand x, const BincountOptions& options = {});

/// The least and the greatest edge of a histogram, `{low, high}`, or `none` for those of the data.
struct HistogramRange {
  HistogramRange(None /*absent*/ = none) {}
  HistogramRange(Array low, Array high) : ends(std::pair(std::move(low), std::move(high))) {}
  template <class Low = double, class High = double>
  HistogramRange(const std::pair<Low, High>& both) : ends(both) {}

  std::optional<std::pair<Array, Array>> ends;
};

struct HistogramOptions {
  /// A number of equal bins, or a vector of ascending edges.
  Array bins = 10;
  HistogramRange range = none;
  std::optional<Array> weights = {};
  /// Whether the result is scaled so that its integral is 1.
  detail::Flag density = false;
};
/// The count of elements in each bin, and the edges. Only the last bin includes its right edge.
std::pair<Array, Array> histogram(Operand x, const HistogramOptions& options = {});
template <std::convertible_to<Array> Bins>
std::pair<Array, Array> histogram(Operand x, const Bins& bins, HistogramOptions options = {}) {
  options.bins = bins;
  return histogram(std::move(x), options);
}

// The overloads above are templates so that g++ 12 cannot read options in braces as an array.

namespace detail {
Array covariance_of_both(Operand x, const Array& y, const CovarianceOptions& options);
}  // namespace detail

template <std::derived_from<Array> Y>
Array cov(Operand x, const Y& y, const CovarianceOptions& options) {
  return detail::covariance_of_both(std::move(x), y, options);
}

}  // namespace weft
