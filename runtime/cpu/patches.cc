#include "weft/runtime/cpu/patches.h"

#include <algorithm>
#include <type_traits>
#include <vector>

#include "weft/base/blas_memory.h"
#include "weft/ir/dims.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/blas.h"
#include "weft/runtime/cpu/matmul.h"
#include "weft/runtime/cpu/sgemm.h"
#include "weft/runtime/cpu/sum_of_parts.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

using ir::ConvPart;

/// Enough patches for an efficient product, and few enough to stay in the cache.
constexpr std::int64_t kBlockElements = 1 << 16, kLeastBlockPixels = 64;

/// Goes through the output a block of pixels and a group of channels at a time.
template <class T>
class PatchConvolution {
 public:
  PatchConvolution(const ir::ConvGeometry& geometry, ConvPart part, MatrixLibrary library,
                   ir::ConvArrays<void*> arrays)
      : part_(part),
        library_(library),
        geometry_(geometry),
        input_(static_cast<T*>(arrays.input)),
        kernel_(static_cast<T*>(arrays.kernel)),
        output_(static_cast<T*>(arrays.output)),
        patch_size_(geometry.taps * geometry.group_inputs),
        block_pixels_(std::min(geometry.output_pixels, ideal_block_pixels())),
        patches_(Buffer::allocate(block_pixels_ * patch_size_ * std::int64_t{sizeof(T)})) {}

  void compute() {
    if (part_ == ConvPart::kInput) std::fill_n(input_, ir::product(geometry_.conv.input), T{});
    const std::int64_t blocks = ir::ceil_div(geometry_.output_pixels, block_pixels_);
    if constexpr (std::is_same_v<T, float>) {
      const auto compute_into = [&](std::int64_t block, float* kernel) {
        kernel_ = kernel;
        compute_block(block);
      };
      if (sums_in_f64()) {
        return sum_in_turn({blocks, ir::product(geometry_.conv.kernel)}, compute_into, kernel_);
      }
    }
    for (std::int64_t block = 0; block < blocks; ++block) compute_block(block);
  }

 private:
  /// The kernel is a sum over all the blocks, which would drift in f32.
  bool sums_in_f64() const { return part_ == ConvPart::kKernel && std::is_same_v<T, float>; }

  std::int64_t ideal_block_pixels() const {
    const std::int64_t pixels = std::max(kLeastBlockPixels, kBlockElements / patch_size_);
    // Each block then costs a pass over the kernel too, so they are larger.
    return sums_in_f64() ? std::min(4 * pixels, kPartTerms) : pixels;
  }

  void compute_block(std::int64_t block) {
    const std::int64_t first = block * block_pixels_;
    const std::int64_t pixels = std::min(block_pixels_, geometry_.output_pixels - first);
    find_input_pixels(first, pixels);
    for (std::int64_t group = 0; group < geometry_.conv.groups; ++group) {
      compute_group(first, blas_index(pixels), group);
    }
  }

  void compute_group(std::int64_t first, blasint pixels, std::int64_t group) {
    const blasint size = blas_index(patch_size_), outputs = blas_index(geometry_.group_outputs);
    const blasint channels = blas_index(geometry_.output_channels);
    T* input = input_ + group * geometry_.group_inputs;
    T* kernel = kernel_ + group * outputs;
    T* output = output_ + first * channels + group * outputs;
    if (part_ == ConvPart::kInput) {
      multiply({pixels, size, outputs, {false, channels}, {true, channels}, size}, output, kernel,
               patches());
      add_patches_to(input);
      return;
    }
    read_patches_from(input);
    if (part_ == ConvPart::kOutput) {
      multiply({pixels, outputs, size, {false, size}, {false, channels}, channels}, patches(),
               kernel, output);
    } else {
      const bool accumulates = first > 0 && !sums_in_f64();
      multiply({size, outputs, pixels, {true, size}, {false, channels}, channels, accumulates},
               patches(), output, kernel);
    }
  }

  void multiply(const Gemm& gemm, const T* a, const T* b, T* c) const {
    if constexpr (std::is_same_v<T, float>) {
      if (library_ == MatrixLibrary::kOnednn) return multiply_on_onednn(gemm, a, b, c);
    }
    gemm(a, b, c);
  }

  void find_input_pixels(std::int64_t first, std::int64_t count) {
    input_pixels_.clear();
    std::vector<std::int64_t> of_one;
    for (std::int64_t pixel = first; pixel < first + count; ++pixel) {
      geometry_.find_input_pixels(pixel, of_one);
      input_pixels_.insert(input_pixels_.end(), of_one.begin(), of_one.end());
    }
  }

  void read_patches_from(const T* input) {
    const std::int64_t width = geometry_.group_inputs;
    T* next = patches();
    for (const std::int64_t pixel : input_pixels_) {
      next = pixel == ir::kPaddingTap
                 ? std::fill_n(next, width, T{})
                 : std::copy_n(input + pixel * geometry_.input_channels, width, next);
    }
  }

  void add_patches_to(T* input) {
    const std::int64_t width = geometry_.group_inputs;
    const T* next = patches();
    for (const std::int64_t pixel : input_pixels_) {
      if (pixel != ir::kPaddingTap) {
        T* target = input + pixel * geometry_.input_channels;
        for (std::int64_t i = 0; i < width; ++i) target[i] += next[i];
      }
      next += width;
    }
  }

  T* patches() { return static_cast<T*>(patches_->data()); }

  ConvPart part_;
  MatrixLibrary library_;
  const ir::ConvGeometry& geometry_;
  T *input_, *kernel_, *output_;
  std::int64_t patch_size_, block_pixels_;
  std::shared_ptr<Buffer> patches_;
  /// For each output pixel of the block and each tap.
  std::vector<std::int64_t> input_pixels_;
};

/// Images are independent, except in the gradient of the kernel, so each thread takes some.
template <class T>
void convolve(const ir::ConvGeometry& geometry, ConvPart part, MatrixLibrary library,
              ir::ConvArrays<void*> arrays) {
  constexpr std::int64_t kMinImagesPerThread = 4;
  const std::int64_t images = geometry.conv.input[0], shares = team_size();
  if (part == ConvPart::kKernel || images < kMinImagesPerThread * shares) {
    return PatchConvolution<T>(geometry, part, library, arrays).compute();
  }
  run_shares(shares, [&](std::int64_t share) {
    const std::int64_t first = images * share / shares;
    ir::Conv own = geometry.conv;
    own.input[0] = images * (share + 1) / shares - first;
    const auto from_first = [&](void* all, const Shape& shape) {
      return static_cast<T*>(all) + first * (ir::product(shape) / images);
    };
    PatchConvolution<T>(ir::ConvGeometry(own), part, library,
                        {from_first(arrays.input, geometry.conv.input), arrays.kernel,
                         from_first(arrays.output, geometry.output)})
        .compute();
  });
}

}  // namespace

void convolve_patches(const ir::ConvGeometry& geometry, ConvPart computed, DType dtype,
                      MatrixLibrary library, ir::ConvArrays<void*> arrays) {
  const detail::BlasMemory memory(library == MatrixLibrary::kOpenblas ? team_size() : 0);
  (dtype == f32 ? convolve<float> : convolve<double>)(geometry, computed, library, arrays);
}

}  // namespace weft::runtime
