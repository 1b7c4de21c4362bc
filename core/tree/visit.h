// Walking over a tree to read it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "weft/core/tree/kinds.h"
#include "weft/core/tree/shared_objects.h"
#include "weft/core/tree/structure.h"
#include "weft/core/tree/visitor.h"

namespace weft::detail {

template <class Container>
const typename Container::key_type& key_of(const typename Container::value_type& entry) {
  if constexpr (Map<Container>) {
    return entry.first;
  } else {
    return entry;
  }
}

/// Calls `use` on the entries of a map or a set, in an order that equal containers share.
template <class Container, class Use>
void for_each_entry(const Container& container, const Use& use) {
  if constexpr (UnorderedContainer<Container>) {
    using Entry = typename Container::value_type;
    std::vector<const Entry*> entries;
    entries.reserve(container.size());
    for (const Entry& entry : container) entries.push_back(std::addressof(entry));
    std::stable_sort(entries.begin(), entries.end(), [](const Entry* a, const Entry* b) {
      if constexpr (SimpleKey<typename Container::key_type>) {
        return key_of<Container>(*a) < key_of<Container>(*b);
      } else {
        return structure_of(key_of<Container>(*a)) < structure_of(key_of<Container>(*b));
      }
    });
    for (const Entry* entry : entries) use(*entry);
  } else {
    for (const auto& entry : container) use(entry);
  }
}

/// One walk of `visit_tree`. Several trees may go through it, and then count as one.
template <class Visitor>
class Visit {
 public:
  explicit Visit(Visitor& visitor) : visitor_(visitor) {}

  template <class T>
  void operator()(const T& tree) {
    using enum TreeKind;
    constexpr TreeKind kKind = kKindOf<T>;
    if constexpr (kKind == kArray) {
      visitor_.leaf(tree);
    } else if constexpr (is_refused<T>()) {
      refuse_as_tree<T>();
    } else if constexpr (Visitor::template kTakes<T>) {
      visitor_.take(tree);
    } else if constexpr (kKind == kScalar || kKind == kText || kKind == kCodePointer ||
                         OpaqueStatic<T>) {
      visitor_.fixed(tree);
    } else if constexpr (kKind == kStatic) {
      (*this)(*tree);
    } else if constexpr (kKind == kAdapted) {
      (*this)(Adapter<T>::flatten(tree));
    } else if constexpr (kKind == kStruct) {
      members(tree, std::make_index_sequence<member_count<T>()>());
    } else if constexpr (kKind == kTuple) {
      elements(tree, std::make_index_sequence<std::tuple_size_v<T>>());
    } else if constexpr (kKind == kSequence || kKind == kFixedArray) {
      items(tree);
    } else if constexpr (kKind == kKeyed) {
      entries(tree);
    } else if constexpr (kKind == kOptional) {
      visitor_.fixed(tree.has_value());
      if (tree.has_value()) (*this)(*tree);
    } else if constexpr (kKind == kVariant) {
      visitor_.fixed(tree.index());
      std::visit(*this, tree);
    } else if constexpr (kKind == kSharedPointer) {
      pointee(tree);
    }
  }

 private:
  template <class T, class Name>
  void child(const T& subtree, [[maybe_unused]] const Name& name) {
    if constexpr (Visitor::kWantsPaths) visitor_.enter(name);
    (*this)(subtree);
    if constexpr (Visitor::kWantsPaths) visitor_.leave();
  }

  template <class T, std::size_t... I>
  void members(const T& tree, std::index_sequence<I...> /*indices*/) {
    with_members(tree, [this](const auto&... member) -> void {
      if constexpr (Visitor::kWantsPaths) {
        (this->child(member, member_name<T, I>()), ...);
      } else {
        ((*this)(member), ...);
      }
    });
  }

  template <class T, std::size_t... I>
  void elements([[maybe_unused]] const T& tuple, std::index_sequence<I...> /*indices*/) {
    (child(std::get<I>(tuple), std::int64_t{I}), ...);
  }

  template <class T>
  void items(const T& sequence) {
    if constexpr (kKindOf<T> == TreeKind::kSequence) {
      visitor_.fixed(std::distance(sequence.begin(), sequence.end()));
    }
    std::int64_t position = 0;
    for (const typename T::value_type& item : sequence) child(item, position++);
  }

  template <class T>
  void entries(const T& container) {
    visitor_.fixed(container.size());
    std::int64_t position = 0;
    for_each_entry(container, [&](const typename T::value_type& entry) {
      visitor_.fixed(key_of<T>(entry));
      if constexpr (Map<T>) child(entry.second, entry_name<T>(entry.first, position++));
    });
  }

  template <class T, class Key>
  static auto entry_name(const Key& key, std::int64_t position) {
    if constexpr (!NamedByKeys<T>) {
      return position;
    } else if constexpr (Text<Key>) {
      return std::string_view(key);
    } else {
      return static_cast<std::int64_t>(key);
    }
  }

  /// An object is visited where it is first reached, and known by its number after that.
  template <class T>
  void pointee(const std::shared_ptr<T>& pointer) {
    if (!pointer) return visitor_.fixed(std::size_t{0});
    const SharedObjects::Object& object = shared_.meet(pointer);
    visitor_.fixed(object.number);
    if (object.is_new) (*this)(*pointer);
  }

  Visitor& visitor_;
  SharedObjects shared_;
};

template <class T, class Visitor>
void visit_tree(const T& tree, Visitor& visitor) {
  Visit<Visitor>{visitor}(tree);
}

}  // namespace weft::detail
