// Single layers of other networks, and the sampling of a token.
#include <utility>
#include <vector>

#include "bench/field/networks.h"
#include "bench/field/topics.h"

namespace bench::field {
namespace {

using namespace weft;

/// MobileNetV2's inverted residual: 24 -> 144 -> depthwise 3 x 3 -> 24.
Array inverted_residual(const Arrays& w, Array x) {
  const Array wide = nn::silu(nn::conv(x, w[0]));
  return x + nn::conv(nn::silu(nn::conv(wide, w[1], {.padding = "same", .groups = 144})), w[2]);
}

/// A transposed convolution, 4 x 4 with stride 2, as in a U-Net's decoder.
Array upsample(Array w, Array x) {
  return nn::conv(x, w, {.padding = {{2, 2}, {2, 2}}, .input_dilation = 2});
}

Array lstm_loss(const Arrays& w, Array xs) {
  auto step = [&](std::pair<Array, Array> state, Array x) {
    const auto gate = split(matmul(x, w[0]) + matmul(state.first, w[1]) + w[2], 4, {.axis = -1});
    const Array c = nn::sigmoid(gate[1]) * state.second + nn::sigmoid(gate[0]) * tanh(gate[2]),
                h = nn::sigmoid(gate[3]) * tanh(c);
    return std::pair{std::pair{h, c}, h};
  };
  return sum(square(scan(step, std::pair{zeros({32, 256}), zeros({32, 256})}, xs).second));
}

Array attend(const Arrays& a) { return causal_attention(a[0], a[1], a[2], 0); }

Arrays qkv() {
  return {normal(0, {1, 12, 2048, 64}), normal(1, {1, 12, 2048, 64}), normal(2, {1, 12, 2048, 64})};
}

Array sample_top_k(Array key, Array logits) {
  auto [values, indices] = top_k(logits, 50);
  return take_along_axis(indices, random::categorical(key, values)[{slice(), newaxis}]);
}

}  // namespace

std::vector<Workload> layers_workloads() {
  return {
      {"depthwise",
       [] {
         const Arrays w{0.2 * normal(1, {1, 1, 24, 144}), 0.3 * normal(2, {3, 3, 1, 144}),
                        0.1 * normal(3, {1, 1, 144, 24})};
         return jitted(inverted_residual, w, normal(0, {8, 56, 56, 24}));
       }},
      {"upsample",
       [] {
         return jitted(upsample, 0.05 * normal(1, {4, 4, 128, 64}), normal(0, {4, 64, 64, 128}));
       }},
      {"lstm_grad",
       [] {
         const Arrays w{0.05 * normal(1, {256, 1024}), 0.05 * normal(2, {256, 1024}),
                        0.05 * normal(3, {1024})};
         return jitted(grad(lstm_loss), w, normal(0, {128, 32, 256}));
       }},
      {"attention_2048", [] { return jitted(attend, qkv()); }},
      {"attention_2048_grad",
       [] { return jitted(grad([](const Arrays& a) { return sum(square(attend(a))); }), qkv()); }},
      {"top_k", [] { return jitted(sample_top_k, random::key(1), 3 * normal(0, {1, 50257})); }},
  };
}

}  // namespace bench::field
