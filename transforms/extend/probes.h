// What `check_grads` and `check_rules` probe a function with. Internal.
#pragma once

#include <cstddef>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "weft/core/bind.h"

namespace weft::detail {

using Numbers = std::vector<double>;

/// The elements of all float arrays, one array after another. A complex element gives two.
Numbers floats_of(std::span<const Array> arrays);
/// The same for their conjugates, whose products with a tangent's floats add up to the change.
Numbers floats_of_cotangents(std::span<const Array> arrays);

/// The distance from 1 to the next number of the coarsest float dtype.
double coarsest_spacing(std::span<const Array> arrays);

/// Where two arrays of one shape first differ. Floats may do so by `tolerance` times the largest.
std::optional<std::size_t> first_difference(const Array& actual, const Array& expected,
                                            double tolerance);

/// Pseudo-random arrays that are the same in every run.
class Directions {
 public:
  /// Magnitudes between 0.5 and 1, so that no element goes unchecked, with random signs.
  Arrays like(std::span<const Array> arrays);

 private:
  std::mt19937 engine_;
};

}  // namespace weft::detail
