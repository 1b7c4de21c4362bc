// What type rules have in common. Each check throws `Error` with the real types. Internal.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "weft/base/fail.h"
#include "weft/ir/op.h"

namespace weft::ir {

using Types = std::span<const Type>;
using Views = std::span<const View>;

/// A set of dtypes that a primitive takes.
struct Domain {
  bool floats, integers, bools, complexes;
  const char* description;

  constexpr bool has(DType dtype) const {
    if (is_float(dtype)) return floats;
    if (is_complex(dtype)) return complexes;
    return is_integer(dtype) ? integers : bools;
  }
};

inline constexpr Domain kFloats{true, false, false, false, "floats"};
inline constexpr Domain kComplexes{false, false, false, true, "complex numbers"};
inline constexpr Domain kInexact{true, false, false, true, "floats or complex numbers"};
inline constexpr Domain kIntegers{false, true, false, false, "integers"};
inline constexpr Domain kBools{false, false, true, false, "bools"};
inline constexpr Domain kRealNumbers{true, true, false, false, "floats or integers"};
inline constexpr Domain kNumbers{true, true, false, true, "floats or integers"};
inline constexpr Domain kBits{false, true, true, false, "integers or bools"};
inline constexpr Domain kOrdered{true, true, true, false, "real numbers"};
inline constexpr Domain kAnyDType{true, true, true, true, "any dtype"};

/// The dtypes that a reduction, a scan or a scatter with this combiner takes.
const Domain& domain_of_combiner(const Primitive& combiner);

void expect_operand_count(const Op& op, Types operands, std::int64_t count);
void expect_at_least(const Op& op, Types operands, std::int64_t count);
void expect_program_count(const Op& op, std::int64_t count);
void expect_in(const Domain& domain, const Op& op, const Type& operand);
void expect_one_dtype(const Op& op, Types operands);
/// `what` names the actual types in the message, as a plural.
void expect_same_types(std::string_view what, Types actual, Types expected);

void expect_axis(std::int64_t axis, const Type& operand);
void expect_distinct_axes(const Dims& axes, const Type& operand);
/// `name` is the parameter that `list` holds.
void expect_one_per_axis(std::string_view name, const Dims& list, const Type& operand);
/// The rank is within its limit, no extent is negative, and offsets in bytes cannot overflow.
void expect_valid_shape(const Shape& shape);
/// The same, with room for an axis over the two parts of a complex number.
void expect_valid_type(const Type& type);

/// Whether the bits are those of an element of the dtype.
bool is_well_formed(const Scalar& scalar);

/// The shape that all operands broadcast to.
Shape common_shape(Types operands);

/// `a * b + c`, for an extent that is being computed. Throws if it overflows.
std::int64_t checked_extent(std::int64_t a, std::int64_t b, std::int64_t c);

}  // namespace weft::ir
