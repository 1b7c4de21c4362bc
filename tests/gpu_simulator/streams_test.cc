// When work runs, and the orders between streams and the host that are refused.
#include "tests/gpu_simulator/simulator.h"

namespace simulator_test {
namespace {

using testing::ElementsAre;

SIMULATOR_TEST(Streams, RunWorkAsLateAsAllowed) {
  const Gpu gpu, unrelated;
  const CUdeviceptr data = gpu.allocate(4);
  int early = 0, late = 0;
  EXPECT_OK(cuMemsetD8Async(data, 1, 4, gpu.stream));
  EXPECT_OK(cuMemcpyDtoHAsync(&early, data, 4, gpu.stream));
  const CUevent between = gpu.record();
  EXPECT_OK(cuMemcpyDtoHAsync(&late, data, 4, gpu.stream));
  EXPECT_OK(unrelated.wait());
  EXPECT_EQ(early, 0);
  EXPECT_OK(cuEventSynchronize(between));
  EXPECT_EQ(std::pair(early, late), std::pair(0x01010101, 0));
  EXPECT_OK(cuStreamQuery(gpu.stream));
  EXPECT_EQ(late, 0x01010101);
}

SIMULATOR_TEST(Streams, CopyBetweenDevicesWithEventsBothWays) {
  configure({{"GPUS", "2"}});
  const Gpu from, to(1);
  const CUdeviceptr target = to.allocate(8), source = from.allocate(8);
  EXPECT_OK(cuMemsetD32Async(source, 7, 2, from.stream));
  const CUevent written = from.record();
  EXPECT_OK(cuStreamWaitEvent(to.use().stream, written, 0));
  EXPECT_OK(cuMemcpyPeerAsync(target, to.context, source, from.context, 8, to.stream));
  const CUevent copied = to.record();
  EXPECT_OK(cuStreamWaitEvent(from.use().stream, copied, 0));
  EXPECT_OK(cuMemsetD32Async(source, 8, 2, from.stream));
  EXPECT_THAT(from.download(source, 2), ElementsAre(8, 8));
  EXPECT_THAT(to.download(target, 2), ElementsAre(7, 7));
}

SIMULATOR_TEST(Streams, MayShareReadsAndWriteApart) {
  const Gpu one, two;
  const CUdeviceptr source = one.upload({5}), target = one.allocate(8);
  const CUfunction copy =
      one.load(module_with("ld.global.b32 %r0, [%a]; st.global.b32 [%b], %r0;"));
  EXPECT_OK(one.launch(copy, 1, 1, {source, target}));
  EXPECT_OK(two.launch(copy, 1, 1, {source, target + 4}));
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_THAT(one.download(target, 2), ElementsAre(5, 5));
}

SIMULATOR_TEST(Streams, CountAWaitForPageableMemoryIfTheyAreBusy) {
  const Gpu gpu;
  const CUdeviceptr data = gpu.allocate(4);
  int pageable = 7;
  void* pinned = nullptr;
  EXPECT_OK(cuMemAllocHost(&pinned, 4));
  const auto waits = [] { return weft_sim_totals().host_synchronisations; };
  EXPECT_OK(cuMemcpyHtoDAsync(data, &pageable, 4, gpu.stream));
  EXPECT_OK(cuMemcpyDtoHAsync(pinned, data, 4, gpu.stream));
  EXPECT_EQ(waits(), 0);
  EXPECT_OK(cuMemcpyHtoDAsync(data, &pageable, 4, gpu.stream));
  EXPECT_EQ(waits(), 1);
  EXPECT_OK(gpu.wait());
  EXPECT_EQ(*static_cast<int*>(pinned), 7);
  EXPECT_OK(cuMemFreeHost(pinned));
  EXPECT_REFUSED(cuMemFreeHost(&pageable), CUDA_ERROR_INVALID_VALUE, "bad-free");
}

/// Queues each kernel on a stream of its own. Waiting for the first is too late to order them.
void expect_race(const char* first, const char* second) {
  const Gpu one, two;
  const CUdeviceptr data = one.upload({5});
  CUevent never_recorded = nullptr;
  EXPECT_OK(cuEventCreate(&never_recorded, 0));
  EXPECT_OK(one.launch(one.load(module_with(first)), 1, 1, {data}));
  EXPECT_OK(cuStreamWaitEvent(two.stream, never_recorded, 0));
  EXPECT_OK(two.launch(two.load(module_with(second)), 1, 1, {data}));
  EXPECT_OK(one.wait());
  EXPECT_REFUSED(two.wait(), CUDA_ERROR_LAUNCH_FAILED, "stream-race");
}

constexpr char kRead[] = "ld.global.b32 %r0, [%a];", kWrite[] = "st.global.b32 [%a], 0;";

SIMULATOR_TEST(StreamsRefuse, AReadAfterAWriteWithNoEvent) { expect_race(kWrite, kRead); }
SIMULATOR_TEST(StreamsRefuse, AWriteAfterAReadWithNoEvent) { expect_race(kRead, kWrite); }
SIMULATOR_TEST(StreamsRefuse, AWriteAfterAWriteWithNoEvent) { expect_race(kWrite, kWrite); }

SIMULATOR_TEST(StreamsRefuse, AHostBufferThatChangesDuringACopy) {
  const Gpu gpu;
  int value = 1;
  EXPECT_OK(cuMemcpyHtoDAsync(gpu.allocate(4), &value, 4, gpu.stream));
  value = 2;
  EXPECT_REFUSED(gpu.wait(), CUDA_ERROR_LAUNCH_FAILED, "host-buffer-changed");
}

SIMULATOR_TEST(StreamsRefuse, ToBringUninitialisedBytesToTheHost) {
  const Gpu gpu;
  const CUdeviceptr target = gpu.upload({1, 2}), source = gpu.allocate(8);
  EXPECT_OK(cuMemsetD32Async(source, 3, 1, gpu.stream));
  EXPECT_OK(cuMemcpyDtoDAsync(target, source, 8, gpu.stream));
  EXPECT_THAT(gpu.download(target, 1), ElementsAre(3));
  int value = 0;
  EXPECT_OK(cuMemcpyDtoHAsync(&value, target + 4, 4, gpu.stream));
  EXPECT_REFUSED(gpu.wait(), CUDA_ERROR_LAUNCH_FAILED, "uninitialised");
}

SIMULATOR_TEST(StreamsRefuse, ToBeBlocking) {
  const Gpu gpu;
  CUstream stream = nullptr;
  EXPECT_REFUSED(cuStreamCreate(&stream, CU_STREAM_DEFAULT), CUDA_ERROR_INVALID_VALUE,
                 "blocking-stream");
}

}  // namespace
}  // namespace simulator_test
