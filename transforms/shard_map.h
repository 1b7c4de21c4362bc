// `shard_map`: running a function on each device's blocks of arrays that are split over a mesh.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "weft/transforms/pmap.h"

namespace weft {

/// Each list has one sharding for everything, or one for each argument or part of the result, which
/// covers a whole tree. They all are on one mesh.
struct ShardMapOptions {
  std::vector<Sharding> in_shardings = {};
  /// A result that is whole along an axis of the mesh must be the same on all its devices.
  std::vector<Sharding> out_shardings = {};
};

namespace detail {

/// The counts are of the leaves in each argument, and in each part of the result once `f` has run.
Arrays shard_map_flat(const ShardMapOptions& options, const FlatFunction& f,
                      std::span<const Array> leaves, const LeafCounts& argument_counts,
                      const std::function<LeafCounts()>& result_counts);

struct OverBlocks {
  template <class Tuple, class Result>
  FlatFunction operator()(FlatFunction f, const Tuple& arguments,
                          const std::optional<Result>& result) const {
    return [this, f = std::move(f), counts = leaf_counts_of_parts(arguments, {}),
            &result](std::span<const Array> leaves) {
      return shard_map_flat(options, f, leaves, counts,
                            [&] { return leaf_counts_of_parts(*result, {}); });
    };
  }

  ShardMapOptions options;
};

}  // namespace detail

/// What `shard_map` gives: a callable with `trace_count()` and `lower(args...)`.
template <class F>
using ShardMapped = detail::Staged<F, detail::OverBlocks>;

/// `f`, compiled and run on each device of a mesh. It sees that device's blocks, and its
/// collectives take the names of the mesh's axes. The devices must divide the axes that they split.
template <class F = detail::UnaryOperation>
ShardMapped<F> shard_map(F f, ShardMapOptions options, Location location = Location::current()) {
  return {
      std::move(f), {std::move(options)}, {.site = {"shard_map", location}, .is_inlined = true}};
}

}  // namespace weft
