// The layers of real models. The figures are from PyTorch 2.14.1 in f64, by the call beside each.
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <sys/resource.h>

#include "tests/support/expect.h"
#include "tests/support/numbers.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using Arrays = std::vector<Array>;
using Layer = std::function<Array(const Arrays&)>;
using Function = std::function<Arrays(const Arrays&)>;

/// sin(0.37 i^2 + seed) for element i.
Array wave(const Shape& shape, int seed, DType dtype = f64) {
  std::vector<double> values(ir::Type{f64, shape}.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = std::sin(0.37 * static_cast<double>(i) * static_cast<double>(i) + seed);
  }
  return array(values, shape).astype(dtype);
}

Arrays waves(const std::vector<Shape>& shapes, DType dtype = f64) {
  Arrays arrays;
  for (const Shape& shape : shapes) arrays.push_back(wave(shape, std::ssize(arrays), dtype));
  return arrays;
}

/// The result, and then the gradients of its product with a wave.
Function with_gradients(const Layer& layer) {
  return [=](const Arrays& x) {
    const auto [y, pullback] = vjp(layer, x);
    Arrays all = pullback(wave(y.shape(), 9, y.dtype()));
    all.insert(all.begin(), y);
    return all;
  };
}

/// A figure for each of those arrays: its product with a wave.
void expect_figures(const Layer& layer, const std::vector<Shape>& shapes,
                    const std::vector<double>& expected, Location line = Location::current()) {
  const Function f = with_gradients(layer);
  for (const Arrays& results : {f(waves(shapes)), jit(f)(waves(shapes))}) {
    std::vector<double> figures;
    for (const Array& x : results) {
      figures.push_back(vdot(x, wave(x.shape(), 9 + std::ssize(figures))).item<double>());
    }
    EXPECT_TRUE(is_close(array(figures), array(expected), {1e-7, 1e-8})) << "line " << line.line();
  }
}

void expect_all_close(const Arrays& actual, const Arrays& expected, Tolerance tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(is_close(actual[i], expected[i], tolerance)) << "array " << i;
}

bool is_on_cpu() { return devices()[0].platform() == "cpu"; }

// Attention.

const Shape kQueries{2, 5, 4, 3}, kKeys{2, 7, 2, 3}, kValues{2, 7, 2, 6};
/// Enough for tiles, which divide neither length.
const std::vector<Shape> kLong{{1, 400, 4, 4}, {1, 450, 2, 4}, {1, 450, 2, 4}};

/// A fourth array is the bias.
Layer attention(const nn::AttentionOptions& options = {}) {
  return [=](const Arrays& x) {
    nn::AttentionOptions own = options;
    if (x.size() > 3) own.bias = x[3];
    return nn::attention(x[0], x[1], x[2], own);
  };
}

// scaled_dot_product_attention with enable_gqa, and with axes 1 and 2 swapped.
TEST(Attention, MatchesPyTorch) {
  const std::vector<Shape> qkv{kQueries, kKeys, kValues};
  expect_figures(attention(), {kQueries, kQueries, kQueries},
                 {2.58661973, -1.18640715, 9.03452057, -10.2459918});
  expect_figures(attention({.causal = true}), qkv,
                 {7.51045843, -0.752503472, -0.11080026, -7.35445081});
  expect_figures(attention({.causal = true}), {{2, 9, 4, 3}, kKeys, kValues},
                 {3.55939452, -3.52822611, -1.91623584, -2.03946079});
  expect_figures(attention({.scale = 2}), qkv, {10.2012729, -8.14019704, 5.36886474, -6.20442473});
  expect_figures(attention(), {kQueries, kKeys, kValues, {4, 5, 7}},
                 {7.94832083, -3.87856814, 0.584523337, -6.50141855, -1.18351723});
  // Five of its rows are wholly masked.
  expect_figures(attention({.mask = wave({2, 4, 5, 7}, 5) > 0.8}), qkv,
                 {12.8070856, -2.20226544, -0.614073896, -7.49306283});
}

