// What `visit_tree` shows a tree to.
#pragma once

#include "weft/core/array.h"

namespace weft::detail {

/// Ignores everything. A visitor derives from it and hides what it cares about.
struct TreeVisitor {
  /// Whether the visitor wants `enter` and `leave` around each child.
  static constexpr bool kWantsPaths = false;
  /// Whether the visitor wants a `T` whole, in `take`, instead of its parts.
  template <class T>
  static constexpr bool kTakes = false;

  void leaf(const Array& /*array*/) {}
  /// A member that is not an array, or a container's size, a key or a variant's index.
  template <class T>
  void fixed(const T& /*value*/) {}
};

/// Shows a visitor all of a tree, in the order of its leaves. It is defined in visit.h.
template <class T, class Visitor>
void visit_tree(const T& tree, Visitor& visitor);

}  // namespace weft::detail
