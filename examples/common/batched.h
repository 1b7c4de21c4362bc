// `batched`: any kernel, computed in blocks. Blocks follow one another, which bounds the memory for
// temporaries, and the devices of this process work on different rows at once.
//
//   const auto kernel = batched(kernel_fn, {.block_size = 128});
//   kernel(x1, x2, params);   // Equals kernel_fn(x1, x2, params).
//   kernel(x1, none, params); // Equals kernel_fn(x1, x1, params).
//
// Inputs and kernels are trees. An array of `x1` or `x2` has a leading axis of rows, and an array
// of a kernel has two: the rows of `x1`, and those of `x2`.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <weft/weft.h>

namespace examples {

/// Trees with a row for each row of `x1` and of `x2`. An extra argument is split by row if it is in
/// one of these, and else shared by all blocks. A kernel may hold one too, such as the variances.
template <class T>
struct ByRow {
  T of_x1, of_x2;
};

struct BatchOptions {
  /// The most rows of `x1` and of `x2` in a block. By default each device has one block.
  std::optional<std::int64_t> block_size = {};
  /// They share the rows of `x1`. If there are fewer rows than devices, the rest stay idle.
  std::vector<weft::Device> devices = weft::local_devices();
  /// Called whenever more rows of `x1` are done, with the number so far.
  std::function<void(std::int64_t)> on_progress = {};
};

namespace blocks {

/// Whose rows the leading axes of an array count.
enum class Axes : std::uint8_t { kNeither, kFirst, kSecond, kBoth };

struct Leaf {
  weft::Array array;
  Axes axes;
  /// For errors.
  std::string name;
};
using Leaves = std::vector<Leaf>;

/// A part of a call: its name, and the axes of those of its arrays that are not in a `ByRow`.
using Part = std::pair<std::string, Axes>;

/// The leaves of a tuple whose first elements are `parts`, and whose others are extra arguments.
Leaves label(const std::vector<weft::Array>& arrays, const std::vector<std::string>& paths,
             const std::vector<Part>& parts);

using FlatKernel = std::function<Leaves(const std::vector<weft::Array>&)>;
std::vector<weft::Array> compute(const FlatKernel& kernel_fn, const Leaves& arguments,
                                 const BatchOptions& options);

}  // namespace blocks

/// Calls throw `std::invalid_argument` unless the rows divide into equal blocks on every device.
template <class KernelFn>
class Batched {
 public:
  Batched(KernelFn kernel_fn, BatchOptions options)
      : kernel_fn_(std::move(kernel_fn)), options_(std::move(options)) {}

  /// `kernel_fn(x1, x2, extras...)`. If `x2` is `none` or left out, it is `x1`.
  template <class X1, class X2 = weft::None, class... Extras>
  auto operator()(const X1& x1, const X2& x2 = {}, const Extras&... extras) const {
    if constexpr (std::is_same_v<X2, weft::None>) {
      return (*this)(x1, x1, extras...);
    } else {
      return call({{"x1", blocks::Axes::kFirst}, {"x2", blocks::Axes::kSecond}}, x1, x2, extras...);
    }
  }

  /// `kernel_fn(earlier, extras...)`, for a function that makes one kernel from another.
  template <class Kernel, class... Extras>
  auto from_kernel(const Kernel& earlier, const Extras&... extras) const {
    return call({{"kernel", blocks::Axes::kBoth}}, earlier, extras...);
  }

 private:
  template <class... Args>
  auto call(const std::vector<blocks::Part>& parts, const Args&... args) const {
    const auto label = [](const auto& tuple, const std::vector<blocks::Part>& its_parts) {
      return blocks::label(weft::tree_leaves(tuple), weft::tree_paths(tuple), its_parts);
    };
    const std::tuple<std::decay_t<const Args&>...> arguments(args...);
    std::optional<std::tuple<std::decay_t<decltype(kernel_fn_(args...))>>> block;
    const auto flat_kernel = [&](const std::vector<weft::Array>& arrays) {
      block.emplace(std::apply(kernel_fn_, weft::tree_unflatten(arguments, arrays)));
      return label(*block, {{"result", blocks::Axes::kBoth}});
    };
    const auto arrays = blocks::compute(flat_kernel, label(arguments, parts), options_);
    return weft::tree_unflatten(std::get<0>(*block), arrays);
  }

  KernelFn kernel_fn_;
  BatchOptions options_;
};

template <class KernelFn>
Batched<KernelFn> batched(KernelFn kernel_fn, BatchOptions options = {}) {
  return {std::move(kernel_fn), std::move(options)};
}

}  // namespace examples
