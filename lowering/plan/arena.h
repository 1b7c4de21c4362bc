// Lays buffers out in one block of memory, so that those which never live together share it.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace weft::lowering {

/// Hands out the lowest range of addresses that is free.
class Arena {
 public:
  /// Reserves memory up to and including `last_step`.
  std::int64_t reserve(std::int64_t bytes, int last_step);
  /// Reserves whole pages for good, and lists the guard page that follows them.
  std::int64_t reserve_guarded(std::int64_t bytes, std::vector<std::int64_t>& guard_pages);
  void end_step(int step);

  std::int64_t size() const { return size_; }

 private:
  void release(std::int64_t offset, std::int64_t bytes);

  /// Lengths by offset.
  std::map<std::int64_t, std::int64_t> gaps_;
  /// Offsets and lengths by the step after which they are free.
  std::multimap<int, std::pair<std::int64_t, std::int64_t>> leases_;
  std::int64_t top_ = 0, size_ = 0;
};

}  // namespace weft::lowering
