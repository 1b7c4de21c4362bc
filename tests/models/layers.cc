// Each layer and its gradients, in f32 and at the sizes of real models. The argument is the folder
// that pytorch_reference.py has filled.
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "pytorch.h"

namespace weft::testing {
namespace {

using Arrays = std::vector<Array>;
using Layer = std::function<Array(const Arrays&)>;

Array padded_attention(const Arrays& x) {
  const Array is_token = arange(x[1].shape(1)) >= array({0, 100}).reshape({2, 1, 1, 1});
  return nn::attention(x[0], x[1], x[2], {.causal = true, .mask = is_token});
}

Array conv_transpose(const Arrays& x) {
  return nn::conv_transpose(x[0], transpose(x[1], {2, 3, 1, 0}),
                            {.stride = 2, .padding = {{1, 2}, {1, 2}}, .transpose_kernel = true});
}

Array cross_entropy(const Arrays& x) {
  return nn::cross_entropy(5 * x[0], where(arange(64) % 9 == 0, -100, 701 * arange(64)));
}

nn::BatchStatistics running() { return {linspace(-1, 1, 32), linspace(1, 2, 32)}; }

std::map<std::string, Layer> layers() {
  return {
      {"attention", [](const Arrays& x) { return nn::attention(x[0], x[1], x[2]); }},
      {"causal attention",
       [](const Arrays& x) { return nn::attention(x[0], x[1], x[2], {.causal = true}); }},
      {"padded attention", padded_attention},
      {"biased attention",
       [](const Arrays& x) {
         return nn::attention(x[0], x[1], x[2], {.bias = x[3], .scale = 0.1});
       }},
      {"rotary", [](const Arrays& x) { return nn::rotary(x[0]); }},
      {"rms_norm", [](const Arrays& x) { return nn::rms_norm(x[0], x[1]); }},
      {"group_norm", [](const Arrays& x) { return nn::group_norm(x[0], 8, x[1], x[2]); }},
      {"batch_norm", [](const Arrays& x) { return nn::batch_norm(x[0], x[1], x[2], running()); }},
      {"batch_norm_training",
       [](const Arrays& x) { return nn::batch_norm_training(x[0], x[1], x[2], running()).first; }},
      {"conv_transpose", conv_transpose},
      {"cross_entropy", cross_entropy},
  };
}

bool matches_pytorch(const std::string& folder, const std::string& name, const Layer& layer) {
  const std::map<std::string, Array> reference = io::load_npz(folder + "/" + name + ".npz");
  Arrays inputs;
  for (const auto& [key, x] : reference) {
    if (key.starts_with("input")) inputs.push_back(x);
  }
  const auto [result, gradients] = jit([&](const Arrays& x, const Array& cotangent) {
    const auto [y, pullback] = vjp(layer, x);
    return std::pair(y, pullback(cotangent));
  })(inputs, reference.at("cotangent"));

  bool all_agree = agrees(name, result, reference.at("result"));
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const std::string key = "gradient " + std::to_string(i);
    all_agree &= agrees("  " + key, gradients[i], reference.at(key));
  }
  return all_agree;
}

}  // namespace
}  // namespace weft::testing

int main(int count, char** arguments) {
  if (count != 2) return 1;
  bool all_agree = true;
  for (const auto& [name, layer] : weft::testing::layers()) {
    all_agree &= weft::testing::matches_pytorch(arguments[1], name, layer);
  }
  return all_agree ? 0 : 1;
}
