// Gather and scatter: windows whose positions are known only at run time.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

#include "weft/ir/define.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/eval/walk.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/primitives/combiners.h"

namespace weft::ir {
namespace {

using detail::fail;

/// The type of all windows together.
Type windows_type(const Windows& windows, const Type& array, Types indices) {
  expect_distinct_axes(windows.axes, array);
  expect_one_per_axis("the window", windows.window, array);
  for (const Type& index : indices) {
    if (!is_integer(index.dtype)) fail("indices must be integers, but got {}", index);
  }
  Type result{array.dtype, join(common_shape(indices), windows.window)};
  expect_valid_shape(result.shape);
  for (int axis = 0; axis < array.rank(); ++axis) {
    const std::int64_t window = windows.window[axis], extent = array.shape[axis];
    if (!contains(windows.axes, axis) && window != extent) {
      fail("the window {} must be whole on axis {} of {}, which has no index", windows.window, axis,
           array);
    }
    if (window > extent && windows.clamp && result.size() > 0) {
      if (extent == 0) fail("cannot index axis {} of {}, which is empty", axis, array);
      fail("a window of shape {} does not fit in {}", windows.window, array);
    }
  }
  return result;
}

std::vector<Type> gather_type(const Op& op, Types operands) {
  const auto& windows = op.as<Windows>();
  expect_operand_count(op, operands, 1 + windows.axes.size());
  return {windows_type(windows, operands[0], operands.subspan(1))};
}

std::vector<Type> scatter_type(const Op& op, Types operands) {
  const auto& windows = op.as<Windows>();
  expect_operand_count(op, operands, 2 + windows.axes.size());
  if (const Primitive* combiner = op.primitive()->combiner) {
    expect_in(domain_of_combiner(*combiner), op, operands[0]);
  }
  const Type expected = windows_type(windows, operands[0], operands.subspan(2));
  if (operands[1] != expected) {
    fail("the updates for {} are {}, but must be {}", operands[0], operands[1], expected);
  }
  return {operands[0]};
}

std::vector<std::int64_t> broadcast_indices(const View& index, const Shape& batch) {
  std::vector<std::int64_t> given = widened<std::int64_t>(index);
  for (std::int64_t& start : given) {
    if (index.type.dtype == u64 && start < 0) start = std::numeric_limits<std::int64_t>::max();
  }
  if (index.type.shape == batch) return given;
  std::vector<std::int64_t> all(product(batch));
  copy_strided(i64, batch, {given.data(), broadcast_strides(index.type.shape, batch.size())},
               {all.data(), strides_of(batch)});
  return all;
}

constexpr std::int64_t kDropped = -1;

/// The offset in the array of each window's first element, or `kDropped`.
std::vector<std::int64_t> window_offsets(const Windows& windows, const Shape& array,
                                         const Shape& batch, Views indices) {
  const Dims strides = strides_of(array);
  std::vector<std::int64_t> offsets(product(batch));
  for (int i = 0; i < windows.axes.size(); ++i) {
    const std::int64_t axis = windows.axes[i], last = array[axis] - windows.window[axis];
    const std::vector<std::int64_t> starts = broadcast_indices(indices[i], batch);
    for (std::size_t k = 0; k < offsets.size(); ++k) {
      const bool dropped = !windows.clamp && (starts[k] < 0 || starts[k] > last);
      if (dropped || offsets[k] == kDropped) {
        offsets[k] = kDropped;
      } else {
        offsets[k] += std::clamp<std::int64_t>(starts[k], 0, last) * strides[axis];
      }
    }
  }
  return offsets;
}

/// Calls `f(in_array, in_windows, length)` for each contiguous run of each window that is kept.
template <class F>
void for_each_run(const Op& op, const View& array, const View& together, Views indices, F f) {
  if (together.type.size() == 0) return;
  const auto& windows = op.as<Windows>();
  const Shape batch = subrange(together.type.shape, 0, together.type.rank() - array.type.rank());

  // All windows have their runs at the same places, relative to their first element.
  const Dims strides[] = {strides_of(array.type.shape)};
  RowWalk row(windows.window, strides);
  const std::int64_t length = row.stride(0) == 1 ? row.length() : 1;
  std::vector<std::int64_t> runs;
  for (; !row.done(); row.advance()) {
    for (std::int64_t i = 0; i < row.length(); i += length) {
      runs.push_back(row.offset(0) + i * row.stride(0));
    }
  }

  const std::int64_t window_size = product(windows.window);
  std::int64_t next = 0;
  for (const std::int64_t offset : window_offsets(windows, array.type.shape, batch, indices)) {
    if (offset == kDropped) {
      next += window_size;
      continue;
    }
    for (const std::int64_t run : runs) {
      f(element_at(array, offset + run), element_at(together, next), length);
      next += length;
    }
  }
}

void evaluate_gather(const Op& op, Views operands, Views results) {
  const int bytes = itemsize(results[0].type.dtype);
  if (!op.as<Windows>().clamp) fill_with_zeros(results[0]);
  for_each_run(op, operands[0], results[0], operands.subspan(1),
               [&](const char* in_array, char* in_windows, std::int64_t length) {
                 std::memcpy(in_windows, in_array, length * bytes);
               });
}

/// Several updates may go to one element, so they are combined in f64 and rounded once.
template <class Combine, class Wide>
void accumulate_floats(const Op& op, Views operands, const View& result) {
  const DType dtype = result.type.dtype;
  std::vector<Wide> totals = widened<Wide>(result);
  const std::vector<Wide> updates = widened<Wide>(operands[1]);
  for_each_run(op, result, operands[1], operands.subspan(2),
               [&](char* in_array, const char* in_windows, std::int64_t length) {
                 Wide* run = &totals[(in_array - result.as<char>()) / itemsize(dtype)];
                 const Wide* terms =
                     &updates[(in_windows - operands[1].as<char>()) / itemsize(dtype)];
                 std::transform(run, run + length, terms, run, Combine{});
                 narrow(dtype_of<Wide>(), run, length, dtype, in_array);
               });
}

template <class Combine>
void accumulate(const Op& op, Views operands, const View& result) {
  is_complex(result.type.dtype) ? accumulate_floats<Combine, WideComplex>(op, operands, result)
                                : accumulate_floats<Combine, double>(op, operands, result);
}

void evaluate_scatter(const Op& op, Views operands, Views results) {
  const Primitive* combiner = op.primitive()->combiner;
  Type run_type{results[0].type.dtype, {0}};
  copy_bytes(operands[0], results[0]);
  if (is_inexact(run_type.dtype) && operands[1].type.size() > product(op.as<Windows>().window)) {
    if (combiner == &kAdd) return accumulate<Add>(op, operands, results[0]);
    if (combiner == &kMul) return accumulate<Multiply>(op, operands, results[0]);
  }
  for_each_run(op, results[0], operands[1], operands.subspan(2),
               [&](char* in_array, char* in_windows, std::int64_t length) {
                 run_type.shape[0] = length;
                 const View runs[] = {{run_type, in_array}, {run_type, in_windows}};
                 if (combiner == nullptr) {
                   copy_bytes(runs[1], runs[0]);
                 } else {
                   // Unlike evaluation rules in general, those of combiners can work in place.
                   evaluate(*combiner, runs, {runs, 1});
                 }
               });
}

constexpr Primitive::Definition scatter(const Primitive* combiner) {
  return {.family = Family::kIndex,
          .type = scatter_type,
          .evaluate = evaluate_scatter,
          .combiner = combiner};
}

}  // namespace

const PrimitiveWith<Windows> kGather("gather", {.family = Family::kIndex,
                                                .type = gather_type,
                                                .evaluate = evaluate_gather});
const PrimitiveWith<Windows> kScatterSet("scatter_set", scatter(nullptr));
const PrimitiveWith<Windows> kScatterAdd("scatter_add", scatter(&kAdd));
const PrimitiveWith<Windows> kScatterMul("scatter_mul", scatter(&kMul));
const PrimitiveWith<Windows> kScatterMax("scatter_max", scatter(&kMax));
const PrimitiveWith<Windows> kScatterMin("scatter_min", scatter(&kMin));

}  // namespace weft::ir
