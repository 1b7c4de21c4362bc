// An inverse problem: finding the conductivity inside a plate from noisy temperatures.
//
// A linear solve gives the temperatures for a guess. Its gradient is one more solve, so the search
// over all cells' conductivities costs two solves for each step, and stores no iterations.
#include <string>
#include <utility>

#include <weft/weft.h>

#include "examples/common/command_line.h"
#include "examples/common/output.h"
#include "examples/common/plot.h"

using namespace weft;

namespace {

struct Options {
  int size = 32;
  double noise = 0.01, smoothing = 0.01;
  std::string plot = "conductivity.svg";
};

/// A round bump on the unit square.
Array bump(int size, double x, double y, double width) {
  const Array centres = (arange(size, f64) + 0.5) / size;
  const auto [xs, ys] = meshgrid(centres, centres);
  return exp(-(square(xs - x) + square(ys - y)) / (2 * width * width));
}

/// The heat that leaves each cell along one axis. The rim is held at 0.
Array outflow(const Array& conductivity, const Array& temperature) {
  const Array wide = pad(conductivity, {{1, 1}, {0, 0}}, {.mode = "edge"});
  const Array at_faces = (wide[slice(1, none)] + wide[slice(-1)]) / 2;
  return -diff(at_faces * diff(pad(temperature, {{1, 1}, {0, 0}}), {.axis = 0}), {.axis = 0});
}

/// What a sensor in every other cell reads, once for each of the heaters.
Array readings(const Array& log_conductivity, const Array& heaters) {
  const Array k = exp(log_conductivity);
  const auto steady_state = [&](Array heater) {
    const auto loses = [&](Array u) { return outflow(k, u) + outflow(k.T(), u.T()).T(); };
    return solvers::cg(loses, heater).value[{slice(1, none, 2), slice(1, none, 2)}];
  };
  return vmap(steady_state)(heaters);
}

examples::Panel picture(std::string title, const Array& field, double low, double high) {
  return {.title = std::move(title),
          .heat_map = {{static_cast<int>(field.shape(1)), field.to_vector<double>(), low, high}}};
}

void run(const Options& options) {
  examples::check_writable(options.plot);
  const int n = options.size;
  const Array truth = bump(n, 0.33, 0.62, 0.13) - bump(n, 0.68, 0.35, 0.11);
  const Array heaters = stack({bump(n, 0.2, 0.2, 0.08), bump(n, 0.8, 0.2, 0.08),
                               bump(n, 0.2, 0.8, 0.08), bump(n, 0.8, 0.8, 0.08)});
  const Array exact = readings(truth, heaters), typical = mean(exact);
  const Array measured =
      exact + options.noise * typical * random::normal(random::key(0), exact.shape(), f64);
  examples::report("{0} x {0} unknown cells, {1} readings", n, measured.size());

  // Many fields fit the readings, so a penalty picks a smooth one.
  const auto loss = [&](Array field) {
    const Array roughness = sum(square(diff(field, {.axis = 0}))) + sum(square(diff(field)));
    return sum(square((readings(field, heaters) - measured) / typical)) +
           options.smoothing * roughness;
  };
  const Array flat = zeros_like(truth);
  const auto [found, converged, steps] = solvers::minimize(loss, flat, {.rtol = 1e-4});

  const auto describe = [&](const char* name, const Array& field) {
    const Array misfit = linalg::norm(readings(field, heaters) - measured) / linalg::norm(measured);
    const Array error = linalg::norm(field - truth) / linalg::norm(truth);
    examples::report("{:<9}  misfit {:.4f}  error {:.3f}", name, misfit.item<double>(),
                     error.item<double>());
  };
  describe("uniform", flat);
  describe("recovered", found);
  describe("true", truth);
  examples::save_plot(
      options.plot,
      {picture("The true log conductivity", truth, -1, 1),
       picture("Readings with one heater", measured[0], 0, max(measured[0]).item<double>()),
       picture("Recovered", found, -1, 1)},
      3);
  examples::report("wrote {} after {} steps", options.plot, steps.item<int>());
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  examples::CommandLine flags("Recovers the conductivity of a plate from noisy temperatures.");
  flags.add("--size", options.size, 4, "How many cells each side of the plate has");
  flags.add("--noise", options.noise, "The readings' error, as a part of their mean");
  flags.add("--smoothing", options.smoothing, "The weight of the penalty on roughness");
  flags.add("--plot", options.plot, "FILE",
            "Where to draw the fields, as SVG (default: conductivity.svg)");
  return flags.run(argc, argv, [&] { run(options); });
}
