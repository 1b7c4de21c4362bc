// The driver's entry points for loading and launching kernels.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "tools/gpu_simulator/cuda/driver.h"
#include "tools/gpu_simulator/machine/tally.h"
#include "tools/gpu_simulator/ptx/execute.h"

namespace gpu_simulator {
namespace {

/// A missing NUL shows only if what follows the text is unmapped or is no text.
std::string text_at(const void* image) {
  const char* const begin = &out(static_cast<const char*>(image));
  for (const char* at = begin;; ++at) {
    const bool is_readable = address_of(at) % 4096 != 0 || is_mapped(at, 1);
    if (is_readable && *at == '\0') return {begin, at};
    if (!is_readable || *at < '\t' || (*at > '\r' && *at < ' ') || *at > '~') {
      refuse(CUDA_ERROR_INVALID_PTX, "missing-nul", "the text ends after {} bytes with no NUL",
             at - begin);
    }
  }
}

/// PTX 7.x came with CUDA 11.x, and so on, except that CUDA 12.6 brought no new version.
int first_driver_for(int ptx_version) {
  const int skipped = ptx_version > 85 && ptx_version < 90 ? 1 : 0;
  return (ptx_version / 10 + 4) * 1000 + (ptx_version % 10 + skipped) * 10;
}

CUmodule load(Context& context, const void* image) {
  check_may_stall(Exchange::Stall::kLoading, context.device);
  const std::shared_ptr<ptx::Module> code = ptx::load_module(text_at(image), context.device);
  if (first_driver_for(code->version) > settings().driver_version) {
    refuse(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "ptx-too-new",
           "PTX {}.{} is too new for driver version {}", code->version / 10, code->version % 10,
           settings().driver_version);
  }
  if (code->target > settings().chip) {
    refuse(CUDA_ERROR_INVALID_PTX, "ptx-too-new", "code for sm_{} does not run on sm_{}",
           code->target, settings().chip);
  }
  check_with_ptxas(code->text);
  ++tally().totals.module_loads;
  return objects().modules.add(std::make_shared<LoadedModule>(LoadedModule{context, code}));
}

/// The error log among the options of a load.
struct ErrorLog {
  ErrorLog(unsigned count, const CUjit_option* options, void** values) {
    for (unsigned i = 0; i < count; ++i) {
      if ((&out(options))[i] == CU_JIT_ERROR_LOG_BUFFER)
        buffer = static_cast<char*>((&out(values))[i]);
      if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) size = &out(values) + i;
    }
    if (size != nullptr && address_of(*size) > UINT32_MAX) {
      refuse(CUDA_ERROR_INVALID_VALUE, "bad-argument",
             "the log's size goes in the slot itself, not behind a pointer");
    }
  }

  void write(const std::string& text) const {
    if (buffer == nullptr || size == nullptr || *size == nullptr) return;
    std::snprintf(buffer, address_of(*size), "%s", text.c_str());
    *size = reinterpret_cast<void*>(std::strlen(buffer));
  }

  char* buffer = nullptr;
  void** size = nullptr;
};

void check_extent(const char* what, const ptx::Extent& extent, const ptx::Extent& limits) {
  for (int axis = 0; axis < 3; ++axis) {
    if (extent[axis] == 0)
      refuse(CUDA_ERROR_INVALID_VALUE, "empty-launch", "the {}'s {} is 0", what, "xyz"[axis]);
    if (extent[axis] > limits[axis]) {
      refuse(CUDA_ERROR_INVALID_VALUE, "launch-limit", "the {}'s {} is {}, over {}", what,
             "xyz"[axis], extent[axis], limits[axis]);
    }
  }
}

void check_limits(const Function& function, const ptx::Launch& launch) {
  const ptx::Kernel& kernel = function.kernel;
  check_extent("grid", launch.grid, {INT32_MAX, 65535, 65535});
  check_extent("block", launch.block, {1024, 1024, 64});
  const std::uint64_t limit =
      std::min<std::uint64_t>(kernel.max_threads == 0 ? 1024 : kernel.max_threads, 1024);
  if (ptx::volume(launch.block) > limit) {
    refuse(CUDA_ERROR_INVALID_VALUE, "launch-limit", "a block of {} has {} threads, over {}",
           kernel.name, ptx::volume(launch.block), limit);
  }
  if (kernel.required_block[0] != 0 && kernel.required_block != launch.block) {
    refuse(CUDA_ERROR_INVALID_VALUE, "launch-limit", "the block is not the .reqntid of {}",
           kernel.name);
  }
  if (launch.dynamic_shared_bytes > function.max_dynamic_shared_bytes) {
    refuse(CUDA_ERROR_INVALID_VALUE, "shared-limit",
           "{} bytes of dynamic shared memory are over the {} that {} may have",
           launch.dynamic_shared_bytes, function.max_dynamic_shared_bytes, kernel.name);
  }
}

std::vector<std::byte> copy_parameters(const ptx::Kernel& kernel, void** values) {
  std::vector<std::byte> bytes(kernel.parameter_bytes);
  for (const auto& [offset, size] : kernel.parameters) {
    const void* value = &out(static_cast<const std::byte*>(out(values++)));
    if (is_device_address(address_of(value))) {
      refuse(CUDA_ERROR_INVALID_VALUE, "host-access",
             "a parameter is a device pointer, and should point to one");
    }
    std::memcpy(&bytes[offset], value, size);
  }
  return bytes;
}

}  // namespace
}  // namespace gpu_simulator

