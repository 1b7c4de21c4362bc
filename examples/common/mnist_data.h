// Loading MNIST, or any data set in its layout, such as Fashion-MNIST.
#pragma once

#include <string>

#include <weft/weft.h>

namespace examples {

inline constexpr int kImageSide = 28;
inline constexpr int kClassCount = 10;

/// What --help says of --data.
inline constexpr char kDataHelp[] =
    "The folder of MNIST's four IDX files (default: a sample of 5,120 images)";

struct Digits {
  /// f32[count,784], from 0 to 1.
  weft::Array images;
  /// i32[count], from 0 to 9.
  weft::Array labels;
};

struct Mnist {
  Digits train, test;
};

/// Reads the four IDX files in `folder`, or if that is empty, the sample in examples/data. A file
/// that is missing, damaged or at odds with its partner throws an error that names it.
Mnist load_mnist(const std::string& folder);

}  // namespace examples
