// Charts as SVG: a grid of panels, each with curves, histograms or a heat map.
//
//   save_plot("loss.svg", {{.title = "Loss", .curves = {{.label = "train", .y = losses}}}});
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace examples {

/// A line through points. It has a gap where one is not finite.
struct Curve {
  /// Its name in the legend, if it is to have one.
  std::string label = {};
  /// By default 0, 1, 2 and so on.
  std::vector<double> x = {};
  std::vector<double> y = {};
};

/// The density of the finite `values`. The histograms of a panel share their bins.
struct Histogram {
  std::string label = {};
  std::vector<double> values = {};
};

/// A grid of values in row-major order, drawn in colours from the bottom row up.
struct HeatMap {
  int columns = 1;
  std::vector<double> values = {};
  /// The values at the ends of the colour scale.
  double low = 0, high = 1;
};

/// One pair of axes, which fit what they show.
struct Panel {
  std::string title = {}, x_label = {}, y_label = {};
  std::vector<Curve> curves = {};
  std::vector<Histogram> histograms = {};
  std::optional<HeatMap> heat_map = {};
  /// Whether both axes of the curves are logarithmic.
  bool is_log_log = false;
};

/// Writes the panels in rows of `columns`. Throws an error that names the file if it cannot.
void save_plot(const std::string& path, const std::vector<Panel>& panels, int columns = 1);

}  // namespace examples
