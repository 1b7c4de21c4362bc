// The floating-point state is the user's. It changes no result of Weft's, and Weft does not change
// it.
#include <cfenv>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include <xmmintrin.h>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

constexpr int kTraps = FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW;

class Floats : public ::testing::Test {
 protected:
  void TearDown() override { std::fesetenv(FE_DFL_ENV); }
};

/// A little of all that computes: the evaluator, the compiler, kernels, libraries and text.
std::string results(int size) {
  const Array x = linspace(0.1, 20.4208, size), m = cos(outer(x, x)) + 3 * eye(size);
  const auto costly = jit([](Array v) { return cos(v) / 3 + round(v * 0.013) + exp(v * 0.1); });
  std::vector<double> numbers;
  for (const Array& result :
       {costly(x), cos(x) / 3, matmul(m, m)[0], linalg::slogdet(m).second, array(0.1).astype(bf16),
        optim::cosine_decay_schedule(0.1, 7, 0.1)(3), optim::linear_schedule(0.3, 0.01, 7)(3),
        random::normal(random::key(1), {3}), pmap(cos)(x.reshape({1, -1}))}) {
    for (const double number : result.to_vector<double>()) numbers.push_back(number);
  }
  numbers.push_back(array(0.1, f64).item<float>());
  return std::string(reinterpret_cast<const char*>(numbers.data()), 8 * numbers.size()) +
         format_as(x);
}

TEST_F(Floats, NoRoundingModeChangesAResult) {
  int size = 100;
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    std::fesetround(mode);
    const std::string directed = results(++size);
    EXPECT_EQ(std::fegetround(), mode);
    std::fesetround(FE_TONEAREST);
    EXPECT_TRUE(directed == results(size)) << mode;
  }
}

TEST_F(Floats, ADeviceDoesNotKeepTheModeInWhichItStarted) {
  set_cpu_device_count(2);
  const Array x = full({2}, 20.4208F);
  const auto cosine = pmap(cos, {.devices = devices("cpu")});
  std::fesetround(FE_UPWARD);
  const Array upward = cosine(x);
  std::fesetround(FE_TONEAREST);
  for (const Array& y : {upward, cosine(x)}) {
    for (const double value : y.to_vector<double>()) {
      EXPECT_NEAR(value, std::cos(double{20.4208F}), 1e-9);
    }
  }
}

TEST_F(Floats, NothingTrapsOrRaisesAFlag) {
  const Array twos = full({5}, 2.F), zero = zeros({5}), huge = array(1e300, f64);
  const auto inverse = jit([](Array x) { return 1 / x; });
  std::feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(kTraps);
  const Array halves = inverse(twos), infinite = inverse(zero), invalid = log(-twos);
  const float narrowed = huge.item<float>();
  const Array tiny = linalg::det(1e-3 * eye(40));
  const std::string text = format_as(invalid) + results(30);
  const int flags = std::fetestexcept(FE_ALL_EXCEPT), traps = fedisableexcept(kTraps);
  EXPECT_EQ(flags, 0);
  EXPECT_EQ(traps, kTraps);
  EXPECT_TRUE(equals(halves, full({5}, 0.5F)));
  EXPECT_TRUE(all(isinf(infinite) & isnan(invalid)).item<bool>());
  EXPECT_EQ(narrowed, std::numeric_limits<float>::infinity());
  EXPECT_EQ(tiny.item<float>(), 0);
}

TEST_F(Floats, TheUsersFunctionRunsInTheUsersStateAlsoAfterAnError) {
  std::fesetround(FE_DOWNWARD);
  const unsigned control = _mm_getcsr() & ~_MM_EXCEPT_MASK;
  const auto f = [&](Array x) {
    EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
    EXPECT_EQ(_mm_getcsr() & ~_MM_EXCEPT_MASK, control);
    return sum(x);
  };
  jit(grad(f))(ones({3}));
  EXPECT_TRUE(throws([] { ones({2}) + ones({3}); }, "broadcast"));
  f(ones({3}));
}

}  // namespace
}  // namespace weft::testing
