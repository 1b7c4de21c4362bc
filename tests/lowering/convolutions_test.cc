// The ways in which a CPU convolves: that each is taken, and gives the evaluator's values. Small
// integers make every order of the sums exact.
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/lowering/program_case.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/cpu/conv.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Array integers(const Shape& shape, int seed, DType dtype = f32) {
  return round(3 * data(shape, seed)).astype(dtype);
}

// The runtime.

template <class T>
std::vector<T> convolved(const ir::Op& op, std::vector<T> a, std::vector<T> b, std::size_t size,
                         int vector_bytes) {
  std::vector<T> result(size, 99);
  runtime::Context context;
  void* const buffers[] = {a.data(), b.data(), result.data()};
  runtime::prepare_conv(op, dtype_of<T>(), vector_bytes)(context, buffers);
  return result;
}

template <class T>
void check_op(const ir::Op& op, const Shape& first, const Shape& second) {
  const ir::Type types[] = {{dtype_of<T>(), first}, {dtype_of<T>(), second}};
  std::vector<T> a(types[0].size()), b(types[1].size());
  for (std::vector<T>* operand : {&a, &b}) {
    for (std::size_t i = 0; i < operand->size(); ++i)
      (*operand)[i] = static_cast<T>((i * i + a.size()) % 1009 % 7) - 3;
  }
  a[a.size() / 3] = INFINITY;
  b.back() = NAN;
  const ir::Type type = op.result_types(types)[0];
  std::vector<T> expected(type.size());
  const ir::View views[] = {{types[0], a.data()}, {types[1], b.data()}, {type, expected.data()}};
  ir::evaluate(op, {views, 2}, {&views[2], 1});
  const auto same = [](T x, T y) { return x == y || (std::isnan(x) && std::isnan(y)); };
  for (int bytes = 16; bytes <= runtime::widest_vector_bytes(); bytes *= 2) {
    EXPECT_TRUE(std::ranges::equal(convolved(op, a, b, expected.size(), bytes), expected, same))
        << op.name() << " of " << types[0] << " and " << types[1] << " in vectors of " << bytes;
  }
}

void check(const ir::Conv& conv) {
  for (const auto check_in : {check_op<float>, check_op<double>}) {
    check_in(ir::kConv(conv), conv.input, conv.kernel);
    check_in(ir::kConvInput(conv), conv.output(), conv.kernel);
    check_in(ir::kConvKernel(conv), conv.input, conv.output());
  }
}

TEST(IndirectProduct, HasTilesOfEveryWidthAndHeight) {
  for (const int channels : {1, 2, 3, 7, 8, 17, 24, 48, 64, 83}) {
    for (int pixels = 3; pixels <= 11; ++pixels) {
      check({{1, pixels, 32}, {3, 32, channels}, 1, 1, 1, 1});
      check({{1, pixels, channels}, {3, channels, 32}, 1, 1, 1, 1});
      check({{1, pixels, channels}, {3, 1, channels}, 1, 1, 1, 1, channels});
    }
  }
}

TEST(IndirectProduct, LeavesOutThePaddingWithAnyStrideAndDilation) {
  for (const int stride : {1, 2, 3, 4}) {
    for (const int dilation : {1, 2, 3}) {
      for (const int padding : {0, 2, 11}) {
        check({{2, 13, 5, 6},
               {4, 2, 3, 10},
               {stride, 2},
               {padding, 0},
               {1, padding},
               {dilation, 1},
               2});
        check({{1, 12, 64}, {4, 32, 4}, stride, padding, 0, dilation, 2});
      }
    }
  }
}

