// The network of `mnist` and `mixed_precision`: 784-1024-1024-10, with tanh.
#pragma once

#include <vector>

#include <weft/weft.h>

namespace examples {

struct Layer {
  weft::Array w, b;
};
struct Mlp {
  std::vector<Layer> layers;
};

Mlp initial_mlp(int seed);
weft::Array mlp_logits(const Mlp& mlp, weft::Array x);

}  // namespace examples
