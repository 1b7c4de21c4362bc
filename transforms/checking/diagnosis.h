// Says why an element of a collective algorithm's result is wrong, from the provenance of it and of
// the reference's. Internal.
//
// Comparing the inputs that the two come from tells whose contribution is wrong. The place is then:
//
//   doubled     the first sum that has it in two of its terms
//   misplaced   the first op that mixes it with one that belongs here. If there is none, the first
//               message on its way that no right element comes from
//   lost        a round that sends nothing where the missing part is ready, or else the last place
//               that it gets to
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "weft/base/lists.h"
#include "weft/transforms/checking/provenance.h"

namespace weft::detail {

/// An element of the inputs or of the results.
struct ElementName {
  int participant;
  /// Such as "element [2] of `w` of the result".
  std::string text;
};

/// Positions count the elements of all leaves and participants, as `Provenance::outputs` does.
struct Mismatch {
  const Provenance &mine, &reference;
  /// By position among the results.
  Mask is_right;
  std::function<ElementName(std::int64_t position)> input, result;
};

/// One or more sentences, each after a line break.
std::string diagnosis(const Mismatch& mismatch, std::int64_t position);

}  // namespace weft::detail
