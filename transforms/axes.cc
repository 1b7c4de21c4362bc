#include "weft/transforms/axes.h"

#include <vector>

namespace weft::detail {
namespace {

thread_local std::vector<NamedAxis> axes;
thread_local int unbound_axes_allowances = 0;

}  // namespace

AxisScope::AxisScope(std::string_view name, std::int64_t size) : binds_(!name.empty()) {
  if (binds_) axes.push_back({std::string(name), size});
}

AxisScope::~AxisScope() {
  if (binds_) axes.pop_back();
}

std::span<const NamedAxis> bound_axes() { return axes; }

std::optional<std::int64_t> find_axis(std::string_view name) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (axis->name == name) return axis->size;
  }
  return std::nullopt;
}

UnboundAxesAllowed::UnboundAxesAllowed() { ++unbound_axes_allowances; }
UnboundAxesAllowed::~UnboundAxesAllowed() { --unbound_axes_allowances; }
bool UnboundAxesAllowed::is_in_force() { return unbound_axes_allowances > 0; }

}  // namespace weft::detail
