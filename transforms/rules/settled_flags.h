// What keeps the transformation of nested loops and branches from being exponential. Internal.
//
// A loop's body is transformed again until its flags settle, and so is each loop in it. With two
// rounds at each level, the innermost of 20 loops would be transformed a million times. But flags
// only spread, so an inner op can start from where it ended before, and then needs one round.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "weft/base/lists.h"
#include "weft/base/scratchpad.h"
#include "weft/ir/program.h"

namespace weft::detail {

/// The memory of one transformation of one op. It lasts as long as that of the outermost op.
class SettledFlags {
 public:
  /// With one `transformation`, more flags in `given` must never lead to fewer in the end.
  SettledFlags(std::string transformation, const ir::Op& op, Mask given);

  /// `flags`, and those that it has come to before from no more than it is given now.
  Mask recalled(Mask flags) const;
  void remember(const Mask& settled) const;

 private:
  struct Outcome {
    Mask given, settled;
  };

  Scratchpad<std::map<std::string, std::vector<Outcome>>> table_;
  /// Null for the outermost op, which is met once.
  std::vector<Outcome>* outcomes_ = nullptr;
  Mask given_;
};

/// A name for transposing with these inputs present. Those are not linear, so flags do not spread.
std::string transposition_with(const Mask& present);

}  // namespace weft::detail
