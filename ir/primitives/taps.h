// The geometry of a convolution, which the evaluator and the runtime share. Internal.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/ir/primitives.h"

namespace weft::ir {

/// A tap that falls in the padding.
inline constexpr std::int64_t kPaddingTap = -1;

/// A convolution with its spatial axes flattened. A pixel is one position of one image, and a tap
/// is one position of the kernel.
struct ConvGeometry {
  explicit ConvGeometry(const Conv& conv);

  /// For each tap, the input pixel that it reads for this output pixel, or `kPaddingTap`.
  void find_input_pixels(std::int64_t output_pixel, std::vector<std::int64_t>& pixels) const;

  Conv conv;
  Shape output;
  std::int64_t output_pixels, taps;
  std::int64_t input_channels, output_channels;
  /// The channels in each group.
  std::int64_t group_inputs, group_outputs;
};

/// Which of a convolution's input, kernel and output an op of the window family computes.
enum class ConvPart : std::uint8_t { kInput, kKernel, kOutput };
ConvPart computed_part(const Op& op);

/// Something about each of a convolution's three arrays.
template <class T>
struct ConvArrays {
  T input, kernel, output;

  /// Sorts an op's two operands and its result by the parts that they play.
  static ConvArrays of(ConvPart computed, T first, T second, T result) {
    if (computed == ConvPart::kInput) return {result, second, first};
    if (computed == ConvPart::kKernel) return {first, result, second};
    return {first, second, result};
  }
};

/// Calls `f(input, weight, output)` on the elements of each product that one tap has.
template <class T, class F>
void for_each_channel(const ConvGeometry& geometry, ConvArrays<T*> at, F f) {
  for (std::int64_t group = 0; group < geometry.conv.groups; ++group) {
    for (std::int64_t in = 0; in < geometry.group_inputs; ++in) {
      T& input = at.input[group * geometry.group_inputs + in];
      T* weights = at.kernel + in * geometry.output_channels;
      const std::int64_t first = group * geometry.group_outputs;
      for (std::int64_t out = first; out < first + geometry.group_outputs; ++out) {
        f(input, weights[out], at.output[out]);
      }
    }
  }
}

/// The same for every product of the convolution.
template <class T, class F>
void for_each_product(const ConvGeometry& geometry, ConvArrays<T*> arrays, F f) {
  std::vector<std::int64_t> pixels;
  for (std::int64_t pixel = 0; pixel < geometry.output_pixels; ++pixel) {
    geometry.find_input_pixels(pixel, pixels);
    for (std::int64_t tap = 0; tap < geometry.taps; ++tap) {
      if (pixels[tap] == kPaddingTap) continue;
      for_each_channel<T>(geometry,
                          {arrays.input + pixels[tap] * geometry.input_channels,
                           arrays.kernel + tap * geometry.group_inputs * geometry.output_channels,
                           arrays.output + pixel * geometry.output_channels},
                          f);
    }
  }
}

}  // namespace weft::ir
