#include "examples/gpt2/model.h"

#include <cmath>

namespace examples::gpt2 {
namespace {

using namespace weft;

Array dense(const Affine& layer, const Array& x) { return matmul(x, layer.weight) + layer.bias; }

Array norm(const Gpt& gpt, const Affine& layer, const Array& x) {
  return nn::layer_norm(x, layer.weight, layer.bias, {.epsilon = gpt.config->epsilon});
}

/// Each position takes from those up to itself, which may be in the cache.
Array attend(const Gpt& gpt, int depth, const Array& x, const Array& start, Cache* cache) {
  const Config& config = gpt.config;
  const Attention& layer = gpt.h[depth].attn;
  const int features = config.width / config.heads;
  const double scale = (config.scales_by_width ? 1 / std::sqrt(features) : 1) /
                       (config.scales_by_depth ? depth + 1 : 1);

  const Array all = dense(layer.c_attn, x).reshape({x.shape(0), x.shape(1), -1, features});
  const std::vector<Array> parts = split(all, 3, {.axis = 2});
  Array queries = parts[0], keys = parts[1], values = parts[2];
  if (cache) {
    Memory& memory = (*cache)[depth];
    keys = memory.keys = dynamic_update_slice(memory.keys, keys, {0, start, 0, 0});
    values = memory.values = dynamic_update_slice(memory.values, values, {0, start, 0, 0});
  }
  const Array is_past = arange(keys.shape(1)) <= start + arange(x.shape(1))[{slice(), newaxis}];
  const Array heads = nn::attention(queries, keys, values, {.mask = is_past, .scale = scale});
  return dense(layer.c_proj, heads.reshape(x.shape()));
}

Array transform(const Gpt& gpt, const Array& tokens, const Array& start, Cache* cache) {
  Array x = gpt.wte.weight[tokens] + gpt.wpe.weight[start + arange(tokens.shape(1))];
  for (int depth = 0; depth < gpt.config->layers; ++depth) {
    const auto& [ln_1, ln_2, attn, mlp] = gpt.h[depth];
    x += attend(gpt, depth, norm(gpt, ln_1, x), start, cache);
    x += dense(mlp.c_proj, gpt.config->activation(dense(mlp.c_fc, norm(gpt, ln_2, x))));
  }
  return x;
}

Array unembed(const Gpt& gpt, const Array& x) {
  return matmul(norm(gpt, gpt.ln_f, x), gpt.lm_head.value_or(gpt.wte).weight.T());
}

}  // namespace

Array logits(const Gpt& gpt, const Array& tokens) {
  return unembed(gpt, transform(gpt, tokens, 0, nullptr));
}

Array next_logits(const Gpt& gpt, const Array& tokens, const Array& start, Cache& cache) {
  return unembed(gpt, transform(gpt, tokens, start, &cache)[{slice(), -1}]);
}

}  // namespace examples::gpt2
