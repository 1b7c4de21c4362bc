// The stand-in for NCCL: its results, and what it refuses.
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include <cublas_v2.h>
#include <nccl.h>
#include <unistd.h>

#include "tests/gpu_simulator/simulator.h"

namespace simulator_test {
namespace {

using testing::ElementsAre;

ncclResult_t state_of(ncclComm_t communicator) {
  ncclResult_t state = ncclInternalError;
  EXPECT_OK(ncclCommGetAsyncError(communicator, &state));
  return state;
}

/// Polls a call on a communicator that does not block.
ncclResult_t finish(ncclResult_t status, ncclComm_t communicator) {
  while (status == ncclInProgress) status = state_of(communicator);
  return status;
}

/// A GPU in a communicator. Rank r's input is 10 r, 10 r + 1 and so on.
struct Rank : Gpu {
  Rank(int device, int rank)
      : Gpu(device),
        rank(rank),
        input(upload(tabulate(8, [&](int i) { return 10 * rank + i; }))),
        output(allocate(4 * 8)) {}

  ncclResult_t sum(std::size_t count = 2) const {
    return ncclAllReduce(pointer(input), pointer(output), count, ncclInt32, ncclSum, communicator,
                         stream);
  }
  ncclResult_t send(int peer, std::size_t count = 2) const {
    return ncclSend(pointer(input), count, ncclInt32, peer, communicator, stream);
  }
  ncclResult_t receive(int peer) const {
    return ncclRecv(pointer(output), 2, ncclInt32, peer, communicator, stream);
  }

  /// Waits as NCCL's guide says to.
  ncclResult_t poll() const {
    while (cuStreamQuery(use().stream) == CUDA_ERROR_NOT_READY &&
           state_of(communicator) == ncclSuccess)
      usleep(100);
    return state_of(communicator);
  }

  void join_without_blocking(const ncclUniqueId& id, int size) {
    use();
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    EXPECT_EQ(ncclCommInitRankConfig(&communicator, size, id, rank, &config), ncclInProgress);
    EXPECT_OK(finish(ncclInProgress, communicator));
  }

