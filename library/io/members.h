// The members of a tree that are not arrays, to JSON and back.
//
// A struct is an object, and every container a list: an optional has no item or one, a map has
// [key, value] pairs, and a variant is [index, value].
#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "weft/core/tree.h"
#include "weft/library/io/json_value.h"

namespace weft::detail {

/// A tree that can be made from JSON alone.
template <class T>
concept Storable =
    !holds<T>(Content::kArray | Content::kSharedPointer | Content::kOpaque | Content::kRefused);

template <class T>
void write_scalar(const JsonWriter& out, T value) {
  if constexpr (std::is_enum_v<T>) {
    write_scalar(out, static_cast<std::underlying_type_t<T>>(value));
  } else if constexpr (std::is_same_v<T, bool>) {
    out.set_bool(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    out.set_real(value);
  } else if constexpr (std::is_signed_v<T>) {
    out.set_signed(value);
  } else {
    out.set_unsigned(value);
  }
}

template <class T>
T read_scalar(const JsonReader& in) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_enum_v<T>) {
    return static_cast<T>(read_scalar<std::underlying_type_t<T>>(in));
  } else if constexpr (std::is_same_v<T, bool>) {
    return in.boolean();
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(in.real(sizeof(T)));
  } else {
    return static_cast<T>(in.integer(Limits::min(), Limits::max()));
  }
}

template <class T>
void write_member(const JsonWriter& out, const T& value);

template <class T>
void write_items(const JsonWriter& out, const T& container) {
  const auto add = [&](const auto& item) { write_member(out.add_item(), item); };
  out.set_empty_list();
  if constexpr (kKindOf<T> == TreeKind::kTuple) {
    std::apply([&](const auto&... items) { (add(items), ...); }, container);
  } else if constexpr (kKindOf<T> == TreeKind::kKeyed) {
    for_each_entry(container, add);
  } else if constexpr (kKindOf<T> == TreeKind::kOptional) {
    if (container.has_value()) add(*container);
  } else if constexpr (kKindOf<T> == TreeKind::kVariant) {
    add(container.index());
    std::visit(add, container);
  } else {
    for (const typename T::value_type& item : container) add(item);
  }
}

template <class T, std::size_t... I>
void write_fields(const JsonWriter& out, const T& value, std::index_sequence<I...> /*indices*/) {
  with_members(value, [&](const auto&... member) -> void {
    (write_member(out.add_field(member_name<T, I>()), member), ...);
  });
}

template <class T>
void write_member(const JsonWriter& out, const T& value) {
  using enum TreeKind;
  constexpr TreeKind kKind = kKindOf<T>;
  if constexpr (kKind == kScalar) {
    write_scalar(out, value);
  } else if constexpr (std::is_same_v<T, const char*>) {
    if (value) out.set_text(value);
  } else if constexpr (kKind == kText) {
    out.set_text(value);
  } else if constexpr (kKind == kStatic) {
    write_member(out, *value);
  } else if constexpr (kKind == kAdapted) {
    write_member<PartsOf<T>>(out, Adapter<T>::flatten(value));
  } else if constexpr (kKind == kStruct) {
    write_fields(out, value, std::make_index_sequence<member_count<T>()>());
  } else if constexpr (kKind != kEmpty) {
    write_items(out, value);
  }
}

template <class T>
std::remove_const_t<T> read_member(const JsonReader& in);

template <class T>
T read_text(const JsonReader& in) {
  if constexpr (std::is_same_v<T, const char*>) {
    return in.is_null() ? nullptr : lasting_text(in.text()).data();
  } else if constexpr (TextView<T>) {
    return lasting_text(in.text());
  } else {
    return T(in.text());
  }
}

template <class T, class... Members, std::size_t... I>
T read_fields(const JsonReader& in, TypeList<Members...> /*members*/,
              std::index_sequence<I...> /*indices*/) {
  in.expect_field_count(sizeof...(I));
  return T{read_member<Members>(in.field(member_name<T, I>()))...};
}

template <class T, std::size_t... I>
T read_elements(const JsonReader& in, std::index_sequence<I...> /*indices*/) {
  in.expect_list_size(sizeof...(I), sizeof...(I));
  return T{read_member<std::tuple_element_t<I, T>>(in.item(I))...};
}

template <class T>
T read_fixed_array(const JsonReader& in) {
  constexpr std::size_t kSize = std::tuple_size_v<T>;
  // A loop compiles much faster than a list of thousands of elements.
  if constexpr (std::is_default_constructible_v<T> && std::is_move_assignable_v<T>) {
    in.expect_list_size(kSize, kSize);
    T items;
    std::size_t i = 0;
    for (auto& item : items) item = read_member<typename T::value_type>(in.item(i++));
    return items;
  } else {
    return read_elements<T>(in, std::make_index_sequence<kSize>());
  }
}

template <class T>
T read_sequence(const JsonReader& in) {
  std::vector<typename T::value_type> items;
  items.reserve(in.list_size());
  for (std::size_t i = 0; i < in.list_size(); ++i) {
    items.push_back(read_member<typename T::value_type>(in.item(i)));
  }
  return sequence_of<T>(std::move(items));
}

template <class T>
T read_entries(const JsonReader& in) {
  T container;
  KeyedBuilder builder(container);
  for (std::size_t i = 0; i < in.list_size(); ++i) {
    builder.add(read_member<typename T::value_type>(in.item(i)));
  }
  if (container.size() != in.list_size()) in.refuse("keys that do not repeat");
  return container;
}

template <class T, std::size_t I = 0>
T read_variant(const JsonReader& in) {
  constexpr std::size_t kLast = std::variant_size_v<T> - 1;
  in.expect_list_size(2, 2);
  const auto index = static_cast<std::size_t>(in.item(0).integer(0, kLast));
  if constexpr (I < kLast) {
    if (index != I) return read_variant<T, I + 1>(in);
  }
  return T(std::in_place_index<I>, read_member<std::variant_alternative_t<I, T>>(in.item(1)));
}

template <class T>
std::remove_const_t<T> read_member(const JsonReader& in) {
  using enum TreeKind;
  constexpr TreeKind kKind = kKindOf<T>;
  if constexpr (std::is_const_v<T>) {
    return read_member<std::remove_const_t<T>>(in);
  } else if constexpr (kKind == kScalar) {
    return read_scalar<T>(in);
  } else if constexpr (kKind == kText) {
    return read_text<T>(in);
  } else if constexpr (kKind == kStatic) {
    return T(read_member<std::remove_cvref_t<decltype(*std::declval<T>())>>(in));
  } else if constexpr (kKind == kAdapted) {
    return Adapter<T>::unflatten(read_member<PartsOf<T>>(in));
  } else if constexpr (kKind == kStruct) {
    return read_fields<T>(in, MemberTypes<T>(), std::make_index_sequence<member_count<T>()>());
  } else if constexpr (kKind == kTuple) {
    return read_elements<T>(in, std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (kKind == kFixedArray) {
    return read_fixed_array<T>(in);
  } else if constexpr (kKind == kSequence) {
    return read_sequence<T>(in);
  } else if constexpr (kKind == kKeyed) {
    return read_entries<T>(in);
  } else if constexpr (kKind == kOptional) {
    in.expect_list_size(0, 1);
    if (in.list_size() == 0) return T();
    return T(std::in_place, read_member<typename T::value_type>(in.item(0)));
  } else if constexpr (kKind == kVariant) {
    return read_variant<T>(in);
  } else {
    return T();
  }
}

}  // namespace weft::detail
