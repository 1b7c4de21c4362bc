#include "weft/transforms/batching/axes.h"

#include <algorithm>
#include <vector>

#include "weft/ir/passes/device_program.h"

namespace weft::detail {
namespace {

thread_local std::vector<NamedAxis> axes;
thread_local int unbound_axes_allowances = 0;

}  // namespace

AxisScope::AxisScope(std::string_view name, std::int64_t size) : binds_(!name.empty()) {
  if (binds_) axes.push_back({std::string(name), size});
}

AxisScope::AxisScope(const ir::Pmap& pmap) : binds_(true) {
  axes.push_back({pmap.axis_name, ir::axis_size_of(pmap), true});
}

AxisScope::~AxisScope() {
  if (binds_) axes.pop_back();
}

std::span<const NamedAxis> bound_axes() { return axes; }

std::optional<std::int64_t> find_axis(std::string_view name) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (axis->name == name && !name.empty()) return axis->size;
  }
  return std::nullopt;
}

bool is_inside_pmap() { return std::ranges::any_of(axes, &NamedAxis::is_over_devices); }

UnboundAxesAllowed::UnboundAxesAllowed() { ++unbound_axes_allowances; }
UnboundAxesAllowed::~UnboundAxesAllowed() { --unbound_axes_allowances; }
bool UnboundAxesAllowed::is_in_force() { return unbound_axes_allowances > 0; }

}  // namespace weft::detail
