// Sorts and selects by the digits of unsigned keys, with no comparisons to mispredict. Internal.
#pragma once

#include <compare>
#include <cstdint>
#include <span>

namespace weft::runtime {

template <class Key>
struct Entry {
  Key key;
  std::int32_t position;

  auto operator<=>(const Entry&) const = default;
};

/// Gives the `count` entries from `start` on that a stable sort by the keys would have. They lie in
/// `entries`, whose others are lost. `scratch` has room for as many as there are.
template <class Key>
std::span<Entry<Key>> radix_select(std::span<Entry<Key>> entries, std::int64_t start,
                                   std::int64_t count, Entry<Key>* scratch);

}  // namespace weft::runtime
