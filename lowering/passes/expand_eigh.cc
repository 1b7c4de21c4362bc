#include "weft/lowering/passes/expand_eigh.h"

#include "weft/ir/dims.h"
#include "weft/lowering/passes/jacobi.h"
#include "weft/lowering/passes/matrix_formulas.h"

namespace weft::lowering {
namespace {

using enum Along;

/// Of a matrix whose largest element is about 1.
Symbol is_significant(Symbol elements) {
  const Symbol sizes = magnitude(elements);
  return sizes.constant(sizes.type().dtype == f32 ? 0x1p-30 : 0x1p-60) < sizes;
}

/// The carries are the matrix, and the adjoint of the eigenvectors so far.
Symbols rotate_pairs(const Symbols& /*constants*/, const Symbols& carries, Symbol round) {
  const Symbol a = carries[0], i = row_numbers(a), j = column_numbers(a);
  const Pairing pairs = Pairing::of(a, round);
  const Symbol is_between = j.equals(pairs.partner);
  const Symbol couplings = pairs.agreed(flagged_line(a, kColumns, is_between));
  const Symbol rotates = pairs.is_paired & is_significant(couplings);
  const auto rotations = Rotations::zeroing(pairs, diagonal_of(real_part(a)), couplings, rotates);

  const Symbol rotated = rotations.of_rows(adjoint(rotations.of_rows(a)));
  const Symbol beside = choice(rotates & is_between, a.constant(0), rotated);
  return {choice(i.equals(j), rotations.diagonal.astype(a.type().dtype), beside),
          rotations.of_rows(carries[1])};
}

/// The carries are those of `rotate_pairs`, and the number of sweeps.
Symbols needs_sweep(const Symbols& /*constants*/, const Symbols& carries) {
  const Symbol a = carries[0];
  const Symbol is_left = (row_numbers(a) < column_numbers(a)) & is_significant(a);
  return {is_left.apply(ir::kReduceMax({Dims::range(0, a.type().rank())})) &
          (carries[2] < kMaxJacobiSweeps)};
}

Symbols sweep(const Symbols& /*constants*/, const Symbols& carries) {
  Symbols next =
      counted_loop(count_lines(carries[0], kRows), {}, {carries[0], carries[1]}, rotate_pairs);
  next.push_back(carries[2] + 1);
  return next;
}

}  // namespace

std::optional<ir::Vars> expand_eigh(ir::Rewriter& rewriter, const ir::Op& op,
                                    const ir::Vars& inputs) {
  const Symbol given{&rewriter, inputs[0]};
  const ir::Type type = given.type(), values_type = op.result_types({&type, 1})[0];
  if (type.size() == 0) return ir::Vars{rewriter.filled(values_type, {}), given.var};
  const Normalised a = Normalised::of(mean_of(given, adjoint(given)));
  const Symbol identity = identity_for(given, count_lines(given, kColumns));
  const Symbol no_sweeps{&rewriter, rewriter.constant({i32, 0})};
  const Symbols last = repeat_while(needs_sweep, {}, {a.matrices, identity, no_sweeps}, sweep);

  const Symbol diagonal = diagonal_of(real_part(last[0])), ranks = ranks_of(diagonal);
  const Symbol values = a.or_nan(as_sorted_columns(diagonal, ranks) * a.scale);
  return ir::Vars{values.reshape(values_type.shape).var,
                  a.or_nan(as_sorted_columns(conjugate(last[1]), ranks)).var};
}

}  // namespace weft::lowering
