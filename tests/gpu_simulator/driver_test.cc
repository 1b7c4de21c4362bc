// The stand-in for the driver: start-up, handles, modules, launches and memory.
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>
#include <tuple>

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/gpu_simulator/simulator.h"

namespace simulator_test {
namespace {

using testing::HasSubstr;

CUresult load(const std::string& text) {
  CUmodule module = nullptr;
  return cuModuleLoadData(&module, text.c_str());
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(Libraries, ExportOnlyTheCurrentSymbols) {
  const auto has = [](const char* library, const char* symbol) {
    void* const handle = dlopen(library, RTLD_NOW);
    EXPECT_NE(handle, nullptr) << library;
    return dlsym(handle, symbol) != nullptr;
  };
  for (const std::string name :
       {"cuMemAlloc", "cuMemFree", "cuMemGetInfo", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync",
        "cuMemcpyDtoDAsync", "cuDeviceTotalMem", "cuCtxPushCurrent", "cuCtxPopCurrent",
        "cuStreamDestroy", "cuEventDestroy", "cuDevicePrimaryCtxRelease"}) {
    EXPECT_FALSE(has("libcuda.so.1", name.c_str())) << name;
    EXPECT_TRUE(has("libcuda.so.1", (name + "_v2").c_str())) << name;
  }
  EXPECT_FALSE(has("libcublas.so.13", "cublasCreate"));
  EXPECT_TRUE(has("libcublas.so.13", "cublasCreate_v2"));
  EXPECT_TRUE(has("libnccl.so.2", "ncclAllReduce"));
}

SIMULATOR_TEST(Driver, DescribesItsDevices) {
  configure({{"GPUS", "3"}, {"CHIP", "sm_86"}, {"DRIVER", "12040"}});
  int count = 0, minor = 0, version = 0;
  char name[64];
  EXPECT_OK(cuInit(0));
  EXPECT_OK(cuDeviceGetCount(&count));
  EXPECT_OK(cuDeviceGetName(name, sizeof(name), 2));
  EXPECT_OK(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 2));
  EXPECT_OK(cuDriverGetVersion(&version));
  EXPECT_EQ(std::tuple(count, minor, version), std::tuple(3, 6, 12040));
  EXPECT_THAT(name, HasSubstr("simulated"));
  EXPECT_REFUSED(cuDeviceGetName(name, sizeof(name), 3), CUDA_ERROR_INVALID_DEVICE,
                 "no-such-device");
}

SIMULATOR_TEST(Driver, MayHaveNoDevice) {
  configure({{"GPUS", "0"}});
  EXPECT_EQ(cuInit(0), CUDA_ERROR_NO_DEVICE);
}

SIMULATOR_TEST(Driver, RunsOutOfMemoryAndGoesOn) {
  configure({{"MEMORY_MB", "1"}});
  const Gpu gpu;
  CUdeviceptr most = gpu.allocate((1 << 20) - 5), more = 0;
  std::size_t free = 0, total = 0;
  EXPECT_OK(cuMemGetInfo(&free, &total));
  EXPECT_EQ(std::pair(free, total), std::pair(5UL, 1UL << 20));
  EXPECT_EQ(cuMemAlloc(&more, 6), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(cuMemFree(most));
  EXPECT_OK(cuMemAlloc(&more, 6));
}

SIMULATOR_TEST(Driver, FailsWhereItIsToldTo) {
  configure({{"FAIL", "cuMemAlloc_v2:2=2,cuCtxSynchronize"}});
  const Gpu gpu;
  CUdeviceptr address = gpu.allocate(4);
  EXPECT_REFUSED(cuMemAlloc(&address, 4), CUDA_ERROR_OUT_OF_MEMORY, "injected-failure");
  EXPECT_OK(cuMemAlloc(&address, 4));
  EXPECT_REFUSED(cuCtxSynchronize(), CUDA_ERROR_UNKNOWN, "injected-failure");
  EXPECT_TRUE(weft_sim_inject_failures("cuMemFree:1"));
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_REFUSED(cuMemFree(address), CUDA_ERROR_UNKNOWN, "injected-failure");
  EXPECT_REFUSED(weft_sim_inject_failures("cuMemFree:x"), false, "bad-setting");
}

SIMULATOR_TEST(Driver, ReportsCountersAndLeaksAtExit) {
  const std::string path = testing::TempDir() + "report" + std::to_string(getpid());
  configure({{"REPORT", path}});
  expect_success(start_process([] {
    const Gpu gpu;
    EXPECT_OK(cuMemFree(gpu.allocate(5)));
    EXPECT_OK(gpu.run("", 1, {gpu.allocate(100)}));
  }));
  std::ostringstream report;
  report << std::ifstream(path).rdbuf();
  std::filesystem::remove(path);
  EXPECT_THAT(report.str(), testing::ContainsRegex(" 1 +7 +7 +7 +0  k\n"));
  EXPECT_THAT(report.str(), HasSubstr("not freed on GPU 0: 100 bytes in 1 allocations\nnot "
                                      "destroyed: 1 streams, 0 events, 1 modules"));
}

SIMULATOR_TEST(DriverRefuses, AMalformedSetting) {
  configure({{"GPUS", "many"}});
  EXPECT_REFUSED(cuInit(0), CUDA_ERROR_INVALID_VALUE, "bad-setting");
}

SIMULATOR_TEST(DriverRefuses, ArgumentsThatItCannotUse) {
  const Gpu gpu;
  int value = 0;
  EXPECT_REFUSED(cuInit(1), CUDA_ERROR_INVALID_VALUE, "bad-argument");
  EXPECT_REFUSED(cuDeviceGetCount(nullptr), CUDA_ERROR_INVALID_VALUE, "null-argument");
  EXPECT_REFUSED(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 0),
                 CUDA_ERROR_INVALID_VALUE, "not-simulated");
}

SIMULATOR_TEST(DriverRefuses, CallsWithNoInitOrNoContext) {
  CUdeviceptr address = 0;
  CUcontext context = nullptr;
  EXPECT_REFUSED(cuDevicePrimaryCtxRetain(&context, 0), CUDA_ERROR_NOT_INITIALIZED,
                 "not-initialised");
  EXPECT_OK(cuInit(0));
  EXPECT_OK(cuDevicePrimaryCtxRetain(&context, 0));
  EXPECT_REFUSED(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT, "no-context");
  EXPECT_OK(cuCtxPushCurrent(context));
  EXPECT_OK(cuMemAlloc(&address, 4));
  std::thread([&] {
    EXPECT_REFUSED(cuMemFree(address), CUDA_ERROR_INVALID_CONTEXT, "no-context");
  }).join();
  EXPECT_OK(cuCtxPopCurrent(nullptr));
  EXPECT_REFUSED(cuMemFree(address), CUDA_ERROR_INVALID_CONTEXT, "no-context");
}

SIMULATOR_TEST(DriverRefuses, HandlesThatAreDestroyedOrOfAnotherContext) {
  configure({{"GPUS", "2"}});
  const Gpu gpu, other(1);
  const CUevent event = gpu.record();
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  EXPECT_OK(cuModuleLoadData(&module, module_with("").c_str()));
  EXPECT_OK(cuModuleGetFunction(&kernel, module, "k"));

  EXPECT_REFUSED(other.launch(kernel, 1, 1), CUDA_ERROR_INVALID_HANDLE, "wrong-context");
  EXPECT_REFUSED(cuEventRecord(event, other.stream), CUDA_ERROR_INVALID_HANDLE, "wrong-context");
  EXPECT_REFUSED(cuStreamSynchronize(gpu.stream), CUDA_ERROR_INVALID_HANDLE, "wrong-context");

  gpu.use();
  EXPECT_OK(cuModuleUnload(module));
  EXPECT_REFUSED(gpu.launch(kernel, 1, 1), CUDA_ERROR_INVALID_HANDLE, "dead-handle");
  EXPECT_OK(cuEventDestroy(event));
  EXPECT_REFUSED(cuEventQuery(event), CUDA_ERROR_INVALID_HANDLE, "dead-handle");
  EXPECT_OK(cuStreamDestroy(gpu.stream));
  EXPECT_REFUSED(gpu.wait(), CUDA_ERROR_INVALID_HANDLE, "dead-handle");
  EXPECT_OK(cuDevicePrimaryCtxRelease(0));
  EXPECT_REFUSED(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT, "dead-handle");
}

SIMULATOR_TEST(DriverRefuses, BadModules) {
  configure({{"DRIVER", "12000"}});
  const Gpu gpu;
  const auto expect_invalid = [](const std::string& text, const char* rule) {
    EXPECT_REFUSED(load(text), CUDA_ERROR_INVALID_PTX, rule);
  };
  expect_invalid(module_with("nanosleep.u32 5;"), "unknown-instruction");
  expect_invalid(module_with("add.strange.s32 %r0, %r0, 1;"), "unknown-instruction");
  expect_invalid(module_with("", ".extern .func (.param .b32 y) __nv_expf(.param .b32 x);"),
                 "unknown-instruction");
  expect_invalid(module_with("add.s32 %r8, %r0, 1;"), "invalid-ptx");
  expect_invalid(module_with("add.s32 %r0, %r0;"), "invalid-ptx");
  expect_invalid(module_with("bra nowhere;"), "invalid-ptx");
  expect_invalid(module_with("{"), "invalid-ptx");
  expect_invalid(module_with(".shared .b8 tile[49153]; mov.b64 %d0, tile;"), "shared-limit");
  expect_invalid(replaced(module_with(""), ".u64 pc", ".align 8 .b8 pc[4088]"), "parameter-limit");
  expect_invalid(replaced(module_with(""), "sm_80", "sm_90"), "ptx-too-new");
  EXPECT_REFUSED(load(replaced(module_with(""), "7.8", "8.1")), CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                 "ptx-too-new");

  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  EXPECT_OK(cuModuleLoadData(&module, replaced(module_with(""), "7.8", "8.0").c_str()));
  EXPECT_REFUSED(cuModuleGetFunction(&kernel, module, "other"), CUDA_ERROR_NOT_FOUND,
                 "unknown-kernel");
}

SIMULATOR_TEST(DriverRefuses, AModuleWithNoNul) {
  const Gpu gpu;
  const std::string text = module_with("");
  EXPECT_REFUSED(load(text + "\xbe\xef"), CUDA_ERROR_INVALID_PTX, "missing-nul");
  char* const page = static_cast<char*>(
      mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char* const start = page + 4096 - text.size();
  text.copy(start, text.size());
  CUmodule module = nullptr;
  EXPECT_REFUSED((munmap(page + 4096, 4096), cuModuleLoadData(&module, start)),
                 CUDA_ERROR_INVALID_PTX, "missing-nul");
}

SIMULATOR_TEST(DriverRefuses, WhatPtxasRejectsAndFillsTheLog) {
  configure({{"PTXAS", std::getenv("PTXAS")}});
  const Gpu gpu;
  char log[512] = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, pointer(sizeof(log))};
  CUmodule module = nullptr;
  const std::string text = module_with("add.s32 %d0, %h0, 1;");
  EXPECT_REFUSED(cuModuleLoadDataEx(&module, text.c_str(), 2, options, values),
                 CUDA_ERROR_INVALID_PTX, "ptxas");
  EXPECT_THAT(log, HasSubstr("Arguments mismatch"));
}

SIMULATOR_TEST(DriverRefuses, LaunchesBeyondTheLimits) {
  const Gpu gpu;
  const CUfunction kernel = gpu.load(module_with(""));
  const auto launch = [&](std::array<unsigned, 3> grid, std::array<unsigned, 3> block) {
    std::uint64_t zero = 0;
    void* parameters[] = {&zero, &zero, &zero};
    return cuLaunchKernel(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], 0,
                          gpu.stream, parameters, nullptr);
  };
  constexpr CUresult kInvalid = CUDA_ERROR_INVALID_VALUE;
  EXPECT_OK(launch({1, 65535, 1}, {16, 1, 64}));
  EXPECT_REFUSED(launch({0, 1, 1}, {1, 1, 1}), kInvalid, "empty-launch");
  EXPECT_REFUSED(launch({1, 1, 1}, {1, 0, 1}), kInvalid, "empty-launch");
  EXPECT_REFUSED(launch({1U << 31, 1, 1}, {1, 1, 1}), kInvalid, "launch-limit");
  EXPECT_REFUSED(launch({1, 65536, 1}, {1, 1, 1}), kInvalid, "launch-limit");
  EXPECT_REFUSED(launch({1, 1, 1}, {1, 1, 65}), kInvalid, "launch-limit");
  EXPECT_REFUSED(launch({1, 1, 1}, {33, 32, 1}), kInvalid, "launch-limit");
  EXPECT_REFUSED(gpu.launch(gpu.load(module_with("", "", ".maxntid 64, 1, 1")), 1, 65), kInvalid,
                 "launch-limit");
  EXPECT_REFUSED(gpu.launch(gpu.load(module_with("", "", ".reqntid 64")), 1, 32), kInvalid,
                 "launch-limit");
}

SIMULATOR_TEST(DriverRefuses, DynamicSharedMemoryBeyondWhatWasOptedInto) {
  const Gpu gpu;
  const CUfunction kernel = gpu.load(
      module_with("st.shared.b32 [tile+65532], 0;", ".extern .shared .align 4 .b8 tile[];"));
  constexpr auto kAttribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  EXPECT_REFUSED(gpu.launch(kernel, 1, 1, {}, 65536), CUDA_ERROR_INVALID_VALUE, "shared-limit");
  EXPECT_REFUSED(cuFuncSetAttribute(kernel, kAttribute, 164 << 10), CUDA_ERROR_INVALID_VALUE,
                 "shared-limit");
  EXPECT_OK(cuFuncSetAttribute(kernel, kAttribute, 65536));
  EXPECT_OK(gpu.launch(kernel, 1, 1, {}, 65536));
  EXPECT_OK(gpu.wait());
}

SIMULATOR_TEST(DriverRefuses, BadAllocationsAndCopies) {
  configure({{"GPUS", "2"}});
  const CUdeviceptr elsewhere = Gpu(1).allocate(16);
  const Gpu gpu;
  CUdeviceptr data = gpu.allocate(16);
  char host[32] = {};
  constexpr CUresult kInvalid = CUDA_ERROR_INVALID_VALUE;
  EXPECT_REFUSED(cuMemAlloc(&data, 0), kInvalid, "empty-allocation");
  EXPECT_REFUSED(cuMemcpyHtoDAsync(data, host, 17, gpu.stream), kInvalid, "out-of-bounds");
  EXPECT_REFUSED(cuMemcpyDtoHAsync(host, data + 1, 16, gpu.stream), kInvalid, "out-of-bounds");
  EXPECT_REFUSED(cuMemsetD32Async(data, 0, 5, gpu.stream), kInvalid, "out-of-bounds");
  EXPECT_REFUSED(cuMemsetD32Async(data + 2, 0, 1, gpu.stream), kInvalid, "misaligned");
  EXPECT_REFUSED(cuMemcpyDtoDAsync(data, data + 4, 8, gpu.stream), kInvalid, "overlap");
  EXPECT_REFUSED(cuMemcpyDtoDAsync(data, elsewhere, 8, gpu.stream), kInvalid, "other-device");
  EXPECT_REFUSED(cuMemcpyHtoDAsync(data, pointer(data + 8), 8, gpu.stream), kInvalid,
                 "bad-host-buffer");
  EXPECT_REFUSED(cuMemFree(data + 4), kInvalid, "bad-free");
  EXPECT_OK(cuMemFree(data));
  EXPECT_REFUSED(cuMemFree(data), kInvalid, "freed-memory");
}

TEST(DriverRefuses, TheHostReadingADevicePointer) {
  EXPECT_EXIT(std::exit(*static_cast<volatile int*>(pointer(Gpu().upload({0})))),
              testing::KilledBySignal(SIGSEGV), "host-access");
}

}  // namespace
}  // namespace simulator_test
