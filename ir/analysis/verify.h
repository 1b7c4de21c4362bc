// The checks of an equation that its type rule cannot make, one equation at a time. Internal.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "weft/ir/program.h"

namespace weft::ir {

/// The `pmap`s around a program.
class Surroundings {
 public:
  /// Those of the op's nested programs.
  Surroundings inside(const Op& op) const;

  /// Throws `Error` unless the op may stand here. Its type rule must have given these results.
  void check(const Op& op, std::span<const Type> operands, std::span<const Type> results) const;

 private:
  struct Axis {
    std::string name;
    std::int64_t size;
  };

  void check_collective(const Op& op) const;

  std::vector<Axis> axes_;
  std::int64_t devices_ = 1;
};

/// Throws `Error` unless a collective's size, groups and pairs fit axes with so many participants.
void expect_participants(const Op& collective, std::int64_t count);

/// Whether a collective in here names ranks and no axis. Such a program is the part of one device,
/// which the compiler has cut out of a `pmap`.
bool names_ranks(const Program& program);

}  // namespace weft::ir
