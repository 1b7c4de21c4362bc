// The rules for what moves, reduces and sorts elements.
#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/selection.h"
#include "weft/ir/unwritten.h"
#include "weft/ir/wrappers.h"
#include "weft/lowering/stablehlo/print.h"

namespace weft::lowering::stablehlo {
namespace {

using detail::from, detail::joined;

// Shape.

/// StableHLO's steps are positive.
Tensors print_slice(const Printing& p) {
  auto [start, step, shape] = p.op.as<ir::Slice>();
  Dims reversed;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) step[axis] = 1;
    if (step[axis] > 0) continue;
    reversed.push_back(axis);
    start[axis] += step[axis] * (shape[axis] - 1);
    step[axis] = -step[axis];
  }
  return {p.out.reverse(p.out.slice(p.operands[0], start, step, shape), reversed)};
}

Tensors print_pad(const Printing& p) {
  const auto& pad = p.op.as<ir::Pad>();
  Dims interior = ir::padded_steps(p.operands[0].type.shape, pad.interior);
  for (std::int64_t& step : interior) --step;
  return p.out.add_all(
      {"pad", p.operands,
       fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}",
                   array_text(pad.low), array_text(pad.high), array_text(interior))},
      p.results);
}

// Reduce.

/// Adds `reduce` or `reduce_window`, which start from the combiner's identity.
Tensors fold(const Printing& p, std::string_view name, const std::string& attributes) {
  const ir::Primitive& combiner = *p.op.primitive()->combiner;
  const DType dtype = p.results[0].dtype;
  const Tensors operands{p.operands[0], p.out.constant(ir::identity_of(combiner, dtype))};
  return p.out.add_all({name, operands, attributes, {combining(p.out, combiner, dtype)}},
                       p.results);
}

Tensors print_reduce(const Printing& p) {
  return fold(p, "reduce", "dimensions = " + array_text(p.op.as<ir::Reduce>().axes));
}

/// Windows as long as the axis, which compilers know for a running total.
Tensors print_cumulative(const Printing& p) {
  const auto [axis, reverse] = p.op.as<ir::Cumulative>();
  const Shape& shape = p.results[0].shape;
  const Dims none = Dims::filled(shape.size(), 0);
  Dims window = Dims::filled(shape.size(), 1), margin = none;
  window[axis] = shape[axis];
  margin[axis] = shape[axis] - 1;
  return fold(p, "reduce_window",
              fmt::format("window_dimensions = {}, padding = {}", array_text(window),
                          reverse ? padding_text(none, margin) : padding_text(margin, none)));
}

// Index.

/// The windows of a gather or a scatter, as StableHLO describes them.
struct Layout {
  Layout(const ir::Windows& given, const Shape& together, const Tensors& starts)
      : windows(given),
        indices(starts),
        batch(ir::subrange(together, 0, together.size() - given.window.size())) {
    for (int axis = 0; axis < given.window.size(); ++axis) {
      if (ir::contains(given.axes, axis) && given.window[axis] == 1) collapsed.push_back(axis);
    }
    shape = ir::join(batch, ir::drop(given.window, collapsed));
  }

  bool has_one_window() const { return ir::product(batch) == 1; }
  Dims window_axes() const { return Dims::range(batch.size(), shape.size()); }

  /// For one window: a scalar for each axis of the array.
  Tensors corner(Writer& out) const {
    Tensors starts(windows.window.size(),
                   out.filled({indices.empty() ? i32 : indices[0].type.dtype, {}}, 0));
    for (int i = 0; i < windows.axes.size(); ++i)
      starts[windows.axes[i]] = out.reshape(indices[i], {});
    return starts;
  }

  /// For several: the indices side by side, along a new last axis.
  Tensor stacked_indices(Writer& out) const {
    const auto column = [&](const Tensor& index) {
      return out.reshape(out.broadcast(index, batch), ir::join(batch, 1));
    };
    return out.concatenate(detail::each(indices, column), batch.size());
  }

  ir::Windows windows;
  Tensors indices;
  Shape batch;
  /// The indexed axes on which a window has one element, and all windows together without those.
  Dims collapsed;
  Shape shape;
};

Tensors print_gather(const Printing& p) {
  const auto& windows = p.op.as<ir::Windows>();
  const auto& [dtype, shape] = p.results[0];
  const Layout layout(windows, shape, from(p.operands, 1));
  const std::string sizes = "slice_sizes = " + array_text(windows.window);
  if (layout.has_one_window()) {
    const Tensors operands = joined(Tensors{p.operands[0]}, layout.corner(p.out));
    return {p.out.reshape(p.out.add({"dynamic_slice", operands, sizes}, {dtype, windows.window}),
                          shape)};
  }
  const std::string attributes = fmt::format(
      "dimension_numbers = #stablehlo.gather<offset_dims = {}, collapsed_slice_dims = {}, "
      "start_index_map = {}, index_vector_dim = {}>, {}",
      list_text(layout.window_axes()), list_text(layout.collapsed), list_text(windows.axes),
      layout.batch.size(), sizes);
  const Tensors operands{p.operands[0], layout.stacked_indices(p.out)};
  return {p.out.reshape(p.out.add({"gather", operands, attributes}, {dtype, layout.shape}), shape)};
}

