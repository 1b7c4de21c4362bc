// The sizes at which tiling changes its strategy.
#pragma once

#include <cstdint>

namespace weft::lowering {

/// A wide value has this many elements, and this many times those of what it is made from.
inline constexpr std::int64_t kMinWideElements = 32768, kMinWidening = 2;
/// A chain is tiled if its temporaries would take this many bytes.
inline constexpr std::int64_t kMinTiledBytes = 1 << 20;
/// Wide values of this many bytes are computed again for up to this many chains, and not kept.
inline constexpr std::int64_t kMinRecomputedBytes = 8 << 20, kMaxChainsPerValue = 4;
/// A product that is longer than this along m, n and k is bound by arithmetic, and joins no chain.
inline constexpr std::int64_t kMaxTiledProductSide = 256;
inline constexpr int kMaxChainEquations = 1024, kMaxChainRank = 6;
/// The extreme of fewer elements is not worth picking out with gathers.
inline constexpr std::int64_t kMinExtremeOf = 16;
/// The rows of a block, which fill the vectors of a product's tile of registers.
inline constexpr std::int64_t kBlockRows = 64;
/// A block of more bytes than the first goes through its columns in tiles of about the second.
inline constexpr std::int64_t kMaxBlockBytes = 128 << 10, kTileBytes = 32 << 10;
/// A GPU's temporaries may take this many times the bytes of the program's inputs.
inline constexpr std::int64_t kTemporariesPerInput = 5;
/// However small those are, a tile may be so large that this many fill the target's spare bytes.
inline constexpr std::int64_t kTilesInSpareBytes = 3;

}  // namespace weft::lowering
