// Cutting and joining the lists of operands that ops with nested programs take. Internal.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <vector>

namespace weft::detail {

/// One flag for each input or output.
using Mask = std::vector<bool>;

template <class List>
using VectorOf = std::vector<typename List::value_type>;

/// `count` items from `first` on.
template <class List>
VectorOf<List> part(const List& list, std::int64_t first, std::int64_t count) {
  return VectorOf<List>(list.begin() + first, list.begin() + first + count);
}

template <class List>
VectorOf<List> before(const List& list, std::int64_t end) {
  return part(list, 0, end);
}

/// The items from `first` on.
template <class List>
VectorOf<List> from(const List& list, std::int64_t first) {
  return part(list, first, std::ssize(list) - first);
}

template <class List, class... Lists>
VectorOf<List> joined(const List& first, const Lists&... others) {
  VectorOf<List> all(first.begin(), first.end());
  (all.insert(all.end(), others.begin(), others.end()), ...);
  return all;
}

/// `f` of each item.
template <class List, class F>
auto each(const List& list, const F& f) {
  std::vector<std::decay_t<decltype(f(*list.begin()))>> results;
  results.reserve(list.size());
  for (const auto& item : list) results.push_back(f(item));
  return results;
}

/// The items at these positions, in their order.
template <class List, class Positions>
VectorOf<List> picked(const List& list, const Positions& positions) {
  return each(positions, [&](std::int64_t at) -> typename List::value_type { return list[at]; });
}

/// The items that are flagged.
template <class List>
VectorOf<List> flagged(const List& list, const Mask& mask) {
  VectorOf<List> kept;
  for (std::size_t i = 0; i < mask.size(); ++i) {
    if (mask[i]) kept.push_back(*(list.begin() + static_cast<std::ptrdiff_t>(i)));
  }
  return kept;
}

/// The inverse of `flagged`: the first items go where the flags are, and the gaps stay empty.
template <class List>
VectorOf<List> spread(const List& items, const Mask& mask) {
  VectorOf<List> all(mask.size());
  auto next = items.begin();
  for (std::size_t i = 0; i < mask.size(); ++i) {
    if (mask[i]) all[i] = *next++;
  }
  return all;
}

/// The least item that occurs more than once, if any does.
template <class T>
std::optional<T> repeated_item(std::vector<T> items) {
  std::sort(items.begin(), items.end());
  const auto found = std::adjacent_find(items.begin(), items.end());
  return found == items.end() ? std::nullopt : std::optional(*found);
}

inline Mask inverted(Mask mask) {
  mask.flip();
  return mask;
}

/// Flags what either mask flags. `b` may be the shorter.
inline Mask either(Mask a, const Mask& b) {
  for (std::size_t i = 0; i < b.size(); ++i) a[i] = a[i] || b[i];
  return a;
}

inline std::vector<std::int64_t> flagged_positions(const Mask& mask) {
  std::vector<std::int64_t> positions;
  for (std::int64_t i = 0; i < std::ssize(mask); ++i) {
    if (mask[i]) positions.push_back(i);
  }
  return positions;
}

inline std::int64_t count_flags(const Mask& mask) {
  return std::count(mask.begin(), mask.end(), true);
}

}  // namespace weft::detail
