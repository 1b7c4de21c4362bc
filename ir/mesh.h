// How a program names a mesh of devices. Internal.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "weft/ir/primitives.h"
#include "weft/ir/program.h"

namespace weft::ir {

struct MeshAxis {
  std::string name;
  std::int64_t size;
};

/// The form that parameters have: the axes and then the devices, as in {"x=2", "cpu:0", "cpu:1"}.
using MeshText = std::vector<std::string>;

MeshText mesh_text(const std::vector<MeshAxis>& axes, const std::vector<std::string>& devices);
/// Throws `Error` unless the axes have names of their own, and the devices fill them.
std::vector<MeshAxis> axes_of(const MeshText& mesh);
std::vector<std::string> devices_of(const MeshText& mesh);

/// Whether `shard_map` has made it.
bool is_over_mesh(const Pmap& pmap);
inline bool is_over_mesh(const Op& op) { return op.is(kPmap) && is_over_mesh(op.as<Pmap>()); }

/// The rows of all processes. `pmap.size` counts those of this one, unless it is over a mesh.
inline std::int64_t axis_size_of(const Pmap& pmap) {
  return pmap.devices.empty() || is_over_mesh(pmap) ? pmap.size : std::ssize(pmap.devices);
}

/// Appends those that `reshard` and `shard_map` name in the op, unless they are listed already.
void add_meshes(const Op& op, std::vector<MeshText>& meshes);
std::vector<MeshText> meshes_in(const Program& program);

}  // namespace weft::ir
