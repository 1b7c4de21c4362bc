// Steps across the rows of the named axes that a program is mapped over.

#include <string>
#include <vector>

#include "tests/random/generator.h"
#include "weft/core/ops/internal.h"

namespace weft::testing {
namespace {

/// Some of the axes, in any order, and perhaps in groups.
struct Participants {
  explicit Participants(Generator& g) {
    for (const detail::NamedAxis& axis : g.shuffled(g.mapping().axes)) {
      if (names.empty() || g.chance(0.4)) names.push_back(axis.name);
    }
    count = group_size = axis_size(names);
    if (g.chance(0.7)) return;
    group_size = g.below(count) + 1;
    while (count % group_size != 0) ++group_size;
    const Dims order = in_any_order(g);
    for (int first = 0; first < count; first += group_size) {
      groups.lists.push_back(ir::subrange(order, first, first + group_size));
    }
  }

  Dims in_any_order(Generator& g) const { return g.shuffled(Dims::range(0, count)); }

  Value sum_of(const Value& x, const Array& result) const {
    return {result, summed(x.bounds, group_size, result.dtype())};
  }

  std::vector<std::string> names;
  int count, group_size;
  ParticipantLists groups;
};

/// An operand that has a part for each member of a group along some axis.
struct Divisible {
  Divisible(Generator& g, Kind kind, int parts) : tiled(g.chance(0.5)) {
    const Value like = g.pick(kind);
    const Shape row = g.fits(ir::inserted(like.shape(), 0, 2 * parts)) ? like.shape() : Shape{};
    axis = g.below(row.size() + 1);
    value =
        g.pick({like.dtype(), ir::inserted(row, axis, tiled ? parts * g.between(1, 2) : parts)});
  }

  bool tiled;
  int axis;
  Value value;
};

void sum(Generator& g, const Participants& all) {
  const Value x = g.pick(is_any);
  g.keep(all.sum_of(x, psum(x.array, all.names, {all.groups})));
}

void extreme(Generator& g, const Participants& all) {
  const Value x = g.pick(is_any);
  g.keep(x.moved_to(g.chance(0.5) ? pmax(x.array, all.names, {all.groups})
                                  : pmin(x.array, all.names, {all.groups})));
}

void gather(Generator& g, const Participants& all) {
  const Value x = g.pick(is_any);
  const bool tiled = x.rank() > 0 && g.chance(0.5);
  const int axis = g.below(x.rank() + (tiled ? 0 : 1));
  g.keep(x.moved_to(all_gather(x.array, all.names, {axis, tiled, all.groups})));
}

void scatter(Generator& g, const Participants& all) {
  const auto [tiled, axis, x] = Divisible(g, is_numeric, all.group_size);
  g.keep(all.sum_of(x, psum_scatter(x.array, all.names, {axis, tiled, all.groups})));
}

void trade(Generator& g, const Participants& all) {
  const auto [tiled, axis, x] = Divisible(g, is_any, all.group_size);
  g.keep(x.moved_to(all_to_all(x.array, all.names, {axis, g.below(x.rank()), tiled, all.groups})));
}

void permute(Generator& g, const Participants& all) {
  const Value x = g.pick(is_any);
  const Dims sources = all.in_any_order(g), destinations = all.in_any_order(g);
  ParticipantLists pairs;
  for (int i = 0; i < all.count; ++i) {
    if (g.chance(0.85)) pairs.lists.push_back({sources[i], destinations[i]});
  }
  g.keep(x.moved_to(ppermute(x.array, all.names, pairs)));
}

void number_rows(Generator& g, const Participants& all) {
  g.keep({detail::with_weakness(axis_index(all.names), false)});
}

}  // namespace

void take_collective_step(Generator& g) {
  const Participants all(g);
  g.one_of({sum, sum, extreme, gather, scatter, trade, permute, number_rows})(g, all);
}

}  // namespace weft::testing
