// Rules for gather and the scatters. Each rule keeps the op's way with windows that stick out, so
// forward and reverse mode agree on them.

#include <algorithm>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/ir/passes/in_place.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

/// The windows that an op reads or writes.
struct Places {
  ir::Windows windows;
  Arrays indices;

  Array read(const Array& x) const { return strict::gather(x, indices, windows); }
  Array update(const ir::PrimitiveWith<ir::Windows>& how, const Array& x,
               const Array& values) const {
    return strict::scatter(how, x, values, indices, windows);
  }

  /// What each window would read after `starts` were set and `terms` added, in an array of `shape`.
  Array totals(const Shape& shape, const Array& starts, const Array& terms) const {
    const Array started = update(ir::kScatterSet, unwritten({starts.dtype(), shape}), starts);
    return read(update(ir::kScatterAdd, started, terms));
  }

  /// The shape that the indices broadcast to, which has an element for each window.
  Shape grid() const {
    Shape shape;
    for (const Array& index : indices) shape = broadcast_shape({i32, shape}, index.type());
    return shape;
  }
  bool may_overlap() const { return ir::product(grid()) > 1; }
};

/// The indices are an op's last operands.
template <class Value, class GetIndex>
Places places_of(const ir::Op& op, std::span<const Value> operands, GetIndex get_index) {
  Places places{op.as<ir::Windows>(), {}};
  for (const Value& x : operands.last(places.windows.axes.size())) {
    places.indices.push_back(get_index(x));
  }
  return places;
}

Places places_of(const ir::Op& op, std::span<const Dual> operands) {
  return places_of(op, operands, [](const Dual& index) { return index.primal; });
}

Places places_of(const ir::Op& op, std::span<const LinearOperand> operands) {
  return places_of(op, operands, [&](const LinearOperand& x) { return fixed_operand(op, x); });
}

/// Where each window is the last to write. It broadcasts against the windows.
Array writes_last(Places places, Shape shape) {
  // Windows are whole along the axes that are not indexed, so one element stands for the rest.
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!ir::contains(places.windows.axes, axis)) shape[axis] = places.windows.window[axis] = 1;
  }
  const Shape grid = places.grid();
  const std::int64_t count = ir::product(grid);
  const DType dtype = index_dtype(count);
  const Array numbers = strict::reshape(strict::iota(dtype, {count}, 0),
                                        ir::join(grid, Dims::filled(shape.size(), 1)));
  const Array writer = strict::broadcast(numbers, ir::join(grid, places.windows.window));
  return places.read(places.update(ir::kScatterSet, unwritten({dtype, shape}), writer)) == writer;
}

// Forward mode.

std::vector<Dual> jvp_gather(const ir::Op& op, std::span<const Dual> operands) {
  const Places places = places_of(op, operands);
  return {{places.read(operands[0].primal), places.read(operands[0].tangent)}};
}

std::vector<Dual> jvp_scatter_set(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [x, dx] = operands[0];
  const auto& [values, dvalues] = operands[1];
  return {{bind_one(op, primals_of(operands)),
           places_of(op, operands)
               .update(ir::kScatterSet, or_zeros(dx, x.type()), or_zeros(dvalues, values.type()))}};
}

/// Adds the tangents of the windows to that of the array. Either may be absent.
Array add_into(const Places& places, const ir::Type& type, const Array& dx, const Array& dvalues) {
  return is_absent(dvalues) ? dx : places.update(ir::kScatterAdd, or_zeros(dx, type), dvalues);
}

std::vector<Dual> jvp_scatter_add(const ir::Op& op, std::span<const Dual> operands) {
  const Array y = bind_one(op, primals_of(operands));
  return {
      {y, add_into(places_of(op, operands), y.type(), operands[0].tangent, operands[1].tangent)}};
}

void check_no_overlap(const Places& places, const Shape& shape, const Shape& windows_shape) {
  if (!places.may_overlap()) return;
  const Array writes =
      places.totals(shape, zeros_of({i32, windows_shape}), ones_of({i32, windows_shape}));
  bind_all(ir::kCheck({"at(...).multiply(values) has a derivative in the values only for unique "
                       "indices: multiply the values that share an index first"}),
           Arrays{writes <= 1});
}

