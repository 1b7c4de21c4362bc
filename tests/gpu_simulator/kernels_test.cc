// Whole kernels: threads that diverge, talk and share memory, and what they are counted as.
#include <xmmintrin.h>

#include "tests/gpu_simulator/simulator.h"

namespace simulator_test {
namespace {

using testing::ElementsAre;

/// What each thread leaves in `%r0`.
std::vector<int> results_of(const std::string& body, int threads,
                            const std::string& declarations = "") {
  const Gpu gpu;
  const CUdeviceptr output = gpu.allocate(4 * threads);
  EXPECT_OK(gpu.launch(gpu.load(module_with(body + "st.global.b32 [%ai], %r0;", declarations)), 1,
                       threads, {output}));
  return gpu.download(output, threads);
}

SIMULATOR_TEST(Kernels, KnowTheirPlaceInThreeDimensions) {
  const Gpu gpu;
  CUdeviceptr output = gpu.allocate(4 * 360);
  const CUfunction kernel = gpu.load(module_with(R"(
    mov.u32 %r1, %ctaid.z; mov.u32 %r2, %nctaid.y; mov.u32 %r3, %ctaid.y; mad.lo.s32 %r0, %r1, %r2, %r3;
    mov.u32 %r2, %ntid.z; mov.u32 %r3, %tid.z; mad.lo.s32 %r0, %r0, %r2, %r3;
    mov.u32 %r2, %ntid.y; mov.u32 %r3, %tid.y; mad.lo.s32 %r0, %r0, %r2, %r3;
    mov.u32 %r2, %ntid.x; mad.lo.s32 %r0, %r0, %r2, %t;
    mad.wide.u32 %d0, %r0, 4, %a; mov.u32 %r1, %laneid; st.global.b32 [%d0], %r1;)"));
  void* parameters[] = {&output, &output, &output};
  EXPECT_OK(cuLaunchKernel(kernel, 1, 2, 3, 5, 4, 3, 0, gpu.stream, parameters, nullptr));
  EXPECT_EQ(gpu.download(output, 360), tabulate(360, [](int i) { return i % 60 % 32; }));
}

SIMULATOR_TEST(Kernels, LoopADifferentNumberOfTimesInEachThread) {
  const std::string triangle = R"(
    mov.b32 %r0, 0; mov.b32 %r1, %t;
    loop: setp.eq.s32 %p0, %r1, 0; @%p0 bra done;
    add.s32 %r0, %r0, %r1; add.s32 %r1, %r1, -1; bra.uni loop;
    done:)";
  EXPECT_EQ(results_of(triangle, 70), tabulate(70, [](int i) { return i * (i + 1) / 2; }));
}

SIMULATOR_TEST(Kernels, MeetAgainAfterBlocksThatAreOutOfOrder) {
  const std::string body = R"(
    rem.u32 %r1, %t, 3;
    table: .branchtargets one, two, join;
    mov.b32 %r2, 0; brx.idx %r1, table;
    join: activemask.b32 %r0; add.s32 %r0, %r0, %r2; bra end;
    one: mov.b32 %r2, 10; bra join;
    two: mov.b32 %r2, 20; bra join;
    end:)";
  EXPECT_EQ(results_of(body, 32), tabulate(32, [](int i) { return (i + 1) % 3 * 10 - 1; }));
}

SIMULATOR_TEST(Kernels, Shuffle) {
  EXPECT_EQ(results_of("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", 64),
            tabulate(64, [](int i) { return i ^ 5; }));
  EXPECT_EQ(results_of("shfl.sync.up.b32 %r0, %t, 2, 0, -1;", 32),
            tabulate(32, [](int i) { return i < 2 ? i : i - 2; }));
  EXPECT_EQ(results_of("shfl.sync.idx.b32 %r0, %t, 3, 0x181f, -1;", 32),
            tabulate(32, [](int i) { return i / 8 * 8 + 3; }));
  EXPECT_EQ(results_of("shfl.sync.down.b32 %r0|%p0, %t, 1, 0x101f, -1; @!%p0 mov.b32 %r0, -1;", 32),
            tabulate(32, [](int i) { return i % 16 == 15 ? -1 : i + 1; }));
}

SIMULATOR_TEST(Kernels, VoteMatchAndReduce) {
  const std::string few = "setp.lt.u32 %p0, %t, 3;";
  EXPECT_EQ(results_of(few + "vote.sync.ballot.b32 %r0, %p0, -1;", 64),
            tabulate(64, [](int i) { return i < 32 ? 7 : 0; }));
  EXPECT_EQ(results_of(few + "vote.sync.all.pred %p1, !%p0, -1; selp.b32 %r0, 1, 0, %p1;", 64),
            tabulate(64, [](int i) { return i / 32; }));
  EXPECT_EQ(results_of(few + "bar.red.popc.u32 %r0, 0, !%p0;", 64), std::vector(64, 61));
  EXPECT_THAT(results_of("and.b32 %r1, %t, 1; match.any.sync.b32 %r0, %r1, 15;", 4),
              ElementsAre(5, 10, 5, 10));
  EXPECT_EQ(results_of("redux.sync.add.s32 %r0, %t, -1;", 32), std::vector(32, 496));
  EXPECT_EQ(results_of("neg.s32 %r1, %t; redux.sync.min.s32 %r0, %r1, -1;", 32),
            std::vector(32, -31));
}

SIMULATOR_TEST(Kernels, ShareMemoryAcrossBarriers) {
  const std::string reverse = R"(
    .shared .align 4 .b8 tile[400];
    mov.b64 %d0, tile; mad.wide.u32 %d1, %t, 4, %d0; st.shared.b32 [%d1], %t;
    bar.sync 0;
    cvta.shared.u64 %d0, %d0; mad.wide.s32 %d1, %t, -4, %d0; ld.b32 %r0, [%d1+396];)";
  EXPECT_EQ(results_of(reverse, 100), tabulate(100, [](int i) { return 99 - i; }));
  const std::string count = R"(
    .shared .align 4 .b32 total;
    setp.eq.s32 %p0, %t, 0; @%p0 st.shared.b32 [total], 0; bar.sync 0;
    red.shared.add.u32 [total], 2; bar.sync 0; ld.shared.b32 %r0, [total];)";
  EXPECT_EQ(results_of(count, 100), std::vector(100, 200));
  const std::string within_warp = R"(
    .shared .align 4 .b32 cell;
    st.shared.b32 [cell], 7; bar.warp.sync -1; ld.shared.b32 %r0, [cell];)";
  EXPECT_EQ(results_of(within_warp, 32), std::vector(32, 7));
}

