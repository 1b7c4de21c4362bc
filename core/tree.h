// Trees: the nested structs and containers of arrays that transformations take and return.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "weft/core/array.h"
#include "weft/ir/aggregate.h"

namespace weft {

/// Specialise this to make a class a tree. `static Parts flatten(const T&)` gives its contents as
/// any other tree, such as a tuple, and `static T unflatten(Parts)` puts them together again.
template <class T>
struct Tree;

namespace detail {

template <class T, template <class...> class Template>
inline constexpr bool kIsA = false;
template <template <class...> class Template, class... Args>
inline constexpr bool kIsA<Template<Args...>, Template> = true;

template <class T>
inline constexpr bool kIsStdArray = false;
template <class T, std::size_t N>
inline constexpr bool kIsStdArray<std::array<T, N>> = true;

template <class T>
concept CustomTree = requires(const T& tree) { Tree<T>::unflatten(Tree<T>::flatten(tree)); };
template <class T>
concept TupleTree = kIsA<T, std::tuple> || kIsA<T, std::pair> || kIsStdArray<T>;
template <class T>
concept StructTree = std::is_aggregate_v<T> && std::is_class_v<T> && !std::is_empty_v<T> &&
                     !kIsStdArray<T> && !CustomTree<T> && has_only_plain_members<T>();

/// A map's key as a part of a path.
template <class Key>
auto key_name(const Key& key) {
  if constexpr (std::is_convertible_v<const Key&, std::string_view>) {
    return std::string_view(key);
  } else {
    static_assert(std::is_integral_v<Key> || std::is_enum_v<Key>,
                  "A map in a tree needs keys that are strings, integers or enums.");
    return static_cast<std::int64_t>(key);
  }
}

/// What is no container is a static value, and a cache must be able to compare it.
template <class T>
concept StaticValue = std::is_empty_v<T> || std::equality_comparable<T>;

template <class T>
void refuse_as_tree() {
  static_assert(StaticValue<T>,
                "This type is not a tree: make it a plain struct (no constructor, base class, "
                "private member or C array), specialise weft::Tree for it, or give it operator== "
                "to pass it as a static value.");
}

/// Ignores everything. A visitor derives from it and hides what it cares about.
struct TreeVisitor {
  /// Whether the visitor wants `enter` and `leave` around each child.
  static constexpr bool kWantsPaths = false;
  void leaf(const Array& /*array*/) {}
  /// A member that is not an array, or a container's size, or a map's key.
  template <class T>
  void fixed(const T& /*value*/) {}
};

/// Shows a visitor all of a tree, in the order of its leaves.
template <class T, class Visitor>
void visit_tree(const T& tree, Visitor& visitor) {
  [[maybe_unused]] const auto child = [&](const auto& subtree, const auto& name) {
    if constexpr (Visitor::kWantsPaths) visitor.enter(name(&subtree));
    visit_tree(subtree, visitor);
    if constexpr (Visitor::kWantsPaths) visitor.leave();
  };
  if constexpr (std::is_same_v<T, Array>) {
    visitor.leaf(tree);
  } else if constexpr (CustomTree<T>) {
    visit_tree(Tree<T>::flatten(tree), visitor);
  } else if constexpr (kIsA<T, std::vector>) {
    visitor.fixed(tree.size());
    for (std::size_t i = 0; i < tree.size(); ++i) {
      const typename T::value_type& item = tree[i];
      child(item, [i](const void*) { return i; });
    }
  } else if constexpr (kIsA<T, std::map>) {
    visitor.fixed(tree.size());
    for (const auto& entry : tree) {
      visitor.fixed(entry.first);
      child(entry.second, [&](auto) { return key_name(entry.first); });
    }
  } else if constexpr (kIsA<T, std::optional>) {
    visitor.fixed(tree.has_value());
    if (tree) visit_tree(*tree, visitor);
  } else if constexpr (TupleTree<T>) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      (child(std::get<I>(tree), [](const void*) { return I; }), ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (StructTree<T>) {
    const auto members = tie_members(tree);
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      if constexpr (Visitor::kWantsPaths) {
        (child(std::get<I>(members), [](const void*) { return member_name<T, I>(); }), ...);
      } else {
        (visit_tree(std::get<I>(members), visitor), ...);
      }
    }(std::make_index_sequence<member_count<T>()>());
  } else if constexpr (StaticValue<T>) {
    visitor.fixed(tree);
  } else {
    refuse_as_tree<T>();
  }
}

/// A copy of a tree with `replace(leaf)` for each leaf, called in order.
template <class T, class Replace>
T map_leaves(const T& tree, const Replace& replace) {
  [[maybe_unused]] const auto construct = [&](const auto&... children) {
    return T{map_leaves(children, replace)...};
  };
  if constexpr (std::is_same_v<T, Array>) {
    return replace(tree);
  } else if constexpr (CustomTree<T>) {
    return Tree<T>::unflatten(map_leaves(Tree<T>::flatten(tree), replace));
  } else if constexpr (kIsA<T, std::vector>) {
    T result;
    result.reserve(tree.size());
    for (const typename T::value_type& item : tree) result.push_back(map_leaves(item, replace));
    return result;
  } else if constexpr (kIsA<T, std::map>) {
    T result(tree.key_comp());
    for (const auto& [key, item] : tree) result.emplace(key, map_leaves(item, replace));
    return result;
  } else if constexpr (kIsA<T, std::optional>) {
    return tree ? T(map_leaves(*tree, replace)) : T();
  } else if constexpr (TupleTree<T>) {
    return std::apply(construct, tree);
  } else if constexpr (StructTree<T>) {
    return std::apply(construct, tie_members(tree));
  } else {
    return tree;
  }
}

/// Whether `Test<Part>::value` holds for any leaf or static member that a `T` can have.
template <template <class> class Test, class T, class... Enclosing>
constexpr bool any_part() {
  using U = std::remove_cvref_t<T>;
  [[maybe_unused]] constexpr auto kAnyElement =
      []<class Tuple, std::size_t... I>(std::type_identity<Tuple>, std::index_sequence<I...>) {
        return (any_part<Test, std::tuple_element_t<I, Tuple>, U, Enclosing...>() || ...);
      };
  if constexpr ((std::is_same_v<U, Enclosing> || ...)) {
    return false;  // A recursive type has been seen already.
  } else if constexpr (CustomTree<U>) {
    return any_part<Test, decltype(Tree<U>::flatten(std::declval<const U&>())), U, Enclosing...>();
  } else if constexpr (kIsA<U, std::vector> || kIsA<U, std::optional> || kIsStdArray<U>) {
    return any_part<Test, typename U::value_type, U, Enclosing...>();
  } else if constexpr (kIsA<U, std::map>) {
    return any_part<Test, typename U::mapped_type, U, Enclosing...>();
  } else if constexpr (TupleTree<U>) {
    return kAnyElement(std::type_identity<U>(), std::make_index_sequence<std::tuple_size_v<U>>());
  } else if constexpr (StructTree<U>) {
    return any_part<Test, decltype(tie_members(std::declval<U&>())), U, Enclosing...>();
  } else {
    return Test<U>::value;
  }
}

/// Everything about a tree but its arrays. It compares whole, and floats by their bits.
class Structure : public TreeVisitor {
 public:
  Structure();
  Structure(const Structure&);
  Structure(Structure&&) noexcept;
  Structure& operator=(const Structure&);
  Structure& operator=(Structure&&) noexcept;
  ~Structure();

