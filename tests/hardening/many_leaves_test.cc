// Programs over trees with thousands of leaves.
#include <algorithm>
#include <cstdint>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "tests/hardening/memory.h"
#include "tests/support/expect.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/buffer.h"

namespace weft::testing {
namespace {

using Leaves = std::vector<Array>;

/// Enough to make any loop or branch over them a long one.
constexpr int kMany = lowering::kMaxInlinedControl / 2;

/// Leaf i is full of i. Some are small enough for the stack, and some are not.
Leaves numbered(int count) {
  Leaves leaves;
  for (int i = 0; i < count; ++i) leaves.push_back(full({i % 2 == 0 ? 4 : 100}, i, i32));
  return leaves;
}

template <class Expected>
void expect_leaves(const Leaves& leaves, const Expected& expected) {
  for (int i = 0; i < std::ssize(leaves); ++i) {
    ASSERT_TRUE(equals(leaves[i], full_like(leaves[i], expected(i)))) << "leaf " << i;
  }
}

Leaves incremented(const Leaves& leaves) {
  return tree_map([](const Array& leaf) { return leaf + 1; }, leaves);
}

/// Each leaf is made from the next of its shape, so not all can be updated in place.
Leaves rotated(Leaves leaves) {
  std::ranges::rotate(leaves, leaves.begin() + 2);
  return incremented(leaves);
}

/// The lines of the longest function, and of the longest module.
std::pair<int, int> longest_code(const Lowered& lowered) {
  std::istringstream text(lowered.mlir());
  std::pair<int, int> longest;
  int in_function = 0, in_module = 0;
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with("module")) in_module = 0;
    if (line.starts_with("  func.func")) in_function = 0;
    if (!line.starts_with("    ")) continue;
    longest = {std::max(longest.first, ++in_function), std::max(longest.second, ++in_module)};
  }
  return longest;
}

TEST(ManyLeaves, CompileInLittleMemory) {
  if (kIsSanitized) GTEST_SKIP() << "a sanitizer keeps freed memory";
  const auto adam = optim::adam(0.25);
  const auto step = jit([&](const Leaves& params, const optim::State<Leaves>& state) {
    return adam.update(params, optim::clip_by_global_norm(params, 1), state);
  });
  const Leaves few(2, ones({100}, f32)), many(4000, ones({100}, f32));
  step(few, adam.init(few));  // Starts the compiler.
  // A list of the inputs that each output may overwrite would take over a gigabyte.
  const MemoryCap cap(600 * kMebibyte);
  // Adam's first step is as long as its rate.
  EXPECT_TRUE(
      is_close(step(many, adam.init(many)).first.back(), full({100}, 0.75f), {.rtol = 1e-4}));
}

TEST(ManyLeaves, DoNotLengthenTheFunctionsOfALoopOrBranch) {
  const auto f = jit([](const Leaves& start, const Array& is_needed) {
    const auto maybe = [&](const Array& /*i*/, const Leaves& leaves) {
      return cond(is_needed, incremented, rotated, leaves);
    };
    return fori_loop(0, 3, maybe, start);
  });
  const auto function_length = [&](int count) {
    return longest_code(f.lower(Leaves(count, zeros({100}, i32)), array(true))).first;
  };
  EXPECT_LE(function_length(4096), 1.1 * function_length(2048));
}

TEST(ManyLeaves, DoNotEnlargeTheModules) {
  const auto module_length = [](int count) {
    return longest_code(jit(incremented).lower(Leaves(count, zeros({100}, i32)))).second;
  };
  // Each leaf has two buffers.
  constexpr int kOneModule = lowering::kMaxModuleSize / 2;
  EXPECT_LE(module_length(2 * kOneModule), 1.1 * module_length(kOneModule));
}

TEST(ManyLeaves, AreCarriedThroughLoops) {
  for (const int trips : {0, 3, 4}) {
    const auto expected = [=](int i) { return (i + 2 * trips) % kMany + trips; };
    const auto body = [](const Array& /*i*/, const Leaves& leaves) { return rotated(leaves); };
    expect_leaves(fori_loop(0, trips, body, numbered(kMany)), expected);
    const Array bound = array(3 * trips);
    const auto goes_on = [&](const Leaves& leaves) { return leaves[0][0] < bound; };
    expect_leaves(while_loop(goes_on, rotated, numbered(kMany)), expected);
  }
}

TEST(ManyLeaves, PassThroughABranchInALoop) {
  const auto body = [](const Array& i, const Leaves& leaves) {
    return cond(i == 1, rotated, incremented, leaves);
  };
  expect_leaves(fori_loop(0, 3, body, numbered(kMany)), [](int i) { return (i + 2) % kMany + 3; });
}

TEST(ManyLeaves, DoNotKeepAFailedLoopRunning) {
  const auto body = [](const Leaves& leaves) {
    detail::bind_all(ir::kCheck({"too far"}), Leaves{leaves[0][0] < 2});
    return incremented(leaves);
  };
  const auto always = [](const Leaves& leaves) { return leaves[0][0] >= 0; };
  EXPECT_TRUE(throws([&] { while_loop(always, body, numbered(kMany)); }, "too far"));
}

TEST(ManyLeaves, GiveTheirMemoryToTheResultsIfTheyAreMovedIn) {
  // No result is written by the kernel that reads the moved leaves.
  const auto f = jit([](const Leaves& kept, const Leaves& moved) {
    Array total = 0;
    for (const Array& leaf : moved) total += max(leaf);
    return tree_map([&](const Array& leaf) { return leaf + total; }, kept);
  });
  const Leaves kept = numbered(kMany);
  Leaves moved = numbered(kMany);
  const std::int64_t before = runtime::allocation_count();
  const Leaves results = f(kept, std::move(moved));
  EXPECT_LT(runtime::allocation_count() - before, kMany / 10);
  expect_leaves(results, [](int i) { return i + kMany * (kMany - 1) / 2; });
  expect_leaves(kept, [](int i) { return i; });
}

}  // namespace
}  // namespace weft::testing
