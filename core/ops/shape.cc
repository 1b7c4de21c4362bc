// Rearranging, joining and cutting.
#include <algorithm>

#include "weft/core/execute/eager.h"
#include "weft/core/ops/internal.h"
#include "weft/core/storage.h"
#include "weft/core/trace/trace.h"

namespace weft {

using namespace detail;

namespace {

void require_arrays(const std::vector<Array>& arrays, Location location) {
  if (arrays.empty()) fail("needs at least one array");
  for (const Array& array : arrays) array.type(location);
}

Array join(Arrays arrays, int axis) {
  const Promotion promotion(arrays);
  for (Array& array : arrays) array = promotion.convert(array);
  return promotion.mark(strict::concatenate(arrays, axis));
}

/// The elements from `start` up to `stop`, which are bounds of a Python slice.
Array part_between(const Array& x, int axis, Axis start, Axis stop) {
  std::vector<Index::Item> index(axis, slice());
  index.emplace_back(slice(start, stop));
  return x[index];
}

/// `x` with the extent of each axis multiplied, by copies of the whole axis or of each element.
Array replicate_axes(const Array& x, const Dims& counts, bool each_element) {
  Shape spaced, copies, merged;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const std::int64_t extent = x.shape()[axis], count = counts[axis];
    if (count < 0) fail("cannot repeat {} times", count);
    spaced = ir::join(spaced, each_element ? Shape{extent, 1} : Shape{1, extent});
    copies = ir::join(copies, each_element ? Shape{extent, count} : Shape{count, extent});
    check_shape(copies);
    merged.push_back(extent * count);
  }
  if (merged == x.shape()) return unborrowed(x);
  return weak_like(strict::reshape(strict::broadcast(strict::reshape(x, spaced), copies), merged),
                   x);
}

/// Each of these axes from its start on, and then what lies before that.
Array rotated(const Array& x, const Dims& axes, const Arrays& starts) {
  Array twice = x;
  for (const std::int64_t axis : axes) {
    twice = strict::concatenate(std::array{twice, twice}, static_cast<int>(axis));
  }
  return strict::gather(twice, starts, {axes, x.shape(), true});
}

/// `x` with the elements along each axis moved on by so many places, which are fewer than it has.
Array moved_on(Array x, const Dims& places) {
  // Outside a trace, one kernel should serve all shifts. But only slices make halos.
  const bool gathers =
      !is_tracing() && (is_tracer(x) || x.size() > kMaxEvaluatedWork) && !is_known_to_be_on_mesh(x);
  Dims axes;
  Arrays starts;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (places[axis] == 0) continue;
    const std::int64_t extent = x.shape()[axis], start = extent - places[axis];
    if (gathers && std::min(start, places[axis]) > kMaxStencilReach) {
      axes.push_back(axis);
      starts.push_back(scalar_of(start, index_dtype(extent)));
    } else {
      x = strict::concatenate(std::array{strict::slice_axis(x, axis, start, places[axis]),
                                         strict::slice_axis(x, axis, 0, start)},
                              axis);
    }
  }
  return rotated(x, axes, starts);
}

}  // namespace

Array reshape(Operand x, const Shape& shape) {
  return public_call("reshape", x.location(), [&] {
    return with_weakness(strict::reshape(x, infer_shape(shape, x.type())), x.is_weak());
  });
}

Array ravel(Operand x) {
  return public_call("ravel", x.location(),
                     [&] { return with_weakness(strict::reshape(x, x.size()), x.is_weak()); });
}

Array transpose(Operand x) {
  Dims reversed = Dims::range(0, x.ndim());
  std::reverse(reversed.begin(), reversed.end());
  return transpose(std::move(x), reversed);
}

Array transpose(Operand x, const Dims& permutation) {
  return public_call("transpose", x.location(), [&] {
    if (permutation.size() != x.ndim()) {
      fail("{} is not an order of the {} axes of {}", format_as(permutation), x.ndim(),
           format_as(x.type()));
    }
    return weak_like(strict::transpose(x, normalize_axes(permutation, x.type())), x);
  });
}

Array swapaxes(Operand x, int first, int second) {
  return public_call("swapaxes", x.location(), [&] {
    Dims permutation = Dims::range(0, x.ndim());
    std::swap(permutation[normalize_axis(first, x.type())],
              permutation[normalize_axis(second, x.type())]);
    return transpose(std::move(x), permutation);
  });
}

Array moveaxis(Operand x, const Dims& source, const Dims& destination) {
  return public_call("moveaxis", x.location(), [&] {
    if (source.size() != destination.size()) {
      fail("cannot move the axes {} to {}: their numbers differ", format_as(source),
           format_as(destination));
    }
    const Dims from = normalize_axes(source, x.type()), to = normalize_axes(destination, x.type());
    const Dims others = ir::drop(Dims::range(0, x.ndim()), from);
    Dims permutation;
    for (int axis = 0, next_other = 0; axis < x.ndim(); ++axis) {
      const int moved = ir::position(to, axis);
      permutation.push_back(moved >= 0 ? from[moved] : others[next_other++]);
    }
    return transpose(std::move(x), permutation);
  });
}