TEST(IndirectProduct, TakesEachTermOnceInBlocksPartsAndStretches) {
  check({{3, 41, 40, 5}, {3, 3, 5, 70}, {1, 1}, {1, 1}, {1, 1}, {1, 1}});
  check({{1, 5, 4, 530}, {3, 3, 530, 70}, {2, 1}, {1, 1}, {1, 1}, {1, 1}});
  check({{1, 4, 4, 1200}, {3, 3, 1200, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}});
  check({{2, 20'000, 3}, {2, 1, 3}, 1, 1, 0, 1, 3});
}

TEST(IndirectProduct, GivesTheSameBitsOnAnyNumberOfThreads) {
  const ir::Conv conv{{4, 40, 40, 8}, {3, 3, 8, 70}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  const auto gradient_on = [&](int threads) {
    const auto input = data(conv.input).to_vector<float>(),
               output = data(conv.output()).to_vector<float>();
    const runtime::TeamScope team(threads);
    return convolved(ir::kConvKernel(conv), input, output, 5040, runtime::widest_vector_bytes());
  };
  EXPECT_TRUE(gradient_on(1) == gradient_on(3));
}

// The compiler.

/// Of (x, kernel, cotangent): the output and both gradients.
Case with_gradients(const Array& x, const Array& kernel, const nn::ConvOptions& options,
                    double odd_cotangent = 1) {
  const auto conv = [=](Array v, Array w) { return nn::conv(v, w, options); };
  const Shape output = make_ir(conv)(x, kernel).output_types()[0].shape;
  const Array cotangent = ravel(integers(output, 2, x.dtype())).at(5).set(odd_cotangent);
  const auto all = [=](Inputs in) {
    const auto [y, pullback] = vjp(conv, in[0], in[1]);
    Arrays results = tree_leaves(pullback(in[2]));
    results.push_back(y);
    return results;
  };
  return {all, {x, kernel, cotangent.reshape(output)}};
}

constexpr Tolerance kExact{0, 0};

TEST(LongConvolution, IsOneCallWithNoCopies) {
  const Case test =
      with_gradients(zeros({1, 7, 7, 512}), zeros({3, 3, 512, 512}), {.padding = "same"});
  EXPECT_EQ(test.kernels(), 0);
  EXPECT_EQ(test.planned_bytes(), 0);
}

TEST(InputDilation, BecomesAStrideInEachDirection) {
  const Case test = with_gradients(integers({2, 5, 6, 8}, 0), integers({4, 4, 8, 6}, 1),
                                   {.padding = 2, .input_dilation = 2});
  for (const std::string op : {"conv", "conv_input", "conv_kernel"}) {
    EXPECT_THAT(test.listing().loops,
                HasSubstr(op + "[input=[2,10,12,6] kernel=[4,4,6,8] stride=[2,2]"));
  }
  EXPECT_TRUE(test.matches_evaluator(kExact));
}

TEST(InputDilation, BecomesAStrideUnderVmap) {
  const auto slope = grad([](Array x, Array w) {
    return sum(square(nn::conv(x, w, {.padding = 2, .input_dilation = 3})));
  });
  const Case test(
      [&](Inputs x) { return Arrays{vmap([&](Array row) { return slope(row, x[1]); })(x[0])}; },
      {integers({3, 2, 5, 8}, 0), integers({3, 8, 6}, 1)});
  for (const std::string op : {"conv", "conv_input"}) {
    EXPECT_THAT(test.listing().loops, HasSubstr(op + "[input=[6,15,6] kernel=[3,6,8] stride=[3]"));
  }
  EXPECT_TRUE(test.matches_evaluator(kExact));
}

TEST(InputDilation, KeepsTheValuesWithOtherOptions) {
  const nn::ConvOptions all[] = {
      {.padding = "same", .dilation = {2, 1}, .groups = 2, .input_dilation = {3, 2}},
      {.padding = {{2, 1}, {0, 1}}, .groups = 2, .input_dilation = {1, 4}},
      {.padding = 3, .groups = 2, .input_dilation = 2},
      {.padding = -1, .groups = 2, .input_dilation = 2},
      {.stride = 3, .groups = 2, .input_dilation = 2}};
  for (const nn::ConvOptions& options : all) {
    EXPECT_TRUE(
        with_gradients(integers({2, 5, 6, 10}, 0, f64), integers({3, 2, 5, 6}, 1, f64), options)
            .matches_evaluator(kExact));
  }
}

TEST(InputDilation, StillMultipliesItsZerosByWhatIsNotFinite) {
  for (const double odd : {double{NAN}, double{INFINITY}}) {
    const Array x = integers({1, 4, 4, 5}, 0), kernel = integers({3, 3, 5, 6}, 1);
    const Array odd_kernel = ravel(kernel).at(40).set(odd).reshape(kernel.shape());
    const nn::ConvOptions options{.padding = 1, .input_dilation = 2};
    EXPECT_TRUE(with_gradients(x, odd_kernel, options).matches_evaluator(kExact));
    EXPECT_TRUE(with_gradients(x, kernel, options, odd).matches_evaluator(kExact));
  }
}

bool slides(const Shape& input, const Shape& kernel, const nn::ConvOptions& options) {
  const Case test([&](Inputs x) { return Arrays{nn::conv(x[0], x[1], options)}; },
                  {zeros(input), zeros(kernel)});
  return test.listing("x86-64-v3").report.find("conv ->") == std::string::npos;
}

TEST(ThinConvolution, RunsAlongThePixelsWhereThatFillsMoreLanes) {
  constexpr std::int64_t kChannels = lowering::kMaxThinChannels, kStride = lowering::kMaxThinStride;
  EXPECT_TRUE(slides({1, 10, kChannels}, {3, kChannels, 2}, {}));
  EXPECT_FALSE(slides({1, 9, kChannels}, {3, kChannels, 2}, {}));
  EXPECT_FALSE(slides({1, 10, kChannels}, {3, kChannels, 3}, {}));
  EXPECT_FALSE(slides({1, 10, kChannels + 1}, {3, kChannels + 1, 2}, {}));
  EXPECT_TRUE(slides({1, 99, 1}, {3, 1, 1}, {.stride = kStride}));
  EXPECT_FALSE(slides({1, 99, 1}, {3, 1, 1}, {.stride = kStride + 1}));
}

TEST(ThinConvolution, StoresNoPatches) {
  const auto conv = [](Inputs x) { return Arrays{nn::conv(x[0], x[1], {.padding = "same"})}; };
  const Case stencil(conv, {zeros({1, 64, 64, 1}, f64), zeros({3, 3, 1, 1}, f64)});
  EXPECT_EQ(stencil.kernels(), 1);
  EXPECT_EQ(stencil.planned_bytes(), 0);
  const Array image = zeros({1, 64, 64, 2});
  EXPECT_LT(Case(conv, {image, zeros({5, 5, 2, 2})}).planned_bytes(), 3 * 4 * image.size());
}

TEST(ThinConvolution, KeepsTheValuesInOneToThreeAxes) {
  const auto check_in = [](DType dtype, const Shape& input, const Shape& kernel,
                           const nn::ConvOptions& options) {
    const Array x = ravel(integers(input, 0, dtype)).at(7).set(INFINITY).reshape(input);
    return with_gradients(x, integers(kernel, 1, dtype), options).matches_evaluator(kExact);
  };
  for (const std::int64_t taps : {lowering::kMaxUnrolledTaps, lowering::kMaxUnrolledTaps + 1}) {
    EXPECT_TRUE(check_in(f64, {2, 50, 1}, {taps, 1, 1}, {.padding = "same", .dilation = 2}));
  }
  EXPECT_TRUE(check_in(f32, {1, 300, 1}, {130, 1, 1}, {}));
  EXPECT_TRUE(
      check_in(f16, {2, 7, 41, 3}, {3, 2, 1, 3}, {.stride = 2, .padding = "same", .groups = 3}));
  EXPECT_TRUE(
      check_in(f32, {2, 5, 21, 4}, {2, 3, 2, 4}, {.padding = {{0, 1}, {4, 1}}, .groups = 2}));
  EXPECT_TRUE(check_in(f64, {1, 4, 5, 19, 2}, {3, 3, 3, 2, 2}, {.padding = "same"}));
}

TEST(ThinConvolution, SpreadsANanWeightOverNoMoreOfTheInputsGradient) {
  const Array kernel = array({1.F, NAN, 2.F}).reshape({3, 1, 1});
  EXPECT_TRUE(with_gradients(integers({1, 40, 1}, 0), kernel, {}).matches_evaluator(kExact));
}

// A transposition that computes nothing, as that of a kernel.

TEST(PlainTransposition, WorksInTilesInEachSizeOfElement) {
  const auto turn = [](Inputs x) { return Arrays{x[0].T()}; };
  for (const DType dtype : {u8, f16, f32, f64}) {
    const Case test(turn, {(100 + 99 * data({131, 150})).astype(dtype)});
    EXPECT_THAT(test.listing().loops, HasSubstr("transposed")) << dtype;
    EXPECT_TRUE(test.matches_evaluator(std::nullopt)) << dtype;
  }
  const Case small(turn, {data({128, lowering::kMinTiledScalars / 128 - 1})});
  EXPECT_THAT(small.listing().loops, Not(HasSubstr("transposed")));
}

}  // namespace
}  // namespace weft::testing
