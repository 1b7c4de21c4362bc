// Collectives: operations across the rows of an enclosing `pmap`, or of a `vmap` with an axis name.
//
// Those rows are the participants. Over several axes they are numbered row-major, in the order in
// which the axes are named. Each collective applies to every leaf of a tree, and to a bare number.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/core/ops/options.h"
#include "weft/transforms/staging/function.h"

namespace weft {

/// One axis name, or several in braces.
struct AxisNames {
  AxisNames(const char* name);
  AxisNames(std::string_view name);
  AxisNames(std::string name);
  AxisNames(std::initializer_list<std::string> list);
  AxisNames(std::vector<std::string> list);

  std::vector<std::string> names;
};

/// Lists of participants: the groups of a collective, or {source, destination} pairs.
struct ParticipantLists {
  ParticipantLists() = default;
  ParticipantLists(std::initializer_list<Dims> given);
  template <std::convertible_to<Dims> List>
  ParticipantLists(const std::vector<List>& given) : lists(given.begin(), given.end()) {}
  template <std::integral A, std::integral B>
  ParticipantLists(const std::vector<std::pair<A, B>>& pairs) {
    for (const auto& [source, destination] : pairs) lists.push_back({source, destination});
  }

  std::vector<Dims> lists;
};

struct GroupOptions {
  /// A partition of the participants into groups of one size, each of which acts on its own.
  ParticipantLists groups = {};
};

struct GatherOptions {
  int axis = 0;
  /// Whether the participants' parts are blocks along an existing axis, and not a whole axis.
  detail::Flag tiled = false;
  ParticipantLists groups = {};
};

struct AllToAllOptions {
  int split_axis = 0;
  int concat_axis = 0;
  detail::Flag tiled = false;
  ParticipantLists groups = {};
};

namespace detail {

Array psum_leaf(const Array& x, const AxisNames& axes, const GroupOptions& options);
Array pmean_leaf(const Array& x, const AxisNames& axes, const GroupOptions& options);
Array pmax_leaf(const Array& x, const AxisNames& axes, const GroupOptions& options);
Array pmin_leaf(const Array& x, const AxisNames& axes, const GroupOptions& options);
Array ppermute_leaf(const Array& x, const AxisNames& axes, const ParticipantLists& pairs);
Array pshuffle_leaf(const Array& x, const AxisNames& axes, const Dims& sources);
Array all_gather_leaf(const Array& x, const AxisNames& axes, const GatherOptions& options);
Array psum_scatter_leaf(const Array& x, const AxisNames& axes, const GatherOptions& options);
Array all_to_all_leaf(const Array& x, const AxisNames& axes, const AllToAllOptions& options);
Array assume_uniform_leaf(const Array& x, const AxisNames& axes, const None& no_options);

template <class T, class Options>
Carried<T> on_leaves(const Site& site, const T& tree, const AxisNames& axes, const Options& options,
                     Array (*collective)(const Array&, const AxisNames&, const Options&)) {
  const CallSite call_site(site.operation, site.location);
  return map_leaves(Carried<T>(tree), [&](const Array& leaf) {
    leaf.type(site.location);
    return collective(leaf, axes, options);
  });
}

}  // namespace detail

/// The sum over the participants. Bools are counted as i32, and `psum(1, axes)` counts them all.
template <class T>
detail::Carried<T> psum(const T& tree, const AxisNames& axes, const GroupOptions& options = {},
                        Location location = Location::current()) {
  return detail::on_leaves({"psum", location}, tree, axes, options, detail::psum_leaf);
}

/// The mean over the participants, which is a float even for integers.
template <class T>
detail::Carried<T> pmean(const T& tree, const AxisNames& axes, const GroupOptions& options = {},
                         Location location = Location::current()) {
  return detail::on_leaves({"pmean", location}, tree, axes, options, detail::pmean_leaf);
}

/// The greatest over the participants. NaN wins, and ties share the derivative.
template <class T>
detail::Carried<T> pmax(const T& tree, const AxisNames& axes, const GroupOptions& options = {},
                        Location location = Location::current()) {
  return detail::on_leaves({"pmax", location}, tree, axes, options, detail::pmax_leaf);
}

/// The least over the participants. NaN wins, and ties share the derivative.
template <class T>
detail::Carried<T> pmin(const T& tree, const AxisNames& axes, const GroupOptions& options = {},
                        Location location = Location::current()) {
  return detail::on_leaves({"pmin", location}, tree, axes, options, detail::pmin_leaf);
}

/// Sends along {source, destination} pairs. A participant that is sent nothing gets zeros.
template <class T>
detail::Carried<T> ppermute(const T& tree, const AxisNames& axes, const ParticipantLists& pairs,
                            Location location = Location::current()) {
  return detail::on_leaves({"ppermute", location}, tree, axes, pairs, detail::ppermute_leaf);
}

/// Participant i gets the value of participant `sources[i]`, which must be a permutation.
template <class T>
detail::Carried<T> pshuffle(const T& tree, const AxisNames& axes, const Dims& sources,
                            Location location = Location::current()) {
  return detail::on_leaves({"pshuffle", location}, tree, axes, sources, detail::pshuffle_leaf);
}

/// Everyone's values, stacked along a new axis or, if `tiled`, concatenated.
template <class T>
detail::Carried<T> all_gather(const T& tree, const AxisNames& axes,
                              const GatherOptions& options = {},
                              Location location = Location::current()) {
  return detail::on_leaves({"all_gather", location}, tree, axes, options, detail::all_gather_leaf);
}

/// `psum`, of which participant i keeps only index i along an axis or, if `tiled`, block i.
template <class T>
detail::Carried<T> psum_scatter(const T& tree, const AxisNames& axes,
                                const GatherOptions& options = {},
                                Location location = Location::current()) {
  return detail::on_leaves({"psum_scatter", location}, tree, axes, options,
                           detail::psum_scatter_leaf);
}

/// Sends part i along `split_axis` to participant i, and joins what arrives along `concat_axis`.
template <class T>
detail::Carried<T> all_to_all(const T& tree, const AxisNames& axes,
                              const AllToAllOptions& options = {},
                              Location location = Location::current()) {
  return detail::on_leaves({"all_to_all", location}, tree, axes, options, detail::all_to_all_leaf);
}

/// Gives the tree back, and says that it is the same on all participants. It may then guard a
/// collective, or leave with `out_axes = none`. It sends nothing: the claim is checked where it is
/// relied on, and a false one throws there.
template <class T>
detail::Carried<T> assume_uniform(const T& tree, const AxisNames& axes,
                                  Location location = Location::current()) {
  return detail::on_leaves({"assume_uniform", location}, tree, axes, none,
                           detail::assume_uniform_leaf);
}

/// This participant's number, as an i32.
Array axis_index(const AxisNames& axes, Location location = Location::current());

/// The number of participants.
int axis_size(const AxisNames& axes, Location location = Location::current());

}  // namespace weft
