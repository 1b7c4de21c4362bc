// `debug_print`: seeing values that are traced.
#pragma once

#include <concepts>
#include <string_view>
#include <vector>

#include "weft/core/array.h"

namespace weft {
namespace detail {

/// A format with the line that passed it, since nothing can follow a parameter pack.
struct Format {
  template <std::convertible_to<std::string_view> Text>
  Format(const Text& format, Location caller = Location::current())
      : text(format), location(caller) {}
  std::string_view text;
  Location location;
};

void debug_print_flat(const Format& format, const std::vector<Array>& arrays);

}  // namespace detail

/// Prints a line to `std::cout` when the program runs, compiled or not, with an array or a number
/// in place of each `{}`. The format is fmt's, and a specification such as `{:.3f}` is for scalars.
/// Under `vmap` it prints a line for each row, and under `pmap` for each device.
template <std::convertible_to<Array>... Args>
void debug_print(const detail::Format& format, const Args&... args) {
  detail::debug_print_flat(format, {Array(args)...});
}

}  // namespace weft