using namespace gpu_simulator;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return context_call(__func__, [&](Context& context) { out(module) = load(context, image); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count,
                            CUjit_option* options, void** values) {
  return context_call(__func__, [&](Context& context) {
    const ErrorLog log(count, options, values);
    try {
      out(module) = load(context, image);
    } catch (const Refusal& refusal) {
      log.write(refusal.message);
      throw;
    }
    log.write("");
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return context_call(__func__, [&](Context& context) {
    const auto loaded = own(objects().modules, module, context);
    check_may_stall(Exchange::Stall::kLoading, context.device);
    for (const auto& [name, function] : loaded->functions) objects().functions.remove(function);
    objects().modules.remove(module);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return context_call(__func__, [&](Context& context) {
    const auto loaded = own(objects().modules, module, context);
    const auto kernel = loaded->code->kernels.find(&out(name));
    if (kernel == loaded->code->kernels.end())
      refuse(CUDA_ERROR_NOT_FOUND, "unknown-kernel", "the module has no {}", name);
    if (!loaded->functions.contains(name)) {
      check_may_stall(Exchange::Stall::kLoading, context.device);
      loaded->functions[name] = objects().functions.add(std::make_shared<Function>(Function{
          context, loaded->code, kernel->second, (48 << 10) - kernel->second.static_shared_bytes}));
    }
    out(function) = loaded->functions[name];
  });
}

CUresult cuFuncLoad(CUfunction function) {
  return context_call(__func__, [&](Context& context) {
    own(objects().functions, function, context);
    check_may_stall(Exchange::Stall::kLoading, context.device);
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return context_call(__func__, [&](Context& context) {
    const auto function = own(objects().functions, handle, context);
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      refuse(CUDA_ERROR_INVALID_VALUE, "not-simulated", "the simulator has no attribute {}",
             static_cast<int>(attribute));
    }
    if (value < 0 ||
        value > max_shared_bytes() - static_cast<int>(function->kernel.static_shared_bytes)) {
      refuse(CUDA_ERROR_INVALID_VALUE, "shared-limit",
             "a block on sm_{} has at most {} bytes of shared memory", settings().chip,
             max_shared_bytes());
    }
    function->max_dynamic_shared_bytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return context_call(__func__, [&](Context& context) {
    const auto function = own(objects().functions, handle, context);
    if (extra != nullptr)
      refuse(CUDA_ERROR_INVALID_VALUE, "not-simulated", "pass the parameters one by one");
    ptx::Launch launch{context.device,
                       {grid_x, grid_y, grid_z},
                       {block_x, block_y, block_z},
                       shared_bytes,
                       copy_parameters(function->kernel, parameters)};
    check_limits(*function, launch);
    auto run = [function, launch = std::move(launch)] {
      tally().add({function->kernel.name.c_str(), launch.device, ptx::volume(launch.grid),
                   ptx::volume(launch.block),
                   ptx::execute(*function->code, function->kernel, launch)});
    };
    own_stream(stream, context)
        .enqueue(
            {.name = "kernel " + function->kernel.name, .run = std::move(run), .kernel = handle});
  });
}
