// The simulated GPUs. Each has its primary context and no other.
#pragma once

#include <vector>

#include <cuda.h>

namespace gpu_simulator {

struct Context {
  int device;
  int retains = 0;
  /// The sticky error of work that failed. Every later call in the context returns it.
  CUresult fault = CUDA_SUCCESS;

  CUcontext handle() { return reinterpret_cast<CUcontext>(this); }
  void check_fault() const;
  /// Refuses an object of another context.
  void check_owns(const Context& owner, const char* kind) const;
};

void initialise();
/// Refuses before `initialise`, as does all that follows.
void check_initialised();

Context& context_of_device(int device);
/// Refuses a context that is not retained.
Context& context_of(CUcontext handle);

/// This thread's stack of contexts. The last is current.
std::vector<Context*>& context_stack();
/// Refuses if there is none, and answers with its fault if it has one.
Context& current_context();

}  // namespace gpu_simulator
