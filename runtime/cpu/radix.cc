#include "weft/runtime/cpu/radix.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "weft/runtime/cpu/vectors.h"

namespace weft::runtime {
namespace {

constexpr int kMaxDigitBits = 11;
constexpr std::size_t kMaxInserted = 24;

/// Digits are taken from each key's distance to the least, so that none is wasted on what all
/// share.
template <class Key>
struct Spread {
  explicit Spread(std::span<const Entry<Key>> entries) {
    with_widest_vectors([&]() WEFT_INLINED {
      Key low = entries[0].key, high = low;
      for (const Entry<Key>& entry : entries) {
        low = std::min(low, Key{entry.key});
        high = std::max(high, Key{entry.key});
      }
      least = low;
      bits = std::bit_width(high - low);
    });
  }

  Key above(int shift, const Entry<Key>& entry) const { return (entry.key - least) >> shift; }

  Key least;
  int bits;
};

/// Few entries would not repay many counters.
int digit_bits_for(std::size_t entries) {
  return std::clamp(static_cast<int>(std::bit_width(entries)), 6, kMaxDigitBits);
}

template <class Key>
void insertion_sort(std::span<Entry<Key>> entries) {
  for (std::size_t i = 1; i < entries.size(); ++i) {
    const Entry<Key> entry = entries[i];
    std::size_t place = i;
    for (; place > 0 && entry.key < entries[place - 1].key; --place)
      entries[place] = entries[place - 1];
    entries[place] = entry;
  }
}

template <class Key, class Digit>
void sort_by_digit(std::span<const Entry<Key>> entries, int bits, Digit digit_of,
                   Entry<Key>* sorted) {
  std::uint32_t starts[1 << kMaxDigitBits];
  std::fill_n(starts, 1 << bits, 0);
  for (const Entry<Key>& entry : entries) ++starts[digit_of(entry)];
  std::exclusive_scan(starts, starts + (1 << bits), starts, std::uint32_t{0});
  for (const Entry<Key> entry : entries) sorted[starts[digit_of(entry)]++] = entry;
}

/// Sorts by enough leading digits to tell most keys apart, and then each run that shares those.
template <class Key>
void sort(std::span<Entry<Key>> entries, Entry<Key>* scratch) {
  if (entries.size() <= kMaxInserted) return insertion_sort(entries);
  const Spread<Key> spread(entries);
  if (spread.bits == 0) return;
  // A float's exponent tells few apart.
  constexpr int kSpareBits = 11;
  const int wanted =
      std::min(spread.bits, static_cast<int>(std::bit_width(entries.size())) + kSpareBits);
  const int passes = (wanted - 1) / digit_bits_for(entries.size()) + 1;
  const int bits = std::min(digit_bits_for(entries.size()), (spread.bits - 1) / passes + 1);
  const int left_out = std::max(0, spread.bits - passes * bits);

  Entry<Key>*from = entries.data(), *to = scratch;
  for (int shift = left_out; shift < spread.bits; shift += bits) {
    const auto digit_of = [=](const Entry<Key>& entry) {
      return spread.above(shift, entry) & ((Key{1} << bits) - 1);
    };
    sort_by_digit<Key>({from, entries.size()}, bits, digit_of, to);
    std::swap(from, to);
  }
  if (from == scratch) std::copy_n(scratch, entries.size(), entries.data());
  if (left_out == 0) return;
  for (std::size_t begin = 0, end = 1; end < entries.size(); begin = end++) {
    const Key shared = spread.above(left_out, entries[begin]);
    while (end < entries.size() && spread.above(left_out, entries[end]) == shared) ++end;
    if (end - begin > 1) sort(entries.subspan(begin, end - begin), scratch);
  }
}

/// Keeps only the entries whose leading digit is that of a wanted one, and lowers `start` to match.
template <class Key>
std::span<Entry<Key>> narrow(std::span<Entry<Key>> entries, std::int64_t& start,
                             std::int64_t count) {
  const Spread<Key> spread(entries);
  if (spread.bits == 0) return entries.subspan(std::exchange(start, 0), count);
  const int bits = digit_bits_for(entries.size()), shift = std::max(0, spread.bits - bits);
  std::uint32_t counts[1 << kMaxDigitBits];
  std::fill_n(counts, 1 << bits, 0);
  for (const Entry<Key>& entry : entries) ++counts[spread.above(shift, entry)];

  Key first = 0;
  while (counts[first] <= start) start -= counts[first++];
  Key last = first;
  for (std::int64_t kept = counts[first]; kept < start + count;) kept += counts[++last];
  std::size_t kept = 0;
  for (const Entry<Key> entry : entries) {
    entries[kept] = entry;
    kept += spread.above(shift, entry) - first <= last - first ? 1 : 0;
  }
  return entries.first(kept);
}

}  // namespace

template <class Key>
std::span<Entry<Key>> radix_select(std::span<Entry<Key>> entries, std::int64_t start,
                                   std::int64_t count, Entry<Key>* scratch) {
  // Wanted keys that lie far apart can keep the rest from ever being dropped.
  constexpr int kMaxRounds = 4;
  for (int round = 0; round < kMaxRounds; ++round) {
    if (entries.size() <= 2 * count + kMaxInserted / 2) break;
    entries = narrow(entries, start, count);
  }
  sort(entries, scratch);
  return entries.subspan(start, count);
}

template std::span<Entry<std::uint32_t>> radix_select(std::span<Entry<std::uint32_t>>, std::int64_t,
                                                      std::int64_t, Entry<std::uint32_t>*);
template std::span<Entry<std::uint64_t>> radix_select(std::span<Entry<std::uint64_t>>, std::int64_t,
                                                      std::int64_t, Entry<std::uint64_t>*);

}  // namespace weft::runtime
