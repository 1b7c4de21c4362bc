#include "weft/lowering/passes/prepare_sorts.h"

#include "weft/ir/passes/rewriter.h"
#include "weft/ir/selection.h"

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

std::optional<ir::Vars> prepare_sort(ir::Rewriter& rewriter, const ir::Op& op,
                                     const ir::Vars& inputs) {
  if (!ir::is_ordering(op)) return std::nullopt;
  const ir::Type type = rewriter.type(inputs[0]), result = op.result_types({&type, 1}).front();
  if (result.size() == 0 || type.shape.back() == 1) return ir::Vars{rewriter.filled(result, {})};
  const auto [descending, start, count] = ir::selection_of(op, type);
  ir::Var keys = ascending_keys(rewriter, inputs[0]);
  if (descending) keys = rewriter.add(ir::kNot, {keys});
  const ir::Var order = rewriter.add(ir::kArgsort({}), {keys});
  return ir::Vars{rewriter.slice_axis(order, type.rank() - 1, start, count)};
}

}  // namespace

ir::Program prepare_sorts(const ir::Program& program) {
  return ir::replace_equations(program, prepare_sort);
}

}  // namespace weft::lowering
