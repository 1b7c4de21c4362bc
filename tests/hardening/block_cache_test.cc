// Freed blocks are kept for their next use, but must not add to the peak of a program that moves
// on.
#include "weft/runtime/block_cache.h"

#include <cstring>

#include <gtest/gtest.h>

#include "tests/hardening/memory.h"

namespace weft::testing {
namespace {

void use_block(std::int64_t bytes) {
  void* block = runtime::take_block(bytes);
  ASSERT_NE(block, nullptr);
  std::memset(block, 1, bytes);
  runtime::give_back_block(block, bytes);
}

std::int64_t page_faults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

TEST(BlockCache, TradesIdleBlocksForNewOnesButKeepsThoseOfALoop) {
  if (kIsSanitized) GTEST_SKIP() << "resident memory says nothing under a sanitizer";
  const auto use_all = [] {
    for (const int mebibytes : {64, 40, 48}) use_block(mebibytes * kMebibyte);
  };
  const std::int64_t before = memory_use().resident;
  use_all();
  EXPECT_LT(memory_use().resident - before, 56 * kMebibyte);
  use_all();
  const std::int64_t faults = page_faults();
  use_all();
  // A fresh block has at least twenty pages, even if they are huge.
  EXPECT_LT(page_faults() - faults, 20);
}

}  // namespace
}  // namespace weft::testing
