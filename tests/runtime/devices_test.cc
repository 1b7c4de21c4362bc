// Devices, buffers and the C interface.
#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/runtime/abi.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/context.h"
#include "weft/runtime/cpu/threads.h"
#include "weft/runtime/device.h"

namespace weft::runtime {
namespace {

using testing::throws;

TEST(Devices, CanBeCounted) {
  set_cpu_device_count(3);
  ASSERT_EQ(devices("cpu").size(), 3);
  EXPECT_EQ(format_as(devices()[2]), "cpu:2");
  EXPECT_ERROR(set_cpu_device_count(0), "from 1 to");
  EXPECT_ERROR(devices("abacus"), "\"abacus\"");
  EXPECT_EQ(device_count(), 3);
}

TEST(Buffer, IsAlignedAndDistinctAtEverySize) {
  std::vector<std::shared_ptr<Buffer>> buffers;
  for (const int bytes : {0, 1, 64, 65, 256, 257, 896, 897, 1024, 1025, 100'000, 5'000'000}) {
    buffers.push_back(Buffer::allocate(bytes));
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffers.back()->data()) % 64, 0);
    std::memset(buffers.back()->data(), bytes % 251, bytes);
  }
  for (const auto& buffer : buffers) {
    const std::vector<char> expected(buffer->bytes(), static_cast<char>(buffer->bytes() % 251));
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), static_cast<char*>(buffer->data())));
  }
}

TEST(Buffer, ReusesFreedBlocksAndReportsFailure) {
  const std::int64_t before = allocation_count();
  const void* first = Buffer::allocate(1'000'000)->data();
  EXPECT_EQ(Buffer::allocate(999'000)->data(), first);
  EXPECT_EQ(allocation_count(), before + 2);
  EXPECT_TRUE(throws([] { Buffer::allocate(std::int64_t{1} << 58); }, "cannot allocate"));
  EXPECT_TRUE(throws([] { Buffer::allocate(-1); }, "cannot allocate"));
}

TEST(Abi, ParallelForDoesEachUnitOnceAndFlushesSubnormalsIfTheCallerDoes) {
  const ir::FlushSubnormals flush;
  const TeamScope team(3);
  for (const int units : {0, 1, 2, 100}) {
    std::vector<float> values(units, 1e-40F);
    void* const buffers[] = {values.data()};
    const auto kernel = [](void* const* arrays, std::int64_t begin, std::int64_t end) {
      auto* x = static_cast<float*>(arrays[0]);
      for (std::int64_t i = begin; i < end; ++i) x[i] = x[i] * 1e38F + 1;
    };
    weft_parallel_for(kernel, buffers, units);
    EXPECT_EQ(values, std::vector<float>(units, 1));
  }
}

TEST(Abi, CopiesLargeBuffers) {
  std::vector<double> source(100'001);
  std::iota(source.begin(), source.end(), 0);
  std::vector<double> target(source.size());
  weft_copy(target.data(), source.data(), std::ssize(source) * 8);
  EXPECT_EQ(target, source);
}

TEST(Abi, HostCallKeepsTheErrorWithItsSite) {
  const HostCall call{[](Context&, void* const*) { Buffer::allocate(-1); }, {"matmul", {}}};
  Context context;
  weft_run run{context, {&call, 1}};
  ASSERT_EQ(weft_host_call(&run, 0, nullptr), 1);
  EXPECT_TRUE(throws([&] { std::rethrow_exception(run.error); }, "matmul: cannot allocate"));
}

}  // namespace
}  // namespace weft::runtime
