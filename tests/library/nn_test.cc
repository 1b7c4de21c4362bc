// Neural network layers, eagerly and compiled. The expected values are JAX 0.10.2's.
#include "tests/support/expect.h"
#include "tests/support/numbers.h"

namespace weft::testing {
namespace {

/// Small whole numbers in no simple order, so that sums of products are exact.
Array pattern(const Shape& shape) {
  const Array positions = arange(ir::Type{f32, shape}.size());
  return (positions * 7 % 11 - 5).astype(f32).reshape(shape);
}

/// With one channel, in and out.
Array conv1(const Array& x, const Array& w, const nn::ConvOptions& options = {}) {
  return ravel(nn::conv(x.reshape({1, -1, 1}), w.reshape({-1, 1, 1}), options));
}

Array max_pool1(const Array& x, int width, const nn::PoolOptions& options) {
  return ravel(nn::max_pool(x.reshape({-1, 1}), {width}, options));
}

/// The gradients of `dot(conv1(x, w), weights)`, joined.
Array conv1_gradients(const Array& x, const Array& w, const Array& weights,
                      const nn::ConvOptions& options) {
  const auto f = [&](const Array& a, const Array& b) { return dot(conv1(a, b, options), weights); };
  return tree_ravel(grad<0, 1>(f)(x, w)).first;
}

template <class F = Array (*)(Operand)>
Array slopes(F f, const Array& x) {
  return grad([&](const Array& a) { return sum(f(a)); })(x);
}

TEST(Nn, Activations) {
  const Array x = floats({-30, -1, 0, 0.5, 30});
  EXPECT_GIVES(nn::relu(x), array({0, 0, 0, 0.5, 30}, f32));
  EXPECT_GIVES(nn::relu(arange(-1, 2)), array({0, 0, 1}, i32));
  EXPECT_GIVES(nn::leaky_relu(x), array({-0.3, -0.01, 0, 0.5, 30}, f32), kClose);
  EXPECT_GIVES(nn::elu(x, 2), array({-2, -1.264241, 0, 0.5, 30}, f32), kClose);
  EXPECT_GIVES(nn::sigmoid(x), array({9.357624e-14, 0.2689414, 0.5, 0.6224594, 1}, f32), kClose);
  EXPECT_GIVES(nn::log_sigmoid(x),
               array({-30, -1.313262, -0.6931472, -0.474077, -9.357623e-14}, f32), kClose);
  EXPECT_GIVES(nn::softplus(x), array({9.357623e-14, 0.3132617, 0.6931472, 0.974077, 30}, f32),
               kClose);
  EXPECT_GIVES(nn::silu(x), array({-2.807287e-12, -0.2689414, 0, 0.3112297, 30}, f32), kClose);
  EXPECT_GIVES(nn::gelu(x), array({-0.0, -0.158808, 0, 0.345714, 30}, f32), kClose);
  EXPECT_GIVES(nn::gelu(x, {.approximate = false}),
               array({-0.0, -0.1586553, 0, 0.3457312, 30}, f32), kClose);
  EXPECT_GIVES(nn::gelu(zeros({0, 2})), zeros({0, 2}, f32));
  EXPECT_GIVES(slopes(nn::relu, x), array({0, 0, 0, 1, 1}, f32));
  EXPECT_GIVES(slopes(nn::elu, x), array({0, 0.3678795, 1, 1, 1}, f32), kClose);
  EXPECT_GIVES(slopes(nn::softplus, x), array({9.357623e-14, 0.2689414, 0.5, 0.6224594, 1}, f32),
               kClose);
  EXPECT_GIVES(slopes(nn::log_sigmoid, x), array({1, 0.7310585, 0.5, 0.3775407, 9.357623e-14}, f32),
               kClose);
  EXPECT_GIVES(slopes(nn::gelu, x), array({0, -0.08296407, 0.5, 0.8673699, 1}, f32), kClose);
}

TEST(Nn, Normalisation) {
  const Array x = pattern({2, 3}) / 2;
  EXPECT_GIVES(nn::softmax(x),
               array({{0.02590865, 0.8579768, 0.1161145}, {0.8668133, 0.1173104, 0.01587624}}, f32),
               kClose);
  EXPECT_GIVES(nn::softmax(x, {.axis = 0}),
               array({{0.006692851, 0.6224594, 0.6224594}, {0.9933072, 0.3775407, 0.3775407}}, f32),
               kClose);
  EXPECT_GIVES(nn::log_softmax(x, {.axis = {0, 1}}),
               array({{-5.346222, -1.846222, -3.846222}, {-0.3462221, -2.346222, -4.346222}}, f32),
               kClose);
  EXPECT_GIVES(nn::softmax(zeros({2, 0})), zeros({2, 0}, f32));
  EXPECT_GIVES(
      slopes([&](const Array& a) { return nn::softmax(a) * x; }, x),
      array({{-0.08231415, 0.2770488, -0.1947346}, {0.2584196, -0.1996475, -0.05877184}}, f32),
      kClose);
  EXPECT_GIVES(slopes(
                   [&](const Array& a) {
                     return slopes([](const Array& b) { return nn::softmax(b)[0][0]; }, a) * x;
                   },
                   x),
               array({{-0.07804885, 0.06344566, 0.01460318}, {0, 0, -0.0}}, f32), kClose);
  EXPECT_GIVES(nn::layer_norm(x),
               array({{-1.162474, 1.278721, -0.1162473}, {1.224743, 0, -1.224743}}, f32), kClose);
  EXPECT_GIVES(nn::layer_norm(x, 2, x[0], {.axis = 0, .epsilon = 1}),
               array({{-4.356954, 1.485071, -0.5149288}, {-0.6430466, 0.5149288, -1.485071}}, f32),
               kClose);
  EXPECT_GIVES(nn::one_hot(array({2, 0}, u8), 3), array({{0, 0, 1}, {1, 0, 0}}, f32));
  EXPECT_GIVES(nn::one_hot(array({2, 0}), 3, {.dtype = i8, .axis = 0}),
               array({{0, 1}, {0, 0}, {1, 0}}, i8));
  EXPECT_GIVES(nn::one_hot(1, 2, bool_), array({0, 1}, bool_));
}

TEST(Nn, RandomLayers) {
  const Array key = random::key(1);
  EXPECT_GIVES(nn::dropout(key, ones(8), 0.5), array({2, 0, 2, 2, 0, 0, 0, 0}, f32));
  EXPECT_GIVES(nn::dropout(key, ones(8), 0), ones(8));
  EXPECT_GIVES(slopes([&](const Array& a) { return nn::dropout(key, a, 1); }, ones(2)), zeros(2));
  EXPECT_GIVES(
      nn::xavier_uniform(key, {2, 3}),
      array({{-0.1344495, 0.07394894, -0.118487}, {-0.1349669, 0.8705783, 0.1291443}}, f32),
      kClose);
  EXPECT_GIVES(nn::xavier_normal(key, {2, 1, 2}),
               array({-0.09671974, 0.05306295, -0.08516765, -0.09709466}, f32).reshape({2, 1, 2}),
               kClose);
  EXPECT_GIVES(nn::he_uniform(key, {2, 1, 2}),
               array({-0.2125833, 0.1169235, -0.1873444, -0.2134013}, f32).reshape({2, 1, 2}),
               kClose);
  EXPECT_GIVES(nn::he_normal(key, {2, 3}),
               array({{-0.1675235, 0.09190773, -0.1475147}, {-0.1681729, 1.331713, 0.160868}}, f32),
               kClose);
}

TEST(Initializers, AreCentredInBf16) {
  const Array weights = nn::he_uniform(random::key(0), {600, 600}, bf16);
  EXPECT_EQ(weights.dtype(), bf16);
  // They are uniform on [-0.1, 0.1), so their mean has a deviation of 1e-4.
  EXPECT_NEAR(mean(weights.astype(f32)).item<double>(), 0, 3e-4);
}

TEST(Conv, ConvSame) {
  const Array x = floats({1, 2, 3, 4});
  EXPECT_GIVES(conv1(x, floats({1, 10})), floats({21, 32, 43}));
  EXPECT_GIVES(conv1(x, floats({1, 10}), {.padding = "same"}), floats({21, 32, 43, 4}));
  EXPECT_GIVES(conv1(x, floats({1, 10, 100}), {.stride = 2, .padding = "SAME"}), floats({321, 43}));
  EXPECT_GIVES(conv1(x, ones(5)), zeros(0));
}

TEST(Conv, ConvStrideGrad) {
  EXPECT_GIVES(conv1_gradients(arange(1.0, 7.0), floats({1, 2, 3}), floats({1, 10}), {.stride = 2}),
               floats({1, 2, 13, 20, 30, 0, 31, 42, 53}));
}

TEST(Conv, ConvDilatedGrad) {
  const Array x = arange(1.0, 6.0), w = floats({1, 2});
  const nn::ConvOptions options{.stride = 2, .padding = {{3, 0}}, .dilation = 2};
  EXPECT_GIVES(conv1(x, w, options), floats({0, 4, 10}));
  EXPECT_GIVES(conv1_gradients(x, w, floats({1, 10, 100}), options),
               floats({0, 120, 0, 200, 0, 200, 420}));
}

TEST(Conv, ConvNegativePad) {
  const Array x = floats({1, 2, 3}), w = floats({1, 10});
  const nn::ConvOptions options{.padding = {{-1, 1}}, .input_dilation = 2};
  EXPECT_GIVES(conv1(x, w, options), floats({20, 2, 30, 3}));
  EXPECT_GIVES(conv1_gradients(x, w, floats({1, 2, 3, 4}), options), floats({0, 12, 34, 16, 11}));
}

TEST(Conv, ChannelsGroupsAndRanks) {
  const Array image = pattern({1, 4, 3, 2});
  EXPECT_GIVES(
      nn::conv(image, pattern({2, 2, 2, 2})),
      array({30, 29, -25, -12, -3, 27, -14, 30, 8, -8, -25, 50}, f32).reshape({1, 3, 2, 2}));
  EXPECT_GIVES(nn::conv(image, pattern({3, 3, 1, 4}),
                        {.stride = 2, .padding = "same", .dilation = 1, .groups = 2}),
               array({-18, 4, -2, -27, -16, 22, -22, 57, -9, 6, -4, 9, -7, -7, 9, -4}, f32)
                   .reshape({1, 2, 2, 4}));
  EXPECT_GIVES(nn::conv(image[0], pattern({2, 2, 2, 1}),
                        {.stride = {2, 1}, .padding = {{1, 0}, {0, 2}}, .dilation = {1, 2}}),
               array({-7, -17, 10, -47, 28, -20}, f32).reshape({2, 3, 1}));
  EXPECT_GIVES(nn::conv(pattern({2, 2, 3, 2, 1}), pattern({2, 2, 2, 1, 2})),
               array({30, 29, -25, -12, 8, -8, -25, 50}, f32).reshape({2, 1, 2, 1, 2}));
  EXPECT_GIVES(nn::conv(zeros({0, 3, 2}), pattern({2, 2, 1}), {.padding = 1}),
               zeros({0, 4, 1}, f32));
}

TEST(Pool, PoolTies) {
  const auto apart = [](const Array& x) { return sum(max_pool1(x, 2, {.stride = 2})); };
  const auto overlapping = [](const Array& x) { return sum(max_pool1(x, 2, {.stride = 1})); };
  EXPECT_GIVES(grad(apart)(floats({5, 5, 1, 1, 9})), floats({1, 0, 1, 0, 0}));
  EXPECT_GIVES(grad(overlapping)(floats({1, 7, 7, 2})), floats({0, 2, 1, 0}));
  EXPECT_GIVES(jacfwd(overlapping)(floats({1, 7, 7, 2})), floats({0, 2, 1, 0}));
}

TEST(Pool, PoolPadding) {
  const nn::PoolOptions same{.stride = 2, .padding = "same"};
  const Array holes = floats({kNan, 1, 1, kNan});
  const auto pool = [](const Array& x) { return max_pool1(x, 2, {.stride = 2}); };
  EXPECT_GIVES(max_pool1(floats({-3, -2, -5}), 2, same), floats({-2, -5}));
  EXPECT_GIVES(2 * ravel(nn::avg_pool(array({{1}, {2}, {3}}), {2}, same)), floats({3, 3}));
  EXPECT_GIVES(pool(holes), floats({kNan, kNan}));
  EXPECT_GIVES(slopes(pool, holes), floats({0, 1, 0, 1}));
}

TEST(Pool, Images) {
  const Array image = pattern({1, 4, 3, 2});
  const auto pool = [](const Array& x) {
    return nn::max_pool(x, {2, 2}, {.stride = 2, .padding = "valid"});
  };
  EXPECT_GIVES(pool(image), array({4, 5, 5, 1}, f32).reshape({1, 2, 1, 2}));
  EXPECT_GIVES(pool(image.astype(i8)), array({4, 5, 5, 1}, i8).reshape({1, 2, 1, 2}));
  EXPECT_GIVES(slopes(pool, array({0, 1, 1, 0}, f32).reshape({1, 2, 2, 1})),
               array({0, 1, 0, 0}, f32).reshape({1, 2, 2, 1}));
  EXPECT_GIVES(nn::max_pool(image, {5, 1}), zeros({1, 0, 3, 2}, f32));
  EXPECT_GIVES(nn::avg_pool(image, {3, 2}, {.stride = {1, 2}}),
               array({0, 1.5, 1.666667, -0.5}, f32).reshape({1, 2, 1, 2}), kClose);
  EXPECT_GIVES(
      nn::avg_pool(image, {3, 3}, {.stride = 2, .padding = "same", .count_include_pad = false}),
      array({0, 1.5, -0.6666667, 0.8333333, 2.5, -1.5, 0, 1.5}, f32).reshape({1, 2, 2, 2}), kClose);
}

TEST(Pool, WindowsOfEveryWidthMatchALoop) {
  const Array x = pattern({40, 1});
  for (int width = 1; width <= 40; ++width) {
    const int stride = 1 + width % 3;
    std::vector<Array> maxima, averages;
    Array gradient = zeros_like(x);
    for (int start = 0; start + width <= 40; start += stride) {
      const Array window = x[slice(start, start + width)];
      maxima.push_back(max(window, {.axis = 0}));
      averages.push_back(mean(window, {.axis = 0}));
      gradient = gradient.at(start + argmax(window)).add(1);
    }
    const auto pool = [&](const Array& a) { return nn::max_pool(a, {width}, {.stride = stride}); };
    EXPECT_TRUE(equals(pool(x), stack(maxima))) << width;
    EXPECT_TRUE(equals(slopes(pool, x), gradient)) << width;
    EXPECT_TRUE(is_close(nn::avg_pool(x, {width}, {.stride = stride}), stack(averages))) << width;
    if (width == 23) EXPECT_GIVES(slopes(pool, x), gradient);
  }
}

TEST(Nn, Errors) {
  const Array image = zeros({1, 4, 4, 3}), kernel = zeros({2, 2, 3, 1});
  EXPECT_ERROR(nn::conv(image, zeros({2, 2, 5, 1})), "has 3 channels");
  EXPECT_ERROR(nn::conv(image, zeros({2, 2})), "f32[1,4,4,3] and f32[2,2] must be");
  EXPECT_ERROR(nn::conv(image, kernel, {.stride = 0}), "the stride [0] must be");
  EXPECT_ERROR(nn::conv(image, kernel, {.padding = "full"}), "there is no padding \"full\"");
  EXPECT_ERROR(nn::conv(image, kernel, {.padding = -3}), "crops more than axis 1");
  EXPECT_ERROR(nn::max_pool(zeros({4, 4}), {2, 2}), "not f32[4,4]");
  EXPECT_ERROR(nn::softmax(image, {.axis = 4}), "nn::softmax: f32[1,4,4,3] has no axis 4");
  EXPECT_ERROR(nn::dropout(random::key(0), image, 1.5), "from 0 to 1");
  EXPECT_ERROR(nn::he_normal(random::key(0), {3}), "the shape [3] lacks");
}

}  // namespace
}  // namespace weft::testing
