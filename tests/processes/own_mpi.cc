// Programs that use MPI themselves. Each test starts and ends it, and so needs a job of its own,
// with three processes.
#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "tests/support/expect.h"
#include "weft/mpi.h"

namespace {

/// Sees Weft's calls, through MPI's profiling interface.
struct Call {
  Call() {
    int is_main = 0;
    PMPI_Is_thread_main(&is_main);
    ++count;
    off_main_thread += is_main == 0 ? 1 : 0;
    overlapping += running++ > 0 ? 1 : 0;
    // This gives other threads the chance to overlap.
    std::this_thread::yield();
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { --running; }

  static inline std::atomic<int> count, off_main_thread, overlapping, running;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
int MPI_Comm_dup(MPI_Comm original, MPI_Comm* copy) {
  const Call call;
  return PMPI_Comm_dup(original, copy);
}

int MPI_Test(MPI_Request* request, int* is_done, MPI_Status* status) {
  const Call call;
  return PMPI_Test(request, is_done, status);
}

int MPI_Isend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm among,
              MPI_Request* request) {
  const Call call;
  return PMPI_Isend(data, count, type, to, tag, among, request);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

namespace weft::testing {
namespace {

/// Gives this process's rank.
int start_mpi(int level = MPI_THREAD_SINGLE) {
  set_cpu_device_count(2);
  int provided = 0, rank = 0;
  MPI_Init_thread(nullptr, nullptr, level, &provided);
  EXPECT_EQ(provided, level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

Array total(const Array& x) { return psum(x, "i"); }

Array sum_over_all(const Array& rows) { return pmap(total, {.axis_name = "i"})(rows); }

/// Device `d` of six holds `d`. In the groups and the shift, both threads of a process call MPI.
void expect_collectives_to_work(int rank) {
  const auto f = [](const Array& x) {
    return stack({total(x), psum(x, "i", {.groups = {{0, 2, 4}, {1, 3, 5}}}),
                  pshuffle(x, "i", {2, 3, 4, 5, 0, 1})});
  };
  const int next = 2 * (rank + 1) % 6;
  for (int round = 0; round < 20; ++round) {
    EXPECT_TRUE(equals(pmap(f, {.axis_name = "i"})(2 * rank + arange(2)),
                       array({{15, 6, next}, {15, 9, next + 1}})));
  }
  EXPECT_GT(Call::count, 20);
}

TEST(OwnMpi, OneRankWorksAlone) {
  if (start_mpi() == 1) {
    EXPECT_EQ(jit(grad([](const Array& x) { return x * x; }))(3.0).item<double>(), 6);
    const auto local = pmap(total, {.axis_name = "i", .devices = local_devices()});
    EXPECT_TRUE(equals(local(array({1, 2})), array({3, 3})));
    EXPECT_EQ(process_index(), 1);
    EXPECT_EQ(process_count(), 3);
    EXPECT_EQ(devices()[2], local_devices()[0]);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  EXPECT_EQ(Call::count, 0);
  EXPECT_TRUE(equals(arange(2) + 1, array({1, 2})));
}

TEST(OwnMpi, AtTheLowestLevelOnlyTheMainThreadCalls) {
  const int rank = start_mpi();
  const auto on_another_thread = [] {
    return std::async(std::launch::async, [] { barrier(); }).get();
  };
  EXPECT_TRUE(throws(on_another_thread, "only the thread that initialised MPI"));
  expect_collectives_to_work(rank);
  EXPECT_TRUE(throws(on_another_thread, "only the thread that initialised MPI"));
  EXPECT_ERROR(pmap(negative)(ones({2, rank + 1})), "different programs");
  const auto fails_in_one = [](const Array& x) {
    return total(while_loop([](const Array& c) { return c == 3; }, [](const Array& c) { return c; },
                            x, {.max_steps = 2}));
  };
  EXPECT_TRUE(
      throws([&] { pmap(fails_in_one, {.axis_name = "i"})(2 * rank + arange(2)); }, "max_steps"));
  expect_collectives_to_work(rank);
  EXPECT_EQ(Call::off_main_thread, 0);
  MPI_Finalize();
}

TEST(OwnMpi, WhenSerializedNoTwoCallsOverlap) {
  const int rank = start_mpi(MPI_THREAD_SERIALIZED);
  std::thread(expect_collectives_to_work, rank).join();
  EXPECT_EQ(Call::overlapping, 0);
  MPI_Finalize();
}

TEST(OwnMpi, KeepsItsMessages) {
  const int rank = start_mpi(MPI_THREAD_MULTIPLE);
  int received = -1;
  MPI_Request request{};
  MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
  expect_collectives_to_work(rank);
  MPI_Send(&rank, 1, MPI_INT, (rank + 1) % 3, 0, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_EQ(received, (rank + 2) % 3);
  MPI_Finalize();
}

TEST(OwnMpi, GivesWeftACommunicator) {
  const int rank = start_mpi();
  // What is made under the launcher's numbers must stay good.
  const Array early = device_put(array({rank, 10 * rank}), local_devices()[1]);
  const auto local = pmap(total, {.axis_name = "i", .devices = local_devices()});
  EXPECT_TRUE(equals(local(early), full({2}, 11 * rank)));

  // Ranks 2 and 1 are processes 0 and 1 of a pair, and rank 0 is alone.
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? 0 : 1, -rank, &part);
  use_communicator(part);
  MPI_Comm_free(&part);

  EXPECT_EQ(process_count(), rank == 0 ? 1 : 2);
  EXPECT_EQ(process_index(), rank == 1 ? 1 : 0);
  EXPECT_EQ(early.devices(), std::vector{devices()[rank == 1 ? 3 : 1]});
  EXPECT_TRUE(equals(sum_over_all(early), full({2}, rank == 0 ? 0 : 33)));
  EXPECT_TRUE(
      equals(jit([&](const Array& x) { return local(x + 1); })(early), full({2}, 11 * rank + 2)));
  barrier();
  MPI_Finalize();
}

TEST(OwnMpi, MistakesWithACommunicatorAreNamed) {
  EXPECT_ERROR(use_communicator(MPI_COMM_WORLD), "MPI_Init has not been called");
  const int rank = start_mpi();
  EXPECT_ERROR(use_communicator(MPI_COMM_NULL), "MPI_COMM_NULL");
  EXPECT_EQ(process_index(), rank);
  EXPECT_ERROR(use_communicator(MPI_COMM_SELF), "numbered already");
  use_communicator(MPI_COMM_WORLD);
  EXPECT_ERROR(use_communicator(MPI_COMM_WORLD), "call this once");
  EXPECT_TRUE(equals(sum_over_all(array({1, 2})), array({9, 9})));
  MPI_Finalize();
}

TEST(OwnMpi, EndsBeforeWeftIsDone) {
  const int rank = start_mpi();
  barrier();
  if (rank == 0) EXPECT_ERROR(barrier(), "has exited");
  MPI_Finalize();
  EXPECT_ERROR(barrier(), "after MPI_Finalize");
}

}  // namespace
}  // namespace weft::testing
