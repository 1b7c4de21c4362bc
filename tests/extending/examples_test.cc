// The examples of extensions and the program on docs/extending.md, run as their users run them.
#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <sstream>
#include <string>
#include <vector>

#include "tests/examples/process.h"

namespace weft::testing {
namespace {

using Numbers = std::vector<double>;

/// The numbers on each line that a command prints.
std::vector<Numbers> table_of(const std::string& command) {
  const Process process = run(command);
  EXPECT_EQ(process.status, 0) << command << ": " << process.err;
  std::vector<Numbers> table;
  std::istringstream lines(process.out);
  for (std::string line; std::getline(lines, line);) {
    Numbers& numbers = table.emplace_back();
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      if (word.find_first_of("0123456789") != std::string::npos) numbers.push_back(std::stod(word));
    }
  }
  return table;
}

/// The example's network, bounded weight by weight.
std::pair<Numbers, Numbers> plain_bounds(double radius) {
  Numbers low{0.5, -1.0, 0.25, 2.0}, high = low;
  for (int i = 0; i < 4; ++i) low[i] -= radius, high[i] += radius;
  for (int layer = 1; layer <= 3; ++layer) {
    const int in = static_cast<int>(low.size()), out = layer < 3 ? 16 : 3;
    Numbers next_low, next_high;
    for (int j = 0; j < out; ++j) {
      double least = 0.1 * std::cos(j), most = least;
      for (int i = 0; i < in; ++i) {
        const double w = std::sin(std::pow(i * out + j + layer, 2)) / std::sqrt(in);
        least += std::min(w * low[i], w * high[i]);
        most += std::max(w * low[i], w * high[i]);
      }
      next_low.push_back(layer < 3 ? std::max(least, 0.0) : least);
      next_high.push_back(layer < 3 ? std::max(most, 0.0) : most);
    }
    low = next_low, high = next_high;
  }
  return {low, high};
}

double plain_margin(double radius) {
  const Numbers scores = plain_bounds(0).first;
  const auto winner = std::ranges::max_element(scores) - scores.begin();
  auto [low, high] = plain_bounds(radius);
  high.erase(high.begin() + winner);
  return low[winner] - std::ranges::max(high);
}

TEST(Intervals, EqualAPlainLoopAndHoldAllSamples) {
  for (const double radius : {0.005, 0.3}) {
    const auto table = table_of("examples/intervals --radius " + std::to_string(radius));
    ASSERT_EQ(table.size(), 4);
    const auto [low, high] = plain_bounds(radius);
    for (int i = 0; i < 3; ++i) {
      EXPECT_NEAR(table[i].at(1), low[i], 1e-6);
      EXPECT_NEAR(table[i].at(2), high[i], 1e-6);
      EXPECT_LE(table[i].at(1), table[i].at(3));
      EXPECT_GE(table[i].at(2), table[i].at(4));
    }
    EXPECT_NEAR(table[3].at(0), plain_margin(radius), 1e-6);
    EXPECT_NEAR(table[3].at(1), (plain_margin(radius + 1e-7) - plain_margin(radius - 1e-7)) / 2e-7,
                1e-5);
  }
}

/// Cauchy's integral on a small circle, which the trapezoidal rule gets right to many digits.
double derivative_by_cauchy(double at, int order) {
  constexpr int kPoints = 256;
  constexpr double kRadius = 0.4;
  std::complex<double> total;
  for (int i = 0; i < kPoints; ++i) {
    const std::complex<double> offset = std::polar(kRadius, 2 * std::numbers::pi * i / kPoints),
                               x = at + offset;
    std::complex<double> y = x;
    for (int step = 0; step < 2; ++step) y = std::exp(std::sin(y)) / (2.0 + std::cos(x * y));
    total += y / std::pow(offset, order);
  }
  return total.real() / kPoints * std::tgamma(order + 1);
}

TEST(Taylor, AgreesWithNestedGradAndWithCauchysIntegral) {
  const auto table = table_of("examples/taylor --at 0.25 --order 10 --check 4");
  ASSERT_EQ(table.size(), 12);
  for (int order = 0; order <= 10; ++order) {
    const Numbers& row = table[order + 1];
    ASSERT_EQ(row.size(), order <= 4 ? 3 : 2);
    EXPECT_NEAR(row[1] / derivative_by_cauchy(0.25, order), 1, 1e-8) << order;
    EXPECT_NEAR(row[1] / row.back(), 1, 1e-11) << order;
  }
  EXPECT_EQ(table_of("examples/taylor --order 0").size(), 2);
}

TEST(Flops, AreThoseOfTheTextbook) {
  const double layers = 3, width = 10, batch = 7, devices = 4;
  const auto table = table_of("examples/flops --layers 3 --width 10 --batch 7 --devices 4");
  ASSERT_EQ(table.size(), 5);
  const double forward = layers * 2 * batch * width * width, bytes = layers * width * width * 4;
  // A tanh for each unit of each layer, and a square and an addition for each output.
  EXPECT_EQ(table[1], Numbers({forward, (layers + 2) * batch * width, 0}));
  EXPECT_EQ(table[2].at(0), 3 * forward);
  EXPECT_EQ(table[3].at(0), 4 * forward);
  EXPECT_EQ(table[4].at(0), devices * 3 * forward);
  EXPECT_EQ(table[4].at(2), 2 * (devices - 1) * bytes);
}

TEST(RootFinder, SolvesKeplersEquationAndDifferentiatesIt) {
  const auto table = table_of("examples/root_finder --time 2 --eccentricity 0.6");
  ASSERT_EQ(table.size(), 6);
  const double angle = table[0].at(0), radius = 1 - 0.6 * std::cos(angle);
  EXPECT_NEAR(angle - 0.6 * std::sin(angle), 2, 1e-11);
  EXPECT_NEAR(table[1].at(0), 1 / radius, 1e-11);
  EXPECT_NEAR(table[2].at(0), std::sin(angle) / radius, 1e-11);
  EXPECT_NEAR(table[3].at(0), -0.6 * std::sin(angle) / std::pow(radius, 3), 1e-11);
  EXPECT_NEAR(table[4].at(0), 0.6, 1e-11);
}

TEST(RootFinder, ReportsTheSolversOwnException) {
  EXPECT_TRUE(refuses("examples/root_finder --eccentricity 5", "find_root: no root is bracketed"));
}

TEST(Probabilistic, RecoversThePosteriorThatAKalmanFilterGives) {
  const std::vector<Numbers> table = table_of("examples/probabilistic --draws 8000");
  ASSERT_EQ(table.size(), 4);
  ASSERT_EQ(table[0].size(), 12);
  // The state is the level and the drift, with their variances and their covariance.
  double level = 0, drift = 0, level_variance = 0, drift_variance = 1, covariance = 0;
  for (const double measured : table[0]) {
    level += drift;
    level_variance += 2 * covariance + drift_variance + 0.5 * 0.5;
    covariance += drift_variance;
    const double total = level_variance + 0.3 * 0.3, surprise = (measured - level) / total;
    level += level_variance * surprise;
    drift += covariance * surprise;
    drift_variance -= covariance * covariance / total;
    covariance -= level_variance * covariance / total;
    level_variance -= level_variance * level_variance / total;
  }
  for (const auto& [row, tolerance] : {std::pair(2, 0.01), {3, 1e-4}}) {
    EXPECT_NEAR(table[row].at(0), drift, tolerance);
    EXPECT_NEAR(table[row].at(1), std::sqrt(drift_variance), tolerance);
  }
}

}  // namespace
}  // namespace weft::testing
