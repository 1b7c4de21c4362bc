// What the rules of several families share. Internal.
//
// What a rule binds is what gets compiled, so these helpers bind nothing when there is nothing to
// do.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/core/ops/internal.h"
#include "weft/transforms/rules/tables.h"

namespace weft::detail {

/// The array itself, or zeros if it is absent.
Array or_zeros(const Array& array, const ir::Type& type);
/// An array to write into, whose other elements are never used.
Array unwritten(const ir::Type& type);
/// `x` with copies of the scalar `value` before, after and between its elements along one axis.
Array pad_axis(const Array& x, const Array& value, int axis, std::int64_t low, std::int64_t high,
               std::int64_t interior = 0);

// What the user's rules give.

/// Makes what a rule gave for each of these types an array of that type. Errors call it `what`.
Arrays conformed(Arrays given, std::span<const ir::Type> types, const char* what);
/// The same for tangents and cotangents, which integers do not have.
Arrays conformed_derivatives(Arrays given, std::span<const ir::Type> types, const char* what);

// Forward mode.

Arrays primals_of(std::span<const Dual> duals);
/// The sum of two tangents or cotangents, of which either may be absent.
Array add_tangents(const Array& a, const Array& b);

/// The rule of an op that is linear in all its operands together.
std::vector<Dual> jvp_linear(const ir::Op& op, std::span<const Dual> operands);
/// The rule of an op that is linear in each of its two operands.
std::vector<Dual> jvp_bilinear(const ir::Op& op, std::span<const Dual> operands);
/// The rule of an op whose results have no derivative, or a derivative of zero.
std::vector<Dual> jvp_zero(const ir::Op& op, std::span<const Dual> operands);

// Transposition.

/// Throws the error for an op that is not linear in the operands that are being transposed.
[[noreturn]] void fail_not_linear(const ir::Op& op);
/// The value of an operand in which the op is not linear. Throws if it has none.
const Array& fixed_operand(const ir::Op& op, const LinearOperand& operand);
/// The transpose of broadcasting from `shape`.
Array unbroadcast(const Array& cotangent, const Shape& shape);

// Batching.

/// The type of one row.
ir::Type row_type(const Batched& x);
/// The value with a leading batch axis, repeated if it is not mapped.
Array with_batch_axis(const Batched& x, std::int64_t size);
/// The value in a shape that broadcasts against mapped values whose rows have this rank.
Array aligned(const Batched& x, int row_rank);
/// The results of a rule that has one, which is mapped.
std::vector<Batched> one_mapped(Array result);
/// The rule of an op of one operand that takes leading axes as they come.
std::vector<Batched> batch_unchanged(const ir::Op& op, std::span<const Batched> x,
                                     const BatchAxis& axis);

}  // namespace weft::detail
