// The named axes that enclose the running code: those of each `pmap` and each named `vmap`.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "weft/ir/primitives.h"

namespace weft::detail {

struct NamedAxis {
  std::string name;
  std::int64_t size;
  bool is_over_devices = false;
  friend bool operator==(const NamedAxis&, const NamedAxis&) = default;
};

/// Binds an axis name on this thread until the end of the scope. An empty name binds nothing.
class AxisScope {
 public:
  AxisScope(std::string_view name, std::int64_t size);
  /// The axis of a `pmap`. It is recorded even if it has no name.
  explicit AxisScope(const ir::Pmap& pmap);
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

/// Whether the running code is part of the body of a `pmap`.
bool is_inside_pmap();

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
