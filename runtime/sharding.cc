#include "weft/runtime/sharding.h"

#include <algorithm>
#include <ostream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/runtime/layout.h"

namespace weft {
namespace {

using detail::fail;

/// The position of the named axis, or -1.
int find_axis(const std::vector<Mesh::Axis>& axes, const std::string& name) {
  const auto found = std::ranges::find(axes, name, &Mesh::Axis::name);
  return found == axes.end() ? -1 : static_cast<int>(found - axes.begin());
}

Dims sizes_of(const Mesh& mesh) {
  Dims sizes;
  for (const Mesh::Axis& axis : mesh.axes()) sizes.push_back(axis.size);
  return sizes;
}

}  // namespace

Mesh::Mesh(std::vector<Device> devices, std::vector<Axis> axes, Location location)
    : devices_(std::move(devices)), axes_(std::move(axes)) {
  const detail::CallSite site("Mesh", location);
  runtime::check_distinct(devices_);
  for (int i = 0; i < std::ssize(axes_); ++i) {
    const auto& [name, size] = axes_[i];
    if (name.empty() || find_axis(axes_, name) != i) fail("each axis needs a name of its own");
    if (size < 1 || size > std::ssize(devices_)) {
      fail("axis \"{}\" cannot have size {} with {} devices", name, size, devices_.size());
    }
  }
  if (const Dims sizes = sizes_of(*this); ir::product(sizes) != std::ssize(devices_)) {
    fail("a mesh of shape {} needs {} devices, but {} were given", format_as(sizes),
         ir::product(sizes), devices_.size());
  }
}

Sharding::Sharding(Mesh mesh, std::vector<Split> splits, Location location)
    : mesh_(std::move(mesh)), splits_(std::move(splits)) {
  const detail::CallSite site("Sharding", location);
  for (const Split& split : splits_) {
    if (split.name.empty()) continue;
    if (find_axis(mesh_.axes(), split.name) < 0) fail("the mesh has no axis \"{}\"", split.name);
    if (std::ranges::count(splits_, split.name, &Split::name) > 1) {
      fail("mesh axis \"{}\" can split only one axis of an array", split.name);
    }
  }
}

bool operator==(const Mesh& a, const Mesh& b) = default;

bool operator==(const Sharding& a, const Sharding& b) {
  return a.mesh_ == b.mesh_ && runtime::split_names(a) == runtime::split_names(b);
}

std::string format_as(const Sharding& sharding) {
  const auto split = [](const Sharding::Split& each) {
    return each.name.empty() ? "none" : each.name;
  };
  const auto axis = [](const Mesh::Axis& each) {
    return fmt::format("{}: {}", each.name, each.size);
  };
  return fmt::format("{{{}}} on {{{}}}", fmt::join(detail::each(sharding.splits(), split), ", "),
                     fmt::join(detail::each(sharding.mesh().axes(), axis), ", "));
}

std::ostream& operator<<(std::ostream& out, const Sharding& sharding) {
  return out << format_as(sharding);
}

Sharding::Split::Split(const char* mesh_axis) : name(mesh_axis) {}
Sharding::Split::Split(std::string mesh_axis) : name(std::move(mesh_axis)) {}

}  // namespace weft
