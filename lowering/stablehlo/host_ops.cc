#include "weft/lowering/stablehlo/host_ops.h"

#include <optional>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/factorisations.h"
#include "weft/ir/fourier.h"
#include "weft/ir/wrappers.h"
#include "weft/lowering/passes/float_formulas.h"
#include "weft/lowering/passes/lower_library_calls.h"
#include "weft/lowering/passes/matrix_formulas.h"
#include "weft/lowering/passes/self_contained.h"
#include "weft/lowering/passes/store_together.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering::stablehlo {
namespace {

using detail::fail;

void expect_exportable(const ir::Op& op) {
  if (op.is(ir::kCallback)) {
    fail("StableHLO cannot call back into C++: remove the print or the callback to export this");
  }
  if (op.is(ir::kPmap) || op.family() == ir::Family::kCollective) {
    fail("StableHLO is written for one device: use vmap with an axis_name, or shard it in JAX");
  }
  if (op.is(ir::kCaptured)) {
    fail("StableHLO cannot hold an array that is being traced: make that an argument");
  }
  if (op.has_user_ops() && op.programs().empty()) {
    fail("StableHLO cannot call the .host rule of this primitive: give it .expand");
  }
}

Symbol all(Symbol flags) {
  return flags.apply(ir::kReduceMin({Dims::range(0, flags.type().rank())}));
}

/// StableHLO does not say what comes of a matrix that is singular, indefinite or not finite. So its
/// own result counts only if `is_sound` holds everywhere, and otherwise the expansion runs.
Symbol sound_or_expanded(Symbol result, Symbol is_sound, const ir::Op& op, const ir::Vars& inputs) {
  ir::Rewriter& rewriter = *result.rewriter;
  const ir::Vars operands = detail::joined(inputs, ir::Vars{result.var});
  const auto types = detail::each(operands, [&](ir::Var var) { return rewriter.type(var); });
  const ir::Program expanded = program_of(types, [&](const Symbols& x) {
    const ir::Vars given = detail::before(vars_of(x), std::ssize(inputs));
    return symbols_of(x[0].rewriter, expand_library_call(*x[0].rewriter, op, given).value());
  });
  const ir::Program kept = program_of(types, [](const Symbols& x) { return Symbols{x.back()}; });
  return {&rewriter,
          rewriter.add(ir::Op(ir::kCond).with_programs({expanded, kept}),
                       detail::joined(ir::Vars{all(is_sound).astype(i32).var}, operands))};
}

/// StableHLO reads one triangle, and leaves anything in the other.
Symbol own_cholesky(const ir::Op& op, Symbol a) {
  const Symbol i = row_numbers(a), j = column_numbers(a);
  const Symbol l = number_if(i < j, 0, mean_of(a, transposed(a)).apply(op));
  return sound_or_expanded(l, is_finite(l) & ((l > 0) | (!i.equals(j))), op, {a.var});
}

Symbol own_triangular_solve(const ir::Op& op, Symbol a, Symbol b) {
  const Symbol x = a.apply(op, b);
  return sound_or_expanded(x, is_finite(x), op, {a.var, b.var});
}

std::optional<ir::Vars> replace_op(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs,
                                   const Target& target) {
  expect_exportable(op);
  const Symbols x = symbols_of(&rewriter, inputs);
  if (op.is(ir::kReshard)) return inputs;
  if (op.is(ir::kCustomLinear)) return zeros_for_zeros(rewriter, op, inputs);
  // XLA would multiply each group by zeros for the others, and so spread a NaN over all of them.
  if (op.is(ir::kConvKernel) && op.as<ir::Conv>().groups > 1) {
    return expand_library_call(rewriter, op, inputs);
  }
  // XLA puts zeros between and around the elements, and would multiply them by a NaN of the kernel.
  if (op.is(ir::kConvInput)) {
    return ir::Vars{sound_or_expanded(x[0].apply(op, x[1]), is_finite(x[1]), op, inputs).var};
  }
  if (op.family() == ir::Family::kDot || op.family() == ir::Family::kWindow) return std::nullopt;
  if (target.has_libraries) {
    if (op.is(ir::kFft) || op.is(ir::kRfft) || op.is(ir::kIrfft)) return std::nullopt;
    const auto is_large = [&] { return count_lines(x[0], Along::kRows) > kMaxUnrolledRows; };
    if (op.is(ir::kCholesky) && is_large()) return ir::Vars{own_cholesky(op, x[0]).var};
    if (op.is(ir::kTriangularSolve) && is_large()) {
      return ir::Vars{own_triangular_solve(op, x[0], x[1]).var};
    }
  }
  return expand_library_call(rewriter, op, inputs);
}

}  // namespace

ir::Program replace_host_ops(const ir::Program& program, const Target& target) {
  const auto replace = [&](ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
    return replace_op(rewriter, op, inputs, target);
  };
  return without_stores_together(ir::replace_equations(program, replace));
}

}  // namespace weft::lowering::stablehlo
