// All works on the logarithm of the mass above a point, whose slope is minus the hazard there.
#include "weft/library/random/normal_tail.h"

#include "weft/core/ops/ops.h"

namespace weft::random {
namespace {

/// The density at `x` over the mass above it, by Laplace's continued fraction.
Array hazard_at(const Array& x) {
  // These depths reach the last digit at the start of the tail, where it converges slowest.
  const int depth = x.dtype() == f64 ? 48 : 14;
  Array hazard = x;
  for (int level = depth; level > 0; --level) hazard = x + level / hazard;
  return hazard;
}

/// How the tail thins out over a distance from its start.
struct Thinning {
  /// By how much the logarithm of the remaining mass has fallen, and how fast it falls there.
  Array drop, hazard;
};

Thinning thinning(const Array& start, const Array& first_hazard, const Array& distance) {
  const Array hazard = hazard_at(start + distance);
  return {distance * (start + distance / 2) + log(hazard / first_hazard), hazard};
}

}  // namespace

Array normal_tail_quantile(const Array& fraction, const Array& low, const Array& high) {
  // No mass that a float can tell lies further out.
  constexpr double kMaxWidth = 20;
  const Array first_hazard = hazard_at(low), width = minimum(high - low, kMaxWidth);
  const Array share_inside = -expm1(-thinning(low, first_hazard, width).drop);
  const Array wanted_drop = -log1p(-fraction * share_inside);

  // The hazard has a slope of nearly 1, which gives a guess within 2%. Newton's method goes on.
  const Array at_first_hazard = wanted_drop / first_hazard;
  Array distance = 2 * at_first_hazard / (1 + sqrt(1 + 2 * at_first_hazard / first_hazard));
  for (int steps = low.dtype() == f64 ? 3 : 2; steps > 0; --steps) {
    const auto [drop, hazard] = thinning(low, first_hazard, distance);
    distance -= (drop - wanted_drop) / hazard;
  }
  return low + distance;
}

}  // namespace weft::random
