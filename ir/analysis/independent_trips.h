// Proves that the trips of a counted loop can run at the same time.
#pragma once

#include <cstdint>
#include <optional>

#include "weft/ir/program.h"

namespace weft::ir {

struct IndependentTrips {
  std::int64_t stride;
  /// Whether the stride leaves some rows over, so that the last block moves back.
  bool last_overlaps;
};

/// Describes a scan whose last carry is a counter, if it has this form:
///
///   for (i64 row = 0; row < rows; row += stride) each other carry[row : row + stride] = ...
///
/// Nothing may read those carries. A nested scan may do the writing, bit by bit. The counter's
/// first value is an operand, so the caller must see that it is 0. Checks may fail in any order.
std::optional<IndependentTrips> find_independent_trips(const Op& op);

}  // namespace weft::ir