TEST(Attention, MatchesPyTorchInTiles) {
  if (!is_on_cpu()) GTEST_SKIP() << "a GPU has no tiles at this size";
  expect_figures(attention({.causal = true}), kLong,
                 {-367.119726, 191.108432, 612.893742, -24.7706001});
  const Array mask = wave({400, 450}, 5) > 0 && arange(400)[{slice(), newaxis}] % 7 > 0;
  expect_figures(attention({.mask = mask}), {kLong[0], kLong[1], kLong[2], {4, 1, 450}},
                 {-316.75587, 168.125287, 536.482218, -23.7653387, -3.75017698});
}

TEST(Attention, MatchesPyTorchOnWideHeads) {
  expect_figures(attention({.causal = true}), {{1, 3, 2, 600}, {1, 4, 1, 600}, {1, 4, 1, 300}},
                 {84.6993959, -2.42737873, -0.331300898, -114.746975});
}

TEST(Attention, AQueryThatSeesNoKeyGivesZerosAndNoGradient) {
  const Arrays x = waves({kQueries, kKeys, kValues}, f32);
  const Array sees = (arange(5) != 2)[{slice(), newaxis}];
  for (const Layer& layer :
       {attention({.mask = sees}), attention({.bias = where(sees, 0, -kInf)})}) {
    const Arrays all = with_gradients(layer)(x);
    EXPECT_TRUE(all[0].dtype() == f32 && weft::all(all[0][{slice(), 2}] == 0));
    EXPECT_TRUE(weft::all(all[1][{slice(), 2}] == 0));
    EXPECT_TRUE(weft::all(isfinite(tree_ravel(all).first)));
  }
  const Array nothing = zeros({0, 1, 3});
  EXPECT_GIVES(nn::attention(ones({2, 1, 3}), nothing, nothing), zeros({2, 1, 3}));
}

TEST(Attention, PaddingMayHoldNans) {
  const Arrays clean = waves({kQueries, kKeys, kValues}, f32);
  Arrays dirty = clean;
  for (Array& x : dirty) x = x.at({slice(), slice(4, none)}).set(kNan);
  const Array mask = arange(5)[{slice(), newaxis}] < 4 && arange(7) < 4;
  const Function f = with_gradients(attention({.mask = mask}));
  expect_all_close(jit(f)(dirty), f(clean), kClose);

  dirty[0] = clean[0][{slice(), slice(4)}];
  const Function causal = with_gradients(attention({.causal = true}));
  expect_all_close(causal(dirty), causal({dirty[0], clean[1], clean[2]}), kClose);
}

TEST(Attention, OfHalvesIsComputedInF32) {
  // The scores are beyond the range of f16.
  Arrays x = waves({kQueries, kKeys, kValues}, f16);
  x = {x[0] * 500, x[1] * 500, x[2]};
  const Array wide = attention()({x[0].astype(f32), x[1].astype(f32), x[2].astype(f32)});
  EXPECT_GIVES(attention({.bias = zeros(7)})(x), wide.astype(f16), Tolerance{1e-3, 1e-6});
}

TEST(Attention, TakesEveryTransformation) {
  const Arrays x = waves({kQueries, kKeys, kValues});
  const Layer causal = attention({.causal = true});
  EXPECT_TRUE(is_close(vmap(causal)(x), causal(x), kClose64));
  if (!is_on_cpu()) return;
  check_grads([&](Arrays own) { return causal(own); }, x, {.order = 2});

  const Arrays large = waves(kLong);
  const Array step = 1e-6 * large[0];
  const Array difference = causal({large[0] + step, large[1], large[2]}) - causal(large);
  const auto of_queries = [&](Array q) { return causal({q, large[1], large[2]}); };
  EXPECT_TRUE(is_close(jvp(of_queries, large[0], step).second, difference, {1e-4, 1e-11}));
  EXPECT_TRUE(is_close(vmap(causal)(large), causal(large), kClose64));
}

