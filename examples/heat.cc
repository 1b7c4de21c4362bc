// Heat spreads through a plate whose edges are kept cold. Each device of a mesh holds one tile, and
// trades its borders with its neighbours at every step. Differentiating through all of that
// recovers the diffusivity from a measurement of the final temperatures. With --automatic the
// program is written for the whole plate, and Weft works out the trading.
#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <weft/weft.h>

#include "examples/common/command_line.h"
#include "examples/common/devices.h"
#include "examples/common/output.h"
#include "examples/common/plot.h"
#include "examples/common/progress_bar.h"

using namespace weft;

namespace {

/// In cells squared for each step. Beyond it the scheme is unstable.
constexpr double kGreatestDiffusivity = 0.25;

struct Options {
  int devices = examples::kAnyDeviceCount;
  int size = 64, steps = 100, iterations = 50;
  double diffusivity = 0.2;
  std::string plot = "heat.svg";
  bool automatic = false;
};

/// A way to simulate. Both functions take the diffusivity.
struct Plate {
  /// The final temperatures of all cells.
  std::function<Array(Array)> temperatures;
  /// Their mean squared distance from the measurement.
  std::function<Array(Array)> misfit;
};

/// Sends `cells` to the next or the previous device along an axis. The one that is sent nothing
/// gets zeros, which are the cold edge.
Array send(const Array& cells, const char* axis, int direction) {
  std::vector<std::pair<int, int>> routes;
  for (int i = 1; i < axis_size(axis); ++i) {
    routes.push_back(direction > 0 ? std::pair{i - 1, i} : std::pair{i, i - 1});
  }
  return ppermute(cells, axis, routes);
}

/// The sum of the cells before and after each one, along a tile's first axis.
Array neighbours(const Array& tile, const char* axis) {
  const Array padded =
      concatenate({send(tile[slice(-1, none)], axis, +1), tile, send(tile[slice(0, 1)], axis, -1)});
  return padded[slice(0, -2)] + padded[slice(2, none)];
}

/// One device's tile after some steps.
Array diffuse(const Array& diffusivity, const Array& start, int steps) {
  const auto step = [&](const Array& u) {
    const Array laplacian = neighbours(u, "y") + neighbours(u.T(), "x").T() - 4 * u;
    return std::pair{u + diffusivity * laplacian, none};
  };
  return scan(step, start, none, {.length = steps}).first;
}

/// `f(diffusivity, tile)` on each device, for tiles that are [mesh rows, mesh columns, ...].
template <class F>
auto on_mesh(F f, AxesSpec out_axes) {
  return pmap(pmap(f, {.axis_name = "x", .in_axes = {none, 0}, .out_axes = out_axes}),
              {.axis_name = "y", .in_axes = {none, 0}, .out_axes = out_axes});
}

Plate plate_by_hand(const Array& field, int rows, int columns, const Options& options) {
  const int size = options.size, steps = options.steps;
  const Array start = examples::own_rows(
      swapaxes(field.reshape({rows, size / rows, columns, size / columns}), 1, 2));
  const auto simulate =
      on_mesh([=](const Array& rate, const Array& tile) { return diffuse(rate, tile, steps); }, 0);
  const Array measured = simulate(static_cast<float>(options.diffusivity), start);
  const auto distance = on_mesh(
      [=](const Array& rate, const std::pair<Array, Array>& tiles) {
        return pmean(mean(square(diffuse(rate, tiles.first, steps) - tiles.second)), {"y", "x"});
      },
      none);
  return {[=](Array rate) {
            return swapaxes(examples::all_rows(simulate(rate, start)), 1, 2).reshape({size, size});
          },
          [=](Array rate) { return distance(rate, std::pair{start, measured}); }};
}

/// `diffuse` for the whole plate, as one would write it for one device.
Array diffuse_plate(const Array& diffusivity, const Array& start, int steps) {
  const auto step = [&](const Array& u) {
    const Array padded = pad(u, {1, 1});
    const auto before = slice(0, -2), at = slice(1, -1), after = slice(2, none);
    const Array laplacian = (padded[{before, at}] + padded[{after, at}]) +
                            (padded[{at, before}] + padded[{at, after}]) - 4 * u;
    return std::pair{u + diffusivity * laplacian, none};
  };
  return scan(step, start, none, {.length = steps}).first;
}

Plate automatic_plate(const Array& field, const Mesh& mesh, const Options& options) {
  const Array start = device_put(field, Sharding(mesh, {"y", "x"}));
  const auto simulate =
      jit([=, steps = options.steps](Array rate) { return diffuse_plate(rate, start, steps); });
  const auto diffusivity = static_cast<float>(options.diffusivity);
  const Array measured = simulate(diffusivity);
  for (const PlannedCollective& each : simulate.lower(diffusivity).collectives()) {
    examples::report("{} over {} of {} bytes, {} times, for line {}: {}", each.name, each.axes[0],
                     each.bytes, each.count, each.location.line(), each.reason);
  }
  return {[=](Array rate) { return reshard(simulate(rate), Sharding(mesh, {})); },
          [=](Array rate) { return mean(square(simulate(rate) - measured)); }};
}

/// The rows and columns of the squarest mesh whose rows lie each within a process.
std::pair<int, int> mesh_shape(int own_devices) {
  const int all = own_devices * process_count();
  int columns = static_cast<int>(std::sqrt(all));
  while (own_devices % columns != 0) --columns;
  return {all / columns, columns};
}

/// A hot ring and a hot bar, which both cross the borders between tiles.
Array initial_field(int size) {
  const Array centres = (arange(size) + 0.5) / size;
  const auto [x, y] = meshgrid(centres, centres);
  const Array ring = abs(hypot(x - 0.45, y - 0.6) - 0.22) < 0.05;
  const Array bar = abs(x - 0.6) < 0.3 && abs(y - 0.17) < 0.06;
  return (ring || bar).astype(f32);
}

/// Newton's method for the root of the distance to the measurement, whose square is the misfit.
double recover_diffusivity(const std::function<Array(Array)>& misfit, int iterations) {
  const auto misfit_and_slope = jit(value_and_grad(misfit));
  examples::ProgressBar progress("recovering", iterations);
  double guess = 0.01;
  for (int i = 1; i <= iterations; ++i) {
    const auto [y, dy] = misfit_and_slope(static_cast<float>(guess));
    const auto value = y.item<double>(), slope = dy.item<double>();
    progress.erase();
    examples::report("guess {:.6f}  misfit {:.4e}  slope {:+.4e}", guess, value, slope);
    progress.advance();
    const double change = slope == 0 ? 0 : -2 * value / slope;
    guess = std::clamp(guess + change, 0.0, kGreatestDiffusivity);
    if (std::abs(change) < 1e-6) return guess;
  }
  progress.erase();
  examples::note("the guesses have not settled; raise --iterations");
  return guess;
}

examples::Panel picture(std::string title, const Array& field) {
  return {.title = std::move(title),
          .heat_map = {
              {.columns = static_cast<int>(field.shape(1)), .values = field.to_vector<double>()}}};
}

void run(const Options& options) {
  if (options.diffusivity > kGreatestDiffusivity) {
    throw std::invalid_argument(fmt::format("--diffusivity {} is unstable; the most is {}",
                                            options.diffusivity, kGreatestDiffusivity));
  }
  if (process_index() == 0) examples::check_writable(options.plot);
  const auto devices = examples::use_devices_or(options.devices, std::max(1, 4 / process_count()));
  const auto [rows, columns] = mesh_shape(static_cast<int>(devices.size()));
  if (!options.automatic && (options.size % rows != 0 || options.size % columns != 0)) {
    throw std::invalid_argument(fmt::format("--size {} does not divide among {} x {} devices",
                                            options.size, rows, columns));
  }
  examples::report("{0} x {0} cells on {1} x {2} devices", options.size, rows, columns);

  const Array field = initial_field(options.size);
  const Plate plate =
      options.automatic
          ? automatic_plate(
                field, Mesh(examples::in_all_processes(devices), {{"y", rows}, {"x", columns}}),
                options)
          : plate_by_hand(field, rows, columns, options);
  const double found = recover_diffusivity(plate.misfit, options.iterations);
  examples::report("recovered {:.6f}  true {:.6f}", found, options.diffusivity);

  const std::vector panels = {
      picture("Start", field),
      picture("Measured", plate.temperatures(static_cast<float>(options.diffusivity))),
      picture("With the recovered diffusivity", plate.temperatures(static_cast<float>(found)))};
  if (process_index() == 0) examples::save_plot(options.plot, panels, 3);
  examples::report("wrote {}", options.plot);
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  examples::CommandLine flags("Diffuses heat on a mesh of devices, and recovers the diffusivity.");
  flags.add("--devices", options.devices, 1,
            "How many devices of each process are in the mesh (default: 2 x 2 in all)");
  flags.add("--size", options.size, 4, "How many cells each side of the plate has");
  flags.add("--steps", options.steps, 1, "How many steps the heat spreads for");
  flags.add("--diffusivity", options.diffusivity, "The value to recover, up to 0.25");
  flags.add("--iterations", options.iterations, 1, "The most guesses to try");
  flags.add("--plot", options.plot, "FILE", "Where to draw the field, as SVG (default: heat.svg)");
  flags.add_switch("--automatic", options.automatic, "Write no collectives, and print the plan");
  return flags.run(argc, argv, [&] { run(options); });
}
