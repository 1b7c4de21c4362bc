#include "examples/common/mnist_data.h"

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string_view>

#include <fmt/format.h>

namespace examples {
namespace {

using namespace weft;
namespace fs = std::filesystem;

template <class... Args>
[[noreturn]] void refuse(const fs::path& path, fmt::format_string<Args...> cause, Args&&... args) {
  throw std::runtime_error(path.string() + ": " + fmt::format(cause, std::forward<Args>(args)...));
}

/// CMake says where the data is. Bazel puts it beside the program, or under a test, where
/// TEST_SRCDIR says.
fs::path sample_folder() {
#ifdef MNIST_SAMPLE
  return MNIST_SAMPLE;
#else
  const fs::path sample = "weft/examples/data/mnist";
  const char* test_data = std::getenv("TEST_SRCDIR");
  if (test_data && fs::exists(test_data / sample)) return test_data / sample;
  return fs::read_symlink("/proc/self/exe").concat(".runfiles") / sample;
#endif
}

/// Finds, say, train-images-idx3-ubyte or train-images.idx3-ubyte, with or without ".gz".
fs::path find_file(const fs::path& folder, const std::string& stem, std::string_view format) {
  const std::string dashed = fmt::format("{}-{}-ubyte", stem, format);
  const std::string dotted = fmt::format("{}.{}-ubyte", stem, format);
  for (const std::string& name : {dashed, dashed + ".gz", dotted, dotted + ".gz"}) {
    // Some archives also hold a folder under the file's name.
    if (fs::exists(folder / name) && !fs::is_directory(folder / name)) return folder / name;
  }
  refuse(folder / dashed, "no such file, nor {}, with or without .gz", dotted);
}

Digits load_digits(const fs::path& folder, const std::string& part) {
  const fs::path image_file = find_file(folder, part + "-images", "idx3");
  const fs::path label_file = find_file(folder, part + "-labels", "idx1");
  const Array images = io::load_idx(image_file);
  const Array labels = io::load_idx(label_file);
  if (images.ndim() != 3 ||
      images.type() != ir::Type{u8, {images.shape(0), kImageSide, kImageSide}}) {
    refuse(image_file, "holds {}, but images are u8[count,28,28]", images.type());
  }
  if (labels.ndim() != 1 || labels.dtype() != u8) {
    refuse(label_file, "holds {}, but labels are u8[count]", labels.type());
  }
  if (images.shape(0) == 0) refuse(image_file, "holds no images");
  if (labels.shape(0) != images.shape(0)) {
    refuse(label_file, "holds {} labels, but {} holds {} images", labels.shape(0),
           image_file.filename().string(), images.shape(0));
  }
  if (const int greatest = max(labels).item<int>(); greatest >= kClassCount) {
    refuse(label_file, "holds the label {}, but labels run from 0 to 9", greatest);
  }
  const auto to_rows = jit([](const Array& x) { return x.reshape({x.shape(0), -1}) / 255.F; });
  return {to_rows(images), labels.astype(i32)};
}

}  // namespace

Mnist load_mnist(const std::string& folder) {
  const fs::path path = folder.empty() ? sample_folder() : fs::path(folder);
  if (!fs::is_directory(path)) refuse(path, "no such folder; --data takes the folder of IDX files");
  return {load_digits(path, "train"), load_digits(path, "t10k")};
}

}  // namespace examples
