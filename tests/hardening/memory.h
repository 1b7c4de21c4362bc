// How much memory the process has, and a cap on it.
#pragma once

#include <cstdint>
#include <fstream>

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

namespace weft::testing {

/// A sanitizer holds on to freed memory, and ends the process when `new` fails.
inline constexpr bool kIsSanitized =
    __has_feature(address_sanitizer) + __has_feature(thread_sanitizer) > 0;

inline constexpr std::int64_t kMebibyte = 1 << 20;

struct MemoryUse {
  std::int64_t mapped, resident;
};

inline MemoryUse memory_use() {
  MemoryUse pages{};
  std::ifstream("/proc/self/statm") >> pages.mapped >> pages.resident;
  return {pages.mapped * getpagesize(), pages.resident * getpagesize()};
}

/// While it lives, the process can map only so many more bytes.
class MemoryCap {
 public:
  explicit MemoryCap(std::int64_t bytes) {
    getrlimit(RLIMIT_AS, &before_);
    const rlimit capped{static_cast<rlim_t>(memory_use().mapped + bytes), before_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_AS, &capped), 0);
  }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

}  // namespace weft::testing
