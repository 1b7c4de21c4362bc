// Walking over a tree to make a copy with some parts replaced.
#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "weft/core/tree/kinds.h"
#include "weft/core/tree/shared_objects.h"
#include "weft/core/tree/visit.h"

namespace weft::detail {

template <class Sequence>
Sequence sequence_of(std::vector<typename Sequence::value_type>&& items) {
  if constexpr (std::is_constructible_v<Sequence, decltype(items)>) {
    return Sequence(std::move(items));
  } else {
    return Sequence(std::make_move_iterator(items.begin()), std::make_move_iterator(items.end()));
  }
}

/// Fills a map or a set. Equal keys stay in the order in which they come.
template <class Container>
class KeyedBuilder {
 public:
  explicit KeyedBuilder(Container& container) : container_(container) {}

  template <class... Parts>
  void add(Parts&&... parts) {
    // An ordered container inserts before the hint, and an unordered one after it.
    const auto hint = UnorderedContainer<Container> ? last_ : container_.end();
    last_ = container_.emplace_hint(hint, std::forward<Parts>(parts)...);
  }

 private:
  Container& container_;
  typename Container::iterator last_ = container_.end();
};

/// One walk that copies a tree, in the order of `visit_tree`. Each part for which
/// `Replacer::kTakes` holds becomes `replacer(part)`. `Replacer::kWanted` is the `Content` that
/// such parts have. An object that is reached twice is copied once, and stays shared.
template <class Replacer>
class Rebuild {
 public:
  explicit Rebuild(Replacer replacer) : replacer_(replacer) {}

  template <class T>
  T operator()(const T& tree) {
    using enum TreeKind;
    constexpr TreeKind kKind = kKindOf<T>;
    if constexpr (is_refused<T>() || kHasReferences<T>) {
      refuse_as_tree<T>();
    } else if constexpr (Replacer::template kTakes<T>) {
      return replacer_(tree);
    } else if constexpr (kKind == kStruct) {
      return with_members(tree, [this](const auto&... parts) -> T { return T{(*this)(parts)...}; });
    } else if constexpr (is_copied_whole<T>()) {
      return tree;
    } else if constexpr (kKind == kTuple || kKind == kFixedArray) {
      return elements(tree, std::make_index_sequence<std::tuple_size_v<T>>());
    } else if constexpr (kKind == kStatic) {
      return T((*this)(*tree));
    } else if constexpr (kKind == kAdapted) {
      const PartsOf<T>& parts = Adapter<T>::flatten(tree);
      return Adapter<T>::unflatten((*this)(parts));
    } else if constexpr (kKind == kSequence) {
      return items(tree);
    } else if constexpr (kKind == kKeyed) {
      return entries(tree);
    } else if constexpr (kKind == kOptional) {
      return tree.has_value() ? T(std::in_place, (*this)(*tree)) : T();
    } else if constexpr (kKind == kVariant) {
      return alternative<0>(tree);
    } else {
      return pointee(tree);
    }
  }

 private:
  template <class T>
  static constexpr bool is_copied_whole() {
    using enum TreeKind;
    constexpr TreeKind kKind = kKindOf<T>;
    if constexpr (kKind == kArray || kKind == kScalar || kKind == kText || kKind == kEmpty ||
                  kKind == kCodePointer || OpaqueStatic<T>) {
      return true;
    } else if constexpr (CustomTree<T> || Replacer::kWanted == Content::kEverything) {
      return false;
    } else {
      return !holds<T>(Replacer::kWanted | Content::kSharedPointer | Content::kRefused);
    }
  }

  template <class T, std::size_t... I>
  T elements([[maybe_unused]] const T& tuple, std::index_sequence<I...> /*indices*/) {
    return T{(*this)(std::get<I>(tuple))...};
  }

  template <class T>
  T items(const T& sequence) {
    std::vector<typename T::value_type> copies;
    copies.reserve(std::distance(sequence.begin(), sequence.end()));
    for (const typename T::value_type& item : sequence) copies.push_back((*this)(item));
    return sequence_of<T>(std::move(copies));
  }

  template <class T>
  T entries(const T& container) {
    T copy = empty_like(container);
    KeyedBuilder builder(copy);
    for_each_entry(container, [&](const typename T::value_type& entry) {
      if constexpr (Map<T>) {
        builder.add(key(entry.first), (*this)(entry.second));
      } else {
        builder.add(key(entry));
      }
    });
    return copy;
  }

  template <class T>
  static T empty_like(const T& container) {
    if constexpr (UnorderedContainer<T>) {
      return T(container.size(), container.hash_function(), container.key_eq());
    } else {
      return T(container.key_comp());
    }
  }

  /// Keys keep their values, so only a replacer of views has anything to do in them.
  template <class Key>
  decltype(auto) key(const Key& old) {
    if constexpr (Replacer::kWanted == Content::kView) {
      return (*this)(old);
    } else {
      return old;
    }
  }

  template <std::size_t I, class T>
  T alternative(const T& variant) {
    if constexpr (I + 1 < std::variant_size_v<T>) {
      if (variant.index() != I) return alternative<I + 1>(variant);
    }
    return T(std::in_place_index<I>, (*this)(std::get<I>(variant)));
  }

  template <class T>
  std::shared_ptr<T> pointee(const std::shared_ptr<T>& pointer) {
    if (!pointer) return nullptr;
    SharedObjects::Object& object = shared_.meet(pointer);
    if (object.is_new) object.copy = std::make_shared<std::remove_const_t<T>>((*this)(*pointer));
    if (!object.copy) throw_cyclic_tree();
    return std::static_pointer_cast<T>(object.copy);
  }

  Replacer replacer_;
  SharedObjects shared_;
};

template <class Replace>
struct LeafReplacer {
  static constexpr unsigned kWanted = Content::kArray;
  template <class T>
  static constexpr bool kTakes = std::is_same_v<T, Array>;

  Array operator()(const Array& leaf) const { return replace(leaf); }
  const Replace& replace;
};

/// A copy of a tree with `replace(leaf)` for each leaf, called in order.
template <class T, class Replace>
T map_leaves(const T& tree, const Replace& replace) {
  return Rebuild(LeafReplacer<Replace>{replace})(tree);
}

/// The same text, followed by a zero, in memory that is never freed. Equal texts share it.
std::string_view lasting_text(std::string_view text);

struct ViewReplacer {
  static constexpr unsigned kWanted = Content::kView;
  template <class T>
  static constexpr bool kTakes = TextView<T>;

  std::string_view operator()(std::string_view text) const { return lasting_text(text); }
  const char* operator()(const char* text) const {
    return text ? lasting_text(text).data() : nullptr;
  }
};

/// An equal tree that is safe to keep: it has no view of text that may be freed, and shares no
/// object that somebody else may change.
template <class T>
T self_contained(T tree) {
  if constexpr (holds<T>(Content::kView | Content::kSharedPointer)) {
    return Rebuild(ViewReplacer())(tree);
  } else {
    return tree;
  }
}

}  // namespace weft::detail
