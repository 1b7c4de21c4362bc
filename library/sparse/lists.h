// A pattern in compressed rows. Internal.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace weft::sparse {

/// Ascending lists of numbers below `width`, one after the other.
struct Lists {
  std::int64_t width = 0;
  std::vector<std::int32_t> items = {};
  /// Where each list begins, and where the last ends.
  std::vector<std::int64_t> starts = {0};

  std::int64_t size() const { return std::ssize(starts) - 1; }
  std::span<const std::int32_t> operator[](std::int64_t i) const {
    return {items.data() + starts[i], items.data() + starts[i + 1]};
  }
  /// Makes a list of the items that have been added since the last.
  void end_list() { starts.push_back(std::ssize(items)); }

  /// For each item, the number of its list.
  std::vector<std::int32_t> owners() const;
  /// For each number, the lists that have it.
  Lists transposed() const;
};

}  // namespace weft::sparse
