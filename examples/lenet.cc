// Trains LeNet, a small convolutional network, on MNIST. common/data_parallel.cc has the step that
// each device takes, and common/training.cc the loop around it.
#include <weft/weft.h>

#include "examples/common/command_line.h"
#include "examples/common/training.h"

using namespace weft;

namespace {

struct Layer {
  Array w, b;
};
struct LeNet {
  Layer conv1, conv2, dense1, dense2;
};

LeNet initial_params(int seed) {
  const Array keys = random::split(random::key(seed), 4);
  const auto layer = [&](int i, const Shape& shape) {
    return Layer{nn::xavier_uniform(keys[i], shape), zeros({shape.back()})};
  };
  return {layer(0, {5, 5, 1, 20}), layer(1, {5, 5, 20, 50}), layer(2, {4 * 4 * 50, 512}),
          layer(3, {512, 10})};
}

Array convolve_and_pool(const Layer& layer, const Array& x) {
  return nn::max_pool(nn::relu(nn::conv(x, layer.w) + layer.b), {2, 2}, {.stride = 2});
}

Array dense(const Layer& layer, const Array& x) { return matmul(x, layer.w) + layer.b; }

Array logits(const LeNet& net, const Array& images) {
  Array x = images.reshape({-1, 28, 28, 1});
  x = convolve_and_pool(net.conv1, x);  // [count, 12, 12, 20]
  x = convolve_and_pool(net.conv2, x);  // [count, 4, 4, 50]
  x = nn::relu(dense(net.dense1, x.reshape({x.shape(0), -1})));
  return dense(net.dense2, x);
}

}  // namespace

int main(int argc, char** argv) {
  examples::TrainingOptions options{.batch_size = 256, .learning_rate = 0.1, .shuffle = true};
  examples::CommandLine command_line("Trains LeNet on MNIST, data-parallel over devices.");
  examples::add_training_flags(command_line, options);
  return command_line.run(
      argc, argv, [&] { examples::train({initial_params(options.seed), logits}, options); });
}