Tensors print_scatter(const Printing& p) {
  const auto& windows = p.op.as<ir::Windows>();
  const Tensor &array = p.operands[0], &updates = p.operands[1];
  const Layout layout(windows, updates.type.shape, from(p.operands, 2));
  if (layout.has_one_window()) {
    const Tensors operands{array, p.out.reshape(updates, windows.window)};
    return {p.out.add({"dynamic_update_slice", joined(operands, layout.corner(p.out))})};
  }
  const std::string attributes = fmt::format(
      "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {}, "
      "inserted_window_dims = {}, scatter_dims_to_operand_dims = {}, index_vector_dim = {}>",
      list_text(layout.window_axes()), list_text(layout.collapsed), list_text(windows.axes),
      layout.batch.size());
  const ir::Primitive* combiner = p.op.primitive()->combiner;
  const Region update = combiner ? combining(p.out, *combiner, array.type.dtype)
                                 : Region{Types(2, {array.type.dtype, {}}),
                                          [](const Tensors& x) { return from(x, 1); }};
  const Tensors operands{array, layout.stacked_indices(p.out),
                         p.out.reshape(updates, layout.shape)};
  return {p.out.add({"scatter", operands, attributes, {update}})};
}

// Sort.

/// NaN is greatest whatever its sign, and -0 equals 0. StableHLO's own total order has neither.
Tensor sorts_before(Writer& out, const Tensor& a, const Tensor& b) {
  const Tensor is_less = out.compare(a, "LT", b);
  if (!is_float(a.type.dtype)) return is_less;
  return out.add(
      {"or", {is_less, out.add({"and", {out.compare(a, "EQ", a), out.compare(b, "NE", b)}})}});
}

Tensors print_ordering(const Printing& p) {
  const Tensor& keys = p.operands[0];
  const ir::Selection selection = ir::selection_of(p.op, keys.type);
  const int last = keys.type.rank() - 1, first = selection.descending ? 1 : 0;
  const Tensor positions = p.out.iota({i32, keys.type.shape}, last);
  const ir::Type key{keys.type.dtype, {}}, position{i32, {}};
  const Region order{{key, key, position, position}, [&](const Tensors& x) {
                       return Tensors{sorts_before(p.out, x[first], x[1 - first])};
                     }};
  const Tensors sorted = p.out.add_all({"sort",
                                        {keys, positions},
                                        fmt::format("dimension = {} : i64, is_stable = true", last),
                                        {order}},
                                       {keys.type, positions.type});
  return {p.out.slice(sorted[1], ir::join(Dims::filled(last, 0), selection.start),
                      Dims::filled(last + 1, 1), p.results[0].shape)};
}

}  // namespace

void add_array_rules(PrintRules& rules) {
  using P = const Printing&;
  rules.add({
      {ir::kConstant, [](P p) { return Tensors{p.out.constant(p.op.as<ir::Constant>().value)}; }},
      {ir::kUnwritten, [](P p) { return Tensors{p.out.filled(p.results[0], 0)}; }},
      {ir::kArray,
       [](P p) {
         return Tensors{p.out.constant(p.results[0], p.op.as<ir::Data>().value.elements.get())};
       }},
      {ir::kIota, [](P p) { return Tensors{p.out.iota(p.results[0], p.op.as<ir::Iota>().axis)}; }},
      {ir::kReshape, [](P p) { return Tensors{p.out.reshape(p.operands[0], p.results[0].shape)}; }},
      {ir::kBroadcast,
       [](P p) { return Tensors{p.out.broadcast(p.operands[0], p.results[0].shape)}; }},
      {ir::kTranspose,
       [](P p) {
         return Tensors{p.out.transpose(p.operands[0], p.op.as<ir::Transpose>().permutation)};
       }},
      {ir::kConcatenate,
       [](P p) { return Tensors{p.out.concatenate(p.operands, p.op.as<ir::Concatenate>().axis)}; }},
      {ir::kSlice, print_slice},
      {ir::kPad, print_pad},
      {ir::kReduceSum, print_reduce},
      {ir::kReduceProd, print_reduce},
      {ir::kReduceMax, print_reduce},
      {ir::kReduceMin, print_reduce},
      {ir::kCumSum, print_cumulative},
      {ir::kCumProd, print_cumulative},
      {ir::kCumMax, print_cumulative},
      {ir::kCumMin, print_cumulative},
      {ir::kGather, print_gather},
      {ir::kScatterSet, print_scatter},
      {ir::kScatterAdd, print_scatter},
      {ir::kScatterMul, print_scatter},
      {ir::kScatterMax, print_scatter},
      {ir::kScatterMin, print_scatter},
      {ir::kArgsort, print_ordering},
      {ir::kArgselect, print_ordering},
  });
}

}  // namespace weft::lowering::stablehlo
