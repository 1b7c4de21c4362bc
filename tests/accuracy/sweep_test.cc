// Every subject and its gradient against its reference, in each float dtype, over the whole range
// of magnitudes, eagerly and compiled. docs/accuracy.md states the bounds. A GPU gets fewer
// arguments, and WEFT_SWEEP_SEED picks other ones.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>
#include <set>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "tests/accuracy/subjects.h"

namespace weft::testing {
namespace {

using Numbers = std::vector<double>;

bool is_on_gpu() { return Device().platform() != "cpu"; }

constexpr DType kFloats[] = {f16, bf16, f32, f64};

struct Format {
  explicit Format(DType dtype)
      : is_half(itemsize(dtype) == 2),
        max_exponent(dtype == f16   ? 15
                     : dtype == f64 ? 1023
                                    : 127),
        epsilon(dtype == f16    ? 0x1p-10
                : dtype == bf16 ? 0x1p-7
                : dtype == f32  ? 0x1p-23
                                : 0x1p-52),
        working_epsilon(is_half ? 0x1p-23 : epsilon),
        negligible(dtype == f16 ? 0x1p-22 : std::ldexp(1.L, 11 - max_exponent)) {}

  /// The error allowed in a number of this size, given the epsilons that its steps may lose.
  Real tolerance(Real size, int epsilons) const {
    return (epsilons * working_epsilon + (is_half ? 3 * epsilon : 0)) * std::fabs(size) +
           negligible;
  }
  bool holds(Real x) const { return std::fabs(x) < std::ldexp(1.L, max_exponent); }

  bool is_half;
  int max_exponent;
  Real epsilon, working_epsilon, negligible;
};

class Sampler {
 public:
  Sampler() {
    const char* seed = std::getenv("WEFT_SWEEP_SEED");
    engine_.seed(seed ? std::stoi(seed) : 0);
  }

  double between(double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(engine_() >> 11), -53);
  }
  int below(std::int64_t count) { return static_cast<int>(engine_() % count); }
  double sign() { return below(2) == 0 ? 1 : -1; }

  /// A number of any magnitude, or from where functions have their features.
  double number(const Format& format) {
    switch (below(6)) {
      case 0:
        return sign() * between(0.01, 2);
      case 1:
        return sign() * between(2, 40);
      case 2:
        return sign() * (1 + sign() * std::exp2(between(std::log2(format.epsilon), -1)));
      default:
        return sign() * std::exp2(between(1 - format.max_exponent, format.max_exponent + 0.9));
    }
  }

