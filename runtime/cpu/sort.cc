#include "weft/runtime/cpu/sort.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "weft/ir/eval/elements.h"

namespace weft::runtime {
namespace {

// Keys are unsigned integers that compare as the elements should.
constexpr std::uint64_t kTopBit = std::uint64_t{1} << 63;

std::uint64_t key_of(std::uint64_t element) { return element; }
std::uint64_t key_of(std::int64_t element) { return static_cast<std::uint64_t>(element) ^ kTopBit; }

std::uint64_t key_of(double element) {
  if (std::isnan(element)) return std::numeric_limits<std::uint64_t>::max();
  if (element == 0) return kTopBit;
  const auto bits = std::bit_cast<std::uint64_t>(element);
  return element < 0 ? ~bits : bits | kTopBit;
}

struct Entry {
  std::uint64_t key;
  std::int32_t position;
};

/// A stable sort by each byte of the keys in turn, skipping the bytes that all keys share.
void radix_sort(std::vector<Entry>& entries) {
  std::uint64_t varying = 0;
  for (const Entry& entry : entries) varying |= entry.key ^ entries[0].key;
  std::vector<Entry> sorted(entries.size());
  for (int shift = 0; shift < 64; shift += 8) {
    if (((varying >> shift) & 0xff) == 0) continue;
    std::uint32_t starts[257] = {};
    for (const Entry& entry : entries) ++starts[((entry.key >> shift) & 0xff) + 1];
    for (int digit = 0; digit < 256; ++digit) starts[digit + 1] += starts[digit];
    for (const Entry& entry : entries) sorted[starts[(entry.key >> shift) & 0xff]++] = entry;
    entries.swap(sorted);
  }
}

void sort_entries(std::vector<Entry>& entries) {
  constexpr std::size_t kShortRow = 256;
  if (entries.size() > kShortRow) {
    radix_sort(entries);
    return;
  }
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return a.key != b.key ? a.key < b.key : a.position < b.position;
  });
}

}  // namespace

void argsort(const ir::Sort& sort, const ir::View& elements, const ir::View& positions) {
  const ir::Type& type = elements.type;
  const std::int64_t size = type.size(), length = type.shape.back();
  if (size == 0) return;
  const std::uint64_t flip = sort.descending ? ~std::uint64_t{0} : 0;
  std::vector<Entry> entries(length);
  ir::with_wide_type(type.dtype, [&]<class Wide>(Wide) {
    std::vector<Wide> row(length);
    for (std::int64_t first = 0; first < size; first += length) {
      ir::widen(type.dtype, ir::element_at(elements, first), 1, length, row.data());
      for (std::int32_t i = 0; i < length; ++i) entries[i] = {key_of(row[i]) ^ flip, i};
      sort_entries(entries);
      std::ranges::transform(entries, positions.as<std::int32_t>() + first, &Entry::position);
    }
  });
}

}  // namespace weft::runtime
