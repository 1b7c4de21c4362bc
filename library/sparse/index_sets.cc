#include "weft/library/sparse/index_sets.h"

#include <functional>
#include <iterator>
#include <limits>

#include "weft/base/fail.h"

namespace weft::sparse {
namespace {

/// A set of more runs stays a union.
constexpr std::size_t kMaxRuns = 16;

constexpr std::int64_t kMaxCount = std::numeric_limits<std::int32_t>::max();

void check_room(std::size_t count) {
  if (count >= kMaxCount) detail::fail("the function is too large to find its pattern");
}

}  // namespace

Set IndexSets::only(std::int32_t input) {
  scratch_.assign(1, {input, input + 1});
  return add_scratch();
}

Set IndexSets::join_members(Set a, Set b) {
  if (is_part_of(b, a)) return a;
  if (is_part_of(a, b)) return b;
  if (a < 0 || b < 0) return add_union(a, b);
  scratch_.clear();
  std::ranges::merge(runs_of(a), runs_of(b), std::back_inserter(scratch_), {}, &Run::begin,
                     &Run::begin);
  merge_scratch();
  // The older of two equal sets is kept, so that a loop's sets can come to rest.
  for (const Set set : {std::min(a, b), std::max(a, b)}) {
    if (std::ranges::equal(scratch_, runs_of(set))) return set;
  }
  return scratch_.size() <= kMaxRuns ? add_scratch() : add_union(a, b);
}

bool IndexSets::is_part_of(Set part, Set whole) const {
  return whole < 0 && (unions_[~whole].first == part || unions_[~whole].second == part);
}

Set IndexSets::add_union(Set first, Set second) {
  check_room(unions_.size());
  unions_.push_back({first, second});
  return ~static_cast<Set>(unions_.size() - 1);
}

std::span<const IndexSets::Run> IndexSets::runs_of(Set set) const {
  return {runs_.data() + run_starts_[set], runs_.data() + run_starts_[set + 1]};
}

std::int64_t IndexSets::count_members(Set set) const {
  std::int64_t count = 0;
  for (const Run& run : runs_of(set)) count += run.end - run.begin;
  return count;
}

void IndexSets::merge_scratch() {
  std::size_t count = 0;
  for (const Run& run : scratch_) {
    if (count > 0 && run.begin <= scratch_[count - 1].end) {
      scratch_[count - 1].end = std::max(scratch_[count - 1].end, run.end);
    } else {
      scratch_[count++] = run;
    }
  }
  scratch_.resize(count);
}

Set IndexSets::add_scratch() {
  check_room(runs_.size() + scratch_.size());
  runs_.insert(runs_.end(), scratch_.begin(), scratch_.end());
  run_starts_.push_back(runs_.size());
  return static_cast<Set>(run_starts_.size() - 2);
}

IndexSets::Search IndexSets::spell_out(Set set) {
  Search search;
  ++search_count_;
  scratch_.clear();
  for (std::vector<Set> pending = {set}; !pending.empty(); ++search.steps) {
    const Set next = pending.back();
    pending.pop_back();
    if (next >= 0) {
      std::ranges::copy(runs_of(next), std::back_inserter(scratch_));
    } else if (Union& parts = unions_[~next]; parts.search != search_count_) {
      if (parts.search != 0 && parts.second != kZero) search.shared = std::min(search.shared, next);
      parts.search = search_count_;
      pending.insert(pending.end(), {parts.first, parts.second});
    }
  }
  std::ranges::sort(scratch_, {}, &Run::begin);
  merge_scratch();
  unions_[~set].first = scratch_.empty() ? kFixed : add_scratch();
  unions_[~set].second = kZero;
  return search;
}

Set IndexSets::spelled_out(Set set) {
  if (set >= 0) return set;
  if (unions_[~set].first < 0 || unions_[~set].second != kZero) {
    const auto [steps, shared] = spell_out(set);
    // A long way to few members, such as back through a loop's trips, is not gone again and again.
    if (shared != kZero && steps > 4 * count_members(unions_[~set].first)) spell_out(shared);
  }
  return unions_[~set].first;
}

Lists IndexSets::members(std::span<const Set> sets, std::int64_t width) {
  // The oldest unions go first, so that searches from newer ones end there.
  std::vector<Set> by_age(sets.begin(), sets.end());
  std::ranges::sort(by_age, std::greater());
  std::int64_t total = 0;
  for (const Set set : by_age) {
    total += count_members(spelled_out(set));
    if (total > kMaxCount) detail::fail("the matrix is not sparse: it has over 2^31 entries");
  }
  Lists lists{width};
  lists.items.reserve(total);
  for (const Set set : sets) {
    for (const Run& run : runs_of(spelled_out(set))) {
      for (std::int32_t input = run.begin; input < run.end; ++input) lists.items.push_back(input);
    }
    lists.end_list();
  }
  return lists;
}

}  // namespace weft::sparse
