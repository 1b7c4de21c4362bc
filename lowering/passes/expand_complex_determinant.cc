#include "weft/lowering/passes/expand_complex_determinant.h"

#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/lowering/passes/matrix_formulas.h"

namespace weft::lowering {
namespace {

using enum Along;

/// The carries are the matrix, the sign and the logarithm in f64.
Symbols eliminate_column(const Symbols& /*constants*/, const Symbols& carries, Symbol k) {
  const Symbol a = carries[0], i = row_numbers(a), column = magnitude(line_of(a, kColumns, k));
  const Symbol sizes = choice(i < k, column.constant(-1), column);
  const Symbol size = fold_lines(ir::kReduceMax, sizes, kRows), is_singular = size.equals(0);
  const Symbol chosen = fold_lines(ir::kReduceMax, choice(sizes.equals(size), i, k), kRows);
  const Symbol pivot_row = flagged_line(a, kRows, i.equals(chosen));
  const Symbol pivot = line_of(pivot_row, kColumns, k);

  const Symbol swapped = choice(i.equals(chosen), line_of(a, kRows, k), a);
  const Symbol multiples =
      line_of(swapped, kColumns, k) / choice(is_singular, a.constant(1), pivot);
  const Symbol phase = choice(is_singular, a.constant(0), over(pivot, size));
  return {choice(k < i, swapped - multiples * pivot_row, swapped),
          carries[1] * choice(chosen.equals(k), phase, phase.apply(ir::kNeg)),
          carries[2] + size.astype(f64).apply(ir::kLog)};
}

}  // namespace

std::optional<ir::Vars> expand_complex_determinant(ir::Rewriter& rewriter, const ir::Op& op,
                                                   const ir::Vars& inputs) {
  const Symbol a{&rewriter, inputs[0]};
  const ir::Type type = a.type();
  const Shape batch = ir::subrange(type.shape, 0, type.rank() - 2);
  Symbol sign = filled_matrices(a, type.dtype, 1, 1, 1), log = filled_matrices(a, f64, 1, 1, 0);
  if (type.size() > 0) {
    const Normalised scaled = Normalised::of(a);
    const Symbols last = counted_loop(count_lines(a, kRows), {}, {a, sign, log}, eliminate_column);
    sign = scaled.or_nan(last[1]);
    log = scaled.or_nan(last[2]);
  }
  const auto result = [&](Symbol x) { return x.reshape(batch).var; };
  const DType part = real_dtype(type.dtype);
  if (op.is(ir::kDet)) return ir::Vars{result(times(sign, log.apply(ir::kExp).astype(part)))};
  return ir::Vars{result(sign), result(log.astype(part))};
}

}  // namespace weft::lowering
