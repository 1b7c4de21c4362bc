// Trains a 784-1024-1024-10 tanh network on MNIST. Every device holds a copy of the parameters and
// takes a part of each batch, and `psum` adds up their gradients.
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <weft/weft.h>

#include "examples/common/command_line.h"
#include "examples/common/devices.h"
#include "examples/common/mnist_data.h"
#include "examples/common/progress_bar.h"

using namespace weft;
using examples::Digits;

namespace {

struct Options {
  std::string data;
  int devices = examples::kAnyDeviceCount;
  int epochs = 10;
  double learning_rate = 0.05;
  int batch_size = 128;
};

struct Layer {
  Array w, b;
};
using Params = std::vector<Layer>;

Params initial_params(const std::vector<int>& sizes) {
  Params params;
  for (std::size_t i = 0; i + 1 < sizes.size(); ++i) {
    params.push_back({0.1 * random::normal(random::key(10 + 2 * i), {sizes[i], sizes[i + 1]}),
                      0.1 * random::normal(random::key(11 + 2 * i), {sizes[i + 1]})});
  }
  return params;
}

Array logits(const Params& params, Array x) {
  for (std::size_t i = 0; i + 1 < params.size(); ++i) {
    x = tanh(matmul(x, params[i].w) + params[i].b);
  }
  return matmul(x, params.back().w) + params.back().b;
}

/// One device's share of the mean over the whole batch. So the sum of the gradients does not depend
/// on the number of devices.
Array loss(const Params& params, const Digits& part) {
  const Array log_probabilities = nn::log_softmax(logits(params, part.images));
  const Array targets = nn::one_hot(part.labels, examples::kClassCount);
  return -sum(log_probabilities * targets) / (part.labels.shape(0) * axis_size("batch"));
}

Array accuracy(const Params& params, const Digits& digits) {
  return mean(argmax(logits(params, digits.images), {.axis = 1}) == digits.labels);
}

/// Whole batches in file order, each split over the processes and then over their devices.
std::vector<Digits> make_batches(const Digits& digits, int size,
                                 const std::vector<Device>& devices) {
  const std::int64_t count = digits.labels.shape(0);
  if (size > count) {
    throw std::invalid_argument(
        fmt::format("--batch {} is more than the {} training images", size, count));
  }
  std::vector<Digits> batches;
  for (std::int64_t first = 0; first + size <= count; first += size) {
    const auto rows = slice(first, first + size);
    const Digits batch{digits.images[rows], digits.labels[rows]};
    batches.push_back(shard(tree_map(examples::own_rows, batch), devices));
  }
  return batches;
}

void train(const Options& options, const std::vector<Device>& devices) {
  const examples::Mnist data = examples::load_mnist(options.data);
  const std::vector<Digits> batches = make_batches(data.train, options.batch_size, devices);
  const auto evaluate = jit(accuracy);
  const auto update = pmap(
      [rate = options.learning_rate](const Params& params, const Digits& part) {
        const Params gradients = psum(grad(loss)(params, part), "batch");
        return tree_map([&](Array p, Array g) { return p - rate * g; }, params, gradients);
      },
      {.axis_name = "batch"});

  Params params = replicate(initial_params({784, 1024, 1024, examples::kClassCount}), devices);
  for (int epoch = 1; epoch <= options.epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    examples::ProgressBar progress(fmt::format("epoch {}", epoch), std::ssize(batches));
    for (const Digits& batch : batches) {
      params = update(std::move(params), batch);  // Moved in, so the buffers are reused.
      progress.advance();
    }
    if (process_index() != 0) continue;  // All have the same parameters, so one reports.
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const auto score = evaluate(unreplicate(params), data.test).item<double>();
    progress.erase();
    fmt::println("epoch {}  test accuracy {:.4f}  {:.1f} s", epoch, score, elapsed.count());
    std::fflush(stdout);
  }
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  examples::CommandLine command_line("Trains a network on MNIST, data-parallel over devices.");
  command_line.add("--data", options.data, "DIR",
                   "The folder of MNIST's four IDX files (default: a sample of 5,120 images)");
  command_line.add("--devices", options.devices, 1,
                   "How many devices of each process share a batch");
  command_line.add("--epochs", options.epochs, 1, "How often to go through the training images");
  command_line.add("--lr", options.learning_rate, "The learning rate");
  command_line.add("--batch", options.batch_size, 1, "How many images make one step");
  return command_line.run(argc, argv, [&] {
    train(options, examples::use_devices(options.devices, options.batch_size, "--batch"));
  });
}
