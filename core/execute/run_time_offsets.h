// Slices and pads that are compiled once for all offsets, for a GPU's eager loop over the columns
// or windows of an array. Internal.
#pragma once

#include <span>

#include "weft/core/bind.h"

namespace weft::detail {

/// Whether the elements of a slice or a pad do not begin at 0 on every axis.
bool has_offsets(const ir::Op& op);

/// Computes such an op, of arrays that are not empty, as a gather or a scatter of one window.
Array with_run_time_offsets(const ir::Op& op, std::span<const Array> operands);

}  // namespace weft::detail
