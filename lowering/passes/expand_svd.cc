#include "weft/lowering/passes/expand_svd.h"

#include <cmath>

#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/lowering/passes/expand_qr.h"
#include "weft/lowering/passes/jacobi.h"
#include "weft/lowering/passes/matrix_formulas.h"

namespace weft::lowering {
namespace {

using enum Along;

Symbol inner_products(Symbol rows, Symbol others) {
  return sum_of_lines(rows * conjugate(others), kColumns);
}

/// The carries are b^H, v^H, and which rows have been found askew in this sweep.
Symbols rotate_pairs(const Symbols& /*constants*/, const Symbols& carries, Symbol round) {
  const Symbol rows = carries[0];
  const double epsilon = epsilon_of(rows);
  const Pairing pairs = Pairing::of(rows, round);
  const Symbol squares = real_part(inner_products(rows, rows));
  const Symbol couplings = pairs.agreed(inner_products(rows, pairs.of_partners(rows)));
  const Symbol own = squares.apply(ir::kSqrt), other = pairs.of_partners(own);
  // What is left of a dependent row would shrink with each sweep, and never come to a right angle.
  const Symbol least = own.constant(epsilon * epsilon);
  const Symbol matters = pairs.is_paired & (least < own) & (least < other);
  const auto has_cosine_above = [&](double bound) {
    return matters & (own * other * bound < magnitude(couplings));
  };
  const auto rotations = Rotations::zeroing(pairs, squares, couplings, has_cosine_above(epsilon));
  const double noise = 2 * epsilon * std::sqrt(static_cast<double>(count_lines(rows, kColumns)));
  return {rotations.of_rows(rows), rotations.of_rows(carries[1]),
          carries[2] | has_cosine_above(noise)};
}

/// The carries are those of `rotate_pairs`, and the number of sweeps.
Symbols needs_sweep(const Symbols& /*constants*/, const Symbols& carries) {
  const Symbol is_askew = carries[2];
  return {is_askew.apply(ir::kReduceMax({Dims::range(0, is_askew.type().rank())})) &
          (carries[3] < kMaxJacobiSweeps)};
}

Symbols sweep(const Symbols& /*constants*/, const Symbols& carries) {
  Symbols next = counted_loop(count_lines(carries[0], kRows), {},
                              {carries[0], carries[1], carries[2].filled_with(0)}, rotate_pairs);
  next.push_back(carries[3] + 1);
  return next;
}

/// Orthonormal columns that point along those of `b`, which are at right angles and get shorter.
Symbol directions_of(Symbol b, bool complete) {
  const auto [q, r] = qr_of(b, complete);
  const Symbol reals = real_part(r), is_diagonal = row_numbers(r).equals(column_numbers(r));
  const Symbol diagonal = sum_of_lines(choice(is_diagonal, reals, reals.constant(0)), kColumns);
  return choice(transposed(diagonal) < 0, q.apply(ir::kNeg), q);
}

/// The values are a row.
struct Factors {
  Symbol values, u, v;
};

Factors factors_of_tall(Symbol tall, const ir::Svd& params) {
  const Normalised a = Normalised::of(tall);
  const Symbol rows = adjoint(a.matrices);
  const std::int64_t count = count_lines(rows, kRows);
  const Symbol no_sweeps{tall.rewriter, tall.rewriter->constant({i32, 0})};
  const Symbols last = repeat_while(
      needs_sweep, {},
      {rows, identity_for(rows, count), filled_matrices(rows, bool_, count, 1, 1), no_sweeps},
      sweep);

  const Symbol lengths = transposed(lengths_of(transposed(last[0])));
  const Symbol ranks = ranks_of(lengths.apply(ir::kNeg));
  const auto sorted = [&](Symbol lines) { return as_sorted_columns(conjugate(lines), ranks); };
  const Symbol values = a.or_nan(sorted(lengths) * a.scale);
  if (!params.vectors) return {values, values, values};
  return {values, a.or_nan(directions_of(sorted(last[0]), params.complete)),
          a.or_nan(sorted(last[1]))};
}

}  // namespace

std::optional<ir::Vars> expand_svd(ir::Rewriter& rewriter, const ir::Op& op,
                                   const ir::Vars& inputs) {
  const Symbol a{&rewriter, inputs[0]};
  const ir::Type type = a.type();
  const std::vector<ir::Type> types = op.result_types({&type, 1});
  const auto& params = op.as<ir::Svd>();
  if (type.size() == 0) {
    ir::Vars results{rewriter.filled(types[0], {})};
    for (std::size_t i = 1; i < types.size(); ++i) {
      const Symbol like{&rewriter, rewriter.filled(types[i], ir::Scalar::of(0.0))};
      results.push_back(identity_for(like, types[i].shape.back()).var);
    }
    return results;
  }
  const bool is_wide = count_lines(a, kRows) < count_lines(a, kColumns);
  const auto [values, u, v] = factors_of_tall(is_wide ? adjoint(a) : a, params);
  const ir::Var s = values.reshape(types[0].shape).var;
  if (!params.vectors) return ir::Vars{s};
  return ir::Vars{s, (is_wide ? v : u).var, adjoint(is_wide ? u : v).var};
}

}  // namespace weft::lowering
