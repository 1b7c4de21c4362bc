// The values that `check_collective` tries. Each array has a row for each participant, and is the
// same in every run. Internal.
//
// Floats are between 0.5 and 1.5 in size, so that no contribution is too small to be missed, and
// have so few digits that their sums are exact.
#pragma once

#include <cstdint>
#include <random>
#include <span>

#include "weft/core/bind.h"

namespace weft::detail {

class Samples {
 public:
  enum class Signs : std::uint8_t { kPositive, kMixed, kNegative };
  enum class Extreme : std::uint8_t { kGreatest, kLeast };

  explicit Samples(std::int64_t participants) : participants_(participants) {}

  Arrays with_signs(std::span<const ir::Type> types, Signs signs);
  /// A maximum forgets all contributions but one. Here that of participant `first + e` is the
  /// extreme in element e.
  Arrays with_extremes(std::span<const ir::Type> types, Extreme extreme, std::int64_t first);
  /// No two floats of an array are equal, if `has_enough_values`. Ties have no one gradient.
  Arrays without_ties(std::span<const ir::Type> types);
  bool has_enough_values(const ir::Type& type) const;

 private:
  template <class Value>
  Array filled(const ir::Type& type, const Value& value) const;
  double draw(DType dtype, Signs signs);

  std::int64_t participants_;
  std::mt19937 engine_;
};

}  // namespace weft::detail
