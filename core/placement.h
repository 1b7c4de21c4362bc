// Putting arrays on devices. Inside a transformation all but `reshard` only change shapes.
#pragma once

#include <span>
#include <type_traits>
#include <vector>

#include "weft/core/array.h"
#include "weft/core/tree.h"
#include "weft/runtime/device.h"
#include "weft/runtime/sharding.h"

namespace weft {
namespace detail {

Array put_leaf(const Array& leaf, Device device);
Array put_leaf(const Array& leaf, const Sharding& sharding);
Array reshard_leaf(const Array& leaf, const Sharding& sharding);
Array global_leaf(const Array& part, const Sharding& sharding);
Array replicate_leaf(const Array& leaf, const std::vector<Device>& devices);
Array unreplicate_leaf(const Array& leaf);
Array shard_leaf(const Array& leaf, const std::vector<Device>& devices);
Array unshard_leaf(const Array& leaf);
void wait_for(std::span<const Array> leaves, Location location);

/// Moves each leaf with `place`, keeping its weakness.
template <class T, class Place>
T place_leaves(const char* operation, Location location, const T& tree, const Place& place) {
  const CallSite site(operation, location);
  std::vector<Array> leaves = tree_leaves(tree);
  for (Array& leaf : leaves) leaf = place(leaf);
  return rebuild_like(tree, leaves);
}

}  // namespace detail

/// The tree with its arrays on one device. Computation follows its data.
template <class T>
T device_put(const T& tree, Device device, Location location = Location::current()) {
  return detail::place_leaves("device_put", location, tree,
                              [&](const Array& leaf) { return detail::put_leaf(leaf, device); });
}

/// The tree with each array cut up over a mesh.
template <class T>
T device_put(const T& tree, const Sharding& sharding, Location location = Location::current()) {
  return detail::place_leaves("device_put", location, tree,
                              [&](const Array& leaf) { return detail::put_leaf(leaf, sharding); });
}

/// The same, also under a transformation, where it tells the compiler how to split a value.
template <class T>
T reshard(const T& tree, const Sharding& sharding, Location location = Location::current()) {
  return detail::place_leaves("reshard", location, tree, [&](const Array& leaf) {
    return detail::reshard_leaf(leaf, sharding);
  });
}

/// The arrays of which each process of the mesh gives its own part. They all must call it.
template <class T>
T from_local(const T& parts, const Sharding& sharding, Location location = Location::current()) {
  return detail::place_leaves("from_local", location, parts, [&](const Array& part) {
    return detail::global_leaf(part, sharding);
  });
}

/// Gives each array a leading axis with a copy on every device, ready for `pmap`.
template <class T>
T replicate(const T& tree, const std::vector<Device>& devices = local_devices(),
            Location location = Location::current()) {
  return detail::place_leaves("replicate", location, tree, [&](const Array& leaf) {
    return detail::replicate_leaf(leaf, devices);
  });
}

/// The first row of each array, which undoes `replicate`.
template <class T>
T unreplicate(const T& tree, Location location = Location::current()) {
  return detail::place_leaves("unreplicate", location, tree, detail::unreplicate_leaf);
}

/// Splits each array's leading axis over the devices: [n, ...] becomes [devices, n / devices, ...].
template <class T>
T shard(const T& tree, const std::vector<Device>& devices = local_devices(),
        Location location = Location::current()) {
  return detail::place_leaves("shard", location, tree,
                              [&](const Array& leaf) { return detail::shard_leaf(leaf, devices); });
}

/// Merges each array's first two axes, which undoes `shard`.
template <class T>
T unshard(const T& tree, Location location = Location::current()) {
  return detail::place_leaves("unshard", location, tree, detail::unshard_leaf);
}

/// Waits until the tree's arrays are computed, and gives it back. A call on a GPU returns once its
/// work is queued.
template <class T>
T block_until_ready(T tree, Location location = Location::current()) {
  if constexpr (std::is_same_v<T, Array>) {
    detail::wait_for({&tree, 1}, location);
  } else {
    detail::wait_for(tree_leaves(tree), location);
  }
  return tree;
}

}  // namespace weft
