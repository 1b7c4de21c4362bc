#include "weft/lowering/plan/arena.h"

#include <algorithm>
#include <limits>

#include "weft/ir/dims.h"
#include "weft/runtime/guard_pages.h"

namespace weft::lowering {
namespace {

constexpr std::int64_t kAlignment = 64;

std::int64_t aligned(std::int64_t bytes) { return ir::ceil_div(bytes, kAlignment) * kAlignment; }

}  // namespace

std::int64_t Arena::reserve(std::int64_t bytes, int last_step) {
  if (bytes == 0) return 0;
  const auto gap = std::ranges::find_if(gaps_, [&](const auto& g) { return g.second >= bytes; });
  std::int64_t offset = top_;
  if (gap == gaps_.end()) {
    top_ += aligned(bytes);
    size_ = std::max(size_, top_);
  } else {
    offset = gap->first;
    if (gap->second > aligned(bytes)) gaps_[offset + aligned(bytes)] = gap->second - aligned(bytes);
    gaps_.erase(gap);
  }
  leases_.emplace(last_step, std::pair(offset, aligned(bytes)));
  return offset;
}

std::int64_t Arena::reserve_guarded(std::int64_t bytes, std::vector<std::int64_t>& guard_pages) {
  if (bytes == 0) return 0;
  const runtime::GuardedSlot slot(bytes);
  const std::int64_t first = reserve(slot.bytes, std::numeric_limits<int>::max());
  guard_pages.push_back(first + slot.guard_offset);
  return first + slot.buffer_offset;
}

void Arena::end_step(int step) {
  while (!leases_.empty() && leases_.begin()->first <= step) {
    release(leases_.begin()->second.first, leases_.begin()->second.second);
    leases_.erase(leases_.begin());
  }
}

void Arena::release(std::int64_t offset, std::int64_t bytes) {
  if (const auto next = gaps_.extract(offset + bytes)) bytes += next.mapped();
  if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
    if (--before; before->first + before->second == offset) {
      offset = before->first;
      bytes += before->second;
      gaps_.erase(before);
    }
  }
  if (offset + bytes == top_) {
    top_ = offset;
  } else {
    gaps_[offset] = bytes;
  }
}

}  // namespace weft::lowering
