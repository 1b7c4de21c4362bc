// Every size at which the compiler changes its strategy. Tests use sizes on both sides of each.
#pragma once

#include <cstdint>

#include "weft/ir/dtype.h"

namespace weft::lowering {

// Products.

/// A matrix product with fewer multiplications than this is an ordinary sum, which can fuse freely.
inline constexpr std::int64_t kMinLibraryMatmul = 4096;
/// A CPU computes a larger one in tiles if it has this many rows or columns, and this many terms.
inline constexpr std::int64_t kMinProductSide = 16, kMinTiledTerms = 8;
/// With a single row, the matrices must also have this many elements in all.
inline constexpr std::int64_t kMinTiledMatrix = 1 << 16;
/// With more terms than this, it must also have enough results to keep threads busy.
inline constexpr std::int64_t kMaxUnsharedTerms = 4096;
/// Outside a loop, a library takes fewer multiplications than this, since it needs no compiling.
inline constexpr std::int64_t kMinCompiledMatmul = 1 << 17;
/// It also takes a product of f32 that is compiled alone, if no side is shorter than this.
inline constexpr std::int64_t kMinLoneLibrarySide = 128;
/// With up to this many rows, memory is the limit, and the right factor is read once, in place.
inline constexpr std::int64_t kMaxThinRows = 16;
/// If that has this many elements, in rows of at most this length, threads share out its rows.
inline constexpr std::int64_t kMinSplitMatrix = 1 << 18, kMaxSplitColumns = 16384;
/// A factor of this many bytes is prefetched.
inline constexpr std::int64_t kMinStreamedBytes = 256 << 10;
/// The terms in a block and the number of blocks may add up to this with totals in f32.
inline constexpr std::int64_t kMaxProductAdditions = 320;

// Convolutions.

/// A CPU's vectors run along the pixels up to this many input channels and this stride, if they
/// have this many lanes for each output channel of a group.
inline constexpr std::int64_t kMaxThinChannels = 4, kMaxThinStride = 2, kThinLanesPerChannel = 4;
/// With one channel and up to this many taps, each tap is then a slice.
inline constexpr std::int64_t kMaxUnrolledTaps = 9;

// Factorisations and solves with no library.

/// A matrix of up to this many rows gets a formula for each element, and a larger one a loop.
inline constexpr std::int64_t kMaxUnrolledRows = 4;
/// Where no unrolled kernel takes them, a CPU prefers those formulas to LAPACK inside a loop, and
/// for a batch of this many matrices, on which LAPACK takes as long as compiling them does.
inline constexpr std::int64_t kMinUnrolledBatch = 32768;
/// A GPU always prefers the formulas to the host's LAPACK. It prefers the loop up to this many
/// rows, if the program has a loop of its own, or if each trip writes this many elements.
inline constexpr std::int64_t kMaxLoopedRows = 64, kMinElementsPerTrip = 4096;

// FFTs.

/// A stage merges this many transforms at most, or else a prime number of them. More would spill
/// registers.
inline constexpr std::int64_t kMaxRadix = 8;
/// Rows of this many elements are worth a transposition.
inline constexpr std::int64_t kMinFourierRow = 8;
/// From this length on, a real signal is transformed as a complex one of half the length.
inline constexpr std::int64_t kMinHalvedLength = 32;

// Fusion.

/// A kernel stops growing here, which keeps compile time linear in the program's length.
inline constexpr int kMaxKernelCost = 400;
inline constexpr int kMaxKernelBuffers = 32;
inline constexpr int kMaxKernelReductions = 8;
/// This many scalar inputs do not count as buffers. They are the constants of an eager operation.
inline constexpr int kMaxKernelScalars = 32;
/// A chain of views ends where its index arithmetic, written out as a tree, has this many nodes.
inline constexpr int kMaxIndexTreeNodes = 256;
/// An array of this many elements that is made of iotas and small arrays alone is computed again by
/// each user too, as long as that adds no more than this to the cost of an element.
inline constexpr std::int64_t kMinRegeneratedElements = 65536;
inline constexpr int kMaxRegeneratedCost = 32;
/// In a stencil over this many elements, a value is computed again for each neighbour that reads
/// it, as long as that adds no more than this to the cost of an element.
inline constexpr std::int64_t kMinStencilElements = 2048;
inline constexpr int kMaxRepeatedStencilCost = 32;
/// How many neighbouring steps are searched for a kernel that can take one more output.
inline constexpr int kSiblingWindow = 8;
/// A concatenation of more arrays than this is written piece by piece.
inline constexpr int kMaxFusedConcatenation = 4;
/// From this many elements on, a concatenation is stored before its elements are gathered.
inline constexpr std::int64_t kMinStoredForGathers = 4096;

// Reductions.

/// A reduction over leading axes that has more elements and rows than these walks its operand in
/// memory order, in chunks. A smaller one is a loop inside the kernel that uses it.
inline constexpr std::int64_t kMaxInlineReduction = 4096;
inline constexpr std::int64_t kMinAccumulatedRows = 64;
/// The elements in a chunk.
inline constexpr std::int64_t kChunkSize = 16384;
/// Any other sum along a longer axis is done in blocks, which threads can share.
inline constexpr std::int64_t kMaxFlatSum = 32768;
inline constexpr std::int64_t kSumBlock = 4096;
/// That is, unless it has this many rows for them to share.
inline constexpr std::int64_t kMinUnblockedRows = 64;
/// Costly values in a row of up to this length are kept between the passes over the row.
inline constexpr std::int64_t kMaxCachedRow = 4096;

// Long accumulations. Each operation in f32 can be off by 6e-8 of the total so far, and the errors
// of all the stages of a sum must stay under 1e-5 together.

/// A kernel adds or multiplies at most this many terms one after the other in f32.
inline constexpr std::int64_t kMaxPlainTerms = 64;
/// A scatter has only one stage, and applies this many updates to one element as they come.
inline constexpr std::int64_t kMaxPlainUpdates = 128;
/// The totals of a longer row of long sums are kept in a buffer, and not on the stack.
inline constexpr std::int64_t kMaxTotalsOnStack = 4096;
/// Sorting a window of a scatter costs about as much as converting this many elements, and counting
/// it this many.
inline constexpr std::int64_t kSortingCost = 64, kCountingCost = 16;

// Loops and memory.

/// Elements that are at most this far apart are loaded as whole vectors and shuffled, not gathered.
inline constexpr std::int64_t kMaxShuffledStride = 4;
/// Given this many rows of at most this length, lanes take a row each with no gather or scatter.
inline constexpr std::int64_t kMinShortRows = 32, kMaxShortRow = 16;
/// A scatter of this many single elements computes its indices and updates in vectors.
inline constexpr std::int64_t kMinVectorisedUpdates = 256;
/// From this many updates on, threads scatter into copies of the array, if rows are no wider than
/// this. Each copy must get this many updates for each of its rows.
inline constexpr std::int64_t kMinUpdatesInCopies = 16384, kMaxWidthInCopies = 8;
inline constexpr std::int64_t kMinUpdatesForCopiedRow = 2;
/// A transposition works in tiles, also on a GPU, if its two axes span this many elements.
inline constexpr std::int64_t kMinTiledElements = 256;
/// One that computes so little that a scalar loop beats gathers needs this many, to repay
/// compiling.
inline constexpr std::int64_t kMinTiledScalars = 16384;
/// A larger tile would not fit the registers.
inline constexpr int kMaxTileSide = 16;
/// A kernel that walks through this many bytes cannot find them in a core's cache, and prefetches.
inline constexpr std::int64_t kMinPrefetchedBytes = 4 << 20;
/// A plan that reads this many bytes of its inputs finds none of them in a cache when it runs
/// again.
inline constexpr std::int64_t kMinColdInputBytes = 64 << 20;
/// A kernel uses threads from this many estimated instructions on.
inline constexpr double kMinParallelWork = 40000;
/// In a loop, kernels of one shape *share a team* if they have that many together. Each of them,
/// and each chunk, may then be this many times smaller.
inline constexpr int kSharedTeamDiscount = 8;
/// A loop of this many vectors takes the borders that lie near its ends in whole vectors.
inline constexpr std::int64_t kMinVectorsForWholeBorders = 6;
/// Inside a loop, a kernel of at most this many estimated instructions is inlined, and a buffer of
/// at most this many bytes lives on the stack. Together they keep small carries in registers.
inline constexpr double kMaxInlinedWork = 600;
inline constexpr std::int64_t kMaxStackBuffer = 128;
/// Straight-line host code is cut into functions of this many steps.
inline constexpr int kStepsPerFunction = 64;
/// A module takes no further function once it has this many nodes of kernels and buffers of steps.
inline constexpr std::int64_t kMaxModuleSize = 16384;
/// A loop or branch whose steps have more buffers than this in all is not emitted as one function.
inline constexpr std::int64_t kMaxInlinedControl = 1024;

// Work that moves out of a loop.

/// A loop needs this many trips to repay what is prepared for it.
inline constexpr std::int64_t kMinTripsToPrepare = 16;
/// A product leaves its loop if its weight, or that weight's gradient, has this many elements.
inline constexpr std::int64_t kMinMovedWeight = 1024;
/// The rows that are stacked for that may take as many bytes as the loop's xs and ys, or this many.
inline constexpr std::int64_t kMaxStackedBytes = 32 << 20;
/// The rows that one scan saves for another leave a core's cache from this many bytes on. Storing
/// and loading an element then takes as long as this many instructions.
inline constexpr std::int64_t kMinShortenedTape = 2 << 20;
inline constexpr int kCostOfTape = 24;
/// Ordering a scatter takes about as long as this many trips save. A `while` makes half as many
/// first, since it may end sooner.
inline constexpr std::int64_t kMinTripsToGather = 48;
/// A scatter with constant indices becomes a gather if it has this many updates and this many rows,
/// and on average at least one update for a row and at most `kMaxPlainTerms`.
inline constexpr std::int64_t kMinGatheredUpdates = 4096, kMinGatheringRows = 512;

// Loops that run by blocks of rows, each in a thread.

/// A CPU's block has this many vectors of rows, so that their chains of operations overlap.
inline constexpr std::int64_t kVectorsInRowBlock = 8;
/// It needs this many blocks, and this many rows for each that the last block repeats.
inline constexpr std::int64_t kMinRowBlocks = 4, kRowsForEachRepeated = 8;
/// A loop that gives each row fewer instructions in all is too short to be worth rewriting.
inline constexpr double kMinWorkInRow = 64;
/// The instructions for each row and trip that hide a slow read of xs.
inline constexpr double kMinWorkInStreamedTrip = 16;
/// Addresses that are a multiple of this apart share a set of a CPU's first cache.
inline constexpr std::int64_t kCacheWayBytes = 4096;
/// How often a `while` is taken to repeat.
inline constexpr double kAssumedTrips = 32;
/// A thread has no deeper nest of loops and branches, and no longer body.
inline constexpr int kMaxDepthInThread = 4, kMaxEquationsInThread = 4096;
/// All that a thread keeps. On a CPU it fits in the first cache.
inline constexpr std::int64_t kMaxCpuThreadBytes = 32 << 10, kMaxGpuThreadBytes = 1 << 10;
/// A loop of this many trips may also share out larger ones. Each thread then gets an arena from
/// the runtime, of at most this many bytes or as many as the loop's own arrays have.
inline constexpr std::int64_t kMinLargeTrips = 8, kMaxThreadArenaBytes = 16 << 20;
/// There, a kernel of more instructions than this is a function, which equal ones share.
inline constexpr double kMaxInlinedInLargeTrip = 100;
/// A kernel of more instructions than this is better shared among the threads itself.
inline constexpr std::int64_t kMaxLargeTripWork = 100'000'000;
/// A CPU's thread has no kernel of more instructions, counted without vectors.
inline constexpr std::int64_t kMaxBlockWork = 160000;
/// The threads in one of a GPU's blocks. Small blocks spread a few rows over many processors.
inline constexpr int kRowThreads = 64;

// Unrolled kernels, in which a CPU gives each element of a small array a value of its own.

/// A batch has at least this many rows. To repay its compilation, a kernel with no loop needs this
/// many, and one with loops needs `kAssumedTrips` for its rows and trips together.
inline constexpr std::int64_t kMinLaneRows = 4, kMinUnrolledRuns = 256;
/// With no loop or factorisation, this many equations must move elements along a short last axis.
inline constexpr int kMinRaggedEquations = 8;
/// The longest axis of a small array, and the most rows of a matrix that is factorised.
inline constexpr std::int64_t kMaxSmallAxis = 32, kMaxEliminatedRows = 16;
/// The most elements of an array that gets no loops, such as a carry.
inline constexpr std::int64_t kMaxUnrolledElements = 320;
/// In a loop, a row's array may have this many elements, and a matrix that all rows share this
/// many.
inline constexpr std::int64_t kMaxElementsInRow = 4096, kMaxSharedFactor = 1024;
/// Code of more instructions than the first gets more loops, and beyond the second is left to
/// fusion.
inline constexpr std::int64_t kGoodUnrolledLength = 4000, kMaxUnrolledLength = 12000;
/// All the branches of a `cond` are computed, so each may take only this many.
inline constexpr std::int64_t kMaxWorkInBranch = 128;
/// A loop's block has as many vectors of rows as keep its code within this many instructions.
inline constexpr std::int64_t kMaxLengthOfVectors = 1200;
/// A task's tables and tapes are on its stack up to this many bytes.
inline constexpr std::int64_t kMaxScratchOnStack = 64 << 10;

// GPU. A team is the threads that share one row of a reduction or of a cumulative operation.

inline constexpr int kWarpSize = 32;
/// The most that a thread moves at once, and the least that global memory does.
inline constexpr int kVectorBytes = 16, kSectorBytes = 32;
inline int sector_elements(DType dtype) { return kSectorBytes / itemsize(dtype); }
/// The threads of a block, and so of the largest team.
inline constexpr int kBlockThreads = 256;
/// With fewer teams, or fewer threads, than these, long rows are cut into parts.
inline constexpr std::int64_t kEnoughTeams = 256;
inline constexpr std::int64_t kEnoughThreads = 65536;
/// A reduction of up to this many terms may be left to one thread.
inline constexpr std::int64_t kMaxSerialTerms = 16;
/// The longest row that one team takes when there are few rows.
inline constexpr std::int64_t kMaxTeamRow = 32768;
/// What each thread of a team folds in one part of a row that has been cut.
inline constexpr std::int64_t kTermsPerThread = 16;
/// A row stays in registers between its passes if a team covers it in this many trips.
inline constexpr std::int64_t kMaxKeptTrips = 4;
/// A thread that takes 16-bit elements one by one needs this many to repay its part in the folds.
inline constexpr std::int64_t kMaxKeptHalves = 16;
/// Threads load and store 16 bytes at a time in a kernel that visits this many elements.
inline constexpr std::int64_t kMinVectorisedElements = 4096;
/// Where they cannot, each takes this many elements in a kernel of at least this size. With one
/// each, too few loads would be in flight to keep the memory busy.
inline constexpr int kScalarsPerThread = 4;
inline constexpr std::int64_t kMinElementsInParts = 1 << 19;
/// Lanes and kept trips repeat a kernel's code. Neither may take it past this cost.
inline constexpr int kMaxUnrolledCost = 2048;
/// What a block may take of its 48 KiB of shared memory for tiles or for staged rows.
inline constexpr std::int64_t kMaxStagedBytes = 40 << 10;
/// A block sorts this many elements in shared memory. Longer rows are then merged.
inline constexpr std::int64_t kSortedRun = 1024;
/// One thread runs a whole loop or branch if no step in it takes more instructions than this, which
/// last about as long as a launch, and if it has no more than this many kernels.
inline constexpr std::int64_t kMaxSerialWork = 600;
inline constexpr int kMaxSerialKernels = 256;
/// The threads of a block together take about as many instructions in the time of a launch, of the
/// host's wait for a condition, and of a barrier. They run a loop or a branch if that is quicker.
inline constexpr double kWorkInLaunch = 1 << 18, kWorkInWait = 4 * kWorkInLaunch;
inline constexpr double kWorkInBarrier = 2048;
/// A step beside a loop may take longer than a launch, by the loop's time over this.
inline constexpr double kSlackDivisor = 4;
/// One block's code has at most this many kernels, and this many `while` loops.
inline constexpr int kMaxKernelsInBlock = 2048, kMaxLoopsInBlock = 256;
/// A loop with a thread for each row can be part of one block's work up to this many rows.
inline constexpr std::int64_t kMaxRowsInBlock = 4 * kBlockThreads;
/// A block keeps the temporaries of a loop in shared memory up to this many bytes.
inline constexpr std::int64_t kMaxSharedArena = 24 << 10;
/// A loop with a block for each row gets at most this many, which then take several rows each.
inline constexpr std::int64_t kMaxRowBlocks = 2048;
/// In a loop, a product with fewer multiplications than this and a sort of up to this many elements
/// are made of ordinary kernels, which a block can run.
inline constexpr std::int64_t kMinLibraryMatmulInLoop = 1 << 15, kMaxSortInLoop = 4096;
/// Rows that are multiplied by a shared matrix of this many elements stay together for the library.
inline constexpr std::int64_t kMinWeightForLibrary = 4096;
/// Outside other loops, the rows of a loop with no more work in a trip share one block.
inline constexpr double kMaxWorkInSharedBlock = kWorkInLaunch / 8;
/// CUDA passes a kernel at most 512 words. That leaves room for two more pointers, and for two
/// words for each of `kMaxKernelScalars` numbers.
inline constexpr std::size_t kMaxKernelPointers = 510 - 2 * kMaxKernelScalars;
/// A series of this many calls on the driver is replayed as a CUDA graph.
inline constexpr std::int64_t kMinGraphCalls = 3, kMaxGraphCalls = 4096;
/// A longer loop replays one graph of about this many calls again and again.
inline constexpr std::int64_t kLoopGraphCalls = 256;

}  // namespace weft::lowering