TEST(Attention, SplitByBatchOrHeadsSendsNothing) {
  NEEDS_DEVICES(2);
  const Mesh mesh({devices()[0], devices()[1]}, {{"x", 2}});
  for (const std::int64_t length : {6, is_on_cpu() ? 256 : 7}) {
    const Arrays x = waves({{2, length, 4, 4}, {2, length, 2, 4}, {2, length, 2, 4}}, f32);
    const Function f = with_gradients(attention({.causal = true, .mask = arange(length) != 3}));
    const Arrays expected = jit(f)(x);
    for (const Sharding& sharding : {Sharding(mesh, {"x"}), Sharding(mesh, {none, none, "x"})}) {
      const Arrays split = device_put(x, sharding);
      EXPECT_TRUE(jit(f).lower(split).collectives().empty());
      const Arrays results = jit(f)(split);
      EXPECT_EQ(results[0].sharding(), sharding);
      expect_all_close(results, expected, {1e-4, 1e-4});
    }
  }
}

std::int64_t planned_bytes(const Function& f, const Arrays& x, const char* target) {
  const std::string report = jit(f, {.target = target}).lower(x).report();
  return std::stoll(report.substr(report.rfind(' ')));
}

/// With a window and a bias that are made of positions, and with one array in all three roles.
Array local_self_attention(const Array& x) {
  const Array distance = arange(x.shape(1))[{slice(), newaxis}] - arange(x.shape(1));
  const Array slopes = linspace(-1, 0, x.shape(2)).reshape({-1, 1, 1});
  return nn::attention(x, x, x,
                       {.causal = true, .mask = distance < 100, .bias = slopes * distance});
}

TEST(Attention, PlansMemoryThatGrowsWithTheLength) {
  if (!is_on_cpu()) GTEST_SKIP() << "plans need no GPU";
  const auto gradient_of = [](const Layer& layer) -> Function {
    return grad([=](const Arrays& x) { return sum(square(layer(x))); });
  };
  const Layer causal = attention({.causal = true});
  const Layer in_scan = [&](const Arrays& x) {
    return fori_loop(0, 2, [&](Array, Array q) { return causal({q, x[1], x[2]}); }, x[0]);
  };
  const Layer local = [](const Arrays& x) {
    return local_self_attention(
        sin(linspace(0, 1, x[0].size()) * x[0][{0, 0, 0, 0}]).reshape(x[0].shape()));
  };
  const Function functions[] = {[&](const Arrays& x) { return Arrays{causal(x)}; },
                                gradient_of(causal), gradient_of(in_scan), gradient_of(local)};
  // The scores take 512 times the bytes of the queries.
  const Array q = zeros({1, 16384, 4, 32}), k = zeros({1, 16384, 2, 32});
  for (const Function& f : functions) {
    for (const char* target : {"cpu", "sm_90"}) {
      EXPECT_LE(planned_bytes(f, {q, k, k}, target), 24 * q.type().bytes())
          << &f - functions << " on " << target;
    }
  }
}

TEST(Attention, PlansLittleMemoryWhenSplitByPosition) {
  if (!is_on_cpu()) GTEST_SKIP() << "plans need no GPU";
  constexpr int kLength = 8192;
  const auto slope = jit(grad([](const Array& q) {
    return sum(nn::attention(q, q, q, {.causal = true, .mask = arange(kLength) < kLength - 9}));
  }));
  const Sharding positions(Mesh(devices(), {{"x", device_count()}}), {none, "x"});
  const Array q = device_put(ones({1, kLength, 2, 8}), positions);
  // The scores take 512 MiB.
  const std::string report = slope.lower(q).report(), label = "planned bytes: ";
  EXPECT_LE(std::stoll(report.substr(report.find(label) + label.size())), 64 << 20);
}

TEST(Attention, PlansLittleMemoryForWideHeadsAndOddLengths) {
  if (!is_on_cpu()) GTEST_SKIP() << "plans need no GPU";
  const Function f = [](const Arrays& x) { return Arrays{attention()(x)}; };
  // The scores of one head take 1 GiB.
  for (const Shape& shape : {Shape{1, 16384, 1, 320}, Shape{1, 2 * 8191, 2, 8}}) {
    for (const char* target : {"cpu", "sm_90"}) {
      EXPECT_LE(planned_bytes(f, Arrays(3, zeros(shape)), target), 400 << 20)
          << shape << " on " << target;
    }
  }
}

