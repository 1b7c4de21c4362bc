// Telling which template a type comes from.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "weft/base/aggregate.h"

namespace weft::detail {

template <class T, template <class...> class Template>
inline constexpr bool kIsA = false;
template <template <class...> class Template, class... Args>
inline constexpr bool kIsA<Template<Args...>, Template> = true;

template <class T>
inline constexpr bool kIsStdArray = false;
template <class T, std::size_t N>
inline constexpr bool kIsStdArray<std::array<T, N>> = true;

/// "std::__cxx11::list<int>" gives "list". What is not a class of `namespace std` gives "".
constexpr std::string_view standard_name(std::string_view spelling) {
  const std::string_view qualified = spelling.substr(0, spelling.find('<'));
  const bool is_nested_class = qualified != spelling && !spelling.ends_with('>');
  if (!qualified.starts_with("std::") || is_nested_class) return {};
  return qualified.substr(qualified.rfind(':') + 1);
}

/// Identifies a standard class without its header, which every program would have to compile. A
/// test of its members would also accept a user's class, which may hold more than they show.
template <class T>
inline constexpr std::string_view kStandardName =
    std::is_class_v<T> ? standard_name(type_spelling<T>()) : std::string_view();

template <class T, class... Names>
constexpr bool is_standard(const Names&... names) {
  return ((kStandardName<T> == names) || ...);
}

}  // namespace weft::detail