std::vector<Dual> jvp_scatter_multiply(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [x, dx] = operands[0];
  const auto& [values, dvalues] = operands[1];
  const Places places = places_of(op, operands);
  const Array y = bind_one(op, primals_of(operands));
  const Array through_x = is_absent(dx) ? dx : places.update(ir::kScatterMul, dx, values);
  if (is_absent(dvalues)) return {{y, through_x}};
  check_no_overlap(places, x.shape(), values.shape());
  return {{y, add_into(places, y.type(), through_x, dvalues * places.read(x))}};
}

/// 1 where a candidate is the extreme, in a dtype that can count them.
Array wins(const Array& candidate, const Array& winner) {
  return strict::convert((candidate == winner) | isnan(candidate),
                         accumulator_dtype(winner.dtype()));
}

Array weighted(const Array& tangent, const Array& weight) {
  return is_absent(tangent) ? tangent : strict::convert(tangent, weight.dtype()) * weight;
}

Array tangent_of_extremes(const Places& places, const Dual& x, const Dual& values, const Array& y) {
  const Array x_wins = wins(x.primal, y), value_wins = wins(values.primal, places.read(y));
  const Array total = add_into(places, x_wins.type(), weighted(x.tangent, x_wins),
                               weighted(values.tangent, value_wins));
  return strict::convert(total / places.update(ir::kScatterAdd, x_wins, value_wins), y.dtype());
}

/// The same, touching nothing but the windows, so that a loop of such updates stays in place.
Array tangent_of_few_extremes(const Places& places, const Dual& x, const Dual& values,
                              const Array& y) {
  const Array winners = places.read(y);
  const Array x_wins = wins(places.read(x.primal), winners),
              value_wins = wins(values.primal, winners);
  const Array ties =
      places.may_overlap() ? places.totals(y.shape(), x_wins, value_wins) : x_wins + value_wins;
  const auto share = [&](const Array& tangent, const Array& has_won) {
    // A window that is dropped has no winner.
    return strict::convert(weighted(tangent, has_won / maximum(ties, 1)), y.dtype());
  };
  const Array kept = is_absent(x.tangent) ? x.tangent
                                          : places.update(ir::kScatterSet, x.tangent,
                                                          share(places.read(x.tangent), x_wins));
  return add_into(places, y.type(), kept,
                  is_absent(values.tangent) ? Array() : share(values.tangent, value_wins));
}

/// The elements that tie for the extreme share its derivative evenly.
std::vector<Dual> jvp_scatter_extreme(const ir::Op& op, std::span<const Dual> operands) {
  const Array y = bind_one(op, primals_of(operands));
  const bool are_few = ir::is_small_part(operands[1].primal.type(), y.type());
  const auto tangent = are_few ? tangent_of_few_extremes : tangent_of_extremes;
  return {{y, tangent(places_of(op, operands), operands[0], operands[1], y)}};
}

// Transposition. The indices get no cotangents.

using Cotangents = std::span<const Array>;
using Operands = std::span<const LinearOperand>;

Arrays transpose_gather(const ir::Op& op, Cotangents cotangents, Operands operands) {
  Arrays results(operands.size());
  results[0] =
      places_of(op, operands).update(ir::kScatterAdd, zeros_of(operands[0].type), cotangents[0]);
  return results;
}

Arrays transpose_scatter_add(const ir::Op& op, Cotangents cotangents, Operands operands) {
  const Places places = places_of(op, operands);
  Arrays results(operands.size());
  results[0] = cotangents[0];
  if (operands[1].is_linear()) results[1] = places.read(cotangents[0]);
  return results;
}

Arrays transpose_scatter_set(const ir::Op& op, Cotangents cotangents, Operands operands) {
  const Places places = places_of(op, operands);
  const Array& cotangent = cotangents[0];
  Arrays results(operands.size());
  // The read comes first, so that the write can be in place.
  if (operands[1].is_linear() && operands[1].type.size() != 0) {
    results[1] = places.read(cotangent);
    if (places.may_overlap()) {
      results[1] = strict::select(writes_last(places, cotangent.shape()), results[1],
                                  scalar_of(0, cotangent.dtype()));
    }
  }
  if (operands[0].is_linear()) {
    results[0] = places.update(ir::kScatterSet, cotangent, zeros_of(operands[1].type));
  }
  return results;
}

