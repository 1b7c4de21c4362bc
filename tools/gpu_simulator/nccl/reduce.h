// NCCL's element types and reductions.
#pragma once

#include <cstddef>
#include <vector>

#include <nccl.h>

namespace gpu_simulator::nccl {

/// Refuses a type that the simulator does not have.
std::size_t size_of(ncclDataType_t type);

/// Reduces `count` elements of each input, in the order of the inputs.
void reduce(ncclDataType_t type, ncclRedOp_t op, const std::vector<const void*>& inputs,
            void* result, std::size_t count);

}  // namespace gpu_simulator::nccl