SIMULATOR_TEST(Kernels, ReadTablesAndLocalMemory) {
  const std::string tables =
      ".const .align 4 .b8 low[12] = {1, 0, 0, 0, 2}; .global .u32 high[3] = {10, 20, 30};";
  const std::string body = R"(
    .local .align 4 .b8 depot[12];
    mov.b64 %d0, low; mad.wide.u32 %d0, %t, 4, %d0; ld.const.b32 %r1, [%d0];
    mov.b64 %d0, high; mad.wide.u32 %d0, %t, 4, %d0; ld.global.nc.b32 %r2, [%d0];
    st.local.b32 [depot+8], %r2; mov.b64 %d0, depot; cvta.local.u64 %d0, %d0; ld.b32 %r3, [%d0+8];
    add.s32 %r0, %r1, %r3;)";
  EXPECT_THAT(results_of(body, 3, tables), ElementsAre(11, 22, 30));
}

SIMULATOR_TEST(Kernels, KeepSubnormalsWhateverTheCallersFloatMode) {
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  EXPECT_THAT(results_of("add.f32 %r0, 0f00000001, 0f00000002;", 1), ElementsAre(3));
  EXPECT_EQ(_MM_GET_FLUSH_ZERO_MODE(), _MM_FLUSH_ZERO_ON);
}

SIMULATOR_TEST(Kernels, RunInReverseOnRequest) {
  configure({{"REVERSE", "1"}});
  const Gpu gpu;
  const CUdeviceptr ticket = gpu.upload({0}), output = gpu.allocate(4 * 64);
  EXPECT_OK(
      gpu.run("atom.global.add.u32 %r0, [%b], 1; st.global.b32 [%ai], %r0;", 64, {output, ticket}));
  EXPECT_EQ(gpu.download(output, 64), tabulate(64, [](int i) { return i ^ 32; }));
}

