// Finding the array of a file for each leaf of a tree. Internal.
#pragma once

#include <string>
#include <vector>

#include "weft/library/io.h"
#include "weft/library/io/weights.h"

namespace weft::io {

/// For each leaf of a tree: its path, its name in the file, and what it is like.
struct WantedLeaves {
  const std::vector<std::string>& paths;
  const std::vector<std::string>& names;
  const std::vector<Array>& like;
};

/// What to read for each leaf. If the two do not fit, one error lists all that is missing, extra or
/// misshapen.
std::vector<Weights::Request> match(const Weights& weights, const WantedLeaves& wanted,
                                    const LoadOptions& options);

}  // namespace weft::io
