// The driver's entry points for start-up, errors, devices and contexts.
#include <algorithm>
#include <cstdio>

#include "tools/gpu_simulator/cuda/driver.h"

namespace gpu_simulator {
namespace {

struct ErrorText {
  CUresult error;
  const char *name, *description;
};

#define ERROR_TEXT(error, description) {error, #error, description}
constexpr ErrorText kErrors[] = {
    ERROR_TEXT(CUDA_SUCCESS, "no error"),
    ERROR_TEXT(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    ERROR_TEXT(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR_TEXT(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialised"),
    ERROR_TEXT(CUDA_ERROR_DEINITIALIZED, "the driver is shutting down"),
    ERROR_TEXT(CUDA_ERROR_STUB_LIBRARY, "the driver is a stub"),
    ERROR_TEXT(CUDA_ERROR_NO_DEVICE, "there is no GPU"),
    ERROR_TEXT(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    ERROR_TEXT(CUDA_ERROR_INVALID_CONTEXT, "invalid context"),
    ERROR_TEXT(CUDA_ERROR_INVALID_PTX, "the PTX does not compile"),
    ERROR_TEXT(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver"),
    ERROR_TEXT(CUDA_ERROR_INVALID_HANDLE, "invalid handle"),
    ERROR_TEXT(CUDA_ERROR_NOT_FOUND, "no such symbol"),
    ERROR_TEXT(CUDA_ERROR_NOT_READY, "not ready"),
    ERROR_TEXT(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal memory access"),
    ERROR_TEXT(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "the launch needs too many resources"),
    ERROR_TEXT(CUDA_ERROR_LAUNCH_TIMEOUT, "the work timed out"),
    ERROR_TEXT(CUDA_ERROR_ASSERT, "an assertion failed on the GPU"),
    ERROR_TEXT(CUDA_ERROR_ILLEGAL_INSTRUCTION, "illegal instruction"),
    ERROR_TEXT(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    ERROR_TEXT(CUDA_ERROR_INVALID_PC, "invalid program counter"),
    ERROR_TEXT(CUDA_ERROR_LAUNCH_FAILED, "the work failed"),
    ERROR_TEXT(CUDA_ERROR_NOT_PERMITTED, "not permitted"),
    ERROR_TEXT(CUDA_ERROR_NOT_SUPPORTED, "not supported"),
    ERROR_TEXT(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "the driver does not match the kernel's"),
    ERROR_TEXT(CUDA_ERROR_UNKNOWN, "unknown error"),
};

/// This works even if the settings are malformed, so that the caller can report that.
CUresult describe(CUresult error, const char** text, const char* ErrorText::* field) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const auto* found = std::ranges::find(kErrors, error, &ErrorText::error);
  *text = found == std::end(kErrors) ? nullptr : found->*field;
  return *text == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

int attribute_value(CUdevice_attribute attribute, int device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return settings().chip / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return settings().chip % 10;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
      return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return 48 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return max_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return 32;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return 108;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return 2048;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return device;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
      return 1;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
      return 0;
    default:
      refuse(CUDA_ERROR_INVALID_VALUE, "not-simulated", "the simulator has no attribute {}",
             static_cast<int>(attribute));
  }
}

void destroy_all_in(const Context& context) {
  const auto is_inside = [&](const auto& object) { return &object.context == &context; };
  stream_handles().remove_if(is_inside);
  objects().events.remove_if(is_inside);
  objects().modules.remove_if(is_inside);
  objects().functions.remove_if(is_inside);
  std::erase_if(objects().allocations,
                [&](const auto& entry) { return entry.second->device == context.device; });
}

}  // namespace

DriverObjects& objects() {
  static auto& instance = *new DriverObjects;
  return instance;
}

int max_shared_bytes() {
  const int chip = settings().chip;
  if (chip < 80) return 64 << 10;
  if (chip == 80 || chip == 87) return 163 << 10;
  return (chip >= 90 && chip < 120 ? 227 : 99) << 10;
}

}  // namespace gpu_simulator

using namespace gpu_simulator;

CUresult cuGetErrorName(CUresult error, const char** name) {
  return describe(error, name, &ErrorText::name);
}

CUresult cuGetErrorString(CUresult error, const char** description) {
  return describe(error, description, &ErrorText::description);
}

CUresult cuInit(unsigned flags) {
  return driver_call(__func__, [&] {
    if (flags != 0) refuse(CUDA_ERROR_INVALID_VALUE, "bad-argument", "the flags must be 0");
    initialise();
    static bool is_first = true;
    if (!std::exchange(is_first, false)) return;
    explain_host_access();
    schedule_report();
  });
}

CUresult cuDriverGetVersion(int* version) {
  return driver_call(__func__, [&] { out(version) = settings().driver_version; });
}

CUresult cuDeviceGetCount(int* count) {
  return driver_call(__func__, [&] {
    check_initialised();
    out(count) = settings().gpus;
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return driver_call(__func__, [&] { out(device) = context_of_device(ordinal).device; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return driver_call(__func__, [&] {
    context_of_device(device);
    std::snprintf(&out(name), std::max(length, 0), "simulated sm_%d GPU", settings().chip);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return driver_call(
      __func__, [&] { out(value) = attribute_value(attribute, context_of_device(device).device); });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return driver_call(__func__, [&] {
    context_of_device(device);
    out(bytes) = settings().capacity;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return driver_call(__func__, [&] {
    Context& context = context_of_device(device);
    out(handle) = context.handle();
    ++context.retains;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return driver_call(__func__, [&] {
    Context& context = context_of(context_of_device(device).handle());
    if (--context.retains == 0) destroy_all_in(context);
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return driver_call(__func__, [&] { context_stack().push_back(&context_of(handle)); });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return driver_call(__func__, [&] {
    if (context_stack().empty())
      refuse(CUDA_ERROR_INVALID_CONTEXT, "no-context", "there is none to pop");
    if (handle != nullptr) *handle = context_stack().back()->handle();
    context_stack().pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return driver_call(__func__, [&] {
    Context* const context = handle == nullptr ? nullptr : &context_of(handle);
    if (!context_stack().empty()) context_stack().pop_back();
    if (context != nullptr) context_stack().push_back(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return driver_call(__func__, [&] {
    out(handle) = context_stack().empty() ? nullptr : context_stack().back()->handle();
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return context_call(__func__, [&](Context& context) { out(device) = context.device; });
}

CUresult cuCtxSynchronize() {
  return context_call(__func__, [](Context& context) { synchronise(context); });
}
