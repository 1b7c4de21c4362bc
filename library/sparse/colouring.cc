#include "weft/library/sparse/colouring.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <utility>

#include "weft/base/lists.h"

namespace weft::sparse {
namespace {

using detail::Mask;

/// About what one colour costs in each mode.
constexpr std::int64_t kForwardCost = 2, kReverseCost = 3;

/// Lists of more than `length` items are left to the other mode.
struct Cut {
  std::int64_t cost, length;
};

/// The short lists need at least as many colours as the longest of them has items. The long ones
/// need at least as many as have an item in common.
Cut cheapest_cut(const Lists& lists, std::int64_t short_cost, std::int64_t long_cost) {
  const auto length_of = [&](std::int64_t i) { return std::ssize(lists[i]); };
  std::vector<std::int32_t> order(lists.size()), uses(lists.width);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), length_of);

  std::int64_t length = order.empty() ? 0 : length_of(order[0]);
  std::int32_t most_uses = 0;
  Cut best{short_cost * length, length};
  for (std::size_t i = 0; i < order.size(); ++i) {
    for (const std::int32_t item : lists[order[i]]) most_uses = std::max(most_uses, ++uses[item]);
    length = i + 1 < order.size() ? length_of(order[i + 1]) : 0;
    const std::int64_t cost = short_cost * length + long_cost * most_uses;
    if (cost < best.cost) best = {cost, length};
  }
  return best;
}

/// The entries of the short rows or those of the long columns, whichever promises to cost less.
Mask entries_for_forward_mode(const Lists& rows) {
  const Lists columns = rows.transposed();
  const Cut of_rows = cheapest_cut(rows, kForwardCost, kReverseCost);
  const Cut of_columns = cheapest_cut(columns, kReverseCost, kForwardCost);
  Mask is_forward;
  for (std::int64_t row = 0; row < rows.size(); ++row) {
    for (const std::int32_t column : rows[row]) {
      is_forward.push_back(of_rows.cost <= of_columns.cost
                               ? std::ssize(rows[row]) <= of_rows.length
                               : std::ssize(columns[column]) > of_columns.length);
    }
  }
  return is_forward;
}

Lists with_flagged_items(const Lists& lists, const Mask& flags) {
  Lists kept{lists.width};
  for (std::int64_t i = 0; i < lists.size(); ++i) {
    for (std::int64_t k = lists.starts[i]; k < lists.starts[i + 1]; ++k) {
      if (flags[k]) kept.items.push_back(lists.items[k]);
    }
    kept.end_list();
  }
  return kept;
}

/// Gives each source the first colour that none of its targets has seen. Each round hands out 64
/// colours, so what a target has seen is one word.
std::vector<std::int32_t> greedy_colours(const Lists& targets) {
  std::vector<std::int32_t> colours(targets.size(), Sweep::kNone), waiting;
  for (std::int32_t source = 0; source < targets.size(); ++source) {
    if (!targets[source].empty()) waiting.push_back(source);
  }
  for (std::int32_t first = 0; !waiting.empty(); first += 64) {
    std::vector<std::uint64_t> seen(targets.width);
    for (const std::int32_t source : std::exchange(waiting, {})) {
      std::uint64_t taken = 0;
      for (const std::int32_t target : targets[source]) taken |= seen[target];
      if (const int bit = std::countr_one(taken); bit < 64) {
        colours[source] = first + bit;
        for (const std::int32_t target : targets[source]) seen[target] |= std::uint64_t{1} << bit;
      } else {
        waiting.push_back(source);
      }
    }
  }
  return colours;
}

/// The sweep for the flagged entries. `lists` has their targets by source, and the last two have
/// the source and the target of every entry.
Sweep sweep_over(const Lists& lists, const Mask& flags, const std::vector<std::int32_t>& sources,
                 const std::vector<std::int32_t>& targets) {
  if (lists.items.empty()) return {};
  Sweep sweep{0, greedy_colours(lists), std::vector<std::int64_t>(flags.size(), Sweep::kNone)};
  sweep.colour_count = std::ranges::max(sweep.colours) + 1;
  for (std::size_t k = 0; k < flags.size(); ++k) {
    if (flags[k]) sweep.places[k] = sweep.colours[sources[k]] * lists.width + targets[k];
  }
  return sweep;
}

}  // namespace

Sweeps plan_sweeps(const Lists& pattern, Modes modes) {
  const Mask is_forward = modes == Modes::kBoth
                              ? entries_for_forward_mode(pattern)
                              : Mask(pattern.items.size(), modes == Modes::kForward);
  const Mask is_reverse = detail::inverted(is_forward);
  const std::vector<std::int32_t> rows = pattern.owners(), &columns = pattern.items;
  return {
      sweep_over(with_flagged_items(pattern, is_forward).transposed(), is_forward, columns, rows),
      sweep_over(with_flagged_items(pattern, is_reverse), is_reverse, rows, columns)};
}

}  // namespace weft::sparse
