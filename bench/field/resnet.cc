// ResNet-18 on seeded weights: inference and training.
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "bench/field/networks.h"
#include "bench/field/topics.h"

namespace bench::field {
namespace {

using namespace weft;

struct ConvBn {
  Array kernel, gain, bias, mean, variance;
  int stride;
};
struct Residual {
  ConvBn first, second;
  std::optional<ConvBn> shortcut;
};
struct ResNet {
  ConvBn stem;
  std::vector<Residual> blocks;
  Affine fc;
};

ResNet resnet18() {
  Weights w;
  const auto layer = [&](int in, int out, int size, int stride) {
    return ConvBn{w({size, size, in, out}, 1 / std::sqrt(in * size * size)),
                  w({out}, 0.02, 1),
                  w({out}),
                  w({out}),
                  w({out}, 0.02, 1),
                  stride};
  };
  ResNet m{layer(3, 64, 7, 2), {}, {}};
  int in = 64;
  for (const int out : {64, 64, 128, 128, 256, 256, 512, 512}) {
    m.blocks.push_back({layer(in, out, 3, out / in), layer(out, out, 3, 1), {}});
    if (in != out) m.blocks.back().shortcut = layer(in, out, 1, 2);
    in = out;
  }
  m.fc = {w({1000, 512}), w({1000})};
  return m;
}

/// In training it normalises by the batch, and advances the running statistics in `p`.
Array conv_bn(ConvBn& p, Array x, bool training) {
  const auto edge = p.kernel.shape(0) / 2;
  x = nn::conv(x, p.kernel, {.stride = p.stride, .padding = {{edge, edge}, {edge, edge}}});
  Array centre = p.mean, variance = p.variance;
  if (training) {
    centre = mean(x, {.axis = {0, 1, 2}}), variance = var(x, {.axis = {0, 1, 2}});
    p.mean = 0.9 * p.mean + 0.1 * centre, p.variance = 0.9 * p.variance + 0.1 * variance;
  }
  return (x - centre) * (p.gain * rsqrt(variance + 1e-5)) + p.bias;
}

std::pair<Array, ResNet> resnet(ResNet m, Array x, bool training) {
  x = nn::max_pool(nn::relu(conv_bn(m.stem, x, training)), {3, 3},
                   {.stride = 2, .padding = {{1, 1}, {1, 1}}});
  for (Residual& r : m.blocks) {
    const Array y = conv_bn(r.second, nn::relu(conv_bn(r.first, x, training)), training);
    x = nn::relu(y + (r.shortcut ? conv_bn(*r.shortcut, x, training) : x));
  }
  return {matmul(mean(x, {.axis = {1, 2}}), m.fc.weight.T()) + m.fc.bias, m};
}

Call resnet18_infer(int batch) {
  return jitted([](const ResNet& m, Array x) { return resnet(m, x, false).first; }, resnet18(),
                normal(0, {batch, 224, 224, 3}));
}

Call resnet18_train() {
  using State = std::pair<ResNet, optim::State<ResNet>>;
  const auto sgd = optim::sgd(0.01, {.momentum = 0.9});
  const auto step = [=](State s, Array x, Array y) {
    auto [result, g] = value_and_grad([&](const ResNet& m) {
      auto [logits, updated] = resnet(m, x, true);
      return std::pair{cross_entropy(logits, y), updated};
    })(s.first);
    return std::pair{Arrays{result.first, g.stem.kernel}, sgd.update(result.second, g, s.second)};
  };
  const ResNet m = resnet18();
  return stepped(step, State{m, sgd.init(m)}, normal(0, {8, 224, 224, 3}), arange(8));
}

}  // namespace

std::vector<Workload> resnet_workloads() {
  return {
      {"resnet18_b1", [] { return resnet18_infer(1); }},
      {"resnet18_b8", [] { return resnet18_infer(8); }},
      {"resnet18_train", resnet18_train},
  };
}

}  // namespace bench::field
