// What keeps an update of a few elements from costing as much as its whole array. A loop that does
// one at each trip would otherwise take quadratic time.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/ir/primitives.h"
#include "weft/ir/program.h"

namespace weft::ir {

/// A *buffer* is an array of at least this many elements. Smaller ones are quickest handled whole.
inline constexpr std::int64_t kMinBufferElements = 128;
/// A part of a buffer is small if this many of them fit in it.
inline constexpr std::int64_t kMinPartsPerBuffer = 16;
/// How many views of views are traced back to their array.
inline constexpr int kMaxFollowedViews = 8;

inline bool is_buffer(const Type& type) { return type.size() >= kMinBufferElements; }
inline bool is_small_part(const Type& part, const Type& whole) {
  return is_buffer(whole) && part.size() <= whole.size() / kMinPartsPerBuffer;
}

/// These tell what an op does with its first operand.
inline bool is_read(const Op& op) { return op.is(kGather) || op.is(kSlice); }
inline bool is_view(const Op& op) { return is_read(op) || op.is(kReshape) || op.is(kTranspose); }
inline bool is_scatter(const Op& op) { return op.family() == Family::kIndex && !op.is(kGather); }

/// The update that changes no element. For a sum it is -0, since adding 0 would change a -0.
inline Scalar neutral_update(const Primitive& combiner, DType dtype) {
  return &combiner == &kAdd ? Scalar::of(-0.0).astype(dtype) : identity_of(combiner, dtype);
}

/// The buffers that a scatter, a branch or a loop could overwrite with its results.
std::vector<Var> updated_buffers(const Program& program, const Equation& equation);

}  // namespace weft::ir
