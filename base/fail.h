// Throwing errors with formatted messages. Internal, because it includes fmt.
#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include <fmt/base.h>

#include "weft/base/error.h"

namespace weft::detail {

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args);
[[noreturn]] void throw_internal_error(std::string_view what, Location location);

/// Weft's types become text here, because <fmt/base.h> alone does not look for their `format_as`.
template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (!std::is_arithmetic_v<T> && requires { format_as(value); }) {
    return format_as(value);
  } else {
    return value;
  }
}

template <class T>
using Printable = std::decay_t<decltype(printable(std::declval<const T&>()))>;

/// Throws `Error("file:line: operation: message")` for the current site.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Printable<Args>...> format, const Args&... args) {
  [format](const auto&... values) {
    throw_error(format.str, fmt::make_format_args(values...));
  }(printable(args)...);
  __builtin_unreachable();
}

/// Throws `InternalError` unless the condition holds.
inline void invariant(bool holds, std::string_view what, Location location = Location::current()) {
  if (!holds) throw_internal_error(what, location);
}

}  // namespace weft::detail
