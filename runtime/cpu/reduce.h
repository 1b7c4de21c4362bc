// The arithmetic of collectives. Internal.
#pragma once

#include <cstdint>
#include <span>

#include "weft/ir/dtype.h"
#include "weft/runtime/communicator.h"

namespace weft::runtime {

/// Combines the bytes from `begin` up to `end` of all sources, in their order, and writes the
/// result at the same place in every target. A target may be one of the sources. f16 and bf16
/// accumulate in f32.
void reduce_buffers(Reduction reduction, DType dtype, std::span<const char* const> sources,
                    std::span<char* const> targets, std::int64_t begin, std::int64_t end);

}  // namespace weft::runtime
