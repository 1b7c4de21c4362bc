// Sorts several short rows at once, one in each lane of a vector. A *network* compares the same
// pairs of places whatever the data, so the lanes never need to part. Internal.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace weft::runtime {

class SortingNetwork {
 public:
  static constexpr int kRows = 8;
  static constexpr int kPositionBits = 10, kKeyBits = 42;
  /// Longer rows would leave the cache, and radix.h takes fewer steps for them.
  static constexpr std::int64_t kMaxLength = 1 << kPositionBits;

  /// One place of each row.
  struct alignas(64) Column {
    std::uint64_t items[kRows];
  };

  /// An item is the fraction of a double, because every processor can compare vectors of those.
  static std::uint64_t item_of(std::uint64_t key, std::uint64_t position) {
    constexpr std::uint64_t kExponent = std::uint64_t{1} << 62;
    return kExponent | key << kPositionBits | position;
  }
  static std::int32_t position_of(std::uint64_t item) {
    return static_cast<std::int32_t>(item & (kMaxLength - 1));
  }

  explicit SortingNetwork(std::int64_t length);
  void sort(Column* columns) const;

 private:
  std::vector<std::pair<std::uint16_t, std::uint16_t>> pairs_;
};

}  // namespace weft::runtime