Arrays transpose_scatter_multiply(const ir::Op& op, Cotangents cotangents, Operands operands) {
  Arrays results(operands.size());
  results[0] = places_of(op, operands)
                   .update(ir::kScatterMul, cotangents[0], fixed_operand(op, operands[1]));
  return results;
}

// Batching.

struct BatchedPlaces {
  Places places;
  /// The rank of one row's grid.
  int grid_rank = 0;
  bool indices_are_mapped = false;
};

/// The places of all rows, in an array that they share.
BatchedPlaces places_in_shared_array(const ir::Op& op, std::span<const Batched> operands) {
  BatchedPlaces result;
  for (const Batched& index : operands.last(op.as<ir::Windows>().axes.size())) {
    result.grid_rank = std::max(result.grid_rank, row_type(index).rank());
    result.indices_are_mapped |= index.mapped;
  }
  result.places =
      places_of(op, operands, [&](const Batched& x) { return aligned(x, result.grid_rank); });
  return result;
}

/// The places of all rows, each in its own row of an array. If the indices are mapped, the row's
/// number becomes one more index. If not, each window takes in the whole batch.
BatchedPlaces places_in_mapped_array(const ir::Op& op, std::span<const Batched> operands,
                                     std::int64_t size) {
  BatchedPlaces result = places_in_shared_array(op, operands);
  auto& [windows, indices] = result.places;
  windows.axes = ir::behind_new_axis(windows.axes);
  windows.window = ir::inserted(windows.window, 0, result.indices_are_mapped ? 1 : size);
  if (result.indices_are_mapped) {
    windows.axes = ir::inserted(windows.axes, 0, 0);
    indices.insert(indices.begin(),
                   positions_along(0, result.grid_rank + 1, size, index_dtype(size)));
  }
  return result;
}

std::vector<Batched> batch_gather(const ir::Op& op, std::span<const Batched> operands,
                                  const BatchAxis& axis) {
  const Batched& x = operands[0];
  if (!x.mapped) return one_mapped(places_in_shared_array(op, operands).places.read(x.value));
  const auto [places, grid_rank, indices_are_mapped] =
      places_in_mapped_array(op, operands, axis.size);
  const Array windows = places.read(x.value);
  return one_mapped(indices_are_mapped
                        ? strict::reshape(windows, ir::drop(windows.shape(), {grid_rank + 1}))
                        : strict::move_axis(windows, grid_rank, 0));
}

std::vector<Batched> batch_scatter(const ir::Op& op, std::span<const Batched> operands,
                                   const BatchAxis& axis) {
  const auto [places, grid_rank, indices_are_mapped] =
      places_in_mapped_array(op, operands, axis.size);
  const Array values = with_batch_axis(operands[1], axis.size);
  Arrays arrays = {with_batch_axis(operands[0], axis.size),
                   indices_are_mapped
                       ? strict::reshape(values, ir::inserted(values.shape(), grid_rank + 1, 1))
                       : strict::move_axis(values, 0, grid_rank)};
  arrays.insert(arrays.end(), places.indices.begin(), places.indices.end());
  return one_mapped(bind_one(op.with(places.windows), arrays));
}

}  // namespace

void add_index_rules(Rules& rules) {
  rules.jvp.add({
      {ir::kGather, jvp_gather},
      {ir::kScatterSet, jvp_scatter_set},
      {ir::kScatterAdd, jvp_scatter_add},
      {ir::kScatterMul, jvp_scatter_multiply},
      {ir::kScatterMax, jvp_scatter_extreme},
      {ir::kScatterMin, jvp_scatter_extreme},
  });
  rules.transpose.add({
      {ir::kGather, transpose_gather},
      {ir::kScatterSet, transpose_scatter_set},
      {ir::kScatterAdd, transpose_scatter_add},
      {ir::kScatterMul, transpose_scatter_multiply},
  });
  rules.batch.add(ir::kGather, batch_gather);
  for (const auto* scatter :
       {&ir::kScatterSet, &ir::kScatterAdd, &ir::kScatterMul, &ir::kScatterMax, &ir::kScatterMin}) {
    rules.batch.add(*scatter, batch_scatter);
  }
}

}  // namespace weft::detail
