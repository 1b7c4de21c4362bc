// The rows of x1 are cut into stripes, with a block's height for each device. One `pmap` computes a
// stripe, and in it each device goes through the blocks of x2.
#include "examples/common/batched.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <stdexcept>

#include <fmt/format.h>

namespace examples::blocks {
namespace {

using weft::Array;
using weft::slice;
using Arrays = std::vector<Array>;

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> cause, Args&&... args) {
  throw std::invalid_argument("batched: " + fmt::format(cause, std::forward<Args>(args)...));
}

/// Which axis of a leaf counts the rows of one input, which is `kFirst` or `kSecond`.
std::optional<int> axis_of(const Leaf& leaf, Axes input) {
  if (leaf.axes == Axes::kBoth) return input == Axes::kFirst ? 0 : 1;
  return leaf.axes == input ? std::optional(0) : std::nullopt;
}

const char* name_of(Axes input) { return input == Axes::kFirst ? "x1" : "x2"; }

/// Throws unless all leaves that have rows of `input` have `count`.
void check_rows(const Leaves& leaves, Axes input, std::int64_t count) {
  for (const Leaf& leaf : leaves) {
    const std::optional<int> axis = axis_of(leaf, input);
    if (!axis || (*axis < leaf.array.ndim() && leaf.array.shape(*axis) == count)) continue;
    refuse("{} is {}, but its axis {} must count the {} rows of {}", leaf.name, leaf.array.type(),
           *axis, count, name_of(input));
  }
}

std::int64_t count_rows(const Leaves& arguments, Axes input) {
  for (const Leaf& leaf : arguments) {
    const std::optional<int> axis = axis_of(leaf, input);
    if (!axis) continue;
    if (*axis >= leaf.array.ndim() || leaf.array.shape(*axis) == 0) {
      refuse("{} is {}, which has no rows of {}", leaf.name, leaf.array.type(), name_of(input));
    }
    check_rows(arguments, input, leaf.array.shape(*axis));
    return leaf.array.shape(*axis);
  }
  refuse("{} holds no array", name_of(input));
}

/// Rows are those of x1, and columns are the rows of x2.
struct Tiling {
  std::int64_t rows, columns, device_count, block_rows, block_columns;
};

Tiling plan(const Leaves& arguments, const BatchOptions& options) {
  const std::int64_t rows = count_rows(arguments, Axes::kFirst);
  const std::int64_t columns = count_rows(arguments, Axes::kSecond);
  const std::int64_t size = options.block_size.value_or(std::max(rows, columns));
  if (size < 1) refuse("a block needs at least one row, not {}", size);
  if (options.devices.empty()) refuse("the list of devices is empty");
  const std::int64_t devices = std::min<std::int64_t>(std::ssize(options.devices), rows);
  if (rows % devices != 0)
    refuse("the {} rows of x1 do not divide among {} devices", rows, devices);
  const Tiling tiling{rows, columns, devices, std::min(size, rows / devices),
                      std::min(size, columns)};
  if (rows / devices % tiling.block_rows != 0) {
    refuse("the {} rows of x1, {} for each device, do not divide into blocks of {}", rows,
           rows / devices, size);
  }
  if (columns % tiling.block_columns != 0) {
    refuse("the {} rows of x2 do not divide into blocks of {}", columns, size);
  }
  return tiling;
}

/// Some of the arguments, by their positions among all.
using ByPosition = std::map<std::size_t, Array>;

/// The arguments that have no rows of x1, put where they are needed once and for all.
ByPosition on_every_device(const Leaves& arguments, const std::vector<weft::Device>& devices) {
  ByPosition unsplit;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!axis_of(arguments[i], Axes::kFirst)) unsplit[i] = arguments[i].array;
  }
  return device_put(unsplit, weft::Sharding({devices, {{"all", std::ssize(devices)}}}, {}));
}

