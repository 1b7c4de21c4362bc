#include "weft/lowering/passes/row_order.h"

namespace weft::lowering {
namespace {

Symbol element(Symbol list, Symbol index) {
  return {list.rewriter, list.rewriter->read_row(list.var, index.var)};
}

/// It changes nothing if the index is negative.
Symbol with_element(Symbol list, Symbol index, Symbol value) {
  return list.apply(ir::kScatterSet({.axes = {0}, .window = {1}, .clamp = false}),
                    value.reshape({1}), index);
}

}  // namespace

// One pass that counts is many times quicker than a sort.
RowOrder order_by_rows(Symbol places, std::int64_t rows, std::int64_t layers, std::int64_t length) {
  ir::Rewriter& rewriter = *places.rewriter;
  const auto filled = [&](const Shape& shape, std::int64_t value) {
    return Symbol{&rewriter, rewriter.filled({i32, shape}, ir::Scalar::of(value))};
  };
  const auto place_one = [&](const Symbols& constants, const Symbols& carries, Symbol update) {
    const Symbol updates = carries[0], counts = carries[1], end = carries[2];
    const Symbol row = element(constants[0], update) - 1, layer = element(counts, row);
    const Symbol is_dropped = row.apply(ir::kLess, 0), fits = layer.apply(ir::kLess, layers);
    const Symbol slot = choice(is_dropped, row, choice(fits, layer * rows + row, end));
    return Symbols{with_element(updates, slot, update.apply(ir::kConvert({i32}))),
                   with_element(counts, row, layer + 1),
                   choice(is_dropped.apply(ir::kOr, fits), end, end + 1)};
  };
  const std::int64_t count = places.type().size();
  const Symbols last = counted_loop(
      count, {places}, {filled({length}, count), filled({rows}, 0), filled({}, layers * rows)},
      place_one);
  return {last[0], last[2]};
}

}  // namespace weft::lowering
