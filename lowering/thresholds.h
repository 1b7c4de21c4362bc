// Every size at which the compiler changes its strategy. Tests use sizes on both sides of each.
#pragma once

#include <cstdint>

namespace weft::lowering {

// Products.

/// A matrix product with fewer multiplications than this is emitted inline, where it can fuse.
inline constexpr std::int64_t kMinLibraryMatmul = 4096;

// Fusion.

/// A kernel stops growing here, which keeps compile time linear in the program's length.
inline constexpr int kMaxKernelCost = 400;
inline constexpr int kMaxKernelBuffers = 32;
inline constexpr int kMaxKernelReductions = 8;
/// A value that costs no more than this is recomputed by each user instead of being stored.
inline constexpr int kMaxRecomputedCost = 4;
/// How many neighbouring steps are searched for a kernel that can take one more output.
inline constexpr int kSiblingWindow = 8;
/// A concatenation of more arrays than this is written piece by piece.
inline constexpr int kMaxFusedConcatenation = 4;

// Reductions.

/// A reduction over leading axes that has more elements and rows than these walks its operand in
/// memory order, in chunks. A smaller one is a loop inside the kernel that uses it.
inline constexpr std::int64_t kMaxInlineReduction = 4096;
inline constexpr std::int64_t kMinAccumulatedRows = 64;
/// The elements in a chunk.
inline constexpr std::int64_t kChunkSize = 16384;
/// Any other sum along a longer axis is done in blocks, so that it keeps its precision.
inline constexpr std::int64_t kMaxFlatSum = 32768;
inline constexpr std::int64_t kSumBlock = 4096;
/// Costly values in a row of up to this length are kept between the passes over the row.
inline constexpr std::int64_t kMaxCachedRow = 4096;

// Loops and memory.

/// A kernel uses threads from this many estimated instructions on.
inline constexpr double kMinParallelWork = 40000;
/// Inside a loop, a kernel of at most this many estimated instructions is inlined, and a buffer of
/// at most this many bytes lives on the stack. Together they keep small carries in registers.
inline constexpr double kMaxInlinedWork = 600;
inline constexpr std::int64_t kMaxStackBuffer = 128;
/// Straight-line host code is cut into functions of this many steps.
inline constexpr int kStepsPerFunction = 64;

}  // namespace weft::lowering