  template <class T>
  void fixed(const T& value) {
    if constexpr (std::is_convertible_v<const T&, std::string_view> && !std::is_null_pointer_v<T>) {
      fixed(std::string_view(value).size());
      add_bytes(value);
    } else if constexpr (std::is_scalar_v<T>) {
      add_bytes({reinterpret_cast<const char*>(&value), sizeof(T)});
    } else if constexpr (!std::is_empty_v<T>) {
      add_object(std::make_shared<const T>(value), [](const void* a, const void* b) {
        return static_cast<bool>(*static_cast<const T*>(a) == *static_cast<const T*>(b));
      });
    }
  }

  bool operator==(const Structure& other) const;

 private:
  using Equal = bool (*)(const void*, const void*);
  /// A static value that only its own operator== can compare.
  struct Object {
    std::shared_ptr<const void> value;
    Equal equal;
  };

  void add_bytes(std::string_view bytes);
  void add_object(std::shared_ptr<const void> value, Equal equal);

  std::string bytes_;
  std::vector<Object> objects_;
};

template <class T>
Structure structure_of(const T& tree) {
  Structure structure;
  visit_tree(tree, structure);
  return structure;
}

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
  std::vector<std::string> names, paths;
};

/// Throws unless the two trees differ only in their arrays.
template <class T>
void check_same_structure(const T& first, const T& second) {
  if (structure_of(first) != structure_of(second)) {
    throw_structure_mismatch(tree_paths(first), tree_paths(second));
  }
}

template <class F, class... Leaves>
Array call_on_leaves(const F& f, const Leaves&... leaves) {
  static_assert(std::is_invocable_v<const F&, const Leaves&...>,
                "The function of tree_map must take one Array for each tree.");
  if constexpr (std::is_invocable_v<const F&, const Leaves&...>) return f(leaves...);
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
