// Kernels of f16 and bf16: packed conversions, and shorter formulas for what is rounded to them.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/gpu/simulator.h"
#include "tests/gpu/targets.h"
#include "weft/base/lists.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Function = std::function<Array(const Array&)>;

OnTarget on_chip(const char* chip, const Function& f, const Array& x) {
  return {lowering::target_named(chip), [&](Inputs own) { return Arrays{f(own[0])}; }, {x}};
}

std::string ptx_of(const Function& f, DType dtype = bf16) {
  return on_chip("sm_90", f, zeros({64, 1024}, dtype)).text().assembly;
}

Array all_values(DType half) {
  std::vector<std::uint16_t> bits(1 << 16);
  std::iota(bits.begin(), bits.end(), 0);
  return detail::copy_from_host({half, {std::ssize(bits)}}, bits.data());
}

/// The elements of an array of halves, with no help from a device, which might flush some.
std::vector<double> halves_of(const Array& x) {
  const auto bytes = detail::host_data(x);
  const auto* bits = static_cast<const std::uint16_t*>(bytes.get());
  const int fraction_bits = x.dtype() == f16 ? 10 : 7, top = (1 << (15 - fraction_bits)) - 1;
  std::vector<double> numbers;
  for (std::int64_t i = 0; i < x.size(); ++i) {
    const int field = bits[i] >> fraction_bits & top, fraction = bits[i] % (1 << fraction_bits);
    double size = std::ldexp(fraction + (field > 0 ? 1 << fraction_bits : 0),
                             std::max(field, 1) - top / 2 - fraction_bits);
    if (field == top) size = fraction == 0 ? INFINITY : NAN;
    numbers.push_back(bits[i] >> 15 == 1 ? -size : size);
  }
  return numbers;
}