Array squeeze(Operand x) { return squeeze(std::move(x), {}); }

Array squeeze(Operand x, const AxesOptions& options) {
  return public_call("squeeze", x.location(), [&] {
    Dims removed;
    for (const std::int64_t axis : selected_axes(options.axis, x.type())) {
      if (x.shape()[axis] == 1) {
        removed.push_back(axis);
      } else if (options.axis.list()) {
        fail("axis {} of {} does not have extent 1", axis, format_as(x.type()));
      }
    }
    return x.reshape(ir::drop(x.shape(), removed));
  });
}

Array expand_dims(Operand x, int axis) { return expand_dims(std::move(x), AxesOptions{axis}); }

Array expand_dims(Operand x, const AxesOptions& options) {
  return public_call("expand_dims", x.location(), [&] {
    const std::optional<Dims>& list = options.axis.list();
    if (!list) fail("say where the new axes of {} go", format_as(x.type()));
    Dims added = normalize_axes(*list, x.type(), list->size());
    std::sort(added.begin(), added.end());
    Shape shape = x.shape();
    for (const std::int64_t axis : added) shape = ir::inserted(shape, static_cast<int>(axis), 1);
    return x.reshape(shape);
  });
}

Array broadcast_to(Operand x, const Shape& shape) {
  return public_call("broadcast_to", x.location(), [&] {
    check_shape(shape);
    check_broadcasts_to(x.type(), shape);
    return weak_like(strict::broadcast(x, shape), x);
  });
}

Array flip(Operand x) { return flip(std::move(x), {}); }

Array flip(Operand x, const AxesOptions& options) {
  return public_call("flip", x.location(), [&] {
    return weak_like(strict::reverse(x, selected_axes(options.axis, x.type())), x);
  });
}

Array concatenate(const std::vector<Array>& arrays, const JoinOptions& options, Location location) {
  return public_call("concatenate", location, [&]() -> Array {
    require_arrays(arrays, location);
    if (!options.axis) return join(tree_map(ravel, arrays), 0);
    const ir::Type& first = arrays.front().type();
    const int axis = normalize_axis(options.axis, first);
    for (const Array& array : arrays) {
      if (array.ndim() != first.rank() ||
          ir::drop(array.shape(), axis) != ir::drop(first.shape, axis)) {
        fail("cannot join {} and {} along axis {}: the other axes must match", format_as(first),
             format_as(array.type()), axis);
      }
    }
    return join(arrays, axis);
  });
}

Array stack(const std::vector<Array>& arrays, const JoinOptions& options, Location location) {
  return public_call("stack", location, [&] {
    require_arrays(arrays, location);
    const ir::Type& first = arrays.front().type();
    const int axis = normalize_axis(options.axis, first, 1);
    // Numbers are converted before they are reshaped, while that still costs nothing.
    const Promotion promotion(arrays);
    Arrays rows;
    for (const Array& array : arrays) {
      if (array.shape() != first.shape) {
        fail("cannot stack {} and {}: the shapes must be equal", format_as(first),
             format_as(array.type()));
      }
      rows.push_back(strict::reshape(promotion.convert(array), ir::inserted(first.shape, axis, 1)));
    }
    return promotion.mark(strict::concatenate(rows, axis));
  });
}

std::vector<Array> split(Operand x, const Sections& sections, const JoinOptions& options) {
  return public_call("split", x.location(), [&] {
    const int axis = normalize_axis(options.axis, x.type());
    const std::int64_t extent = x.shape()[axis];
    Dims cuts = sections.cuts;
    if (const std::optional<std::int64_t> count = sections.count) {
      if (*count <= 0 || extent % *count != 0) {
        fail("cannot cut axis {} of {} into {} equal parts", axis, format_as(x.type()), *count);
      }
      for (std::int64_t i = 1; i < *count; ++i) cuts.push_back(i * (extent / *count));
    }
    cuts.push_back(extent);
    Arrays parts;
    for (int i = 0; i < cuts.size(); ++i) {
      parts.push_back(part_between(x, axis, i == 0 ? 0 : cuts[i - 1], cuts[i]));
    }
    return parts;
  });
}

std::vector<Array> unstack(Operand x, const JoinOptions& options) {
  return public_call("unstack", x.location(), [&] {
    const int axis = normalize_axis(options.axis, x.type());
    Arrays rows;
    for (std::int64_t i = 0; i < x.shape()[axis]; ++i) {
      rows.push_back(
          weak_like(strict::slice_axis(x, axis, i, 1).reshape(ir::drop(x.shape(), axis)), x));
    }
    return rows;
  });
}

