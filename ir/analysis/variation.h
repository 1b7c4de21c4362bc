// Which values may differ between the participants along one named axis. Internal.
//
//   x                                          varies
//   a = psum(x, groups {0, 1} and {2, 3})      varies, in the classes {0, 1} and {2, 3}
//   b = psum(a, groups {0, 2} and {1, 3})      is alike: each group sums one of either class
//   c = assume_uniform(x) + b                  is claimed
//   d = psum(x)                                is the same
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "weft/ir/program.h"

namespace weft::ir {

struct Variation {
  /// From the most certain to the least.
  enum class Kind : std::uint8_t {
    kSame,
    /// Each participant has computed the same value in its own way.
    kAlike,
    /// Only `assume_uniform` says that it is the same.
    kClaimed,
    kVaries,
  };

  /// Participants with the same number hold the same value.
  struct Classes {
    std::vector<std::string> axes;
    std::vector<int> numbers;
    friend bool operator==(const Classes&, const Classes&) = default;
  };

  Kind kind = Kind::kSame;
  /// The line that has made it alike or claimed.
  Location origin = {};
  /// What is known of a value that varies, if anything is.
  std::shared_ptr<const Classes> classes = {};

  static Variation of_split(bool is_split) { return {is_split ? Kind::kVaries : Kind::kSame}; }

  bool varies() const { return kind == Kind::kVaries; }
  bool is_claimed() const { return kind == Kind::kClaimed; }
  /// Whether it counts as uniform, although the participants' bits may differ.
  bool is_presumed() const { return kind == Kind::kAlike || kind == Kind::kClaimed; }
};

using Variations = std::vector<Variation>;

/// Whether the op, or one nested in it, can make a value presumed that was not.
bool can_presume(const Op& op);

/// One for each variable of the program.
Variations variations_in(const Program& program, const Variations& inputs, const std::string& axis);

/// One for each of the `count` results of an op at this line.
Variations variations_after(const Op& op, Location location, const Variations& operands,
                            std::size_t count, const std::string& axis);

/// What holds in an op with nested programs, whichever branch or trip is running.
struct Inside {
  /// Empty if a `pmap` hides the axis behind one of the same name.
  std::string axis;
  Variations inputs, results;
  /// The index of a branch, or the test of a loop.
  Variation way = {};
};
Inside inside(const Op& op, Variations operands, const std::string& axis);

/// The first equation in the op's programs that waits for other participants along the axis, or
/// null.
const Equation* first_wait_in(const Op& op, const std::string& axis);

}  // namespace weft::ir