TEST(Attention, StoresNoScoresInEagerCode) {
  if (!is_on_cpu()) GTEST_SKIP() << "it measures the host's memory";
  const auto peak_megabytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
  };
  // The scores would take 1,024 MB.
  const Arrays x = waves(std::vector<Shape>(3, {1, 16384, 1, 4}), f32);
  const auto before = peak_megabytes();
  const Arrays all = with_gradients(attention({.causal = true}))(x);
  EXPECT_LT(peak_megabytes() - before, 512);
  EXPECT_TRUE(is_close(all[0][{0, 0}], x[2][{0, 0}]));
}

TEST(Attention, RejectsMistakes) {
  const Array q = zeros(kQueries), k = zeros(kKeys), three_heads = zeros({2, 7, 3, 3});
  EXPECT_ERROR(nn::attention(q[0][0], k[0][0], k[0][0]), "[batch, position, head, feature]");
  EXPECT_ERROR(nn::attention(q, k[slice(1)], k), "with one batch");
  EXPECT_ERROR(nn::attention(q, zeros(kValues), k), "as many features");
  EXPECT_ERROR(nn::attention(q, k, q), "positions and heads in the values");
  EXPECT_ERROR(nn::attention(q, three_heads, three_heads), "a multiple of the keys' heads");
  EXPECT_ERROR(nn::attention(q, k, k, {.mask = ones(7)}), "give numbers to add as .bias");
  EXPECT_ERROR(nn::attention(q, k, k, {.bias = ones(7, bool_)}), "give bools as .mask");
  EXPECT_ERROR(nn::attention(q, k, k, {.mask = ones({2, 7}, bool_)}), "[2,4,5,7]");
  EXPECT_ERROR(nn::attention(q, k, k, {.scale = ones(3)}), "one number");
  EXPECT_ERROR(nn::attention(q.astype(c64), k, k), "real numbers");
}

const Shape kImages{2, 3, 4, 6}, kChannels{6};

// The formulas of transformers' Llama, and of Llama's own code with complex numbers.
TEST(Rotary, MatchesPyTorch) {
  expect_figures([](const Arrays& x) { return nn::rotary(x[0]); }, {kImages},
                 {-48.9771014, 29.6243916});
  const Array positions = array({{4, 5, 6}, {0, 0, 9}});
  expect_figures(
      [&](const Arrays& x) {
        return nn::rotary(x[0], positions, {.base = 50, .interleaved = true});
      },
      {kImages}, {-30.0901493, 19.6881075});
  expect_figures(
      [](const Arrays& x) { return nn::rotary(x[0], {.frequencies = array({1.0, 0.1})}); },
      {kImages}, {-48.3976885, 29.1887123});
  EXPECT_ERROR(nn::rotary(zeros({3, 4})), "[..., position, head, feature]");
  EXPECT_ERROR(nn::rotary(zeros({3, 1, 5})), "even number");
  EXPECT_ERROR(nn::rotary(zeros(kImages), arange(4)), "must broadcast");
  EXPECT_ERROR(nn::rotary(zeros(kImages), {.frequencies = ones(4)}), "at most one for each pair");
}

// Norms. PyTorch has the channels in axis 1.

TEST(Norms, RmsNormMatchesPyTorch) {
  expect_figures([](const Arrays& x) { return nn::rms_norm(x[0], x[1]); }, {{3, 6}, kChannels},
                 {-0.941285431, -1.73164729, -0.434407753});
  expect_figures(
      [](const Arrays& x) { return nn::rms_norm(x[0], {.axis = {1, 2}, .epsilon = 0.5}); },
      {{3, 2, 6}}, {-12.5966665, 1.27830832});
  EXPECT_GIVES(nn::rms_norm(zeros(3, bf16), ones(3, bf16)), zeros(3, bf16));
  EXPECT_ERROR(nn::rms_norm(zeros({3, 6}), ones(3)), "cannot broadcast");
}

TEST(Norms, GroupNormMatchesPyTorch) {
  expect_figures([](const Arrays& x) { return nn::group_norm(x[0], 3, x[1], x[2]); },
                 {kImages, kChannels, kChannels},
                 {-8.18974566, -7.62291429, 11.5505817, -5.77442179});
  expect_figures([](const Arrays& x) { return nn::group_norm(x[0], 2, {.epsilon = 0.5}); },
                 {{3, 6}}, {-4.79021859, 0.0598484043});
  EXPECT_ERROR(nn::group_norm(zeros(kImages), 4), "4 equal groups");
  EXPECT_ERROR(nn::group_norm(zeros(kImages), 3, ones(3), 0), "one number for each channel");
}

