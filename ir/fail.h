// Throwing errors with formatted messages. Internal, because it includes fmt.
#pragma once

#include <string_view>

#include <fmt/base.h>

#include "weft/ir/error.h"

namespace weft::detail {

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args);
[[noreturn]] void throw_internal_error(std::string_view what, Location location);

/// Throws `Error("file:line: operation: message")` for the current site.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_error(format.str, fmt::make_format_args(args...));
}

/// Throws `InternalError` unless the condition holds.
inline void invariant(bool holds, std::string_view what, Location location = Location::current()) {
  if (!holds) throw_internal_error(what, location);
}

}  // namespace weft::detail
