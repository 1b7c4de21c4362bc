// What keeps an update of a few elements from costing as much as its whole array. A loop that does
// one at each trip would otherwise take quadratic time.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/ir/primitives.h"
#include "weft/ir/program.h"

namespace weft::lowering {

/// A *buffer* is an array of at least this many elements. Smaller ones are quickest handled whole.
inline constexpr std::int64_t kMinBufferElements = 128;
/// A part of a buffer is small if this many of them fit in it.
inline constexpr std::int64_t kMinPartsPerBuffer = 16;
/// How many views of views are traced back to their array.
inline constexpr int kMaxFollowedViews = 8;

inline bool is_buffer(const ir::Type& type) { return type.size() >= kMinBufferElements; }
inline bool is_small_part(const ir::Type& part, const ir::Type& whole) {
  return is_buffer(whole) && part.size() <= whole.size() / kMinPartsPerBuffer;
}

/// These tell what an op does with its first operand.
inline bool is_read(const ir::Op& op) { return op.is(ir::kGather) || op.is(ir::kSlice); }
inline bool is_view(const ir::Op& op) {
  return is_read(op) || op.is(ir::kReshape) || op.is(ir::kTranspose);
}
inline bool is_scatter(const ir::Op& op) {
  return op.family() == ir::Family::kIndex && !op.is(ir::kGather);
}

/// The buffers that a scatter, a branch or a loop could overwrite with its results.
std::vector<ir::Var> updated_buffers(const ir::Program& program, const ir::Equation& equation);

/// Turns a choice between two versions of a buffer into choices between the elements that differ.
ir::Program mask_updates(const ir::Program& program);

/// Moves the reads of a buffer in front of its update, which can then overwrite it.
ir::Program order_reads_first(const ir::Program& program);

}  // namespace weft::lowering
