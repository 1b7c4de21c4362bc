// What a graph keeps, and what is refused while one is captured or launched.
#include <thread>

#include "tests/gpu_simulator/simulator.h"

namespace simulator_test {
namespace {

using testing::ElementsAre;

constexpr char kIncrement[] =
    "ld.global.b32 %r0, [%a]; add.s32 %r0, %r0, 1; st.global.b32 [%a], %r0;";

CUresult begin_capture(const Gpu& gpu) {
  return cuStreamBeginCapture(gpu.use().stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

CUgraphExec end_capture(const Gpu& gpu) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  EXPECT_OK(cuStreamEndCapture(gpu.stream, &graph));
  EXPECT_OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  EXPECT_OK(cuGraphDestroy(graph));
  return executable;
}

SIMULATOR_TEST(Graphs, RunNothingUntilTheyAreLaunched) {
  const Gpu gpu;
  const CUdeviceptr count = gpu.upload({0});
  const CUfunction increment = gpu.load(module_with(kIncrement));
  EXPECT_OK(begin_capture(gpu));
  for (int i = 0; i < 3; ++i) EXPECT_OK(gpu.launch(increment, 1, 1, {count}));
  const CUgraphExec graph = end_capture(gpu);
  EXPECT_THAT(gpu.download(count, 1), ElementsAre(0));
  for (int i = 0; i < 2; ++i) EXPECT_OK(cuGraphLaunch(graph, gpu.stream));
  EXPECT_OK(cuGraphExecDestroy(graph));
  EXPECT_THAT(gpu.download(count, 1), ElementsAre(6));
  EXPECT_REFUSED(cuGraphLaunch(graph, gpu.stream), CUDA_ERROR_INVALID_VALUE, "dead-handle");
}

SIMULATOR_TEST(Graphs, ForbidWaitsAllocationsAndHostCopiesOnTheCapturingThread) {
  const Gpu gpu, other;
  CUdeviceptr data = gpu.allocate(4);
  const CUevent event = other.record();
  int host = 0;
  EXPECT_OK(begin_capture(gpu));
  const CUresult refused = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  EXPECT_REFUSED(gpu.wait(), refused, "in-capture");
  EXPECT_REFUSED(other.wait(), refused, "in-capture");
  EXPECT_REFUSED(cuStreamQuery(gpu.stream), refused, "in-capture");
  EXPECT_REFUSED(cuStreamWaitEvent(gpu.stream, event, 0), refused, "in-capture");
  EXPECT_REFUSED(cuMemAlloc(&data, 4), refused, "in-capture");
  EXPECT_REFUSED(cuMemcpyHtoDAsync(data, &host, 4, gpu.stream), refused, "in-capture");
  std::jthread([&] { EXPECT_THAT(other.download(other.upload({7}), 1), ElementsAre(7)); }).join();
}

SIMULATOR_TEST(Graphs, AreCapturedOnceByOneThreadOnItsOwnStream) {
  const Gpu gpu;
  CUgraph graph = nullptr;
  EXPECT_REFUSED(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
                 CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "bad-capture");
  EXPECT_REFUSED(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL),
                 CUDA_ERROR_INVALID_VALUE, "bad-capture");
  EXPECT_REFUSED(cuStreamEndCapture(gpu.stream, &graph), CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                 "bad-capture");
  EXPECT_OK(begin_capture(gpu));
  EXPECT_REFUSED(begin_capture(gpu), CUDA_ERROR_ILLEGAL_STATE, "bad-capture");
}

SIMULATOR_TEST(Graphs, NeedTheirModuleAndTheirMemory) {
  const Gpu gpu;
  const CUdeviceptr data = gpu.upload({0});
  CUmodule module = nullptr;
  CUfunction increment = nullptr;
  EXPECT_OK(cuModuleLoadData(&module, module_with(kIncrement).c_str()));
  EXPECT_OK(cuModuleGetFunction(&increment, module, "k"));
  EXPECT_OK(begin_capture(gpu));
  EXPECT_OK(gpu.launch(increment, 1, 1, {data}));
  const CUgraphExec with_kernel = end_capture(gpu);
  EXPECT_OK(begin_capture(gpu));
  EXPECT_OK(cuMemsetD32Async(data, 1, 1, gpu.stream));
  const CUgraphExec with_memory = end_capture(gpu);

  EXPECT_OK(cuModuleUnload(module));
  EXPECT_REFUSED(cuGraphLaunch(with_kernel, gpu.stream), CUDA_ERROR_INVALID_HANDLE, "dead-handle");
  EXPECT_OK(cuMemFree(data));
  EXPECT_OK(cuGraphLaunch(with_memory, gpu.stream));
  EXPECT_REFUSED(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "freed-memory");
}

}  // namespace
}  // namespace simulator_test