TEST(Norms, BatchNormMatchesPyTorch) {
  const nn::BatchStatistics running{wave(kChannels, 5), 2 + wave(kChannels, 6)};
  const std::vector<Shape> shapes{kImages, kChannels, kChannels};
  expect_figures([&](const Arrays& x) { return nn::batch_norm(x[0], x[1], x[2], running); }, shapes,
                 {-0.199995987, 4.5570248, 8.59485978, -5.77442179});
  expect_figures(
      [&](const Arrays& x) { return nn::batch_norm_training(x[0], x[1], x[2], running).first; },
      shapes, {-10.12131, -6.19817744, 12.8839793, -5.77442179});

  const auto next = [&](Array x) { return nn::batch_norm_training(x, 1, 0, running).second; };
  const Array x = wave(kImages, 0);
  expect_all_close(
      tree_leaves(next(x)),
      {array({-0.866718322, -0.734528044, 0.183195725, 0.8206224, -0.8774726, 0.907537021}),
       array({1.59074402, 1.931691, 2.6850229, 1.94579648, 1.30180504, 2.24061998})},
      {1e-7, 0});
  EXPECT_TRUE(equals(grad([&](Array own) { return sum(next(own).mean); })(x), zeros_like(x)));
  EXPECT_EQ(nn::batch_norm(x.astype(bf16), 1, 0, {zeros(6), ones(6)}).dtype(), bf16);
  EXPECT_ERROR(nn::batch_norm(zeros({2, 6, 4}), 1, 0, running), "channels come last");
  EXPECT_ERROR(nn::batch_norm(x, 1, 0, {}), "start from zeros and ones");
  EXPECT_ERROR(nn::batch_norm_training(zeros({1, 6}), 1, 0, running), "several values");
}

// conv_transpose2d, with the weight permute(3, 2, 0, 1).
TEST(ConvTranspose, MatchesPyTorch) {
  const auto layer = [](const nn::ConvTransposeOptions& options) {
    return [=](const Arrays& x) { return nn::conv_transpose(x[0], x[1], options); };
  };
  expect_figures(layer({.stride = 2, .transpose_kernel = true}), {kImages, {3, 2, 5, 6}},
                 {-0.292693456, -4.54698884, 29.709692});
  // padding=(1, 0), output_padding=(1, 2)
  expect_figures(layer({.stride = {2, 3},
                        .padding = {{3, 4}, {1, 3}},
                        .dilation = {2, 1},
                        .groups = 2,
                        .transpose_kernel = true}),
                 {kImages, {3, 2, 5, 6}}, {1.22922398, -9.42516786, -8.39710489});
  EXPECT_ERROR(nn::conv_transpose(zeros({4, 2}), zeros({3, 2, 5}), {.transpose_kernel = true}),
               "O / groups, C");
  EXPECT_ERROR(
      nn::conv_transpose(zeros({4, 5}), zeros({3, 2, 5}), {.stride = 2}),
      "f32[4,5] and f32[3,2,5] must be [N, spatial..., C] and [spatial..., C / groups, O]");
  EXPECT_ERROR(nn::conv_transpose(zeros({4, 2}), zeros({3, 2, 5}), {.stride = 0}), "the stride");
}

TEST(ConvTranspose, PadsAsJaxDoes) {
  const auto spread = [](int taps, const nn::ConvTransposeOptions& options) {
    const Array kernel = arange(1, taps + 1, f32).reshape({-1, 1, 1});
    return ravel(nn::conv_transpose(floats({1, 10, 100}).reshape({3, 1}), kernel, options));
  };
  const Array apart = floats({2, 1, 0, 20, 10, 0, 200, 100, 0});
  EXPECT_TRUE(
      equals(spread(3, {.stride = 2, .padding = "same"}), floats({3, 2, 31, 20, 310, 200})));
  EXPECT_TRUE(
      equals(spread(4, {.stride = 2, .padding = "same"}), floats({3, 42, 31, 420, 310, 200})));
  EXPECT_TRUE(equals(spread(2, {.stride = 3, .padding = "same"}), apart));
  EXPECT_TRUE(equals(spread(3, {.padding = "same", .dilation = 2}), floats({302, 20, 201})));
  EXPECT_TRUE(equals(spread(3, {.stride = 2}), floats({3, 2, 31, 20, 310, 200, 100})));
  EXPECT_TRUE(equals(spread(2, {.stride = 3}), apart));
}

