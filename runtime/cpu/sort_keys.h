// Elements of any dtype as *keys*, which are unsigned integers that compare as the elements should
// sort. Internal.
#pragma once

#include <cstdint>

#include "weft/ir/type.h"

namespace weft::runtime {

/// Writes the keys of `count` elements from `first` on. `Key` is `std::uint64_t` for a dtype of
/// that size, and else `std::uint32_t`.
template <class Key>
void read_keys(const ir::View& elements, bool descending, std::int64_t first, std::int64_t count,
               Key* keys);

inline constexpr std::int64_t kShortBlock = 16, kLongBlock = 64;

/// Of the keys that `read_keys` would write, writes only the least of each block, or the greatest.
/// `block` is one of the two sizes above. The last block may be shorter.
template <class Key>
void read_extreme_keys(const ir::View& elements, bool descending, std::int64_t first,
                       std::int64_t count, std::int64_t block, bool wants_greatest, Key* keys);

}  // namespace weft::runtime
