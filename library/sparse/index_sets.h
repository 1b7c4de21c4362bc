// Sets of inputs, one for each element of each array of a linear program. Internal.
//
// Most are a few runs of neighbouring inputs, and are spelled out. A larger one stays a union of
// two others until an output needs its members. So in `sum(x * sum(x[mask]))` no time or memory
// goes into the large set of each product.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "weft/library/sparse/lists.h"

namespace weft::sparse {

/// A set by its number. Those of unions are negative.
using Set = std::int32_t;
/// Two sets are empty: that of an element which is always zero, and that of any other which depends
/// on no input.
inline constexpr Set kZero = 0, kFixed = 1;

inline bool has_members(Set set) { return set != kZero && set != kFixed; }

class IndexSets {
 public:
  Set only(std::int32_t input);

  /// The set of a sum.
  Set join(Set a, Set b) {
    if (a == b) return a;
    if (!has_members(a)) return has_members(b) ? b : kFixed;
    return has_members(b) ? join_members(a, b) : a;
  }
  /// The set of a product.
  Set product(Set a, Set b) { return a == kZero || b == kZero ? kZero : join(a, b); }

  /// A set that holds `first`, and what `close` adds later. That may be made from the set itself,
  /// as the next value of a loop's carry is.
  Set open(Set first) { return add_union(first, kZero); }
  void close(Set opened, Set rest) { unions_[~opened].second = rest; }

  /// The members of each set, which are below `width`.
  Lists members(std::span<const Set> sets, std::int64_t width);

 private:
  struct Run {
    std::int32_t begin, end;
    friend bool operator==(const Run&, const Run&) = default;
  };
  struct Union {
    Set first, second;
    /// The last search that came by.
    std::uint32_t search = 0;
  };
  struct Search {
    std::int64_t steps = 0;
    /// The newest union on the way that an earlier search passed too, or `kZero`.
    Set shared = kZero;
  };

  Set join_members(Set a, Set b);
  bool is_part_of(Set part, Set whole) const;
  Set add_union(Set first, Set second);
  /// Of a set that is spelled out: ascending, with gaps between them.
  std::span<const Run> runs_of(Set set) const;
  std::int64_t count_members(Set set) const;

  /// Makes the sorted runs of `scratch_` such a list.
  void merge_scratch();
  Set add_scratch();
  /// Makes a union's first part all of it, spelled out.
  Search spell_out(Set set);
  Set spelled_out(Set set);

  std::vector<Run> runs_, scratch_;
  std::vector<std::uint32_t> run_starts_ = {0, 0, 0};
  std::vector<Union> unions_;
  std::uint32_t search_count_ = 0;
};

}  // namespace weft::sparse
