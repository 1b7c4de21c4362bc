// A GPU bounds the memory of attention, convolutions and other chains with tiles, and keeps the
// factors of their products in halves. The reference evaluator gives the expected values.
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/gpu/simulator.h"
#include "tests/gpu/targets.h"
#include "tests/random/checks.h"
#include "weft/base/lists.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Layer = std::function<Array(Inputs)>;

/// The gradients of the sum of squares, by all arguments.
detail::FlatFunction gradients_of(const Layer& layer) {
  return [=](Inputs x) {
    const auto loss = [&](Arrays own) { return sum(square(layer(own))); };
    return grad(loss)(Arrays(x.begin(), x.end()));
  };
}

Array scores(Inputs x) { return einsum("bhqd,bhkd->bhqk", x[0], x[1]) / 8; }
Array attention(Inputs x) { return matmul(nn::softmax(scores(x)), x[2]); }
Array causal_attention(Inputs x) {
  const Array rows = arange(x[0].shape(2))[{slice(), newaxis}];
  return matmul(nn::softmax(where(rows >= arange(x[1].shape(2)), scores(x), -INFINITY)), x[2]);
}
Array attention_with_heads_inside(Inputs x) {
  const Array weights = nn::softmax(einsum("bqhd,bkhd->bhqk", x[0], x[1]).astype(f32) / 8);
  return einsum("bhqk,bkhd->bqhd", weights.astype(x[2].dtype()), x[2]);
}
Array mapped_attention(Inputs x) {
  const auto one_head = [](Array q, Array k, Array v) {
    const Array logits = matmul(q, k.T()) / 8;
    const Array weights = exp(logits - stop_gradient(max(logits, {.axis = 1, .keepdims = true})));
    return matmul(weights, v) / sum(weights, {.axis = 1, .keepdims = true});
  };
  return vmap(vmap(one_head))(x[0], x[1], x[2]);
}
/// No chain passes through a product of elements, so reverse mode needs the scores again.
Array gated_attention(Inputs x) {
  const Array values = attention(x);
  return values * prod(1 + values, {.axis = 3, .keepdims = true});
}

Layer convolution(const nn::ConvOptions& options) {
  return [=](Inputs x) { return nn::conv(x[0], x[1], options); };
}

struct Subject {
  Layer layer;
  std::vector<Shape> shapes;
};
Subject of_qkv(const Layer& layer, const Shape& shape) { return {layer, {shape, shape, shape}}; }

// Plans, at full size.

lowering::CompiledText compiled(const Subject& subject, DType dtype, const char* chip = "sm_90") {
  std::vector<ir::Type> types;
  for (const Shape& shape : subject.shapes) types.push_back({dtype, shape});
  const ir::Program program = detail::trace("test", gradients_of(subject.layer), types).program;
  return lowering::compile_to_text(ir::eliminate_dead_code(ir::inline_calls(program)),
                                   lowering::target_named(chip));
}

double times_the_input(const Subject& subject, DType dtype, const std::string& report) {
  double bytes = 0;
  for (const Shape& shape : subject.shapes)
    bytes += static_cast<double>(ir::Type{dtype, shape}.bytes());
  return std::stod(report.substr(report.rfind(' '))) / bytes;
}

std::vector<Subject> large_subjects() {
  const Shape heads{8, 12, 1024, 64}, images{64, 56, 56, 64};
  return {
      of_qkv(attention, heads),
      of_qkv(causal_attention, heads),
      of_qkv(mapped_attention, heads),
      of_qkv(attention_with_heads_inside, {8, 1024, 12, 64}),
      of_qkv(attention, {1, 3, 8191, 64}),
      {convolution({.padding = "same"}), {images, {3, 3, 64, 64}}},
      {convolution({.stride = 2}), {images, {3, 3, 64, 128}}},
      {convolution({.padding = "same"}), {images, {5, 5, 64, 256}}},
      {convolution({.stride = 2, .padding = "same"}), {{64, 224, 224, 3}, {7, 7, 3, 64}}},
      {convolution({.dilation = 2, .groups = 2}), {{31, 4096, 96}, {5, 48, 96}}},
  };
}

TEST(Tiles, GradientsPlanAtMostSixTimesTheirInputAndMultiplyInItsDtype) {
  int number = 0;
  for (const Subject& subject : large_subjects()) {
    SCOPED_TRACE(number++);
    for (const DType dtype : {bf16, f16, f32}) {
      const lowering::CompiledText text = compiled(subject, dtype);
      EXPECT_LE(times_the_input(subject, dtype, text.report), 6) << text.report;
      EXPECT_GE(count_in(text.loops, "matmul "), 3);
      EXPECT_EQ(count_in(text.loops, fmt::format("matmul {} ", dtype)),
                count_in(text.loops, "matmul "));
    }
  }
}

