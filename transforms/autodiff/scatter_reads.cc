#include "weft/transforms/autodiff/scatter_reads.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <string>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/ir/analysis/fingerprint.h"

namespace weft::detail {
namespace {

using Reads = std::vector<SmallRead>;

/// Outside `jit` each scatter copies its array, so no more than this many are made for each cause.
constexpr std::size_t kMaxScatters = 4;

Array index_array(const std::vector<std::int64_t>& values) {
  return copy_from_host({i64, {std::ssize(values)}}, values.data());
}

Array flattened(const Array& x) { return strict::reshape(x, {x.size()}); }

Array joined_cotangents(const Reads& reads, const Shape& window) {
  const Array all = strict::concatenate(
      each(reads, [](const SmallRead& read) { return flattened(read.cotangent); }), 0);
  return strict::reshape(all, ir::inserted(window, 0, all.size() / ir::product(window)));
}

// A slice as a gather.

bool is_strided(const ir::Slice& slice) { return slice.step != Dims::filled(slice.step.size(), 1); }

/// A strided axis has a window for each element. Partitioning sees what such indices are, where it
/// could not look into a table of them.
SmallRead as_windows(const SmallRead& read) {
  const auto& slice = read.op.as<ir::Slice>();
  Dims strided;
  for (int axis = 0; axis < read.whole.rank(); ++axis) {
    if (slice.step[axis] != 1) strided.push_back(axis);
  }
  ir::Windows windows{{}, with_unit_axes(slice.shape, strided), true};
  Arrays starts;
  for (int axis = 0; axis < read.whole.rank(); ++axis) {
    const int nth = ir::position(strided, axis);
    if (nth < 0 && slice.shape[axis] == read.whole.shape[axis]) continue;
    windows.axes.push_back(axis);
    starts.push_back(scalar_of(slice.start[axis], i64));
    if (nth < 0) continue;
    const Array steps = positions_along(nth, strided.size(), slice.shape[axis], i64);
    starts.back() = bind_one(
        ir::kAdd, {bind_one(ir::kMul, {steps, scalar_of(slice.step[axis], i64)}), starts.back()});
  }
  const Dims order = ir::join(strided, ir::drop(Dims::range(0, read.whole.rank()), strided));
  return {ir::kGather(windows), read.whole, starts,
          strict::reshape(strict::transpose(read.cotangent, order),
                          ir::join(ir::pick(slice.shape, strided), windows.window))};
}

/// How many elements of a slice lie side by side in its array.
std::int64_t run_length(const SmallRead& read) {
  const auto& slice = read.op.as<ir::Slice>();
  std::int64_t length = 1;
  for (int axis = read.whole.rank() - 1; axis >= 0 && slice.step[axis] == 1; --axis) {
    length *= slice.shape[axis];
    if (slice.shape[axis] != read.whole.shape[axis]) break;
  }
  return length;
}

/// Where an element of a slice lies in its array. Both are counted row by row.
std::int64_t offset_in_whole(const SmallRead& read, std::int64_t element) {
  const auto& [start, step, shape] = read.op.as<ir::Slice>();
  std::int64_t offset = 0, stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    offset += (start[axis] + element % shape[axis] * step[axis]) * stride;
    element /= shape[axis];
    stride *= read.whole.shape[axis];
  }
  return offset;
}

/// Slices of any shapes and steps, as one gather of equally long runs from the flattened array.
SmallRead as_runs(const Reads& slices) {
  std::int64_t length = 0;
  for (const SmallRead& slice : slices) length = std::gcd(length, run_length(slice));
  std::vector<std::int64_t> offsets;
  for (const SmallRead& slice : slices) {
    for (std::int64_t element = 0; element < slice.cotangent.size(); element += length) {
      offsets.push_back(offset_in_whole(slice, element));
    }
  }
  const ir::Type& whole = slices[0].whole;
  return {ir::kGather({{0}, {length}, true}),
          {whole.dtype, {whole.size()}},
          {index_array(offsets)},
          joined_cotangents(slices, {length})};
}

Reads as_gathers(std::span<const SmallRead> reads) {
  std::set<std::string> shapes;
  std::size_t strided = 0;
  for (const SmallRead& read : reads) {
    if (!read.op.is(ir::kSlice)) continue;
    shapes.insert(format_as(read.cotangent.shape()));
    strided += is_strided(read.op.as<ir::Slice>()) ? 1 : 0;
  }
  Reads gathers, uneven;
  for (const SmallRead& read : reads) {
    if (!read.op.is(ir::kSlice)) {
      gathers.push_back(read);
    } else if (shapes.size() > kMaxScatters ||
               (strided > kMaxScatters && is_strided(read.op.as<ir::Slice>()))) {
      uneven.push_back(read);
    } else {
      gathers.push_back(as_windows(read));
    }
  }
  if (!uneven.empty()) gathers.push_back(as_runs(uneven));
  return gathers;
}

// Gathers of one kind as one.

std::string kind_of(const SmallRead& gather) {
  std::string kind = format_as(gather.whole);
  for (const Array& index : gather.indices) kind += format_as(index.dtype());
  return kind + ir::fingerprint(gather.op);
}

Array joined_indices(const Reads& gathers, std::size_t which) {
  const auto is_number = [&](const SmallRead& gather) {
    const Array& index = gather.indices[which];
    return index.dtype() == i64 && literal_value(index) &&
           gather.cotangent.ndim() == gather.whole.rank();
  };
  if (std::ranges::all_of(gathers, is_number)) {
    return index_array(each(gathers, [&](const SmallRead& gather) {
      return literal_value(gather.indices[which])->as<std::int64_t>();
    }));
  }
  const auto for_each_window = [&](const SmallRead& gather) {
    const int grid_rank = gather.cotangent.ndim() - gather.whole.rank();
    const Shape grid = ir::subrange(gather.cotangent.shape(), 0, grid_rank);
    return flattened(strict::broadcast(gather.indices[which], grid));
  };
  return strict::concatenate(each(gathers, for_each_window), 0);
}

SmallRead merged(const Reads& gathers) {
  SmallRead all = gathers[0];
  for (std::size_t i = 0; i < all.indices.size(); ++i) all.indices[i] = joined_indices(gathers, i);
  all.cotangent = joined_cotangents(gathers, all.op.as<ir::Windows>().window);
  return all;
}

Array scattered(const Array& sum, const SmallRead& gather) {
  return strict::scatter(ir::kScatterAdd, strict::reshape(sum, gather.whole.shape),
                         strict::convert(gather.cotangent, sum.dtype()), gather.indices,
                         gather.op.as<ir::Windows>());
}

}  // namespace

Array scatter_reads(Array sum, std::span<const SmallRead> reads) {
  std::map<std::string, Reads> kinds;
  for (SmallRead& gather : as_gathers(reads)) kinds[kind_of(gather)].push_back(std::move(gather));
  // One scatter rounds a sum of halves once.
  const std::size_t max_apart = accumulator_dtype(sum.dtype()) == sum.dtype() ? kMaxScatters : 1;
  for (auto& [kind, gathers] : kinds) {
    if (gathers.size() > max_apart) gathers = {merged(gathers)};
    for (const SmallRead& gather : gathers) sum = scattered(sum, gather);
  }
  return sum;
}

}  // namespace weft::detail
