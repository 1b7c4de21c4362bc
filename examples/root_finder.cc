// A primitive around C++ code that knows nothing of Weft: a root finder that solves Kepler's
// equation for a planet's place on its orbit. The implicit function theorem differentiates the
// root, so the solver's own steps never are.
#include <cmath>
#include <functional>
#include <span>
#include <stdexcept>

#include <fmt/base.h>
#include <weft/weft.h>

#include "examples/common/command_line.h"

namespace existing {

/// Bisects until no double is left between the bounds. `f` must rise through zero between them.
double find_root(const std::function<double(double)>& f, double low, double high) {
  if (!(f(low) <= 0 && f(high) >= 0)) throw std::domain_error("find_root: no root is bracketed");
  while (true) {
    const double middle = low + (high - low) / 2;
    if (middle == low || middle == high) return middle;
    (f(middle) < 0 ? low : high) = middle;
  }
}

}  // namespace existing

using namespace weft;

namespace {

/// Kepler's equation, on doubles for the solver and on arrays for the derivative. It is zero at the
/// eccentric anomaly `angle` that belongs to the mean anomaly `time`.
template <class T>
T residual(T angle, T time, T eccentricity) {
  using std::sin;
  return angle - eccentricity * sin(angle) - time;
}

ir::Type kepler_type(const ir::Type& time, const ir::Type& eccentricity) {
  if (time.dtype != f64 || time != eccentricity) {
    throw Error("takes two f64 arrays of one shape, not " + format_as(time) + " and " +
                format_as(eccentricity));
  }
  return time;
}

void solve(std::span<const double> time, std::span<const double> eccentricity,
           std::span<double> angle) {
  for (std::size_t i = 0; i < angle.size(); ++i) {
    const auto f = [&](double guess) { return residual(guess, time[i], eccentricity[i]); };
    angle[i] = existing::find_root(f, time[i] - 1, time[i] + 1);
  }
}

/// The residual stays zero, so the root moves by what undoes the change that the operands make.
Array kepler_jvp(Array time, Array eccentricity, Array angle, Array d_time, Array d_eccentricity) {
  const auto in_operands = [&](Array t, Array e) { return residual(angle, t, e); };
  const auto in_root = [&](Array root) { return residual(root, time, eccentricity); };
  const Array change =
      jvp(in_operands, std::tuple(time, eccentricity), std::tuple(d_time, d_eccentricity)).second;
  return -change / jvp(in_root, angle, ones_like(angle)).second;
}

// The tangent is made of built-in operations, so reverse mode needs no transpose rule.
const Primitive<> kKepler("kepler", {
                                        .type = kepler_type,
                                        .host = solve,
                                        .jvp = kepler_jvp,
                                        .batch =
                                            [](Array time, Array eccentricity) {
                                              return kKepler(time, eccentricity);
                                            },
                                    });

/// The distance from the sun, on an orbit whose semi-major axis is 1.
Array distance(Array time, Array eccentricity) {
  return 1 - eccentricity * cos(kKepler(time, eccentricity));
}

/// The eccentricity that explains the distances, by Newton's method in one compiled loop.
Array fit(Array times, Array distances) {
  const auto misfit = [&](Array e) {
    return sum(square(vmap(distance, {.in_axes = {0, none}})(times, e) - distances));
  };
  const auto step = [&](Array, Array e) {
    return clip(e - grad(misfit)(e) / grad(grad(misfit))(e), 0, 1);
  };
  return fori_loop(0, 20, step, (max(distances) - min(distances)) / 2);
}

void run(double time, double eccentricity) {
  const auto angle = [](Array t, Array e) { return kKepler(t, e); };
  const auto [d_time, d_eccentricity] = grad<0, 1>(angle)(time, eccentricity);
  fmt::println("angle                 {:.12f}", angle(time, eccentricity).item<double>());
  fmt::println("slope in time         {:.12f}", d_time.item<double>());
  fmt::println("slope in eccentricity {:.12f}", d_eccentricity.item<double>());
  fmt::println("curvature in time     {:.12f}",
               grad(grad(angle))(time, eccentricity).item<double>());

  const Array times = linspace(0.5, 6, 12, {.dtype = f64});
  const Array distances = distance(times, full({12}, eccentricity, f64));
  fmt::println("fitted eccentricity   {:.12f}", jit(fit)(times, distances).item<double>());

  check_rules(distance, std::tuple(times, full({12}, 0.5, f64)));
  fmt::println("check_rules passes");
}

}  // namespace

int main(int argc, char** argv) {
  double time = 1, eccentricity = 0.3;
  examples::CommandLine command_line("Differentiates a C++ solver of Kepler's equation.");
  command_line.add("--time", time, "The mean anomaly, in radians");
  command_line.add("--eccentricity", eccentricity, "The orbit's eccentricity, below 1");
  return command_line.run(argc, argv, [&] { run(time, eccentricity); });
}
