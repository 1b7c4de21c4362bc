#include "examples/common/mlp.h"

#include <cstddef>
#include <cstdint>

using namespace weft;

namespace examples {

Mlp initial_mlp(int seed) {
  std::int64_t next_seed = 10 + 6 * std::int64_t{seed};
  const auto draw = [&](const Shape& shape) {
    return 0.1 * random::normal(random::key(next_seed++), shape);
  };
  const auto layer = [&](int inputs, int outputs) {
    return Layer{draw({inputs, outputs}), draw({outputs})};
  };
  return {{layer(784, 1024), layer(1024, 1024), layer(1024, 10)}};
}

Array mlp_logits(const Mlp& mlp, Array x) {
  for (std::size_t i = 0; i + 1 < mlp.layers.size(); ++i) {
    x = tanh(matmul(x, mlp.layers[i].w) + mlp.layers[i].b);
  }
  return matmul(x, mlp.layers.back().w) + mlp.layers.back().b;
}

}  // namespace examples
