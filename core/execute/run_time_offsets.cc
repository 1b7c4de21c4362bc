#include "weft/core/execute/run_time_offsets.h"

#include <algorithm>
#include <cstdlib>

#include "weft/core/ops/internal.h"

namespace weft::detail {
namespace {

/// The least position that a slice reads on each axis.
Dims lowest_positions(const ir::Slice& slice) {
  Dims lowest = slice.start;
  for (int axis = 0; axis < lowest.size(); ++axis) {
    if (slice.step[axis] < 0) lowest[axis] += slice.step[axis] * (slice.shape[axis] - 1);
  }
  return lowest;
}

/// A window of an array of shape `whole`, and its starts on the axes where it can move.
std::pair<ir::Windows, Arrays> window_at(const Dims& starts, const Shape& window,
                                         const Shape& whole) {
  ir::Windows windows{{}, window, true};
  Arrays indices;
  for (int axis = 0; axis < whole.size(); ++axis) {
    if (window[axis] == whole[axis]) continue;
    windows.axes.push_back(axis);
    indices.push_back(scalar_of(starts[axis], index_dtype(whole[axis])));
  }
  return {windows, indices};
}

/// Gathers the box around the elements, and slices that.
Array slice_by_gather(const Array& x, ir::Slice slice) {
  const Dims lowest = lowest_positions(slice);
  Shape box;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    box.push_back(std::abs(slice.step[axis] * (slice.shape[axis] - 1)) + 1);
    slice.start[axis] -= lowest[axis];
  }
  const auto [windows, starts] = window_at(lowest, box, x.shape());
  return strict::slice(strict::gather(x, starts, windows), slice);
}

Array pad_by_scatter(const Array& x, const Array& value, const ir::Pad& pad) {
  const Dims no_margin = Dims::filled(x.ndim(), 0);
  const Array spread = strict::pad(x, value, {no_margin, no_margin, pad.interior});
  Shape whole = spread.shape();
  for (int axis = 0; axis < x.ndim(); ++axis) whole[axis] += pad.low[axis] + pad.high[axis];
  const auto [windows, starts] = window_at(pad.low, spread.shape(), whole);
  return strict::scatter(ir::kScatterSet, strict::broadcast(value, whole), spread, starts, windows);
}

}  // namespace

bool has_offsets(const ir::Op& op) {
  const Dims offsets =
      op.is(ir::kPad) ? op.as<ir::Pad>().low : lowest_positions(op.as<ir::Slice>());
  return std::ranges::any_of(offsets, [](std::int64_t offset) { return offset != 0; });
}

Array with_run_time_offsets(const ir::Op& op, std::span<const Array> operands) {
  return op.is(ir::kPad) ? pad_by_scatter(operands[0], operands[1], op.as<ir::Pad>())
                         : slice_by_gather(operands[0], op.as<ir::Slice>());
}

}  // namespace weft::detail
