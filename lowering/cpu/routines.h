// The runtime's work that an exported function does itself. A module gets each routine once, when
// it first needs it.
#pragma once

#include <cstdint>
#include <span>

#include "weft/lowering/mlir/builder.h"

namespace weft::lowering {

/// Copies between buffers that are either disjoint or the same.
void emit_copy(Builder& builder, Pointer target, Pointer source, std::int64_t bytes);

/// A stable merge sort along the rows of u32 or u64 keys. The buffers are the keys, the order that
/// it finds, and those of `sort_scratch`.
void emit_sort(Builder& builder, const ir::Type& keys, std::span<const Pointer> buffers);

}  // namespace weft::lowering
