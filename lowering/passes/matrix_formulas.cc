#include "weft/lowering/passes/matrix_formulas.h"

#include <cmath>

namespace weft::lowering {
namespace {

using enum Along;

bool has_parts(Symbol z) { return is_complex(z.type().dtype); }

Symbol on_each_part(Symbol z, const ir::Op& op, Symbol real) {
  if (!has_parts(z)) return z.apply(op, real);
  const Symbol re = z.apply(ir::kReal).apply(op, real);
  return re.apply(ir::kToComplex, z.apply(ir::kImag).apply(op, real));
}

}  // namespace

Symbol real_part(Symbol z) { return has_parts(z) ? z.apply(ir::kReal) : z; }

Symbol conjugate(Symbol z) {
  if (!has_parts(z)) return z;
  return real_part(z).apply(ir::kToComplex, z.apply(ir::kImag).apply(ir::kNeg));
}

Symbol magnitude(Symbol z) {
  return has_parts(z) ? real_part(z).apply(ir::kHypot, z.apply(ir::kImag)) : z.apply(ir::kAbs);
}

Symbol times(Symbol z, Symbol real) { return on_each_part(z, ir::kMul, real); }
Symbol over(Symbol z, Symbol real) { return on_each_part(z, ir::kDiv, real); }

double epsilon_of(Symbol z) { return detail::is_single(z.type().dtype) ? 0x1p-23 : 0x1p-52; }

Symbol diagonal_of(Symbol matrices) {
  return flagged_line(matrices, kColumns, row_numbers(matrices).equals(column_numbers(matrices)));
}

Symbol identity_for(Symbol matrices, std::int64_t columns) {
  const Symbol zeros =
      filled_matrices(matrices, matrices.type().dtype, count_lines(matrices, kRows), columns, 0);
  return choice(row_numbers(zeros).equals(column_numbers(zeros)), zeros.constant(1), zeros);
}

Symbol lengths_of(Symbol columns) {
  const Symbol sizes = magnitude(columns), largest = fold_lines(ir::kReduceMax, sizes, kRows);
  const Symbol is_usable = (largest.constant(0) < largest) & (largest < INFINITY);
  const Symbol scale = choice(is_usable, largest, largest.constant(1)), scaled = sizes / scale;
  return sum_of_lines(scaled * scaled, kRows).apply(ir::kSqrt) * scale;
}

Normalised Normalised::of(Symbol given) {
  const Symbol largest =
      fold_lines(ir::kReduceMax, fold_lines(ir::kReduceMax, magnitude(given), kColumns), kRows);
  const Symbol zero = largest.constant(0), is_finite = largest < INFINITY;
  const DType dtype = largest.type().dtype;
  const Symbol power = largest.apply(ir::kBitcast({dtype == f32 ? i32 : i64}))
                           .apply(ir::kAnd, dtype == f32 ? -0x1p23 : -0x1p52)
                           .apply(ir::kBitcast({dtype}));
  const Symbol scale =
      choice(zero < power, power, choice(zero < largest, largest, largest.constant(1)));
  return {choice(is_finite, over(given, scale), given.constant(0)), scale, is_finite};
}

Symbol nan_unless(Symbol condition, Symbol result) {
  const Symbol nan = real_part(result).constant(NAN);
  return choice(condition, result, has_parts(result) ? nan.apply(ir::kToComplex, nan) : nan);
}

}  // namespace weft::lowering
