#include "weft/ir/mesh.h"

#include <algorithm>
#include <charconv>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/limits.h"

namespace weft::ir {
namespace {

using detail::fail;

bool is_axis(const std::string& entry) { return entry.find('=') != std::string::npos; }

std::int64_t axis_count(const MeshText& mesh) {
  return std::ranges::find_if_not(mesh, is_axis) - mesh.begin();
}

MeshAxis parse_axis(const std::string& entry) {
  const std::size_t equals = entry.rfind('=');
  MeshAxis axis{entry.substr(0, equals), 0};
  const char* end = entry.data() + entry.size();
  if (std::from_chars(entry.data() + equals + 1, end, axis.size).ptr != end || axis.name.empty() ||
      axis.size < 1 || axis.size > kMaxDevices) {
    fail("\"{}\" is not the name and the size of a mesh's axis, as \"x=2\" is", entry);
  }
  return axis;
}

}  // namespace

MeshText mesh_text(const std::vector<MeshAxis>& axes, const std::vector<std::string>& devices) {
  const auto text = [](const MeshAxis& axis) {
    return axis.name + '=' + std::to_string(axis.size);
  };
  return detail::joined(detail::each(axes, text), devices);
}

std::vector<MeshAxis> axes_of(const MeshText& mesh) {
  std::vector<MeshAxis> axes = detail::each(detail::before(mesh, axis_count(mesh)), parse_axis);
  const std::int64_t devices = std::ssize(mesh) - std::ssize(axes);
  std::int64_t places = 1;
  for (const MeshAxis& axis : axes) {
    if (std::ranges::count(axes, axis.name, &MeshAxis::name) > 1) {
      fail("the mesh has two axes \"{}\"", axis.name);
    }
    places = std::min(places * axis.size, devices + 1);
  }
  if (places != devices) fail("the axes of the mesh do not fit its {} devices", devices);
  return axes;
}

std::vector<std::string> devices_of(const MeshText& mesh) {
  return detail::from(mesh, axis_count(mesh));
}

bool is_over_mesh(const Pmap& pmap) { return !pmap.devices.empty() && is_axis(pmap.devices[0]); }

void add_meshes(const Op& op, std::vector<MeshText>& meshes) {
  if (op.is(kReshard) || is_over_mesh(op)) {
    const MeshText& mesh = op.is(kPmap) ? op.as<Pmap>().devices : op.as<Reshard>().mesh;
    if (std::ranges::count(meshes, mesh) == 0) meshes.push_back(mesh);
  }
  if (op.is(kPmap)) return;
  for (const Program& nested : op.programs()) {
    for (const Equation& equation : nested.equations()) add_meshes(equation.op, meshes);
  }
}

std::vector<MeshText> meshes_in(const Program& program) {
  std::vector<MeshText> meshes;
  for (const Equation& equation : program.equations()) add_meshes(equation.op, meshes);
  return meshes;
}

}  // namespace weft::ir
