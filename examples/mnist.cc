// Trains a 784-1024-1024-10 tanh network on MNIST. common/data_parallel.cc has the step that each
// device takes, and common/training.cc the loop around it.
#include <cstddef>
#include <cstdint>
#include <vector>

#include <weft/weft.h>

#include "examples/common/command_line.h"
#include "examples/common/training.h"

using namespace weft;

namespace {

struct Layer {
  Array w, b;
};
struct Mlp {
  std::vector<Layer> layers;
};

Mlp initial_params(int seed) {
  std::int64_t next_seed = 10 + 6 * std::int64_t{seed};
  const auto draw = [&](const Shape& shape) {
    return 0.1 * random::normal(random::key(next_seed++), shape);
  };
  const auto layer = [&](int inputs, int outputs) {
    return Layer{draw({inputs, outputs}), draw({outputs})};
  };
  return {{layer(784, 1024), layer(1024, 1024), layer(1024, 10)}};
}

Array logits(const Mlp& mlp, Array x) {
  for (std::size_t i = 0; i + 1 < mlp.layers.size(); ++i) {
    x = tanh(matmul(x, mlp.layers[i].w) + mlp.layers[i].b);
  }
  return matmul(x, mlp.layers.back().w) + mlp.layers.back().b;
}

}  // namespace

int main(int argc, char** argv) {
  examples::TrainingOptions options{.batch_size = 128, .learning_rate = 0.05};
  examples::CommandLine command_line("Trains a network on MNIST, data-parallel over devices.");
  examples::add_training_flags(command_line, options);
  return command_line.run(
      argc, argv, [&] { examples::train({initial_params(options.seed), logits}, options); });
}
