// Trees: the nested structs and containers of arrays that transformations take and return.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/array.h"
#include "weft/core/tree/rebuild.h"
#include "weft/core/tree/static.h"
#include "weft/core/tree/structure.h"
#include "weft/core/tree/visit.h"

namespace weft {
namespace detail {

struct LeafCollector : TreeVisitor {
  void leaf(const Array& array);
  std::vector<Array> leaves;
};

/// Not a lambda, so that a subtree's `map_leaves` is compiled once, whatever trees it is in.
struct NextLeaf {
  Array operator()(const Array& old) const;
  mutable const Array* next;
};

/// Puts `leaves` in the places of those of `like`, which also lend them their weakness.
template <class T>
T rebuild_like(const T& like, std::span<const Array> leaves) {
  return map_leaves(like, NextLeaf{leaves.data()});
}

[[noreturn]] void throw_structure_mismatch(const std::vector<std::string>& first,
                                           const std::vector<std::string>& second);
void check_leaf_count(std::size_t expected, std::size_t given, Location location);

}  // namespace detail

/// The arrays of a tree: members in the order of declaration, and maps in the order of their keys.
/// An object that several `std::shared_ptr`s lead to counts once, where it is first reached.
template <class T>
std::vector<Array> tree_leaves(const T& tree) {
  detail::LeafCollector collector;
  detail::visit_tree(tree, collector);
  return std::move(collector.leaves);
}

/// The name of each leaf, such as "layers.0.w".
template <class T>
std::vector<std::string> tree_paths(const T& tree);

namespace detail {

struct PathCollector : TreeVisitor {
  static constexpr bool kWantsPaths = true;
  PathCollector();
  ~PathCollector();
  void enter(std::string_view name);
  void enter(std::int64_t position);
  void leave();
  void leaf(const Array& array);
  /// The path of what is being visited.
  std::string path() const;
  std::vector<std::string> names, paths;
};

/// Throws unless the two trees differ only in their arrays.
template <class T>
void check_same_structure(const T& first, const T& second) {
  if (structure_of(first) != structure_of(second)) {
    throw_structure_mismatch(tree_paths(first), tree_paths(second));
  }
}

/// `f` itself, unless it points to an operation such as `matmul`. A pointer forgets that the
/// options have a default.
template <class F>
F& with_default_options(F& f) {
  return f;
}
template <class Options>
  requires std::is_aggregate_v<Options>
auto with_default_options(Array (*f)(Operand, Operand, const Options&)) {
  return [f](Operand a, Operand b, const Options& options = {}) {
    return f(std::move(a), std::move(b), options);
  };
}
template <class F>
using WithDefaultOptions = decltype(detail::with_default_options(std::declval<F&>()));

template <class F, class... Leaves>
Array call_on_leaves(const F& f, const Leaves&... leaves) {
  constexpr bool kTakesLeaves = std::is_invocable_v<WithDefaultOptions<const F>, const Leaves&...>;
  static_assert(kTakesLeaves, "The function of tree_map must take one Array for each tree.");
  if constexpr (kTakesLeaves) return detail::with_default_options(f)(leaves...);
  __builtin_unreachable();
}

/// A function with the line that passed it, since nothing can follow a parameter pack.
template <class T>
struct Located {
  Located(const T& argument, Location caller = Location::current())
      : value(argument), location(caller) {}
  const T& value;
  Location location;
};

}  // namespace detail

template <class T>
std::vector<std::string> tree_paths(const T& tree) {
  detail::PathCollector collector;
  detail::visit_tree(tree, collector);
  return std::move(collector.paths);
}

/// A tree like `like` that has these leaves.
template <class T>
T tree_unflatten(const T& like, const std::vector<Array>& leaves,
                 Location location = Location::current()) {
  detail::check_leaf_count(tree_leaves(like).size(), leaves.size(), location);
  std::size_t next = 0;
  return detail::map_leaves(like, [&](const Array&) { return leaves[next++]; });
}

/// Applies `f` to each leaf.
template <class F = Array (*)(Operand), class T>
T tree_map(const F& f, const T& tree) {
  return detail::map_leaves(tree,
                            [&](const Array& leaf) { return detail::call_on_leaves(f, leaf); });
}

/// Applies `f` to the corresponding leaves of trees that have one structure.
template <class F = Array (*)(Operand, Operand), class T, class... Rest>
T tree_map(const F& f, const T& first, detail::Located<std::type_identity_t<T>> second,
           const Rest&... rest) {
  {
    const detail::CallSite site("tree_map", second.location);
    detail::check_same_structure(first, second.value);
    (detail::check_same_structure<T>(first, rest), ...);
  }
  std::size_t next = 0;
  return [&](const auto&... leaves) {
    return detail::map_leaves(first, [&](const Array& leaf) -> Array {
      const std::size_t i = next++;
      return detail::call_on_leaves(f, leaf, leaves[i]...);
    });
  }(tree_leaves(second.value), tree_leaves(rest)...);
}

}  // namespace weft
