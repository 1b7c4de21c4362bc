// What a program sends between devices, for `Lowered::collectives` and the report. Internal.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "weft/ir/planned_collective.h"
#include "weft/ir/primitives.h"
#include "weft/ir/program.h"

namespace weft::ir {

/// Why partitioning has added each collective. Copies of an op share its parameters, so those
/// identify it through later passes.
class Reasons {
 public:
  void add(const Op& op, std::string reason);
  std::string of(const Op& op) const;

 private:
  std::map<const Collective*, std::pair<Op, std::string>> entries_;
};

/// In the order of the program, which itself runs `times` times.
std::vector<PlannedCollective> list_collectives(const Program& program, const Reasons& reasons = {},
                                                std::int64_t times = 1);

/// A line for each.
std::string report_of(const std::vector<PlannedCollective>& collectives);

}  // namespace weft::ir