  int rank;
  CUdeviceptr input, output;
  ncclComm_t communicator = nullptr;
};

void connect(std::vector<Rank>& ranks) {
  std::vector<ncclComm_t> communicators(ranks.size());
  EXPECT_OK(ncclCommInitAll(communicators.data(), static_cast<int>(ranks.size()), nullptr));
  for (Rank& rank : ranks) rank.communicator = communicators[rank.rank];
}

std::vector<Rank> connected(int size) {
  configure({{"GPUS", std::to_string(size)}});
  std::vector<Rank> ranks;
  for (int rank = 0; rank < size; ++rank) ranks.emplace_back(rank, rank);
  connect(ranks);
  return ranks;
}

/// Makes a call for each rank in one group, and returns the status of its end.
ncclResult_t for_all(std::vector<Rank>& ranks, const std::function<ncclResult_t(Rank&)>& call) {
  EXPECT_OK(ncclGroupStart());
  for (Rank& rank : ranks) call(rank);
  return ncclGroupEnd();
}

void on_another_thread(const std::function<void()>& body) { std::thread(body).join(); }

ncclUniqueId new_id() {
  ncclUniqueId id;
  EXPECT_OK(ncclGetUniqueId(&id));
  return id;
}

SIMULATOR_TEST(Nccl, ComputesEachCollective) {
  auto ranks = connected(3);
  const auto expect_at_rank_1 = [&](const std::vector<int>& expected,
                                    const std::function<ncclResult_t(Rank&)>& call) {
    EXPECT_OK(for_all(ranks, call));
    EXPECT_EQ(ranks[1].download(ranks[1].output, expected.size()), expected);
  };
  expect_at_rank_1({30, 33}, [](Rank& r) { return r.sum(); });
  expect_at_rank_1({2 * 12 * 22, 3 * 13 * 23}, [](Rank& r) {
    return ncclReduceScatter(pointer(r.input), pointer(r.output), 2, ncclInt32, ncclProd,
                             r.communicator, r.stream);
  });
  expect_at_rank_1({0, 1, 10, 11, 20, 21}, [](Rank& r) {
    return ncclAllGather(pointer(r.input), pointer(r.output), 2, ncclInt32, r.communicator,
                         r.stream);
  });
  expect_at_rank_1({20, 21}, [](Rank& r) {
    return ncclBroadcast(pointer(r.input), pointer(r.output), 2, ncclInt32, 2, r.communicator,
                         r.stream);
  });
  expect_at_rank_1({0, 1},
                   [](Rank& r) { return r.send((r.rank + 1) % 3), r.receive((r.rank + 2) % 3); });
  expect_at_rank_1({10, 11}, [](Rank& r) { return r.send(r.rank), r.receive(r.rank); });
  for (const Rank& rank : ranks) EXPECT_OK(ncclCommDestroy(rank.communicator));
  EXPECT_REFUSED(ranks[0].sum(), ncclInvalidArgument, "dead-handle");
}

SIMULATOR_TEST(Nccl, DropsNanInMaximaAndWorksInPlace) {
  auto ranks = connected(2);
  const CUdeviceptr data[] = {ranks[0].upload<float>({NAN, 1}), ranks[1].upload<float>({2, NAN})};
  EXPECT_OK(for_all(ranks, [&](Rank& r) {
    return ncclAllReduce(pointer(data[r.rank]), pointer(data[r.rank]), 2, ncclFloat32, ncclMax,
                         r.communicator, r.stream);
  }));
  EXPECT_THAT(ranks[0].download<float>(data[0], 2), ElementsAre(2, 1));
}

SIMULATOR_TEST(Nccl, SplitsByColourAndKey) {
  auto ranks = connected(4);
  EXPECT_OK(for_all(ranks, [](Rank& r) {
    return ncclCommSplit(r.communicator, r.rank == 1 ? NCCL_SPLIT_NOCOLOR : r.rank % 2, -r.rank,
                         &r.communicator, nullptr);
  }));
  EXPECT_EQ(ranks[1].communicator, nullptr);
  ranks.erase(ranks.begin() + 1);
  EXPECT_OK(for_all(ranks, [](Rank& r) {
    return ncclAllGather(pointer(r.input), pointer(r.output), 1, ncclInt32, r.communicator,
                         r.stream);
  }));
  EXPECT_THAT(ranks[0].download(ranks[0].output, 2), ElementsAre(20, 0));
  EXPECT_THAT(ranks[2].download(ranks[2].output, 1), ElementsAre(30));
}

SIMULATOR_TEST(Nccl, RunsAThreadForEachRankWithoutBlocking) {
  configure({{"GPUS", "3"}});
  std::vector<Rank> ranks = {{0, 0}, {1, 1}, {2, 2}};
  const ncclUniqueId id = new_id();
  std::vector<std::jthread> threads;
  for (Rank& rank : ranks) {
    threads.emplace_back([&] {
      rank.join_without_blocking(id, 3);
      EXPECT_EQ(rank.sum(), ncclInProgress);
      EXPECT_OK(finish(ncclInProgress, rank.communicator));
      EXPECT_OK(rank.poll());
      EXPECT_THAT(rank.download(rank.output, 2), ElementsAre(30, 33));
    });
  }
}

SIMULATOR_TEST(Nccl, ACallInProgressHasNotReachedTheStream) {
  Rank rank(0, 0);
  rank.join_without_blocking(new_id(), 1);
  EXPECT_EQ(rank.sum(), ncclInProgress);
  EXPECT_REFUSED(rank.sum(), ncclInvalidArgument, "in-progress");
  EXPECT_REFUSED(rank.run("ld.global.b32 %r0, [%a];", 1, {rank.output}), CUDA_ERROR_LAUNCH_FAILED,
                 "uninitialised");
}

/// Makes a temporary folder for the simulator, and expects it to be left empty.
struct TemporaryFolder {
  TemporaryFolder() { setenv("TMPDIR", mkdtemp(path.data()), 1); }
  ~TemporaryFolder() { EXPECT_EQ(std::filesystem::remove_all(path), 1); }