TEST(Tiles, AreAsLargeAsTheBoundAllows) {
  const std::string loops = compiled(large_subjects()[0], bf16).loops;
  EXPECT_EQ(count_in(loops, " trips"), 1);
  EXPECT_THAT(loops, HasSubstr("| 8 trips"));
}

TEST(Tiles, SpareSmallTemporaries) {
  EXPECT_THAT(compiled(of_qkv(attention, {3, 9, 512, 64}), bf16).report, Not(HasSubstr("scan")));
  EXPECT_THAT(compiled(of_qkv(attention, {4, 7, 512, 64}), bf16).report, HasSubstr("scan"));
  EXPECT_THAT(compiled(of_qkv(attention, {512, 12, 64, 64}), bf16).report, Not(HasSubstr("scan")));
}

TEST(Tiles, AChipWithoutBf16MultipliesInF32) {
  for (const int which : {0, 5}) {
    const Subject subject = large_subjects()[which];
    const lowering::CompiledText text = compiled(subject, bf16, "sm_75");
    EXPECT_THAT(text.loops, Not(HasSubstr("matmul bf16")));
    EXPECT_LE(times_the_input(subject, bf16, text.report), 6) << text.report;
  }
}

// Values, at sizes that are tiled if no memory is spare.

OnTarget in_tiles(const detail::FlatFunction& f, const Arrays& arguments,
                  const char* chip = "sm_80") {
  lowering::Target target = lowering::target_named(chip);
  target.spare_bytes = 0;
  return {target, f, arguments};
}

void expect_right_in_tiles(const Subject& subject, DType dtype, const char* chip = "sm_80") {
  Arrays arguments;
  for (const Shape& shape : subject.shapes) {
    const Array key = random::key(std::ssize(arguments));
    arguments.push_back((random::normal(key, shape) / 2).astype(dtype));
  }
  const detail::FlatFunction f = gradients_of(subject.layer);
  const OnTarget tiled = in_tiles(f, arguments, chip);
  EXPECT_THAT(tiled.text().report, HasSubstr("scan"));
  const Arrays actual = tiled.run(), expected = evaluate(f, arguments);
  const double error = dtype == f32 ? 1e-5 : dtype == f16 ? 2e-3 : 1.6e-2;
  const auto tolerance = [&](const Array& x) {
    return error * max(abs(x)).astype(f64).item<double>();
  };
  EXPECT_EQ(compare("gradient", actual, expected, detail::each(expected, tolerance)), Fault())
      << dtype;
}

TEST(Tiles, OfAttentionGoByBatchHeadsOrRows) {
  expect_right_in_tiles(of_qkv(attention, {23, 1, 128, 16}), f32);
  expect_right_in_tiles(of_qkv(causal_attention, {2, 2, 515, 8}), bf16);
  expect_right_in_tiles(of_qkv(attention_with_heads_inside, {3, 200, 3, 16}), f16);
  expect_right_in_tiles(of_qkv(mapped_attention, {1, 1, 601, 8}), f32);
  expect_right_in_tiles(of_qkv(attention, {1, 1, 600, 8}), bf16, "sm_75");
}

TEST(Tiles, ComputeScoresAgainForReverseMode) {
  const Subject large = of_qkv(gated_attention, {8, 12, 1024, 64});
  const std::string report = compiled(large, f32).report;
  EXPECT_EQ(count_in(report, "dot ->"), 7) << report;
  EXPECT_LE(times_the_input(large, f32, report), 6);
  expect_right_in_tiles(of_qkv(gated_attention, {1, 2, 1024, 4}), f32);
}

TEST(Tiles, OfConvolutionsGoByImagesOrChannels) {
  const Subject subjects[] = {
      {convolution({.padding = "same"}), {{11, 12, 12, 8}, {3, 3, 8, 8}}},
      {convolution({.stride = 2, .padding = 2}), {{7, 15, 14, 8}, {5, 5, 8, 6}}},
      {convolution({.dilation = 2, .groups = 2}), {{9, 80, 8}, {7, 4, 8}}},
      {convolution({.padding = "same"}), {{1, 40, 40, 12}, {5, 5, 12, 4}}},
      {convolution({.padding = "same"}), {{10, 32, 32, 2}, {3, 3, 2, 32}}},
  };
  for (const Subject& subject : subjects) {
    SCOPED_TRACE(&subject - subjects);
    for (const DType dtype : {bf16, f32}) expect_right_in_tiles(subject, dtype);
  }
  expect_right_in_tiles(subjects[0], f16, "sm_75");
  expect_right_in_tiles(subjects[0], bf16, "sm_75");
}

