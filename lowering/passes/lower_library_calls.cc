#include "weft/lowering/passes/lower_library_calls.h"

#include <algorithm>
#include <optional>
#include <span>

#include "weft/base/lists.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/ir/fourier.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/complex/expand_fourier.h"
#include "weft/lowering/passes/determinants_from_lu.h"
#include "weft/lowering/passes/expand_cholesky.h"
#include "weft/lowering/passes/expand_complex_determinant.h"
#include "weft/lowering/passes/expand_convolutions.h"
#include "weft/lowering/passes/expand_determinants.h"
#include "weft/lowering/passes/expand_eig.h"
#include "weft/lowering/passes/expand_eigh.h"
#include "weft/lowering/passes/expand_lu.h"
#include "weft/lowering/passes/expand_qr.h"
#include "weft/lowering/passes/expand_svd.h"
#include "weft/lowering/passes/expand_triangular_solve.h"
#include "weft/lowering/passes/lower_dots.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// Where an equation runs.
struct Setting {
  const Target& target;
  /// Whether the program has a loop anywhere, and whether the equation is in one.
  bool has_loop = false, is_in_loop = false;
  /// Whether the program has nothing else but views, as an eager `matmul` does.
  bool has_only_products = false;

  Setting inside(const ir::Op& op) const {
    return {target, has_loop, is_in_loop || ir::is_loop(op)};
  }
};

using Types = std::span<const ir::Type>;

// When a target that has libraries takes an expansion all the same.

bool always(const ir::Op& /*op*/, Types /*operands*/, Setting /*setting*/) { return true; }

/// Weft uses no library for a GPU's convolutions.
bool on_a_gpu(const ir::Op& /*op*/, Types /*operands*/, Setting setting) {
  return setting.target.is_gpu();
}

/// A call would keep a GPU's loop from being one kernel.
bool unless_large_matmul(const ir::Op& op, Types operands, Setting setting) {
  const ir::DotRoles dot(op.as<ir::Dot>(), operands[0].shape, operands[1].shape);
  if (!is_large_matmul(dot, operands[0].dtype)) return true;
  const auto [batch, m, n, k] = dot.sizes();
  return setting.target.is_gpu() && setting.is_in_loop &&
         batch * m * n < ir::ceil_div(kMinLibraryMatmulInLoop, k);
}

/// That spares a GPU's loop the host. The rest of its program must do the same, or else an
/// eigenvector that is computed both inside and outside might change its sign.
bool beside_a_gpus_loop(const ir::Op& /*op*/, Types operands, Setting setting) {
  const Shape& shape = operands[0].shape;
  return setting.target.is_gpu() && setting.has_loop &&
         shape[shape.size() - 2] * shape.back() <= kMaxLoopedRows * kMaxLoopedRows;
}

bool for_closed_forms(const ir::Op& op, Types operands, Setting setting) {
  return operands[0].shape.back() <= kMaxClosedFormRows || operands[0].size() == 0 ||
         beside_a_gpus_loop(op, operands, setting);
}

/// LAPACK takes longer to start than a tiny matrix takes, but it costs no time to compile. A GPU
/// must also send the matrices to the host, and wait.
bool for_small_matrices(const ir::Op& op, Types operands, Setting setting) {
  const std::int64_t rows = operands[0].shape.back();
  const ir::Type& result = operands.back();
  if (setting.target.is_gpu()) {
    return rows <= kMaxUnrolledRows || beside_a_gpus_loop(op, operands, setting) ||
           (rows <= kMaxLoopedRows && result.size() / rows >= kMinElementsPerTrip);
  }
  const std::int64_t batch = ir::product(ir::subrange(result.shape, 0, result.rank() - 2));
  return rows <= kMaxUnrolledRows && (setting.is_in_loop || batch >= kMinUnrolledBatch);
}

struct Expansion {
  const ir::Primitive* primitive;
  /// Adds the equations, or gives nothing if it has none for these sizes.
  std::optional<ir::Vars> (*expand)(ir::Rewriter&, const ir::Op&, const ir::Vars& inputs);
  bool (*is_preferred)(const ir::Op&, Types operands, Setting);
  /// Whether those equations include library calls, which must be lowered in their turn.
  bool makes_calls = false;
};

constexpr Expansion kExpansions[] = {
    {&ir::kDot, expand_dot, unless_large_matmul},
    {&ir::kConv, expand_convolution, on_a_gpu, /*makes_calls=*/true},
    {&ir::kConvInput, expand_convolution, on_a_gpu, /*makes_calls=*/true},
    {&ir::kConvKernel, expand_convolution, on_a_gpu, /*makes_calls=*/true},
    {&ir::kFft, expand_fourier, always, /*makes_calls=*/true},
    {&ir::kRfft, expand_fourier, always, /*makes_calls=*/true},
    {&ir::kIrfft, expand_fourier, always, /*makes_calls=*/true},
    {&ir::kDet, expand_any_determinant, for_closed_forms},
    {&ir::kCofactors, expand_any_determinant, for_closed_forms},
    {&ir::kSlogdet, expand_any_determinant, beside_a_gpus_loop},
    {&ir::kLu, expand_lu, beside_a_gpus_loop},
    {&ir::kLuSolve, expand_lu_solve, beside_a_gpus_loop},
    {&ir::kQr, expand_qr, beside_a_gpus_loop},
    {&ir::kEigh, expand_eigh, beside_a_gpus_loop},
    {&ir::kSvd, expand_svd, beside_a_gpus_loop},
    {&ir::kCholesky, expand_cholesky, for_small_matrices},
    {&ir::kTriangularSolve, expand_triangular_solve, for_small_matrices},
};