SIMULATOR_TEST(Counters, CountInstructionsAndSectors) {
  const Gpu gpu;
  const CUdeviceptr data = gpu.upload(tabulate(1024));
  const auto cost_of = [&](const std::string& body, unsigned threads) {
    weft_sim_reset();
    EXPECT_OK(gpu.launch(gpu.load(module_with(body)), 1, threads, {data}));
    return weft_sim_totals().kernels;
  };
  EXPECT_EQ(cost_of("ld.global.b32 %r0, [%ai];", 64).sectors, 8);
  EXPECT_EQ(cost_of("ld.global.b32 %r0, [%ai+4];", 64).sectors, 10);
  EXPECT_EQ(cost_of("ld.global.b32 %r0, [%a];", 64).sectors, 2);
  EXPECT_EQ(cost_of("mad.wide.u32 %d0, %t, 64, %a; st.global.b32 [%d0], 0;", 64).sectors, 64);
  EXPECT_EQ(
      cost_of("and.b32 %r0, %t, 1; mad.wide.u32 %d0, %r0, 64, %a; ld.b32 %r0, [%d0];", 32).sectors,
      2);

  // Around the body there are seven instructions. Thread 0 alone runs two of the body's four.
  const WeftSimCost cost = cost_of(
      "setp.ne.s32 %p0, %t, 0; @%p0 bra end; add.f16 %h0, %h0, %h0; neg.s32 %r0, %t; end:", 40);
  EXPECT_EQ(cost.warp_instructions, 2 * 9 + 2);
  EXPECT_EQ(cost.thread_instructions, 40 * 9 + 2);
  EXPECT_EQ(cost.max_thread_instructions, 11);
}

SIMULATOR_TEST(Counters, ListLaunchesAndSynchronisations) {
  const Gpu gpu;
  const CUfunction kernel = gpu.load(module_with(""));
  EXPECT_OK(gpu.launch(kernel, 9, 9));
  weft_sim_reset();
  EXPECT_OK(gpu.launch(kernel, 3, 64));
  EXPECT_OK(gpu.wait());
  EXPECT_OK(gpu.launch(kernel, 5, 32));
  const CUevent event = gpu.record();
  EXPECT_OK(cuEventQuery(event));
  EXPECT_OK(cuEventQuery(event));

  WeftSimLaunch launches[2];
  ASSERT_EQ(weft_sim_launches(launches, 2), 2);
  EXPECT_STREQ(launches[0].kernel, "k");
  EXPECT_EQ(launches[0].threads_per_block, 64);
  EXPECT_EQ(launches[1].blocks, 5);
  EXPECT_EQ(weft_sim_kernel_cost("k").warp_instructions, (6 + 5) * 7);
  EXPECT_EQ(weft_sim_totals().host_synchronisations, 2);
}

// Refusals.

