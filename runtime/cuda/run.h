// One run of one program on one GPU, and the steps of it that are no kernels. Internal.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "weft/ir/shape.h"
#include "weft/runtime/context.h"
#include "weft/runtime/cuda/module.h"
#include "weft/runtime/cuda/rehearsal.h"

namespace weft::runtime::cuda {

/// What must be ready before a program queues its first step.
struct Needs {
  std::int64_t arena_bytes = 0;
  bool uses_blas = false;
  /// The ways in which its collectives group the ranks. An empty one stands for all ranks together.
  std::vector<std::vector<Dims>> partitions;
  std::vector<Rehearsal> rehearsals;
};

/// Gets everything ready, and calls `queue_steps` with the GPU's context current, the arena, and
/// NCCL as the communicator. It does not wait for the GPU, unless other processes depend on it.
void run(const Context& context, const Module& module, const Needs& needs,
         const std::function<void(Context& context, char* arena)>& queue_steps);

// The rest is for `queue_steps`.

/// Copies between buffers that are either disjoint or the same.
void queue_copy(const Context& context, void* target, const void* source, std::int64_t bytes);
void queue_store(const Context& context, void* target, std::int32_t value);
void wait_for_steps(const Context& context);
/// Waits for the GPU, and copies from it.
void read_back(const Context& context, void* target, const void* source, std::int64_t bytes);

/// Calls a function of host memory with copies of its operands, and copies its results back.
HostFunction through_host(HostFunction function, std::vector<std::int64_t> operand_bytes,
                          std::vector<std::int64_t> result_bytes);

}  // namespace weft::runtime::cuda
