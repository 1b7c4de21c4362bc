// Tensor cores multiply halves and add in f32, and can leave the sums in f32 too. A program says
// that by converting both factors first, which changes no product:
//
//   dot(convert[f32](a), convert[f32](b))    becomes    wide_dot(a, b)
#pragma once

#include <optional>

#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::lowering {

/// A `dot` of f16 or bf16 that gives f32. Only the compiler makes it, as a call on cuBLAS.
extern const ir::PrimitiveWith<ir::Dot> kWideDot;

inline bool is_half(DType dtype) { return dtype == f16 || dtype == bf16; }

/// Whether an equation of this program or rewriter converts an f16 or a bf16 to f32.
bool widens_half(const auto& typed, const ir::Equation& equation) {
  return equation.op.is(ir::kConvert) && typed.type(equation.outputs[0]).dtype == f32 &&
         is_half(typed.type(equation.inputs[0]).dtype);
}

/// The halves that two factors are converted from, if both are, and from one dtype.
std::optional<ir::Vars> halves_behind(const ir::Rewriter& rewriter, const ir::Vars& factors);

/// Adds the op, with those of its operands that are halves converted to f32.
ir::Var add_widened(ir::Rewriter& rewriter, const ir::Op& op, ir::Vars operands);

/// Writes each `wide_dot` with conversions again, so that the program can be read and evaluated.
ir::Program without_wide_dots(const ir::Program& program);

}  // namespace weft::lowering
