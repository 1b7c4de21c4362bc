#include "weft/transforms/associative_scan.h"

#include "weft/base/lists.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

/// The elements of `even` and `odd` by turns.
Array by_turns(const Array& even, const Array& odd, int axis) {
  const std::int64_t surplus = even.shape()[axis] - odd.shape()[axis];
  const Promotion promotion = Promotion().add(even).add(odd);
  // Adding -0 changes no number, not even -0.
  const Array gap = scalar_of(-0.0, promotion.dtype());
  const Array first = pad_axis(promotion.convert(even), gap, axis, 0, 1 - surplus, 1);
  const Array second = pad_axis(promotion.convert(odd), gap, axis, 1, surplus, 1);
  return promotion.mark(bind_one(promotion.dtype() == bool_ ? ir::kOr : ir::kAdd, {first, second}));
}

/// The totals at odd positions are the running totals of pairs, and each of the others is one step
/// further.
Arrays totals_by_pairs(const FlatFunction& combine, const Arrays& leaves, int axis) {
  const std::int64_t extent = leaves[0].shape()[axis];
  if (extent < 2) return leaves;
  const auto parts = [axis](const Arrays& arrays, std::int64_t start, std::int64_t count,
                            std::int64_t step) {
    return each(arrays, [&](const Array& x) {
      return weak_like(strict::slice_axis(x, axis, start, count, step), x);
    });
  };
  const std::int64_t odd_count = extent / 2, later_even_count = (extent - 1) / 2;
  const Arrays pairs =
      combine(joined(parts(leaves, 0, odd_count, 2), parts(leaves, 1, odd_count, 2)));
  const Arrays odd = totals_by_pairs(combine, pairs, axis);
  Arrays totals = parts(leaves, 0, 1, 1);
  if (later_even_count > 0) {
    const Arrays later =
        combine(joined(parts(odd, 0, later_even_count, 1), parts(leaves, 2, later_even_count, 2)));
    for (std::size_t i = 0; i < totals.size(); ++i) {
      totals[i] = concatenate({totals[i], later[i]}, {.axis = axis});
    }
  }
  for (std::size_t i = 0; i < totals.size(); ++i) totals[i] = by_turns(totals[i], odd[i], axis);
  return totals;
}

int common_axis(const Arrays& leaves, const Axis& option) {
  const ir::Type& first = leaves[0].type(current_site().location);
  const int axis = normalize_axis(option, first);
  for (const Array& leaf : leaves) {
    const ir::Type& type = leaf.type(current_site().location);
    if (type.rank() <= axis || type.shape[axis] != first.shape[axis]) {
      fail("{} and {} differ along axis {}", first, type, axis);
    }
  }
  return axis;
}

}  // namespace

Arrays associative_scan_flat(const FlatFunction& combine, const Arrays& leaves,
                             const AssociativeScanOptions& options) {
  if (leaves.empty()) return {};
  const int axis = common_axis(leaves, options.axis);
  const auto checked = [&](std::span<const Array> both) {
    Arrays totals = combine(both);
    for (std::size_t i = 0; i < totals.size(); ++i) {
      if (totals[i].shape(current_site().location) == both[i].shape()) continue;
      fail("the function combines two {} into {}, but must keep their shape", both[i].type(),
           totals[i].type());
    }
    return totals;
  };
  const auto in_order = [&](const Array& x) {
    return weak_like(strict::reverse(x, options.reverse ? Dims{axis} : Dims()), x);
  };
  return each(totals_by_pairs(checked, each(leaves, in_order), axis), in_order);
}

}  // namespace weft::detail