SIMULATOR_TEST(KernelFaults, AreLateAndSticky) {
  configure({{"GPUS", "2"}});
  const Gpu gpu, other(1);
  CUdeviceptr data = gpu.allocate(4 * 32);
  const std::string message = EXPECT_REFUSED(gpu.run("st.global.b32 [%ai], 0;", 33, {data}),
                                             CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds");
  EXPECT_THAT(message,
              testing::HasSubstr("kernel k: 4 bytes at offset 128 of an allocation of 128 bytes "
                                 "(block 0,0,0, thread 32,0,0, line 10: st.global.b32 [%ai], 0;)"));
  EXPECT_EQ(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(cuMemAlloc(&data, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_OK(other.wait());
}

struct Fault {
  const char *rule, *body;
  CUresult status = CUDA_ERROR_LAUNCH_FAILED;
  unsigned threads = 64;
};

/// `%a` has been written and `%b` has not. Both have an element for each thread.
void expect_faults(const std::vector<Fault>& faults) {
  configure({{"GPUS", std::to_string(faults.size())}});
  for (int device = 0; device < std::ssize(faults); ++device) {
    const Fault& fault = faults[device];
    SCOPED_TRACE(fault.body);
    const Gpu gpu(device);
    const CUdeviceptr written = gpu.upload(tabulate(64)), fresh = gpu.allocate(4 * 64);
    const std::string tile =
        ".shared .align 4 .b8 tile[256]; .shared .b32 cell; mov.b64 %d7, tile; mad.wide.u32 %d7, "
        "%t, 4, %d7;";
    EXPECT_REFUSED(gpu.run(tile + fault.body, fault.threads, {written, fresh}), fault.status,
                   fault.rule);
  }
}

SIMULATOR_TEST(KernelFaults, BadAddresses) {
  expect_faults({
      {"out-of-bounds", "ld.global.b32 %r0, [%ai+-4];", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"out-of-bounds", "ld.global.b32 %r0, [%ai+4];", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"out-of-bounds", "st.shared.b32 [%d7+4], 0;", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"out-of-bounds", ".local .b32 x; st.local.b32 [x+4], 0;", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"misaligned", "ld.global.v2.b32 {%r0, %r1}, [%ai];", CUDA_ERROR_MISALIGNED_ADDRESS},
      {"misaligned", "st.shared.v2.b32 [tile], {0, 0};", CUDA_ERROR_MISALIGNED_ADDRESS},
      {"host-memory", "ld.global.b32 %r0, [%c];", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"trap", "trap;"},
  });
}

SIMULATOR_TEST(KernelFaults, MemoryThatIsNotTheirs) {
  configure({{"GPUS", "3"}});
  const Gpu first, second(1), third(2);
  const std::string read = "ld.global.b32 %r0, [%a];";
  const CUdeviceptr data = first.upload({1});
  int on_host = 0;
  EXPECT_REFUSED(second.run(read, 1, {data}), CUDA_ERROR_ILLEGAL_ADDRESS, "other-device");
  EXPECT_REFUSED(third.run(read, 1, {reinterpret_cast<std::uint64_t>(&on_host)}),
                 CUDA_ERROR_ILLEGAL_ADDRESS, "host-memory");
  EXPECT_OK(first.launch(first.load(module_with(read)), 1, 1, {data}));
  EXPECT_OK(cuMemFree(data));
  EXPECT_REFUSED(first.wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "freed-memory");
}

SIMULATOR_TEST(KernelFaults, UninitialisedMemory) {
  expect_faults({
      {"uninitialised", "ld.global.b32 %r0, [%bi];"},
      {"uninitialised", "st.global.b16 [%bi], 0; ld.global.b32 %r0, [%bi];"},
      {"uninitialised", "setp.ne.s32 %p0, %t, 50; @%p0 st.b32 [%bi], 0; ld.b32 %r0, [%bi];"},
      {"uninitialised", "red.global.add.u32 [%b], 1;"},
      {"uninitialised", "ld.shared.b32 %r0, [%d7];"},
      {"uninitialised", ".local .b32 x; ld.local.b32 %r0, [x];"},
  });
}

SIMULATOR_TEST(Kernels, MayReadThePaddingAroundANarrowAtomic) {
  const Gpu gpu;
  const CUdeviceptr word = gpu.allocate(4);
  EXPECT_OK(cuMemsetD8Async(word, 5, 1, gpu.stream));
  EXPECT_OK(gpu.run(
      "ld.global.b32 %r0, [%a]; add.s32 %r1, %r0, 1; atom.global.cas.b32 %r0, [%a], %r0, %r1;", 1,
      {word}));
  EXPECT_THAT(gpu.download<char>(word, 1), ElementsAre(6));
}

SIMULATOR_TEST(KernelFaults, SharedMemoryOfAnEarlierBlockIsUninitialised) {
  const Gpu gpu;
  const CUfunction kernel = gpu.load(module_with(R"(
    .shared .b32 cell; mov.u32 %r1, %ctaid.x; setp.eq.s32 %p0, %r1, 0;
    @%p0 st.shared.b32 [cell], 1; ld.shared.b32 %r0, [cell];)"));
  EXPECT_OK(gpu.launch(kernel, 2, 1));
  EXPECT_REFUSED(gpu.wait(), CUDA_ERROR_LAUNCH_FAILED, "uninitialised");
}

SIMULATOR_TEST(KernelFaults, MissingBarriers) {
  expect_faults({
      // A read after a write, across warps and within one.
      {"missing-barrier",
       "setp.eq.s32 %p0, %t, 0; @%p0 st.shared.b32 [cell], 1; bar.warp.sync -1; ld.shared.b32 %r0, "
       "[cell];"},
      {"missing-barrier", "st.shared.b32 [%d7], 1; ld.shared.b32 %r0, [tile];",
       CUDA_ERROR_LAUNCH_FAILED, 32},
      // A write after a read, and after a write.
      {"missing-barrier",
       "st.shared.b32 [%d7], 1; bar.sync 0; ld.shared.b32 %r0, [tile+252]; st.shared.b32 [%d7], "
       "2;"},
      {"missing-barrier", "st.shared.b32 [cell], %t;", CUDA_ERROR_LAUNCH_FAILED, 32},
      {"missing-barrier",
       "st.shared.b32 [%d7], 0; bar.sync 0; red.shared.add.u32 [tile], 1; ld.shared.b32 %r0, "
       "[tile];"},
  });
}

SIMULATOR_TEST(KernelFaults, RacesInGlobalMemory) {
  expect_faults({
      {"global-race", "st.global.b32 [%ai], 0; ld.global.b32 %r0, [%a];"},
      {"global-race", "st.global.b32 [%ai], 0; ld.global.b8 %r0, [%a+255];"},
  });
}

SIMULATOR_TEST(KernelFaults, ABarrierOrdersGlobalMemoryOnlyWithinItsBlock) {
  const Gpu gpu;
  const CUdeviceptr data = gpu.upload(tabulate(64));
  const CUfunction kernel = gpu.load(module_with(R"(
    st.global.b32 [%ai], %t; bar.sync 0; ld.global.b32 %r0, [%a];)"));
  for (int launch = 0; launch < 2; ++launch) EXPECT_OK(gpu.launch(kernel, 1, 64, {data}));
  EXPECT_OK(gpu.wait());
  EXPECT_OK(gpu.launch(kernel, 2, 64, {data}));
  EXPECT_REFUSED(gpu.wait(), CUDA_ERROR_LAUNCH_FAILED, "global-race");
}

SIMULATOR_TEST(KernelFaults, AWriteToConstantMemory) {
  const Gpu gpu;
  const std::string body = "mov.b64 %d0, table; cvta.const.u64 %d0, %d0; st.b32 [%d0], 1;";
  EXPECT_OK(gpu.launch(gpu.load(module_with(body, ".const .b32 table;")), 1, 1));
  EXPECT_REFUSED(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "constant-memory");
}

SIMULATOR_TEST(KernelFaults, BarriersAndShufflesThatThreadsMiss) {
  expect_faults({
      {"missed-barrier", "setp.eq.s32 %p0, %t, 5; @%p0 ret; bar.sync 0;"},
      {"missed-barrier", "setp.ge.s32 %p0, %t, 32; @%p0 ret; bar.sync 0;"},
      {"missed-barrier",
       "setp.ge.s32 %p0, %t, 32; @%p0 bra other; bar.sync 0; ret; other: bar.sync 0;"},
      {"missed-shuffle",
       "setp.eq.s32 %p0, %t, 5; @%p0 ret; shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;"},
      {"missed-shuffle", "shfl.sync.bfly.b32 %r0, %t, 16, 31, -1;", CUDA_ERROR_LAUNCH_FAILED, 40},
      {"missed-shuffle", "shfl.sync.bfly.b32 %r0, %t, 1, 31, 3;", CUDA_ERROR_ILLEGAL_INSTRUCTION},
  });
}

SIMULATOR_TEST(KernelFaults, AnEndlessLoop) {
  configure({{"TIMEOUT_MS", "20"}});
  EXPECT_REFUSED(Gpu().run("again: bra again;", 1), CUDA_ERROR_LAUNCH_TIMEOUT, "hang");
}

}  // namespace
}  // namespace simulator_test