Array tile(Operand x, const Dims& repetitions) {
  return public_call("tile", x.location(), [&]() -> Array {
    const int rank = std::max(x.ndim(), repetitions.size());
    const auto widen = [&](const Dims& dims) {
      return ir::join(Dims::filled(rank - dims.size(), 1), dims);
    };
    return replicate_axes(x.reshape(widen(x.shape())), widen(repetitions), false);
  });
}

Array repeat(Operand x, const Dims& repeats, const RepeatOptions& options) {
  return public_call("repeat", x.location(), [&]() -> Array {
    if (!options.axis) return repeat(ravel(std::move(x)), repeats, {.axis = 0});
    const int axis = normalize_axis(options.axis, x.type());
    if (repeats.size() == 1) {
      Dims counts = Dims::filled(x.ndim(), 1);
      counts[axis] = repeats[0];
      return replicate_axes(x, counts, true);
    }
    if (repeats.size() != x.shape()[axis]) {
      fail("{} counts cannot repeat axis {} of {}; give one, or one for each element",
           repeats.size(), axis, format_as(x.type()));
    }
    std::vector<std::int32_t> sources;
    for (int i = 0; i < repeats.size(); ++i) {
      if (repeats[i] < 0) fail("cannot repeat {} times", repeats[i]);
      sources.insert(sources.end(), repeats[i], i);
    }
    return take(std::move(x), array(sources), {.axis = axis, .mode = "clip"});
  });
}

Array roll(Operand x, const Dims& shift, const AxesOptions& options) {
  return public_call("roll", x.location(), [&]() -> Array {
    const int axis_count = options.axis.list().value_or(Dims{0}).size();
    if (shift.size() != 1 && shift.size() != axis_count) {
      fail("the shifts {} do not match {} axes; give one, or one for each", format_as(shift),
           axis_count);
    }
    const std::optional<Dims>& list = options.axis.list();
    if (!list) return roll(ravel(x), shift, {.axis = 0}).reshape(x.shape());
    Dims places = Dims::filled(x.ndim(), 0);
    for (int i = 0; i < axis_count; ++i) {
      const int axis = normalize_axis((*list)[i], x.type());
      if (x.size() == 0) continue;
      const std::int64_t extent = x.shape()[axis];
      places[axis] = (places[axis] + shift[shift.size() == 1 ? 0 : i] % extent + extent) % extent;
    }
    return weak_like(moved_on(x, places), x);
  });
}

Array roll(Operand x, const ArrayOperand& shift, const AxesOptions& options) {
  return public_call("roll", x.location(), [&]() -> Array {
    if (shift.ndim() != 0) fail("the shift must be a scalar, not {}", format_as(shift.type()));
    const std::optional<Dims>& list = options.axis.list();
    if (!list) return roll(ravel(x), shift, {.axis = 0}).reshape(x.shape());
    Array result = x;
    for (const std::int64_t given : *list) {
      const int axis = normalize_axis(given, x.type());
      if (x.size() == 0) continue;
      const std::int64_t extent = x.shape()[axis];
      result = rotated(result, axis, {extent - as_indices(shift, 2 * extent) % extent});
    }
    return weak_like(result, x);
  });
}

Array diff(Operand x) { return diff(std::move(x), {}); }

Array diff(Operand x, const DiffOptions& options) {
  return public_call("diff", x.location(), [&] {
    const int axis = normalize_axis(options.axis, x.type());
    if (options.n.value < 0) fail("cannot take differences {} times", options.n.value);
    Array result = x;
    for (std::int64_t i = 0; i < std::min(options.n.value, x.shape()[axis]); ++i) {
      const Array later = part_between(result, axis, 1, none);
      const Array earlier = part_between(result, axis, none, -1);
      result = x.dtype() == bool_ ? later != earlier : later - earlier;
    }
    return unborrowed(result);
  });
}

std::vector<Array> meshgrid(const std::vector<Array>& vectors, const MeshgridOptions& options,
                            Location location) {
  return public_call("meshgrid", location, [&] {
    const int rank = static_cast<int>(vectors.size());
    Dims axes = Dims::range(0, rank);
    if (choose("indexing", options.indexing, {"ij", "xy"}) == 1 && rank > 1)
      std::swap(axes[0], axes[1]);
    Shape shape = Dims::filled(rank, 1);
    for (int i = 0; i < rank; ++i) {
      if (vectors[i].ndim(location) != 1)
        fail("takes vectors, not {}", format_as(vectors[i].type()));
      shape[axes[i]] = vectors[i].size();
    }
    Arrays grids;
    for (int i = 0; i < rank; ++i) {
      grids.push_back(
          broadcast_to(vectors[i].reshape(with_unit_axes(shape, ir::drop(axes, i))), shape));
    }
    return grids;
  });
}

std::pair<Array, Array> meshgrid(Operand x, Operand y, const MeshgridOptions& options) {
  const Arrays grids = meshgrid({x, y}, options, x.location());
  return {grids[0], grids[1]};
}

}  // namespace weft
