// Decides where each buffer of a schedule lies, so that a run allocates once.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/lowering/reuse.h"
#include "weft/lowering/schedule.h"

namespace weft::lowering {

struct Place {
  enum class Kind : std::uint8_t { kNowhere, kInput, kOutput, kArena, kStack };
  Kind kind = Kind::kNowhere;
  /// The number of the input, output or stack slot, or the offset in the arena.
  std::int64_t index = 0;

  friend bool operator==(const Place&, const Place&) = default;
};

struct BufferPlan;

/// The memory that a loop or a conditional uses while it runs.
struct NestedPlan {
  std::vector<BufferPlan> bodies;
  /// Where the bodies' arena starts in the enclosing one.
  std::int64_t arena_offset = 0;
  /// For each carry that the body cannot update in place, the offset of its second buffer. Else -1.
  std::vector<std::int64_t> spare_offsets;
  /// On a GPU, where a while loop's test leaves its result.
  std::int64_t test_offset = 0;
  /// On a GPU, whether one thread runs it all. Then the bodies have stack slots.
  bool is_serial = false;
  /// On the CPU, whether it is too long for one function. Then the bodies have no stack slots.
  bool is_long = false;
};

struct BufferPlan {
  /// By buffer.
  std::vector<Place> places;
  /// By step.
  std::vector<NestedPlan> nested;
  std::int64_t arena_bytes = 0;
  /// With WEFT_GUARD_PAGES, the offsets of the arena's pages that must be unreadable.
  std::vector<std::int64_t> guard_pages;
  /// The bytes of each stack slot.
  std::vector<std::int64_t> stack_slots;
  /// The code is right whether an output shares an input's memory or not, so each call can decide.
  Reuse reuse;

  bool may_reuse(std::size_t output, std::size_t input) const {
    return reuse.allows(output, input);
  }
};

BufferPlan plan_buffers(const Schedule& schedule, detail::Platform platform);

}  // namespace weft::lowering
