#include "tools/gpu_simulator/machine/contexts.h"

#include "tools/gpu_simulator/machine/refusal.h"
#include "tools/gpu_simulator/machine/settings.h"

namespace gpu_simulator {
namespace {

std::vector<Context>* contexts = nullptr;

// Not a thread_local vector, which would be destroyed before the static objects whose destructors
// still call the driver. The pointer outlives its owner, and a late call makes a new stack.
thread_local std::vector<Context*>* stack = nullptr;
struct StackOwner {
  ~StackOwner() { delete std::exchange(stack, nullptr); }
};

}  // namespace

void Context::check_fault() const {
  if (fault != CUDA_SUCCESS) answer(fault);
}

void Context::check_owns(const Context& owner, const char* kind) const {
  if (&owner == this) return;
  refuse(CUDA_ERROR_INVALID_HANDLE, "wrong-context",
         "the {} belongs to the context of GPU {}, but is used in that of GPU {}", kind,
         owner.device, device);
}

void initialise() {
  if (settings().gpus == 0) answer(CUDA_ERROR_NO_DEVICE);
  if (contexts != nullptr) return;
  contexts = new std::vector<Context>;
  for (int device = 0; device < settings().gpus; ++device) contexts->push_back({device});
}

void check_initialised() {
  if (contexts == nullptr) {
    refuse(CUDA_ERROR_NOT_INITIALIZED, "not-initialised", "cuInit must come first");
  }
}

Context& context_of_device(int device) {
  check_initialised();
  if (device < 0 || device >= settings().gpus) {
    refuse(CUDA_ERROR_INVALID_DEVICE, "no-such-device", "there is no GPU {} among {}", device,
           settings().gpus);
  }
  return (*contexts)[device];
}

Context& context_of(CUcontext handle) {
  check_initialised();
  for (Context& context : *contexts) {
    if (context.handle() == handle && context.retains > 0) return context;
  }
  refuse(CUDA_ERROR_INVALID_CONTEXT, "dead-handle", "the context was released, or never retained");
}

std::vector<Context*>& context_stack() {
  check_initialised();
  thread_local const StackOwner owner;
  if (stack == nullptr) stack = new std::vector<Context*>;
  return *stack;
}

Context& current_context() {
  if (context_stack().empty()) {
    refuse(CUDA_ERROR_INVALID_CONTEXT, "no-context", "this thread has no current context");
  }
  Context& context = context_of(context_stack().back()->handle());
  context.check_fault();
  return context;
}

}  // namespace gpu_simulator
