// Classifies digits by kernel regression with the empirical neural tangent kernel of an untrained
// network f: k(a, b) is the inner product of the gradients of f(a) and f(b) in the parameters.
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <weft/weft.h>

#include "examples/common/batched.h"
#include "examples/common/command_line.h"
#include "examples/common/devices.h"
#include "examples/common/mnist_data.h"
#include "examples/common/output.h"
#include "examples/common/progress_bar.h"

using namespace weft;
using examples::Digits;

namespace {

struct Options {
  std::string data, method = "layers";
  int devices = examples::kAnyDeviceCount;
  int train_count = 5120, test_count = 1024, width = 256, block_size = 128;
  double ridge = 0.01;
};

struct Layer {
  Array w, b;
};
using Mlp = std::vector<Layer>;

Mlp random_mlp(int width) {
  const Array keys = random::split(random::key(0), 3);
  const auto layer = [&](int i, int inputs, int outputs) {
    return Layer{nn::he_normal(keys[i], {inputs, outputs}), zeros({outputs})};
  };
  return {layer(0, 784, width), layer(1, width, width), layer(2, width, 1)};
}

/// The network's one output for one image, and what each layer was given.
std::pair<Array, std::vector<Array>> forward(const Mlp& mlp, Array x) {
  std::vector<Array> inputs;
  for (const Layer& layer : mlp) {
    inputs.push_back(inputs.empty() ? x : nn::relu(x));
    x = matmul(inputs.back(), layer.w) + layer.b;
  }
  return {x[0], inputs};
}

/// The gradient for each image, and the inputs of the layers.
auto gradients(const Mlp& mlp, const Array& images) {
  return vmap(grad(forward), {.in_axes = {none, 0}})(mlp, images);
}

/// The inner product of each row of `a` with each row of `b`.
Array products(const Array& a, const Array& b) {
  return matmul(a.reshape({a.shape(0), -1}), b.reshape({b.shape(0), -1}).T());
}

/// The definition, which suits any network. It holds all parameters' gradients for every image.
Array ntk_by_jacobians(const Array& x1, const Array& x2, const Mlp& mlp) {
  const Mlp parts = tree_map(products, gradients(mlp, x1).first, gradients(mlp, x2).first);
  Array kernel = 0;
  for (const Array& part : tree_leaves(parts)) kernel += part;
  return kernel;
}

/// The same kernel for far less work. A weight's gradient is its input times its bias's gradient,
/// so the inner products factor. `jit` drops the weights' gradients, as nothing uses them.
Array ntk_by_layers(const Array& x1, const Array& x2, const Mlp& mlp) {
  const auto [gradients1, inputs1] = gradients(mlp, x1);
  const auto [gradients2, inputs2] = gradients(mlp, x2);
  Array kernel = 0;
  for (std::size_t i = 0; i < mlp.size(); ++i) {
    kernel += (products(inputs1[i], inputs2[i]) + 1) * products(gradients1[i].b, gradients2[i].b);
  }
  return kernel;
}

/// Ridge regression on one-hot labels. It gives a score for each test image and class.
Array regress(const Array& train_kernel, const Array& test_kernel, const Array& labels,
              double ridge) {
  const Array noise = ridge * mean(diagonal(train_kernel)) * eye(labels.shape(0));
  const Array factor = linalg::cholesky(train_kernel + noise);
  const Array targets = nn::one_hot(labels, examples::kClassCount);
  const Array halfway = linalg::solve_triangular(factor, targets, {.lower = true});
  return matmul(test_kernel,
                linalg::solve_triangular(factor, halfway, {.trans = true, .lower = true}));
}

Digits first_images(const Digits& digits, int count, const char* flag) {
  if (count > digits.labels.shape(0)) {
    throw std::invalid_argument(fmt::format("{} {} is more than the {} images that there are", flag,
                                            count, digits.labels.shape(0)));
  }
  return {digits.images[slice(count)], digits.labels[slice(count)]};
}

void run(const Options& options) {
  const auto devices = examples::use_devices(options.devices, options.test_count, "--test");
  examples::check_divides(options.train_count, "--train", std::ssize(devices));
  const examples::Mnist data = examples::load_mnist(options.data);
  const Digits train = first_images(data.train, options.train_count, "--train");
  const Digits test = first_images(data.test, options.test_count, "--test");
  const Mlp mlp = random_mlp(options.width);

  const auto kernel_with_train = [&](const Array& images, const std::string& label) {
    const Array rows = examples::own_rows(images);
    examples::ProgressBar progress(label, rows.shape(0));
    const auto ntk =
        examples::batched(options.method == "layers" ? ntk_by_layers : ntk_by_jacobians,
                          {.block_size = options.block_size,
                           .devices = devices,
                           .on_progress = [&](std::int64_t done) { progress.advance_to(done); }});
    const Array kernel = examples::all_rows(ntk(rows, train.images, mlp));
    progress.erase();
    examples::report("{} {}  mean {:.3f}", label, kernel.type(), mean(kernel).item<double>());
    return kernel;
  };
  const Array test_kernel = kernel_with_train(test.images, "test kernel");
  const Array train_kernel = kernel_with_train(train.images, "train kernel");

  const Array scores = jit(regress)(train_kernel, test_kernel, train.labels, options.ridge);
  if (!all(isfinite(scores))) throw std::runtime_error("the kernel is singular; raise --ridge");
  const Array accuracy = mean(argmax(scores, {.axis = 1}) == test.labels);
  examples::report("test accuracy {:.4f}", accuracy.item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  examples::CommandLine flags("Classifies digits with the neural tangent kernel of an MLP.");
  flags.add("--data", options.data, "DIR", examples::kDataHelp);
  flags.add("--devices", options.devices, 1, "How many devices of each process share the rows");
  flags.add("--train", options.train_count, 1, "How many training images to use");
  flags.add("--test", options.test_count, 1, "How many test images to classify");
  flags.add("--width", options.width, 1, "The width of the two hidden layers");
  flags.add("--block", options.block_size, 1,
            "The most rows and columns that a device computes at once");
  flags.add("--ridge", options.ridge,
            "What is added to the kernel's diagonal, relative to its mean");
  flags.add_choice("--method", options.method, {"layers", "jacobians"},
                   "Factor the kernel layer by layer, or multiply whole Jacobians");
  return flags.run(argc, argv, [&] { run(options); });
}
