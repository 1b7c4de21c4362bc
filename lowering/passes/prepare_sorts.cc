#include "weft/lowering/passes/prepare_sorts.h"

#include <bit>

#include "weft/ir/analysis/kinds.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/selection.h"
#include "weft/lowering/passes/formulas.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

ir::Var ascending_keys(ir::Rewriter& rewriter, ir::Var elements) {
  const DType dtype = rewriter.type(elements).dtype;
  const bool is_wide = itemsize(dtype) == 8;
  const DType key = is_wide ? u64 : u32;
  if (!is_float(dtype) && !is_signed_integer(dtype)) return rewriter.convert(elements, key);

  const DType widened = is_wide ? dtype : is_float(dtype) ? f32 : i32;
  const ir::Var x = rewriter.convert(elements, widened);
  const ir::Var bits = rewriter.add(ir::kBitcast({key}), {x});
  const ir::Var top_bit = rewriter.constant({key, std::uint64_t{1} << (is_wide ? 63 : 31)});
  if (!is_float(dtype)) return rewriter.add(ir::kXor, {bits, top_bit});

  // -0 is not less than 0, so it gets the same key. Every NaN gets the greatest.
  const ir::Var is_negative = rewriter.add(ir::kLess, {x, rewriter.constant({widened, 0})});
  const ir::Var ordered = rewriter.add(ir::kSelect, {is_negative, rewriter.add(ir::kNot, {bits}),
                                                     rewriter.add(ir::kOr, {bits, top_bit})});
  return rewriter.add(ir::kSelect, {rewriter.add(ir::kEqual, {x, x}), ordered,
                                    rewriter.constant(ir::identity_of(ir::kMin, key))});
}

/// One stage of a bitonic network. The carries are the keys, their first positions, the length of
/// the runs that are being made, and the distance between the elements that are compared.
Symbols compare_and_exchange(const Symbols& /*constants*/, const Symbols& carries,
                             Symbol /*trip*/) {
  const Symbol keys = carries[0], order = carries[1], run = carries[2], distance = carries[3];
  const Symbol i = column_numbers(keys), partner = i.apply(ir::kXor, distance);
  const Symbol other_keys = lines_at(keys, Along::kColumns, partner);
  const Symbol other_order = lines_at(order, Along::kColumns, partner);
  const Symbol other_is_less =
      (other_keys < keys) | (other_keys.equals(keys) & (other_order < order));
  const Symbol wants_less = (i & run).equals(0).equals(i < partner);
  const Symbol swaps = other_is_less.equals(wants_less), ends_run = distance.equals(1);
  return {choice(swaps, other_keys, keys), choice(swaps, other_order, order),
          choice(ends_run, run * 2, run), choice(ends_run, run, distance / 2)};
}

/// `argsort` as a loop of ordinary kernels. The rows are padded to a power of two.
ir::Var order_by_network(Symbol keys) {
  ir::Rewriter& rewriter = *keys.rewriter;
  const ir::Type type = keys.type();
  const std::int64_t length = type.shape.back(), rows = type.size() / length;
  const std::int64_t levels = std::bit_width(static_cast<std::uint64_t>(length - 1));
  const Symbol greatest{&rewriter, rewriter.constant(ir::identity_of(ir::kMin, type.dtype))};
  const Symbol padded =
      keys.reshape({rows, length})
          .apply(ir::kPad({{0, 0}, {0, (std::int64_t{1} << levels) - length}, {0, 0}}), greatest);
  const Symbol positions{&rewriter, rewriter.add(ir::kIota({i32, padded.type().shape, 1}), {})};
  const Symbol one{&rewriter, rewriter.constant({i64, 1})};
  const Symbol order =
      counted_loop(levels * (levels + 1) / 2, {}, {padded, positions, one.constant(2), one},
                   compare_and_exchange)[1];
  return rewriter.reshape(rewriter.slice_axis(order.var, 1, 0, length), type.shape);
}

ir::Vars prepare_sort(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs,
                      bool prefers_network) {
  const ir::Type type = rewriter.type(inputs[0]), result = op.result_types({&type, 1}).front();
  if (result.size() == 0 || type.shape.back() == 1) return ir::Vars{rewriter.filled(result, {})};
  const auto [descending, start, count] = ir::selection_of(op, type);
  ir::Var keys = ascending_keys(rewriter, inputs[0]);
  if (descending) keys = rewriter.add(ir::kNot, {keys});
  const ir::Var order = prefers_network && type.size() <= kMaxSortInLoop
                            ? order_by_network({&rewriter, keys})
                            : rewriter.add(ir::kArgsort({}), {keys});
  return ir::Vars{rewriter.slice_axis(order, type.rank() - 1, start, count)};
}

ir::Program prepare_sorts_in(const ir::Program& program, const Target& target, bool is_in_loop) {
  const auto prepare = [&](ir::Rewriter& rewriter, const ir::Op& op,
                           const ir::Vars& inputs) -> std::optional<ir::Vars> {
    if (ir::is_ordering(op))
      return prepare_sort(rewriter, op, inputs, is_in_loop && target.has_teams());
    if (op.programs().empty()) return std::nullopt;
    const auto prepare_inside = [&](const ir::Program& nested) {
      return prepare_sorts_in(nested, target, is_in_loop || ir::is_loop(op));
    };
    return rewriter.add_all(ir::map_programs(op, prepare_inside), inputs);
  };
  return ir::replace_own_equations(program, prepare);
}

}  // namespace

ir::Program prepare_sorts(const ir::Program& program, const Target& target) {
  return prepare_sorts_in(program, target, /*is_in_loop=*/false);
}

}  // namespace weft::lowering