/// Whether a half is within so many of its own steps from the exact value, and has its sign.
bool is_within(double steps, DType half, double actual, double exact) {
  if (std::isnan(exact) || std::isnan(actual)) return std::isnan(exact) && std::isnan(actual);
  if (std::signbit(actual) != std::signbit(exact)) return false;
  const int fraction_bits = half == f16 ? 10 : 7, top = half == f16 ? 15 : 127;
  const double overflow = std::ldexp(1, top + 1);
  const double size = std::min(std::abs(exact), overflow);
  const double step = std::ldexp(1, std::max(std::ilogb(size), 1 - top) - fraction_bits);
  return std::abs(std::min(std::abs(actual), overflow) - size) <= steps * step;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

Array gelu(const Array& x) { return nn::gelu(x); }
Array exact_gelu(const Array& x) { return nn::gelu(x, {.approximate = false}); }
Array softmax_of_rows(const Array& x) { return nn::softmax(x); }
Array softmax_by_hand(const Array& x) {
  const Array weights = exp(x - max(x, {.axis = -1, .keepdims = true}));
  return weights / sum(weights, {.axis = -1, .keepdims = true});
}

TEST(Halves, FunctionsAreNearlyCorrectlyRoundedAtEveryArgument) {
  const std::pair<Function, double (*)(double)> functions[] = {
      {[](const Array& x) { return exp(x); }, [](double x) { return std::exp(x); }},
      {[](const Array& x) { return tanh(x); }, [](double x) { return std::tanh(x); }},
      {[](const Array& x) { return erf(x); }, [](double x) { return std::erf(x); }},
      {[](const Array& x) { return erfc(x); }, [](double x) { return std::erfc(x); }},
      {[](const Array& x) { return nn::sigmoid(x); }, logistic},
  };
  for (const DType half : {f16, bf16}) {
    const Array x = all_values(half);
    const std::vector<double> arguments = halves_of(x);
    for (const auto& function : functions) {
      for (const char* chip : {"sm_75", "sm_80"}) {
        const std::vector<double> actual = halves_of(on_chip(chip, function.first, x).run()[0]);
        for (std::size_t i = 0; i < actual.size(); ++i) {
          ASSERT_TRUE(is_within(0.6, half, actual[i], function.second(arguments[i])))
              << chip << ": function " << &function - functions << " of " << half << " "
              << arguments[i] << " gives " << actual[i];
        }
      }
    }
  }
}

TEST(Halves, PairsRoundToEvenAndKeepTheirOrder) {
  for (const DType half : {f16, bf16}) {
    const std::vector<double> values = halves_of(all_values(half));
    // Each half, the tie above it, and a float on either side of that. The count is odd.
    std::vector<float> floats = {NAN, -0.0F, -INFINITY};
    for (std::size_t i = 0; std::isfinite(values[i + 1]); ++i) {
      const auto tie = static_cast<float>((values[i] + values[i + 1]) / 2);
      floats.insert(floats.end(), {static_cast<float>(values[i]), tie, -std::nextafter(tie, 0.0F),
                                   std::nextafter(tie, INFINITY)});
    }
    for (const char* chip : {"sm_75", "sm_80"}) {
      const auto narrow = [&](const Array& x) { return x.astype(half); };
      const std::vector<double> actual = halves_of(on_chip(chip, narrow, array(floats)).run()[0]);
      EXPECT_TRUE(std::isnan(actual[0]) && std::signbit(actual[1]) && actual[2] == -INFINITY);
      for (std::size_t i = 0; 4 * i + 3 < actual.size(); ++i) {
        const std::vector<double> expected = {values[i], values[i + i % 2], -values[i],
                                              values[i + 1]};
        ASSERT_EQ(detail::part(actual, 4 * i + 3, 4), expected) << chip << " " << half;
      }
    }
  }
}

TEST(Halves, SoftmaxIsNearlyCorrectlyRoundedAndKeepsMasksAndNans) {
  for (const DType half : {f16, bf16}) {
    for (const std::int64_t length : {8, 197, 1024, 20'000}) {
      const Array x = (data({6, length}) * 12)
                          .at({1, slice(3, none)})
                          .set(-INFINITY)
                          .at({2, 5})
                          .set(NAN)
                          .astype(half);
      const std::vector<double> logits = halves_of(x), actual = halves_of(jit(softmax_of_rows)(x));
      for (std::int64_t first = 0; first < x.size(); first += length) {
        double total = 0;
        for (std::int64_t i = first; i < first + length; ++i) total += std::exp(logits[i]);
        for (std::int64_t i = first; i < first + length; ++i)
          ASSERT_TRUE(is_within(0.55, half, actual[i], std::exp(logits[i]) / total))
              << length << " " << i;
      }
    }
  }
}

TEST(Halves, GeluAndSoftmaxTakeUnderTenInstructionsForEachByte) {
  SKIP_UNLESS_SIMULATED();
  const std::pair<Function, Shape> subjects[] = {
      {gelu, {64, 1024}},
      {gelu, {65'539}},
      {exact_gelu, {64, 1024}},
      {softmax_of_rows, {64, 1024}},
      {softmax_of_rows, {512, 128}},
      {softmax_of_rows, {64, 1000}},
      {softmax_of_rows, {4, 32'768}},
      {softmax_by_hand, {64, 1024}},
      {softmax_of_rows, {512, 197}},
      {softmax_of_rows, {64, 1001}},
      {softmax_of_rows, {4096, 10}},
      {softmax_of_rows, {4096, 77}},

  };
  for (const DType half : {f16, bf16}) {
    for (const auto& subject : subjects) {
      const Array x = device_put(data(subject.second).astype(half), Device());
      const auto f = jit(subject.first);
      const auto instructions = cost_of([&] { f(x); }).kernels.warp_instructions * 32;
      EXPECT_LT(instructions, 10 * 2 * x.type().bytes()) << &subject - subjects << " " << half;
    }
  }
}

TEST(Halves, AreMovedSixteenBytesAndRoundedTwoAtATime) {
  for (const Function f : {gelu, softmax_of_rows}) {
    for (const DType half : {f16, bf16}) {
      const std::string ptx = ptx_of(f, half);
      const int vectors = count_in(ptx, "st.global");
      EXPECT_EQ(count_in(ptx, "ld.global.v4.b32"), vectors);
      EXPECT_EQ(count_in(ptx, "st.global.v4.b32"), vectors);
      EXPECT_EQ(count_in(ptx, half == f16 ? "cvt.rn.f16x2.f32" : "cvt.rn.bf16x2.f32"), 4 * vectors);
    }
  }
  EXPECT_THAT(on_chip("sm_75", gelu, zeros({64, 1024}, bf16)).text().assembly,
              Not(HasSubstr("bf16")));
}

TEST(Halves, RaggedRowsAreCopiedInVectorsWhereverTheyStartAndEnd) {
  const auto centre = [](Inputs x) {
    const Array rows = x[0][slice(1, none)];
    return Arrays{rows - max(rows, {.axis = 1, .keepdims = true})};
  };
  for (const DType dtype : {i8, bf16, f32, f64}) {
    for (const Shape& shape : {Shape{1400, 3}, Shape{258, 17}, Shape{35, 197}, Shape{6, 1025}}) {
      const Case subject(centre, {(data(shape) * 50).astype(dtype)});
      EXPECT_THAT(subject.listing("sm_80").assembly, HasSubstr("st.shared.v")) << dtype << shape[1];
      EXPECT_TRUE(subject.matches_evaluator(std::nullopt)) << dtype << shape[1];
    }
  }
}

TEST(Halves, OnlyWhatEndsUpRoundedIsEstimated) {
  const auto estimates = [](const Function& f, DType dtype = f32) {
    const std::string ptx = ptx_of(f, dtype);
    return count_in(ptx, ".approx") + count_in(ptx, "div.full") > 0;
  };
  EXPECT_TRUE(estimates([](const Array& x) { return (exp(x) * 3 - 1).astype(bf16); }));
  EXPECT_TRUE(estimates([](const Array& x) { return (tanh(x) * 3).astype(f16); }));
  EXPECT_FALSE(estimates([](const Array& x) { return (tanh(x) - 1).astype(f16); }));
  EXPECT_FALSE(estimates(softmax_of_rows));
  EXPECT_FALSE(estimates([](const Array& x) { return exp(x.astype(f32)); }, bf16));
  EXPECT_FALSE(estimates([](const Array& x) { return floor(exp(x)).astype(bf16); }));
  EXPECT_FALSE(estimates([](const Array& x) { return where(exp(x) > 2, exp(x), 0).astype(bf16); }));
  EXPECT_FALSE(estimates([](const Array& x) { return exp(x).astype(bf16); }, f64));
  EXPECT_FALSE(estimates([](const Array& x) { return mean(x / (x + 1), {.axis = 1}); }, bf16));
}

}  // namespace
}  // namespace weft::testing
