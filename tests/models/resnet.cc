// timm's ResNet-18. The argument is the folder that pytorch_reference.py has filled.
#include <array>
#include <optional>
#include <string>

#include "pytorch.h"

namespace weft::testing {
namespace {

/// A convolution and its batch norm.
struct Filter {
  Array kernel, gain, bias;
  nn::BatchStatistics running;
  Array batches_seen;

  Array operator()(const Array& x, int stride) const {
    const Array y = nn::conv(x, transpose(kernel, {2, 3, 1, 0}),
                             {.stride = stride, .padding = kernel.shape(-1) / 2});
    return nn::batch_norm(y, gain, bias, running);
  }
};

struct Block {
  Filter first, second;
  /// A block that has one halves the image.
  std::optional<Filter> shortcut;

  Array operator()(const Array& x) const {
    const Array change = second(nn::relu(first(x, shortcut ? 2 : 1)), 1);
    return nn::relu(change + (shortcut ? (*shortcut)(x, 2) : x));
  }
};

struct ResNet {
  Filter stem;
  std::array<std::array<Block, 2>, 4> stages;
  Linear fc;
};

Array classify(const ResNet& model, const Array& images) {
  Array x = nn::max_pool(nn::relu(model.stem(images, 2)), {3, 3}, {.stride = 2, .padding = 1});
  for (const auto& [first, second] : model.stages) x = second(first(x));
  return model.fc(mean(x, {.axis = {1, 2}}));
}

std::string name_in_timm(const std::string& path) {
  return replaced(path, {{"stages.0", "layer1"},
                         {"stages.1", "layer2"},
                         {"stages.2", "layer3"},
                         {"stages.3", "layer4"},
                         {"stem", "first"},
                         {"first.kernel", "conv1.weight"},
                         {"first", "bn1"},
                         {"second.kernel", "conv2.weight"},
                         {"second", "bn2"},
                         {"shortcut.kernel", "downsample.0.weight"},
                         {"shortcut", "downsample.1"},
                         {"gain", "weight"},
                         {"running.mean", "running_mean"},
                         {"running.variance", "running_var"},
                         {"batches_seen", "num_batches_tracked"}});
}

bool matches_pytorch(const std::string& folder) {
  ResNet like;
  for (int stage = 1; stage < 4; ++stage) like.stages[stage][0].shortcut = Filter();
  const ResNet model = io::load(folder + "/resnet", like, {.rename = name_in_timm});
  const auto reference = io::load_npz(folder + "/resnet.npz");
  return agrees("ResNet's logits", jit(classify)(model, reference.at("images")),
                reference.at("logits"));
}

}  // namespace
}  // namespace weft::testing

int main(int count, char** arguments) {
  return count == 2 && weft::testing::matches_pytorch(arguments[1]) ? 0 : 1;
}