  std::string path = "/tmp/weft-test-XXXXXX";
};

/// Runs two ranks as processes that each see one GPU.
void in_two_processes(const std::function<void(Rank&)>& body) {
  const TemporaryFolder folder;
  const ncclUniqueId id = new_id();
  const auto start = [&](int number) {
    return start_process([&] {
      Rank rank(0, number);
      rank.join_without_blocking(id, 2);
      body(rank);
    });
  };
  for (const pid_t process : {start(0), start(1)}) expect_success(process);
}

SIMULATOR_TEST(Nccl, WorksAcrossProcessesEvenIfOneWaitsElsewhere) {
  int done[2];
  ASSERT_EQ(pipe(done), 0);
  in_two_processes([&](Rank& rank) {
    EXPECT_OK(finish(rank.sum(), rank.communicator));
    char byte = 0;
    if (rank.rank == 1) EXPECT_EQ(read(done[0], &byte, 1), 1);
    EXPECT_THAT(rank.download(rank.output, 2), ElementsAre(10, 12));
    if (rank.rank == 0) EXPECT_EQ(write(done[1], &byte, 1), 1);
  });
}

SIMULATOR_TEST(Nccl, AbortEndsACollectiveThatLacksARank) {
  const auto ranks = connected(2);
  EXPECT_OK(ranks[0].sum());
  EXPECT_EQ(cuStreamQuery(ranks[0].use().stream), CUDA_ERROR_NOT_READY);
  EXPECT_OK(ncclCommAbort(ranks[0].communicator));
  EXPECT_THAT(ranks[0].download(ranks[0].output, 2), ElementsAre(-1, -1));
}

SIMULATOR_TEST(Nccl, CountsGroupsThatAreNotEmpty) {
  auto ranks = connected(1);
  EXPECT_OK(ranks[0].sum());
  EXPECT_OK(for_all(ranks, [](Rank& r) { return r.send(0), r.receive(0); }));
  EXPECT_OK(for_all(ranks, [](Rank&) { return ncclSuccess; }));
  EXPECT_EQ(weft_sim_totals().nccl_operations, 3);
  EXPECT_EQ(weft_sim_totals().nccl_groups, 2);
}

// Refusals.

SIMULATOR_TEST(NcclRefuses, ARepeatedDevice) {
  const Gpu gpu;
  ncclComm_t communicators[2];
  const int devices[] = {0, 0};
  EXPECT_REFUSED(ncclCommInitAll(communicators, 2, devices), ncclInvalidUsage, "repeated-device");
  const ncclUniqueId id = new_id();
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(ncclCommInitRank(&communicators[0], 2, id, 0));
  EXPECT_REFUSED(ncclCommInitRank(&communicators[1], 2, id, 1), ncclInvalidUsage,
                 "repeated-device");
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
}

SIMULATOR_TEST(NcclRefuses, RanksThatDisagree) {
  auto ranks = connected(2);
  const std::function<ncclResult_t(Rank&)> calls[] = {
      [](Rank& r) { return r.sum(1 + r.rank); },
      [](Rank& r) {
        return r.rank == 0 ? r.sum()
                           : ncclAllGather(pointer(r.input), pointer(r.output), 2, ncclInt32,
                                           r.communicator, r.stream);
      },
      [](Rank& r) {
        return ncclAllReduce(pointer(r.input), pointer(r.output), 2,
                             r.rank == 0 ? ncclInt32 : ncclFloat32, ncclSum, r.communicator,
                             r.stream);
      },
      [](Rank& r) {
        return ncclAllReduce(pointer(r.input), pointer(r.output), 2, ncclInt32,
                             r.rank == 0 ? ncclSum : ncclMax, r.communicator, r.stream);
      },
      [](Rank& r) {
        return ncclBroadcast(pointer(r.input), pointer(r.output), 2, ncclInt32, r.rank,
                             r.communicator, r.stream);
      },
      [](Rank& r) { return r.rank == 0 ? r.receive(1) : r.send(0, 3); },
  };
  for (const auto& call : calls) {
    EXPECT_OK(for_all(ranks, call));
    EXPECT_REFUSED(ranks[0].poll(), ncclInvalidUsage, "ranks-disagree");
    EXPECT_THAT(ncclGetLastError(nullptr), testing::HasSubstr("called nccl"));
    for (const Rank& rank : ranks) EXPECT_OK(ncclCommAbort(rank.communicator));
    connect(ranks);
  }
}

SIMULATOR_TEST(NcclRefuses, ADifferentOrderAcrossCommunicators) {
  const auto first = connected(2);
  auto second = first;
  connect(second);
  EXPECT_OK(first[0].sum());
  EXPECT_OK(second[0].sum());
  on_another_thread([&] {
    EXPECT_OK(second[1].sum());
    EXPECT_OK(first[1].sum());
  });
  EXPECT_REFUSED(first[0].poll(), ncclInvalidUsage, "deadlock");
  EXPECT_REFUSED(first[0].wait(), CUDA_ERROR_LAUNCH_TIMEOUT, "hang");
}

SIMULATOR_TEST(NcclRefuses, AnUnmatchedSendOrReceive) {
  configure({{"TIMEOUT_MS", "50"}});
  const auto ranks = connected(3);
  EXPECT_REFUSED(ranks[0].send(0), ncclInvalidUsage, "unmatched");
  EXPECT_OK(ranks[0].send(2));
  EXPECT_REFUSED(ranks[0].poll(), ncclSystemError, "hang");
  EXPECT_OK(ranks[1].receive(2));
  EXPECT_REFUSED(ranks[1].poll(), ncclSystemError, "hang");
}

SIMULATOR_TEST(NcclRefuses, ToWaitForARankThatHasAborted) {
  configure({{"TIMEOUT_MS", "50"}});
  const auto ranks = connected(2);
  EXPECT_OK(ncclCommAbort(ranks[1].communicator));
  EXPECT_OK(ranks[0].sum());
  EXPECT_REFUSED(ranks[0].poll(), ncclRemoteError, "lost-rank");
}

SIMULATOR_TEST(NcclRefuses, ToWaitForAProcessThatHasEnded) {
  in_two_processes([](Rank& rank) {
    if (rank.rank == 1) return;
    const auto sum_and_poll = [&] {
      EXPECT_OK(finish(rank.sum(), rank.communicator));
      return rank.poll();
    };
    EXPECT_REFUSED(sum_and_poll(), ncclRemoteError, "lost-rank");
  });
}

SIMULATOR_TEST(NcclRefuses, BadBuffersAndStreams) {
  const auto ranks = connected(2);
  const auto sum_with = [&](const std::function<void(Rank&)>& change) {
    Rank rank = ranks[0];
    change(rank);
    return rank.sum();
  };
  EXPECT_REFUSED(sum_with([&](Rank& r) { r.input = ranks[1].input; }), ncclUnhandledCudaError,
                 "other-device");
  EXPECT_REFUSED(sum_with([&](Rank& r) { r.stream = ranks[1].stream; }), ncclUnhandledCudaError,
                 "wrong-context");
  EXPECT_REFUSED(sum_with([&](Rank& r) { r.output = r.input + 4; }), ncclInvalidArgument,
                 "overlap");
  EXPECT_REFUSED(ranks[0].sum(9), ncclUnhandledCudaError, "out-of-bounds");
  const Rank& r = ranks[1];
  EXPECT_REFUSED(
      ncclAllGather(pointer(r.input), pointer(r.input), 2, ncclInt32, r.communicator, r.stream),
      ncclInvalidArgument, "overlap");
  std::vector<Rank> aliased = ranks;
  for (Rank& rank : aliased) rank.output = rank.input;
  EXPECT_REFUSED(
      for_all(aliased, [](Rank& a) { return a.send(1 - a.rank), a.receive(1 - a.rank); }),
      ncclInvalidUsage, "overlap");
}

SIMULATOR_TEST(NcclRefuses, TwoThreadsOnOneCommunicator) {
  const auto ranks = connected(1);
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(ranks[0].sum());
  on_another_thread([&] { EXPECT_REFUSED(ranks[0].sum(), ncclInvalidUsage, "two-threads"); });
  EXPECT_OK(ncclGroupEnd());
}

SIMULATOR_TEST(NcclRefuses, SeveralRanksFromOneThreadWithNoGroup) {
  configure({{"TIMEOUT_MS", "50"}});
  const auto ranks = connected(2);
  const TemporaryFolder folder;
  const ncclUniqueId id = new_id();
  ncclComm_t communicator = nullptr, again = nullptr;
  EXPECT_REFUSED(ncclCommInitRank(&communicator, 2, id, 0), ncclSystemError, "hang");
  EXPECT_REFUSED(ncclCommInitRank(&again, 2, id, 0), ncclInvalidUsage, "repeated-rank");
  EXPECT_OK(ncclCommAbort(communicator));
  EXPECT_OK(ranks[0].sum());
  EXPECT_REFUSED(ranks[1].sum(), ncclInvalidUsage, "ungrouped-ranks");
}

SIMULATOR_TEST(NcclRefuses, ASyncOrAnInitAmongGroupedCalls) {
  const auto ranks = connected(1);
  ncclComm_t communicator = nullptr;
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(ranks[0].sum());
  EXPECT_REFUSED(ranks[0].wait(), CUDA_ERROR_NOT_PERMITTED, "sync-in-group");
  EXPECT_OK(ncclCommInitRank(&communicator, 1, new_id(), 0));
  EXPECT_REFUSED(ncclGroupEnd(), ncclInvalidUsage, "mixed-group");
  EXPECT_REFUSED(ncclGroupEnd(), ncclInvalidUsage, "unmatched");
}

SIMULATOR_TEST(NcclRefuses, AllocatingFreeingOrLoadingWhileARankIsLacking) {
  const auto ranks = connected(2);
  EXPECT_OK(ranks[0].sum());
  CUdeviceptr address = 0;
  CUmodule module = nullptr;
  ncclComm_t child = nullptr;
  ranks[1].use();
  EXPECT_REFUSED(cuMemAlloc(&address, 4), CUDA_ERROR_NOT_PERMITTED, "stall-in-collective");
  ranks[0].use();
  EXPECT_REFUSED(cuMemFree(ranks[0].input), CUDA_ERROR_NOT_PERMITTED, "stall-in-collective");
  EXPECT_REFUSED(cuModuleLoadData(&module, module_with("").c_str()), CUDA_ERROR_NOT_PERMITTED,
                 "stall-in-collective");
  EXPECT_REFUSED(ncclCommSplit(ranks[0].communicator, 0, 0, &child, nullptr), ncclInvalidUsage,
                 "split-in-flight");
  on_another_thread([&] { EXPECT_OK(ranks[1].sum()); });
  EXPECT_OK(cuMemAlloc(&address, 4));
}

SIMULATOR_TEST(NcclRefuses, ANewProductWhileARankIsLacking) {
  const auto ranks = connected(2);
  const CUdeviceptr a = ranks[0].upload<float>({1, 2}), c = ranks[0].allocate(8);
  cublasHandle_t handle = nullptr;
  EXPECT_OK(cublasCreate(&handle));
  EXPECT_OK(cublasSetStream(handle, ranks[0].stream));
  const auto multiply = [&](int rows) {
    const float one = 1, zero = 0;
    return cublasGemmStridedBatchedEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, rows, 1, 1, &one,
                                      pointer(a), CUDA_R_32F, 2, 2, pointer(a), CUDA_R_32F, 1, 1,
                                      &zero, pointer(c), CUDA_R_32F, 2, 2, 1, CUBLAS_COMPUTE_32F,
                                      CUBLAS_GEMM_DEFAULT);
  };
  EXPECT_OK(multiply(1));
  EXPECT_OK(ranks[0].sum());
  EXPECT_OK(multiply(1));
  EXPECT_REFUSED(multiply(2), CUBLAS_STATUS_EXECUTION_FAILED, "stall-in-collective");
}

SIMULATOR_TEST(NcclRefuses, ToConnectWhileARankIsLacking) {
  auto ranks = connected(3);
  EXPECT_OK(for_all(ranks, [](Rank& r) { return r.sum(); }));
  EXPECT_OK(for_all(ranks,
                    [](Rank& r) { return r.send((r.rank + 1) % 3), r.receive((r.rank + 2) % 3); }));
  const Rank& r = ranks[0];
  EXPECT_OK(r.sum());
  EXPECT_OK(r.send(1));
  EXPECT_REFUSED(r.send(2), ncclUnhandledCudaError, "stall-in-collective");
  EXPECT_REFUSED(r.receive(1), ncclUnhandledCudaError, "stall-in-collective");
  EXPECT_REFUSED(
      ncclAllGather(pointer(r.input), pointer(r.output), 2, ncclInt32, r.communicator, r.stream),
      ncclUnhandledCudaError, "stall-in-collective");
}

SIMULATOR_TEST(NcclRefuses, PageableMemoryOrPinningWhileARankIsLacking) {
  const auto ranks = connected(2);
  const Rank& r = ranks[0];
  int pageable = 0;
  void* pinned = nullptr;
  r.use();
  EXPECT_OK(cuMemAllocHost(&pinned, 4));
  EXPECT_OK(r.sum());
  EXPECT_OK(cuMemcpyDtoHAsync(pinned, r.input, 4, r.stream));
  EXPECT_REFUSED(cuMemcpyDtoHAsync(&pageable, r.input, 4, r.stream), CUDA_ERROR_NOT_PERMITTED,
                 "stall-in-collective");
  EXPECT_REFUSED(cuMemAllocHost(&pinned, 4), CUDA_ERROR_NOT_PERMITTED, "stall-in-collective");
}

SIMULATOR_TEST(NcclRefuses, AFullQueueWhileARankIsLacking) {
  const auto ranks = connected(2);
  const auto fill = [&] { return cuMemsetD8Async(ranks[0].output, 0, 4, ranks[0].use().stream); };
  EXPECT_OK(ranks[0].sum());
  for (int entry = 1; entry < 1024; ++entry) EXPECT_OK(fill());
  EXPECT_REFUSED(fill(), CUDA_ERROR_NOT_PERMITTED, "queue-full");
  on_another_thread([&] { EXPECT_OK(ranks[1].sum()); });
  EXPECT_OK(fill());
}

}  // namespace
}  // namespace simulator_test