 private:
  std::mt19937_64 engine_;
};

Numbers numbers_of(const Array& x) { return x.astype(f64).to_vector<double>(); }

/// Calls `check(results)` with those of `f`, computed eagerly and then compiled.
template <class F, class Check>
void in_both_modes(const F& f, const Array& x, const Array& y, const Check& check) {
  for (const bool is_compiled : {false, true}) {
    // Eagerly a GPU runs the same kernels, but compiles each apart.
    if (is_on_gpu() && !is_compiled) continue;
    SCOPED_TRACE(is_compiled ? "compiled" : "eager");
    check(is_compiled ? jit(f)(x, y) : f(x, y));
  }
}

template <class Subject>
std::string test_name(const ::testing::TestParamInfo<Subject>& info) {
  std::string name = info.param.name;
  std::ranges::replace(name, ' ', '_');
  return name;
}

// Functions of numbers.

/// How far one part of the reference moves when the arguments are off in their last bits.
Real sensitivity(const ElementwiseSubject& subject, Real Exact::* part, Real x, Real y,
                 const Format& format) {
  if (subject.judged == Judged::kByResult) return 0;
  const Real exact = subject.reference(x, y).*part, step = 8 * format.working_epsilon;
  Real greatest = 0;
  for (const Real x_step : {-step, step}) {
    for (const Real y_step : {-step, step}) {
      const Real moved = subject.reference(x + x * x_step, y + y * y_step).*part;
      greatest = std::fmax(greatest, std::fabs(moved - exact));
    }
  }
  return greatest;
}

/// Whether `got` is right for one part of the reference.
bool is_right(const ElementwiseSubject& subject, Real Exact::* part, Real x, Real y, Real got,
              const Format& format) {
  const Exact exact = subject.reference(x, y);
  if (part != &Exact::value && !format.holds(exact.value)) return true;
  if (std::isnan(exact.*part)) return std::isnan(got);
  if (!format.holds(exact.*part)) return !format.holds(2 * got) && got * exact.*part > 0;
  const Real error = std::fabs(got - exact.*part);
  const Real tolerance =
      format.tolerance(exact.*part, subject.judged == Judged::kByResult ? 16 : 32);
  return error <= tolerance || error <= tolerance + sensitivity(subject, part, x, y, format);
}

using Elementwise = ::testing::TestWithParam<ElementwiseSubject>;

TEST_P(Elementwise, AndItsSlopesMatchTheReference) {
  const ElementwiseSubject& subject = GetParam();
  const auto with_slopes = [&](const Array& x, const Array& y) {
    const auto [z, pullback] = vjp(subject.function, x, y);
    const auto [by_x, by_y] = pullback(ones_like(z));
    return std::vector{z, by_x, by_y};
  };
  Sampler sampler;
  for (const DType dtype : kFloats) {
    const Format format(dtype);
    const auto arguments = [&] {
      Numbers drawn(is_on_gpu() ? 250 : 1000);
      for (double& number : drawn) number = sampler.number(format);
      return array(drawn, dtype);
    };
    const Array x = arguments(), y = arguments();
    const Numbers xs = numbers_of(x), ys = numbers_of(y);
    in_both_modes(with_slopes, x, y, [&](const std::vector<Array>& results) {
      constexpr Real Exact::* kParts[] = {&Exact::value, &Exact::by_x, &Exact::by_y};
      for (int part = 0; part < 3; ++part) {
        const Numbers got = numbers_of(results[part]);
        for (std::size_t i = 0; i < got.size(); ++i) {
          ASSERT_TRUE(is_right(subject, kParts[part], xs[i], ys[i], got[i], format))
              << dtype << " part " << part << " at " << xs[i] << ", " << ys[i] << " is " << got[i]
              << ", not " << subject.reference(xs[i], ys[i]).*kParts[part];
        }
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Sweep, Elementwise, ::testing::ValuesIn(elementwise_subjects()),
                         test_name<ElementwiseSubject>);

// Functions of arrays.

constexpr int kArrayEpsilons = 100;
constexpr int kMatrixRows = 4, kShortAxis = 7, kLongAxis = 20'011;

enum class Pattern : char { kSpread, kCluster, kPeak };

/// Element `i` of a sample of magnitude 1.
double element(Sampler& sampler, Data data, Pattern pattern, std::int64_t i, std::int64_t length,
               const Format& format) {
  if (data == Data::kFactors) return 1 + sampler.between(-0.5, 0.5) / std::sqrt(length);
  if (data == Data::kMatrix) {
    const std::int64_t row = i / kMatrixRows;
    return sampler.between(-0.05, 0.05) + (i % kMatrixRows == row ? (row + 1) / 4.0 : 0);
  }
  if (pattern == Pattern::kCluster) {
    return 1 + sampler.between(0, 1) * std::sqrt(static_cast<double>(format.epsilon));
  }
  const double size = sampler.between(0.05, 1);
  if (data == Data::kPositive) return pattern == Pattern::kPeak && i != 1 ? size / 32 : size;
  if (pattern == Pattern::kPeak) return i == 1 ? 0x1p-10 : -1 + size / 4;
  return sampler.sign() * size;
}

/// Rows of one pattern and one magnitude each.
Array samples(Sampler& sampler, Data data, int count, std::int64_t length, DType dtype) {
  const Format format(dtype);
  const int top = format.max_exponent - 2;
  Numbers numbers;
  for (int row = 0; row < count; ++row) {
    const double exponent =
        row % 2 == 0 ? sampler.between(-0.85 * top, top) : sampler.between(-2, 6);
    const double scale = data == Data::kFactors ? 1 : std::exp2(exponent);
    for (std::int64_t i = 0; i < length; ++i) {
      numbers.push_back(scale * element(sampler, data, Pattern(row % 3), i, length, format));
    }
  }
  return array(numbers, dtype).reshape({count, length});
}

Duals row_of(const Array& rows, int row) {
  const Numbers numbers = numbers_of(rows[row]);
  return {numbers.begin(), numbers.end()};
}

Real greatest_magnitude(const Duals& x) {
  Real greatest = 0;
  for (const Dual& v : x) greatest = std::max(greatest, std::fabs(v.value));
  return greatest;
}

/// The errors are relative to the greatest exact element, or to `least` if that is greater.
void expect_near(const char* what, const Duals& got, const Duals& exact, Real least,
                 const Format& format) {
  const Real size = std::max(greatest_magnitude(exact), least);
  if (!format.holds(size)) return;
  ASSERT_EQ(got.size(), exact.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    ASSERT_LE(std::fabs(got[i].value - exact[i].value), format.tolerance(size, kArrayEpsilons))
        << what << " " << i << " is " << got[i].value << ", not " << exact[i].value;
  }
}

/// All of a short row. Of a long one the ends, and where the gradient was found to be greatest.
std::set<std::size_t> checked_positions(const Duals& gradient) {
  std::set<std::size_t> positions;
  if (gradient.size() <= kMatrixRows * kMatrixRows) {
    for (std::size_t i = 0; i < gradient.size(); ++i) positions.insert(i);
    return positions;
  }
  const auto steepest = std::ranges::max_element(gradient, {}, [](Dual v) { return abs(v).value; });
  return {0, gradient.size() - 1, static_cast<std::size_t>(steepest - gradient.begin())};
}

void check_gradient(const ArraySubject& subject, Duals x, const Duals& weights,
                    const Duals& gradient, const Format& format) {
  Duals got, exact;
  for (const std::size_t i : checked_positions(gradient)) {
    x[i].slope = 1;
    const Duals moved = subject.reference(x);
    x[i].slope = 0;
    Real slope = 0;
    for (std::size_t k = 0; k < moved.size(); ++k) slope += weights[k].value * moved[k].slope;
    got.push_back(gradient[i]);
    exact.push_back(slope);
  }
  expect_near("slope", got, exact, subject.least_slope, format);
}

/// Where elements tie, a maximum has no slope.
bool has_ties(Duals x) {
  std::sort(x.begin(), x.end());
  return std::ranges::adjacent_find(x, {}, &Dual::value) != x.end();
}

bool chooses_elements(const std::string& name) {
  const std::set<std::string> choosers = {"max", "min", "cummax", "cummin", "top_k", "max_pool"};
  return choosers.contains(name);
}

void sweep(const ArraySubject& subject, Sampler& sampler, int count, std::int64_t length,
           DType dtype) {
  const auto flat = [&](const Array& x) {
    return ravel(
        subject.function(subject.data == Data::kMatrix ? x.reshape({kMatrixRows, -1}) : x));
  };
  const auto with_gradient = [&](const Array& x, const Array& weights) {
    const auto [y, pullback] = vjp(vmap(flat), x);
    return std::vector{y, pullback(weights[{slice(), slice(y.shape(1))}].astype(y.dtype()))};
  };
  const Array x = samples(sampler, subject.data, count, length, dtype);
  // Every dtype holds these exactly.
  const Array weights =
      (1 + arange(count * length).reshape({count, length}) * 5 % 11).astype(f32) / 8;
  in_both_modes(with_gradient, x, weights, [&](const std::vector<Array>& results) {
    for (int row = 0; row < count && !::testing::Test::HasFailure(); ++row) {
      SCOPED_TRACE(format_as(x.type()) + " row " + std::to_string(row) + " " + format_as(x[row]));
      const Duals arguments = row_of(x, row), exact = subject.reference(arguments);
      const Format result_format(results[0].dtype());
      expect_near("element", row_of(results[0], row), exact, 0, result_format);
      if (!result_format.holds(greatest_magnitude(exact))) continue;
      if (chooses_elements(subject.name) && has_ties(arguments)) continue;
      check_gradient(subject, arguments, row_of(weights, row), row_of(results[1], row),
                     Format(dtype));
    }
  });
}

using OfVectors = ::testing::TestWithParam<ArraySubject>;
using OfMatrices = ::testing::TestWithParam<ArraySubject>;

TEST_P(OfVectors, AndItsGradientMatchTheReference) {
  Sampler sampler;
  for (const DType dtype : kFloats) sweep(GetParam(), sampler, 60, kShortAxis, dtype);
}

TEST_P(OfVectors, KeepTheirDigitsAlongALongAxis) {
  Sampler sampler;
  sweep(GetParam(), sampler, 3, is_on_gpu() ? 301 : kLongAxis, f32);
  if (!is_on_gpu()) sweep(GetParam(), sampler, 3, 1201, bf16);
}

TEST_P(OfMatrices, AndItsGradientMatchTheReference) {
  Sampler sampler;
  for (const DType dtype : kFloats) {
    sweep(GetParam(), sampler, 24, kMatrixRows * kMatrixRows, dtype);
  }
}

INSTANTIATE_TEST_SUITE_P(Sweep, OfVectors, ::testing::ValuesIn(array_subjects()),
                         test_name<ArraySubject>);
INSTANTIATE_TEST_SUITE_P(Sweep, OfMatrices, ::testing::ValuesIn(matrix_subjects()),
                         test_name<ArraySubject>);

}  // namespace
}  // namespace weft::testing
