#include "weft/runtime/cuda/module.h"

#include <array>
#include <limits>
#include <utility>

#include "weft/base/fail.h"
#include "weft/runtime/cuda/gpu.h"
#include "weft/runtime/cuda/interlock.h"
#include "weft/runtime/cuda/retired.h"

namespace weft::runtime::cuda {
namespace {

CUmodule compile(const std::string& ptx) {
  std::array<char, 4096> log = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  // The size goes in the pointer's place.
  void* values[] = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
  CUmodule module = nullptr;
  const CUresult status = driver().load_module.unchecked(&module, ptx.c_str(), 2, options, values);
  if (status != CUDA_SUCCESS && log[0] != '\0') {
    detail::fail("the driver cannot compile the kernels (CUDA error {}): {}",
                 static_cast<int>(status), static_cast<const char*>(log.data()));
  }
  check(status, "cuModuleLoadDataEx");
  return module;
}

/// The driver may put off loading a kernel until its launch, which could then wait for a
/// collective. Drivers before 12.4 lack cuFuncLoad, and load a kernel when it is looked up.
CUfunction load_kernel(CUmodule module, const std::string& name) {
  CUfunction kernel = nullptr;
  driver().find_kernel(&kernel, module, name.c_str());
  static const bool can_force = driver().library.has("cuFuncLoad");
  if (can_force) {
    static const Entry<decltype(cuFuncLoad)> force(driver().library, "cuFuncLoad");
    force(kernel);
  }
  return kernel;
}

}  // namespace

struct Module::Loaded {
  Loaded(int gpu, const std::string& ptx) : retired(Retired::on(gpu)), module(compile(ptx)) {}
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() {
    retired.add([unused = module] { driver().unload_module(unused); });
  }

  Retired& retired;
  CUmodule module;
  std::vector<CUfunction> kernels;
};

Module::Module(std::string ptx, std::vector<std::string> kernel_names)
    : ptx_(std::move(ptx)), kernel_names_(std::move(kernel_names)) {}

Module::~Module() = default;

void Module::load(int gpu) const {
  if (kernel_names_.empty() || loaded_[gpu].find() != nullptr) return;
  const BetweenCollectives interlock;
  loaded_[gpu].get([&] {
    const Gpu::Scope scope(Gpu::at(gpu));
    Retired::on(gpu).destroy_if_many();
    auto loaded = std::make_unique<Loaded>(gpu, ptx_);
    for (const std::string& name : kernel_names_) {
      loaded->kernels.push_back(load_kernel(loaded->module, name));
    }
    return loaded;
  });
}

void Module::launch(int gpu, int kernel, std::int64_t blocks, int threads, void* const* pointers,
                    int count) const {
  if (blocks == 0) return;
  detail::invariant(blocks <= std::numeric_limits<int>::max(), "a grid fits CUDA's limit");
  // The driver takes the address of each parameter, and only reads them.
  thread_local std::vector<void*> parameters;
  parameters.resize(count);
  for (int i = 0; i < count; ++i) parameters[i] = const_cast<void**>(pointers + i);
  driver().launch(loaded_[gpu].find()->kernels[kernel], static_cast<unsigned>(blocks), 1, 1,
                  threads, 1, 1, 0, Gpu::at(gpu).stream(), parameters.data(), nullptr);
}

}  // namespace weft::runtime::cuda
