#include "weft/transforms/check_grads.h"

#include <algorithm>
#include <cmath>

#include "weft/core/ops/internal.h"
#include "weft/transforms/extend/probes.h"

namespace weft::detail {
namespace {

/// The finite difference of each element of the results, and how far off it may be.
struct Estimate {
  Numbers slopes, tolerances;
};

class Checker {
 public:
  Checker(std::span<const Array> primals, const CheckGradsOptions& options)
      : primals_(primals), options_(options) {}

  /// Checks the derivatives of `f`, and then those of the derivatives. `path` names the modes that
  /// made `f`.
  void check(const FlatFunction& f, int order, const std::string& path) {
    const Arrays values = f(primals_);
    const Arrays tangents = directions_.like(primals_);
    const Arrays cotangents = directions_.like(values);
    const Estimate estimate = finite_differences(f, values, tangents);
    const FlatFunction forward = [&](std::span<const Array> x) {
      return push_forward(f, x, tangents).second;
    };
    const FlatFunction reverse = [&](std::span<const Array> x) {
      return LinearMap::derivative(f, x).second.transpose(cotangents);
    };
    for (const std::string& mode : options_.modes) {
      const bool is_forward = choose("modes", mode, {"fwd", "rev"}) == 0;
      const std::string name = (is_forward ? "jvp of " : "vjp of ") + path;
      if (is_forward) {
        compare_forward(name, floats_of(forward(primals_)), estimate);
      } else {
        compare_reverse(name, floats_of_cotangents(reverse(primals_)), floats_of(tangents),
                        floats_of_cotangents(cotangents), estimate);
      }
      if (order > 1) check(is_forward ? forward : reverse, order - 1, name);
    }
  }

 private:
  Numbers evaluate_at(const FlatFunction& f, const Arrays& direction, double step) const {
    Arrays moved(primals_.begin(), primals_.end());
    for (std::size_t i = 0; i < moved.size(); ++i) {
      if (is_inexact(moved[i].dtype())) moved[i] = moved[i] + step * direction[i];
    }
    return floats_of(f(moved));
  }

  Estimate finite_differences(const FlatFunction& f, const Arrays& values,
                              const Arrays& direction) const {
    // A central difference errs by step^2 from curvature and by spacing / step from rounding. The
    // cube root balances the two.
    const double spacing = std::max(coarsest_spacing(primals_), coarsest_spacing(values));
    const double step = options_.eps.value_or(std::cbrt(spacing) / 2);
    const double atol = options_.atol.value_or(std::cbrt(spacing));
    const double rtol = options_.rtol.value_or(std::cbrt(spacing));
    const Numbers above = evaluate_at(f, direction, step);
    const Numbers below = evaluate_at(f, direction, -step);
    Estimate estimate;
    for (std::size_t i = 0; i < above.size(); ++i) {
      const double slope = (above[i] - below[i]) / (2 * step);
      const double rounding = 2 * spacing * std::abs(above[i]) / step;
      estimate.slopes.push_back(slope);
      estimate.tolerances.push_back(atol + rtol * std::abs(slope) + rounding);
    }
    return estimate;
  }

  static void compare(const std::string& name, double derivative, double estimate,
                      double tolerance) {
    if (std::isfinite(estimate) && std::abs(derivative - estimate) <= tolerance) return;
    fail(
        "{} gives {:.8g} where finite differences give {:.8g}, and the tolerance is {:.2g}: the "
        "derivative is wrong, or the function is not smooth here",
        name, derivative, estimate, tolerance);
  }

  static void compare_forward(const std::string& name, const Numbers& derivatives,
                              const Estimate& estimate) {
    for (std::size_t i = 0; i < derivatives.size(); ++i) {
      compare(name, derivatives[i], estimate.slopes[i], estimate.tolerances[i]);
    }
  }

  /// The transpose of J satisfies <transpose(J) cotangent, tangent> = <cotangent, J tangent>.
  static void compare_reverse(const std::string& name, const Numbers& gradient,
                              const Numbers& tangent, const Numbers& cotangent,
                              const Estimate& estimate) {
    double through_gradient = 0, through_slopes = 0, tolerance = 0;
    for (std::size_t i = 0; i < gradient.size(); ++i) through_gradient += gradient[i] * tangent[i];
    for (std::size_t i = 0; i < cotangent.size(); ++i) {
      through_slopes += cotangent[i] * estimate.slopes[i];
      tolerance = std::hypot(tolerance, estimate.tolerances[i]);
    }
    compare(name, through_gradient, through_slopes, tolerance);
  }

  std::span<const Array> primals_;
  const CheckGradsOptions& options_;
  Directions directions_;
};

}  // namespace

void check_grads_flat(const FlatFunction& f, std::span<const Array> primals,
                      const CheckGradsOptions& options) {
  if (options.order < 1) fail("order is {}, and must be at least 1", options.order);
  if (options.modes.empty()) fail(R"(modes is empty: give "fwd", "rev" or both)");
  if (options.eps && !(*options.eps > 0)) fail("eps is {}, and must be positive", *options.eps);
  if (std::ranges::none_of(
          primals, [](const Array& x) { return is_inexact(x.dtype(current_site().location)); })) {
    fail("no argument is a float, so there is nothing to check: convert one with astype");
  }
  Checker(primals, options).check(f, options.order, "the function");
}

}  // namespace weft::detail