/// For complex operands, and for `eig`, whose results are always complex.
constexpr Expansion kComplexExpansions[] = {
    {&ir::kDet, expand_complex_determinant, beside_a_gpus_loop},
    {&ir::kSlogdet, expand_complex_determinant, beside_a_gpus_loop},
    {&ir::kQr, expand_qr, beside_a_gpus_loop},
    {&ir::kEigh, expand_eigh, beside_a_gpus_loop},
    {&ir::kSvd, expand_svd, beside_a_gpus_loop},
    {&ir::kEig, expand_eig, beside_a_gpus_loop},
};

const Expansion* row_for(const ir::Op& op, std::span<const Expansion> table) {
  const auto row = std::ranges::find(table, &op.primitive(), &Expansion::primitive);
  return row == table.end() ? nullptr : &*row;
}

/// Null if the op stays as it is. `typed` is the program or the rewriter that has the inputs.
const Expansion* chosen_expansion(const ir::Op& op, const ir::Vars& inputs, const auto& typed,
                                  Setting setting, std::span<const Expansion> table = kExpansions) {
  const Expansion* expansion = row_for(op, table);
  if (!expansion) return nullptr;
  if (!setting.target.has_libraries) return expansion;
  const auto operands = detail::each(inputs, [&](ir::Var var) { return typed.type(var); });
  return expansion->is_preferred(op, operands, setting) ? expansion : nullptr;
}

bool expands_into_calls(const ir::Program& program, Setting setting) {
  return std::ranges::any_of(program.equations(), [&](const ir::Equation& equation) {
    const Expansion* expansion = chosen_expansion(equation.op, equation.inputs, program, setting);
    if (expansion) return expansion->makes_calls;
    return std::ranges::any_of(equation.op.programs(), [&](const ir::Program& nested) {
      return expands_into_calls(nested, setting.inside(equation.op));
    });
  });
}

std::optional<ir::Vars> expand_into_calls(ir::Rewriter& rewriter, const ir::Op& op,
                                          const ir::Vars& inputs, Setting setting) {
  const Expansion* expansion = chosen_expansion(op, inputs, rewriter, setting);
  if (!expansion || !expansion->makes_calls) return std::nullopt;
  return expansion->expand(rewriter, op, inputs);
}

/// For an op that has an expansion.
bool is_complex_call(const ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
  return op.is(ir::kEig) || is_complex(rewriter.type(inputs[0]).dtype);
}

std::optional<ir::Vars> expand_if_complex(ir::Rewriter& rewriter, const ir::Op& op,
                                          const ir::Vars& inputs, Setting setting) {
  const Expansion* expansion = chosen_expansion(op, inputs, rewriter, setting, kComplexExpansions);
  if (!expansion || !is_complex_call(rewriter, op, inputs)) return std::nullopt;
  return expansion->expand(rewriter, op, inputs);
}

std::optional<ir::Vars> expand_or_fit(ir::Rewriter& rewriter, const ir::Op& op,
                                      const ir::Vars& inputs, Setting setting) {
  const Expansion* expansion = chosen_expansion(op, inputs, rewriter, setting);
  if (expansion) return expansion->expand(rewriter, op, inputs);
  if (!op.is(ir::kDot)) return std::nullopt;
  if (!setting.target.is_gpu()) {
    const Company company = setting.is_in_loop          ? Company::kLoop
                            : setting.has_only_products ? Company::kNone
                                                        : Company::kOtherWork;
    if (auto tiled = expand_dot_for_tiles(rewriter, op, inputs, company)) return tiled;
  }
  return ir::Vars{fit_dot_to_library(rewriter, op, inputs, setting.target)};
}

/// `ir::replace_equations`, for a rule that must know the setting.
ir::Program apply_rule(decltype(expand_or_fit)* rule, const ir::Program& program, Setting setting) {
  const auto apply = [&](ir::Rewriter& rewriter, const ir::Op& op,
                         const ir::Vars& inputs) -> std::optional<ir::Vars> {
    if (op.programs().empty()) return rule(rewriter, op, inputs, setting);
    const auto apply_inside = [&](const ir::Program& nested) {
      return apply_rule(rule, nested, setting.inside(op));
    };
    return rewriter.add_all(ir::map_programs(op, apply_inside), inputs);
  };
  return ir::replace_own_equations(program, apply);
}

}  // namespace

std::optional<ir::Vars> expand_library_call(ir::Rewriter& rewriter, const ir::Op& op,
                                            const ir::Vars& inputs) {
  const Expansion* expansion = row_for(op, kComplexExpansions);
  if (!expansion || !is_complex_call(rewriter, op, inputs)) expansion = row_for(op, kExpansions);
  return expansion ? expansion->expand(rewriter, op, inputs) : std::nullopt;
}

ir::Program expand_complex_factorisations(ir::Program program, const Target& target) {
  const auto has_row = [](const ir::Op& op) { return row_for(op, kComplexExpansions) != nullptr; };
  if (!ir::any_op(program, has_row)) return program;
  return apply_rule(expand_if_complex, program,
                    {.target = target, .has_loop = ir::any_op(program, ir::is_loop)});
}

ir::Program lower_library_calls(ir::Program program, const Target& target) {
  const auto is_product_or_view = [](const ir::Equation& equation) {
    return equation.op.is(ir::kDot) || equation.op.family() == ir::Family::kShape;
  };
  const Setting setting{
      .target = target,
      .has_loop = ir::any_op(program, ir::is_loop),
      .has_only_products = std::ranges::all_of(program.equations(), is_product_or_view)};
  // `simplify` lets a convolution and its gradient share their patches, and FFTs their tables.
  if (expands_into_calls(program, setting)) {
    program = ir::simplify(apply_rule(expand_into_calls, program, setting));
  }
  return apply_rule(expand_or_fit, program, setting);
}

}  // namespace weft::lowering