Subject random_attention(Dice& dice) {
  const std::int64_t batch = dice.between(1, 5), heads = dice.between(1, 4),
                     width = dice.between(2, 12);
  const auto rows =
      static_cast<std::int64_t>(std::sqrt(540'000 / batch / heads)) + dice.between(1, 9);
  if (dice.chance(0.25)) return of_qkv(attention_with_heads_inside, {batch, rows, heads, width});
  const Shape keys{batch, heads, rows + dice.below(3), width};
  return {dice.one_of({attention, causal_attention, mapped_attention}),
          {{batch, heads, rows, width}, keys, keys}};
}

Subject random_convolution(Dice& dice) {
  const std::int64_t groups = dice.one_of({1, 1, 2}), channels = dice.between(4, 9);
  return {convolution({.stride = {dice.between(1, 2), 1},
                       .padding = dice.between(3, 4),
                       .dilation = dice.between(1, 2),
                       .groups = groups}),
          {{dice.between(5, 13), dice.between(12, 20), dice.between(12, 20), groups * channels},
           {dice.between(4, 5), dice.between(4, 5), channels, groups * dice.between(2, 5)}}};
}

TEST(Tiles, OfRandomGradientsEqualTheEvaluator) {
  const auto [first, last] = seed_range(12);
  for (std::uint64_t seed = first; seed < last; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const Subject subject = seed % 2 == 0 ? random_attention(dice) : random_convolution(dice);
    expect_right_in_tiles(subject, dice.one_of({bf16, f16, f32}));
  }
}

TEST(Tiles, AddTheirPartsInF32) {
  // The first image adds 2^12 for each pixel and the last takes that away, so bf16 would lose the
  // rest.
  const Array weights = ones({64, 1, 1}).at(0).set(4096).at(63).set(-4096);
  const auto f = [](Inputs x) {
    const auto loss = [&](Array kernel) { return sum(nn::conv(x[0], kernel) * x[2]); };
    return Arrays{grad(loss)(x[1])};
  };
  const OnTarget tiled =
      in_tiles(f, {ones({64, 47, 8}, bf16), ones({16, 8, 2}, bf16), weights.astype(bf16)});
  EXPECT_THAT(tiled.text().loops, HasSubstr("into f32"));
  EXPECT_TRUE(equals(tiled.run()[0], full({16, 8, 2}, 62 * 32).astype(bf16)));
}

TEST(WideProducts, TakeHalvesThatAreConvertedFirst) {
  const auto f = [](Inputs x) { return Arrays{matmul(x[0].astype(f32).T(), x[1].astype(f32))}; };
  for (const std::int64_t terms : {40, 1031}) {
    const Array a = data({terms, 24}).astype(bf16), b = data({terms, 16}, 1);
    const Case same(f, {a, b.astype(bf16)}), mixed(f, {a, b.astype(f16)});
    EXPECT_THAT(same.listing("sm_80").report, HasSubstr("wide_dot"));
    EXPECT_THAT(mixed.listing("sm_80").report, Not(HasSubstr("wide_dot")));
    EXPECT_TRUE(same.matches_evaluator());
    EXPECT_TRUE(mixed.matches_evaluator());
  }
}

// TF32 keeps 11 bits, so it takes this number for 1.
constexpr float kNearlyOne = 1 + 0x1p-12F;

TEST(Tf32, ReachesTilesLoopsGradientsAndPmap) {
  SKIP_UNLESS_SIMULATED();
  const auto product = [](Array x) { return matmul(x, eye(32)); };
  const auto convolve = [](Array x) { return nn::conv(x, reshape(eye(32), {1, 32, 32})); };
  const auto slope_of = [](auto f) {
    return [=](Array x) { return grad([&](Array y) { return sum(f(y) * x); })(x); };
  };
  const std::function<Array(Array)> functions[] = {
      convolve,
      slope_of(product),
      slope_of(convolve),
      [&](Array x) { return fori_loop(0, 5, [&](Array, Array y) { return convolve(y); }, x); },
      [&](Array x) { return pmap(product)(x); },
      [&](Array x) { return pmap(slope_of(convolve))(x * 1) * 1; },
  };
  const Array x = full({2, 32, 32}, kNearlyOne);
  for (const auto& f : functions) {
    EXPECT_TRUE(equals(jit(f)(x), x)) << &f - functions;
    EXPECT_TRUE(equals(jit(f, {.precision = weft::Precision::kTf32})(x), ones(x.shape())))
        << &f - functions;
  }

  const OnTarget tiled = in_tiles([](Inputs own) { return Arrays{nn::conv(own[0], own[1])}; },
                                  {full({16, 64, 4}, kNearlyOne), ones({16, 4, 4})});
  EXPECT_THAT(tiled.text().report, HasSubstr("scan"));
  EXPECT_TRUE(equals(tiled.run()[0], full({16, 49, 4}, 64 * kNearlyOne)));
  EXPECT_TRUE(
      equals(tiled.run({.precision = weft::Precision::kTf32})[0], full({16, 49, 4}, 64.0F)));
}

}  // namespace
}  // namespace weft::testing
