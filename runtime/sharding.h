// How an array is cut up over devices.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <utility>
#include <vector>

#include "weft/base/error.h"
#include "weft/ir/shape.h"
#include "weft/runtime/device.h"

namespace weft {

struct None;

/// Devices arranged in a grid with named axes, in row-major order.
class Mesh {
 public:
  struct Axis {
    std::string name;
    std::int64_t size;
    friend bool operator==(const Axis&, const Axis&) = default;
  };

  /// The sizes of the axes must multiply to the number of devices.
  Mesh(std::vector<Device> devices, std::vector<Axis> axes,
       Location location = Location::current());

  const std::vector<Device>& devices() const { return devices_; }
  const std::vector<Axis>& axes() const { return axes_; }
  friend bool operator==(const Mesh&, const Mesh&);

 private:
  std::vector<Device> devices_;
  std::vector<Axis> axes_;
};

/// Which axis of a mesh splits each leading axis of an array. The array is repeated along the mesh
/// axes that are not named. If the devices do not divide an extent, blocks are rounded up, and the
/// last devices hold less: 10 rows on 4 devices are 3, 3, 3 and 1.
class Sharding {
 public:
  /// The name of a mesh axis, or `none` for an array axis that stays whole.
  struct Split {
    Split(const char* mesh_axis);
    Split(std::string mesh_axis);
    Split(const None& /*whole*/) {}
    std::string name;
  };

  /// Axes beyond those that `splits` lists stay whole.
  Sharding(Mesh mesh, std::vector<Split> splits, Location location = Location::current());

  const Mesh& mesh() const { return mesh_; }
  const std::vector<Split>& splits() const { return splits_; }
  /// `{"x"}` equals `{"x", none}`.
  friend bool operator==(const Sharding&, const Sharding&);

 private:
  Mesh mesh_;
  std::vector<Split> splits_;
};

/// As in `{x, none} on {x: 4}`. It also lets fmt print a sharding.
std::string format_as(const Sharding& sharding);
std::ostream& operator<<(std::ostream& out, const Sharding& sharding);

}  // namespace weft
