// Joining the arrays of trees.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <utility>
#include <vector>

#include "weft/core/array.h"
#include "weft/core/tree.h"

namespace weft {
namespace detail {

/// Stacks the first leaves of all trees, then the second, and so on.
std::vector<Array> stack_leaves(const std::vector<std::vector<Array>>& trees);
Array ravel_leaves(const std::vector<Array>& leaves);

struct RavelledLeaf {
  ir::Type type;
  bool is_default;
};
std::vector<Array> unravel_leaves(const Array& flat, const std::vector<RavelledLeaf>& parts);

/// The inverse of `tree_ravel`. It keeps the types of the leaves, and none of their data.
template <class T>
class Unravel {
 public:
  explicit Unravel(const T& tree)
      : pattern_(map_leaves(self_contained(tree), [this](const Array& leaf) {
          parts_.push_back({leaf.type(), Access::is_default(leaf)});
          return Array();
        })) {}

  T operator()(const Operand& flat) const {
    return public_call("unravel", flat.location(),
                       [&] { return tree_unflatten(pattern_, unravel_leaves(flat, parts_)); });
  }

 private:
  std::vector<RavelledLeaf> parts_;
  T pattern_;
};

}  // namespace detail

/// One tree whose leaves are those of `trees`, stacked along a new first axis.
template <class T>
T tree_stack(const std::vector<T>& trees, Location location = Location::current()) {
  return detail::public_call("tree_stack", location, [&] {
    std::vector<std::vector<Array>> leaves;
    for (const T& tree : trees) {
      detail::check_same_structure(trees.front(), tree);
      leaves.push_back(tree_leaves(tree));
    }
    const std::vector<Array> stacked = detail::stack_leaves(leaves);
    return tree_unflatten(trees.front(), stacked);
  });
}
template <class T>
T tree_stack(std::initializer_list<T> trees, Location location = Location::current()) {
  return tree_stack(std::vector<T>(trees), location);
}

/// All elements of a tree as one vector, and a function from such a vector back to a tree.
template <class T>
std::pair<Array, detail::Unravel<T>> tree_ravel(const T& tree,
                                                Location location = Location::current()) {
  return detail::public_call("tree_ravel", location, [&]() -> std::pair<Array, detail::Unravel<T>> {
    return {detail::ravel_leaves(tree_leaves(tree)), detail::Unravel<T>(tree)};
  });
}

}  // namespace weft