// cross_entropy with reduction="none".
TEST(CrossEntropy, MatchesPyTorch) {
  const Array labels = array({{0, 5, 2}, {-100, 3, 3}});
  expect_figures([&](const Arrays& x) { return nn::cross_entropy(3 * x[0], labels); }, {{2, 3, 6}},
                 {-0.223578191, 1.70347771});
  expect_figures([](const Arrays& x) { return nn::cross_entropy(x[0], square(x[1])); },
                 {{3, 6}, {3, 6}}, {-3.58285608, 0.500276275, 7.54518512});
}

TEST(CrossEntropy, AtTheEdges) {
  const Array logits = broadcast_to(floats({0, -kInf, 0}), {4, 3}), labels = array({0, 1, 3, -1});
  EXPECT_GIVES(nn::cross_entropy(logits, labels), floats({std::log(2), kInf, kNan, 0}), kClose);
  EXPECT_GIVES(grad([&](Array x) { return sum(nn::cross_entropy(x, labels)); })(logits),
               array({{-0.5, 0., 0.5}, {0.5, -1., 0.5}, {0., 0., 0.}, {0., 0., 0.}}, f32), kClose);
  EXPECT_GIVES(nn::cross_entropy(logits[0], floats({1, 0, 0})), array(std::log(2.F)), kClose);
  EXPECT_GIVES(nn::cross_entropy(zeros({1, 300}), array({255}, u8)), floats({std::log(300)}),
               kClose);
  EXPECT_ERROR(nn::cross_entropy(logits, arange(3)), "integer labels in their shape less");
  EXPECT_ERROR(nn::cross_entropy(logits, zeros(4)), "float chances");
}

TEST(MatmulDtype, NamesTheSumsAndTheResult) {
  // Neither bf16 nor i8 holds 257.
  EXPECT_GIVES(matmul(ones({2, 257}, bf16), ones(257, bf16), {.dtype = f32}), floats({257, 257}));
  EXPECT_GIVES(matmul(ones(257, i8), ones(257, i8), {.dtype = i32}), array(257));
  EXPECT_GIVES(matmul(full(2, 300, f16), full(2, 300, f16), {.dtype = f32}), array(180'000.F));
  EXPECT_GIVES(matmul(floats({257, -256}), floats({1, 1}), {.dtype = bf16}), ones({}, bf16));
  const auto total = [](Array a) { return matmul(a, full(2, 3, bf16), {.dtype = f32}); };
  EXPECT_GIVES(grad(total)(ones(2, bf16)), full(2, 3, bf16));
  EXPECT_ERROR(matmul(ones(2), ones(2), {.dtype = i32}), "cannot be summed in i32");
  EXPECT_ERROR(matmul(ones(2, c64), ones(2), {.dtype = f32}), "imaginary");
}

TEST(MatmulDtype, LeavesAGpusOperandsInHalves) {
  const auto f = [](Array a, Array b) { return matmul(a, b.T(), {.dtype = f32}); };
  const Array a = ones({2, 64, 257}, bf16), b = ones({48, 257}, bf16);
  const std::string report = jit(f, {.target = "sm_80"}).lower(a, b).report();
  EXPECT_THAT(report, HasSubstr("wide_dot"));
  EXPECT_THAT(report, HasSubstr("kernels: 0"));
  EXPECT_GIVES(f(a, b), full({2, 64, 48}, 257, f32));
}

TEST(MatmulDtype, ItsNameIsStillAFunctionOfTwoArrays) {
  const Array turn = array({{0, 1}, {-1, 0}});
  EXPECT_TRUE(equals(tree_map(matmul, turn, turn), -eye(2, i32)));
  EXPECT_TRUE(equals(associative_scan(matmul, stack({turn, turn}))[1], -eye(2, i32)));
}

}  // namespace
}  // namespace weft::testing
