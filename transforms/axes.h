// The named axes that enclose the running code: those of each `pmap` and each named `vmap`.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace weft::detail {

struct NamedAxis {
  std::string name;
  std::int64_t size;
  friend bool operator==(const NamedAxis&, const NamedAxis&) = default;
};

/// Binds an axis name on this thread until the end of the scope. An empty name binds nothing.
class AxisScope {
 public:
  AxisScope(std::string_view name, std::int64_t size);
  AxisScope(const AxisScope&) = delete;
  AxisScope& operator=(const AxisScope&) = delete;
  ~AxisScope();

 private:
  bool binds_;
};

/// The bound axes, outermost first. A trace can depend on them, so they are part of its cache key.
std::span<const NamedAxis> bound_axes();

/// The size of the innermost axis with this name.
std::optional<std::int64_t> find_axis(std::string_view name);

/// Lets collectives name axes that nothing binds, until the end of the scope. A program that is
/// only looked at, or that is run under a `pmap` later, may do so.
class UnboundAxesAllowed {
 public:
  UnboundAxesAllowed();
  UnboundAxesAllowed(const UnboundAxesAllowed&) = delete;
  UnboundAxesAllowed& operator=(const UnboundAxesAllowed&) = delete;
  ~UnboundAxesAllowed();

  static bool is_in_force();
};

}  // namespace weft::detail
