// The moments and diagnostics of draws, by NumPyro's definitions. They are computed on the host, in
// f64, which takes less time than compiling them would.
#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <iostream>
#include <limits>
#include <numbers>
#include <numeric>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/library/mcmc.h"
#include "weft/library/mcmc/layout.h"

namespace weft::mcmc {
namespace {

using Series = std::vector<double>;
using Spectrum = std::vector<std::complex<double>>;

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

/// A number to measure from, so that the digits that all of `x` share are not rounded.
double origin_of(const Series& x) { return std::isfinite(x[0]) ? x[0] : 0; }

/// The mean of equal numbers is exact, so a chain that is stuck has the variance 0.
double mean_of(const Series& x) {
  const double origin = origin_of(x);
  double total = 0;
  for (const double value : x) total += value - origin;
  return origin + total / std::ssize(x);
}

/// A power of two in whose multiples the squares of `x` are in range.
double unit_of(const Series& x) {
  const double greatest = std::abs(std::ranges::max(x, {}, [](double v) { return std::abs(v); }));
  return greatest > 0 && std::isfinite(greatest) ? std::ldexp(1.0, std::ilogb(greatest)) : 1;
}

Series centred(Series x) {
  const double mean = mean_of(x);
  for (double& value : x) value -= mean;
  return x;
}

double variance_of(const Series& x) {
  const Series deviations = centred(x);
  return std::transform_reduce(deviations.begin(), deviations.end(), deviations.begin(), 0.0) /
         (std::ssize(x) - 1);
}

/// The discrete Fourier transform, by Stockham's method, of a length that is a power of 2.
Spectrum fourier_transform(Spectrum x) {
  const std::size_t half = x.size() / 2;
  Spectrum next(x.size());
  for (std::size_t stride = 1; stride <= half; stride *= 2) {
    for (std::size_t first = 0; first < half; first += stride) {
      const std::complex<double> turn = std::polar(1.0, -std::numbers::pi * first / half);
      for (std::size_t i = first; i < first + stride; ++i) {
        next[first + i] = x[i] + x[i + half];
        next[first + i + stride] = (x[i] - x[i + half]) * turn;
      }
    }
    x.swap(next);
  }
  return x;
}

/// The chains' mean autocovariance at each lag, as the transform of their power spectrum. Chains
/// that have not mixed need every lag, so plain sums would take quadratic time.
Series autocovariances(const std::vector<Series>& chains) {
  const std::size_t length = chains[0].size(), padded = std::bit_ceil(2 * length);
  Spectrum power(padded);
  for (const Series& chain : chains) {
    Spectrum signal(padded);
    std::ranges::copy(centred(chain), signal.begin());
    signal = fourier_transform(std::move(signal));
    for (std::size_t i = 0; i < padded; ++i) power[i] += std::norm(signal[i]);
  }
  const Spectrum sums = fourier_transform(std::move(power));
  Series covariances(length);
  for (std::size_t lag = 0; lag < length; ++lag) {
    covariances[lag] = sums[lag].real() / (padded * length * chains.size());
  }
  return covariances;
}

/// Two estimates of the variance, which agree once the chains have mixed.
struct Variances {
  double within = 0, overall = 0;
};

Variances variances_of(const std::vector<Series>& chains) {
  const auto length = static_cast<double>(chains[0].size());
  double within = 0;
  Series means;
  for (const Series& chain : chains) {
    within += variance_of(chain) / std::ssize(chains);
    means.push_back(mean_of(chain));
  }
  const double shrunk = within * (length - 1) / length;
  if (chains.size() == 1) return {shrunk, shrunk};
  return {within, shrunk + variance_of(means)};
}

double split_r_hat(const std::vector<Series>& chains) {
  const std::int64_t half = std::ssize(chains[0]) / 2;
  std::vector<Series> halves;
  for (const Series& chain : chains) {
    halves.emplace_back(chain.begin(), chain.begin() + half);
    halves.emplace_back(chain.end() - half, chain.end());
  }
  const auto [within, overall] = variances_of(halves);
  return std::sqrt(overall / within);
}

/// Sums the autocorrelations in pairs while those are positive, and makes them decrease. That is
/// Geyer's initial monotone sequence.
double effective_sample_size(const std::vector<Series>& chains) {
  const Variances variances = variances_of(chains);
  const Series covariances = autocovariances(chains);
  const std::int64_t length = std::ssize(chains[0]), count = length * std::ssize(chains);
  const auto correlation = [&](std::int64_t lag) {
    return 1 - (variances.within - covariances[lag]) / variances.overall;
  };
  double total = 1 + correlation(1), pair = std::numeric_limits<double>::infinity();
  for (std::int64_t lag = 2; lag + 1 < length; lag += 2) {
    pair = std::min(correlation(lag) + correlation(lag + 1), pair);
    if (!(pair > 0)) break;
    total += pair;
  }
  return count / (2 * total - 1);
}

std::pair<double, double> highest_density_interval(Series draws) {
  constexpr double kMass = 0.89;
  if (std::ranges::any_of(draws, [](double x) { return std::isnan(x); })) {
    return {kUnknown, kUnknown};
  }
  std::ranges::sort(draws);
  const auto span = static_cast<std::size_t>(kMass * std::ssize(draws));
  std::size_t best = 0;
  for (std::size_t low = 1; low + span < draws.size(); ++low) {
    if (draws[low + span] - draws[low] < draws[best + span] - draws[best]) best = low;
  }
  return {draws[best], draws[best + span]};
}

Summary::Row row_of(std::string name, std::vector<Series> chains) {
  Series all;
  for (const Series& chain : chains) all.insert(all.end(), chain.begin(), chain.end());
  const auto [low, high] = highest_density_interval(all);
  const double unit = unit_of(all), origin = origin_of(all) / unit;
  const auto standardise = [&](Series& draws) {
    for (double& draw : draws) draw = draw / unit - origin;
  };
  standardise(all);
  std::ranges::for_each(chains, standardise);
  const bool can_split = chains[0].size() >= 4;
  return {std::move(name),
          (origin + mean_of(all)) * unit,
          std::sqrt(variance_of(all)) * unit,
          low,
          high,
          can_split ? effective_sample_size(chains) : kUnknown,
          can_split ? split_r_hat(chains) : kUnknown};
}

/// Such as "[2,1]", for the axes after [chain, draw].
std::string index_text(const Shape& shape, std::int64_t element) {
  std::string text;
  for (int axis = shape.size() - 1; axis >= 2; --axis) {
    text = fmt::format("{}{}{}", axis == 2 ? '[' : ',', element % shape[axis], text);
    element /= shape[axis];
  }
  return text.empty() ? text : text + ']';
}

void add_rows(const std::string& name, const Array& draws, std::vector<Summary::Row>& rows) {
  if (draws.ndim() < 2 || draws.shape(0) == 0 || draws.shape(1) == 0) {
    detail::fail("{} is {}, and needs the leading axes [chain, draw], with at least one draw", name,
                 draws.type());
  }
  const Series values = draws.to_vector<double>();
  std::vector<Series> chains(draws.shape(0), Series(draws.shape(1)));
  const std::int64_t elements = draws.size() / (draws.shape(0) * draws.shape(1));
  for (std::int64_t element = 0; element < elements; ++element) {
    std::int64_t row = 0;
    for (Series& chain : chains) {
      for (double& draw : chain) draw = values[row++ * elements + element];
    }
    rows.push_back(row_of(name + index_text(draws.shape(), element), chains));
  }
}

std::string cell(double value, int decimals, char notation = 'f') {
  constexpr int kWidth = 11;
  if (std::isnan(value)) return fmt::format("{:>{}}", "nan", kWidth);
  return notation == 'f' ? fmt::format(" {:{}.{}f}", value, kWidth - 1, decimals)
                         : fmt::format(" {:{}.{}e}", value, kWidth - 1, decimals);
}

}  // namespace

std::string format_as(const Summary& summary) {
  std::size_t width = 0;
  for (const Summary::Row& row : summary.rows) width = std::max(width, row.name.size());
  std::string text(width, ' ');
  for (const char* title : {"mean", "sd", "5.5%", "94.5%", "n_eff", "r_hat"}) {
    text += fmt::format("{:>11}", title);
  }
  for (const Summary::Row& row : summary.rows) {
    // Three decimals would hide a small scale, and a large one would not fit.
    const bool is_extreme = (row.sd > 0 && row.sd < 0.01) || std::abs(row.mean) + row.sd > 1e4;
    text += fmt::format("\n{:<{}}", row.name, width);
    for (const double value : {row.mean, row.sd, row.low, row.high}) {
      text += cell(value, 3, is_extreme ? 'e' : 'f');
    }
    text += cell(row.n_eff, 0) + cell(row.r_hat, 3);
  }
  if (summary.divergences) text += fmt::format("\ndivergences: {}", *summary.divergences);
  return text;
}

std::ostream& operator<<(std::ostream& out, const Summary& summary) {
  return out << format_as(summary);
}

}  // namespace weft::mcmc

namespace weft::detail {

mcmc::Summary diagnose_leaves(const Arrays& draws, const std::vector<std::string>& paths,
                              const std::optional<Array>& diverged) {
  mcmc::Summary summary;
  for (std::size_t i = 0; i < draws.size(); ++i) {
    mcmc::add_rows(mcmc::leaf_name(paths[i]), draws[i], summary.rows);
  }
  if (diverged) summary.divergences = std::ranges::count(diverged->to_vector<bool>(), true);
  return summary;
}

void print_summary(const mcmc::Summary& summary) { std::cout << summary << '\n' << std::flush; }

}  // namespace weft::detail