/// Some rows of the other arguments, split over the devices.
ByPosition stripe_of(const Leaves& arguments, std::int64_t first, std::int64_t height,
                     const std::vector<weft::Device>& devices) {
  ByPosition rows;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!axis_of(arguments[i], Axes::kFirst)) continue;
    rows[i] = arguments[i].array[slice(first, first + height)];
  }
  return shard(rows, devices);
}

/// The arguments of the kernel for one block, from what a device has.
Arrays block_of(const Leaves& arguments, const ByPosition& own_rows, const ByPosition& unsplit,
                const Array& first_column, const Tiling& tiling) {
  Arrays block;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    Array array = (own_rows.contains(i) ? own_rows : unsplit).at(i);
    if (const std::optional<int> axis = axis_of(arguments[i], Axes::kSecond)) {
      Arrays starts(array.ndim(), 0);
      starts[*axis] = first_column;
      weft::Shape sizes = array.shape();
      sizes[*axis] = tiling.block_columns;
      array = dynamic_slice(array, starts, sizes);
    }
    block.push_back(array);
  }
  return block;
}

/// A leaf of the kernel from its stripes, each of which is [devices, blocks, ...a block's axes].
Array assemble(Arrays stripes, Axes axes) {
  if (axes == Axes::kSecond) return weft::unshard(stripes[0][0]);
  const Array all = concatenate(std::exchange(stripes, {}));
  if (axes == Axes::kFirst) return weft::unshard(all[{slice(), 0}]);
  std::vector<std::int64_t> shape = {all.shape(0) * all.shape(2), all.shape(1) * all.shape(3)};
  shape.insert(shape.end(), all.shape().begin() + 4, all.shape().end());
  return swapaxes(all, 1, 2).reshape(shape);
}

}  // namespace

Leaves label(const Arrays& arrays, const std::vector<std::string>& paths,
             const std::vector<Part>& parts) {
  Leaves leaves;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    std::size_t digits = 0;
    const std::size_t position = std::stoul(paths[i], &digits);
    auto [name, axes] = position < parts.size()
                            ? parts[position]
                            : Part{fmt::format("argument {}", position + 1), Axes::kNeither};
    const std::string members = paths[i].substr(digits);
    if ((members + '.').find(".of_x1.") != std::string::npos) axes = Axes::kFirst;
    if ((members + '.').find(".of_x2.") != std::string::npos) axes = Axes::kSecond;
    leaves.push_back({arrays[i], axes, name + members});
  }
  return leaves;
}

Arrays compute(const FlatKernel& kernel_fn, const Leaves& arguments, const BatchOptions& options) {
  const Tiling tiling = plan(arguments, options);
  const std::vector devices(options.devices.begin(), options.devices.begin() + tiling.device_count);

  Leaves pattern;  // Tracing leaves a block's result here, for its axes.
  const auto on_one_device = [&](const ByPosition& own_rows, const ByPosition& unsplit) {
    const auto one_block = [&](const Array& first_column) {
      pattern = kernel_fn(block_of(arguments, own_rows, unsplit, first_column, tiling));
      check_rows(pattern, Axes::kFirst, tiling.block_rows);
      check_rows(pattern, Axes::kSecond, tiling.block_columns);
      return weft::tree_leaves(pattern);
    };
    return weft::sequential_map(one_block, weft::arange(0, tiling.columns, tiling.block_columns));
  };
  const auto one_stripe =
      weft::pmap(on_one_device, {.in_axes = {0, weft::none}, .devices = devices});

  const ByPosition unsplit = on_every_device(arguments, devices);
  const std::int64_t height = tiling.device_count * tiling.block_rows;
  std::vector<Arrays> stripes;
  for (std::int64_t first = 0; first < tiling.rows; first += height) {
    stripes.push_back(one_stripe(stripe_of(arguments, first, height, devices), unsplit));
    if (options.on_progress) options.on_progress(first + height);
  }

  Arrays kernel;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    Arrays parts;
    for (Arrays& stripe : stripes) parts.push_back(std::move(stripe[i]));
    kernel.push_back(assemble(std::move(parts), pattern[i].axes));
  }
  return kernel;
}

}  // namespace examples::blocks
