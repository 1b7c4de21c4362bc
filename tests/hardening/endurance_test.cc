// What a process that runs for weeks, or a generated program, asks of Weft.
#include <cstdint>
#include <string>

#include "tests/hardening/memory.h"
#include "tests/support/expect.h"
#include "weft/core/execute/executable.h"

namespace weft::testing {
namespace {

TEST(Endurance, TenThousandDistinctCompilesKeepMemoryBounded) {
  if (kIsSanitized) GTEST_SKIP() << "resident memory says nothing under a sanitizer";
  const auto compile_all = [](int first, int last) {
    for (int i = first; i < last; ++i) {
      ASSERT_EQ(jit([i](const Array& x) { return x + i; })(1).item<int>(), i + 1);
    }
  };
  const std::int64_t compiles = detail::compile_count();
  compile_all(0, 2'000);  // Fills the caches.
  const std::int64_t before = memory_use().resident;
  compile_all(2'000, 10'000);
  EXPECT_EQ(detail::compile_count() - compiles, 10'000);
  // One page left behind by each compile would be 31 MiB.
  EXPECT_LT(memory_use().resident - before, 8 * kMebibyte);
}

constexpr int kSteps = 500'000;

/// Each step has two equations, and changes the sign of the derivative.
Array long_chain(Array x) {
  const Array start = x;
  for (int i = 0; i < kSteps; ++i) x = -x + start;
  return x + start;
}

TEST(Endurance, AMillionEquationsDoNotOverflowTheStack) {
  const ir::Program program = make_ir(long_chain)(3.f);
  EXPECT_GT(program.equations().size(), 1'000'000);
  const ir::Program again = ir::parse(format_as(program));
  const auto run = [&](const Array& x) { return eval(again, {x})[0]; };
  const Array x = array({3.f, 4.f});
  EXPECT_TRUE(equals(vmap(run)(x), 2 * x));
  EXPECT_TRUE(equals(grad(run)(3.f), 2.f));
  EXPECT_TRUE(equals(jit(run)(3.f), 6.f));
}

}  // namespace
}  // namespace weft::testing
