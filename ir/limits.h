// The bounds on a program. They lie far above real use, and keep a damaged one from exhausting the
// stack or the memory before it is refused. Internal.
#pragma once

namespace weft::ir {

inline constexpr int kMaxRank = 64;
/// How many programs may enclose one. Whatever walks a program recurses on this, and only on this.
inline constexpr int kMaxNesting = 256;
/// The devices of a `pmap`, times those of the ones around it.
inline constexpr int kMaxDevices = 65536;

}  // namespace weft::ir
