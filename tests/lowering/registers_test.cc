// NVIDIA's own assembler on the GPU kernels of the benchmarks. It needs no GPU.
#include <string>

#include <gtest/gtest.h>

#include "bench/workload.h"
#include "tests/lowering/kernels.h"

namespace weft::testing {
namespace {

TEST(Registers, NoKernelOfABenchmarkSpills) {
  set_cpu_device_count(2);
  for (const bench::Workload& workload : bench::basic_workloads()) {
    if (workload.is_large) continue;
    const bench::Call call = workload.set_up();
    for (const char* chip : {"sm_80", "sm_90"}) {
      EXPECT_TRUE(stays_in_registers(call.lower(chip).assembly(), chip)) << workload.name;
    }
  }
}

TEST(Registers, TheCheckNoticesLocalMemory) {
  lowering::Builder builder(lowering::target_named("sm_80"));
  builder.function({"spill", lowering::FunctionKind::kGpuKernel, 1, 1, 32}, [&](const auto& f) {
    const lowering::Pointer local = builder.stack(8 * 1024);
    builder.for_loop(builder.index(0), f.integers[0], builder.index(1),
                     [&](lowering::Value i) { builder.store(local, i, i); });
    builder.store(f.pointers[0], builder.index(0),
                  builder.load(local, builder.thread_index(), i64));
    return lowering::Value{};
  });
  const std::string text = lowering::assembly(builder);
  EXPECT_TRUE(assembles(text, "sm_80"));
  EXPECT_FALSE(stays_in_registers(text, "sm_80"));
}

}  // namespace
}  // namespace weft::testing
