#include "examples/common/plot.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstddef>
#include <fstream>
#include <limits>
#include <stdexcept>
#include <string_view>
#include <system_error>

#include <fmt/format.h>

namespace examples {
namespace {

// The pixels of a panel, and the edges of its frame.
constexpr int kPanelWidth = 420, kPanelHeight = 260;
constexpr int kLeft = 64, kRight = 404, kTop = 32, kBottom = 216;

constexpr int kBinCount = 30;
constexpr int kShadeCount = 48;

std::string_view series_colour(std::size_t series) {
  constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73",
                                   "#cc79a7", "#e69f00", "#56b4e9"};
  return kColours[series % kColours.size()];
}

/// From black through red and yellow to white, as glowing iron.
std::string shade_colour(int shade) {
  const auto channel = [shade](int rank) {
    return std::lround(255 * std::clamp(3.0 * shade / (kShadeCount - 1) - rank, 0.0, 1.0));
  };
  return fmt::format("#{:02x}{:02x}{:02x}", channel(0), channel(1), channel(2));
}

/// Which of `count` equal parts of [0, 1] a fraction lies in or next to. NaN is in the first.
int part_of(double fraction, int count) {
  return fraction > 0 ? static_cast<int>(std::min(fraction * count, count - 1.0)) : 0;
}

/// The least interval that holds some finite values.
class Range {
 public:
  void include(const std::vector<double>& values) {
    for (const double value : values) {
      if (!std::isfinite(value)) continue;
      least_ = std::min(least_, value);
      greatest_ = std::max(greatest_, value);
    }
  }

  double low() const { return least_ > greatest_ ? 0 : least_ - margin(); }
  double high() const { return least_ > greatest_ ? 1 : greatest_ + margin(); }
  double width() const { return high() - low(); }
  double fraction(double value) const { return (value - low()) / width(); }

  /// A few multiples of 1, 2 or 5 times a power of ten.
  std::vector<double> ticks() const {
    const double least_step = width() / 6;
    double step = std::pow(10, std::floor(std::log10(least_step)));
    step *= 2 * step >= least_step ? 2 : 5 * step >= least_step ? 5 : 10;
    std::vector<double> values;
    // Adding 0 turns -0 into 0.
    for (double i = std::ceil(low() / step) + 0; i * step <= high(); ++i) {
      values.push_back(i * step);
    }
    return values;
  }

 private:
  /// Values that the labels could not tell apart get room around them.
  double margin() const {
    if (greatest_ - least_ > 1e-4 * std::abs(least_)) return 0;
    return least_ == 0 ? 1 : 1e-3 * std::abs(least_);
  }

  double least_ = std::numeric_limits<double>::infinity(), greatest_ = -least_;
};

/// Turns values into pixels.
struct Frame {
  Range x = {}, y = {};
  int right = kRight;

  double across(double value) const { return std::lerp(kLeft, right, x.fraction(value)); }
  double down(double value) const { return std::lerp(kBottom, kTop, y.fraction(value)); }
};

std::string text(double x, double y, std::string_view content, std::string_view attributes = "") {
  if (content.empty()) return "";
  std::string escaped;
  for (const char c : content) escaped += c == '<' ? "&lt;" : c == '&' ? "&amp;" : std::string{c};
  return fmt::format("<text x='{:.0f}' y='{:.0f}' {}>{}</text>\n", x, y, attributes, escaped);
}

/// On a logarithmic axis a value is an exponent, and only whole ones are labelled.
std::string tick_label(const Panel& panel, double tick) {
  if (!panel.is_log_log) return fmt::format("{:g}", tick);
  return std::abs(tick - std::round(tick)) < 1e-9 ? fmt::format("1e{:.0f}", tick) : "";
}

std::string draw_axes(const Panel& panel, const Frame& frame) {
  std::string svg, marks = fmt::format("M{} {}V{}H{}", kLeft, kTop, kBottom, frame.right);
  for (const double tick : frame.x.ticks()) {
    marks += fmt::format("M{:.1f} {}v4", frame.across(tick), kBottom);
    svg += text(frame.across(tick), kBottom + 16, tick_label(panel, tick));
  }
  for (const double tick : frame.y.ticks()) {
    marks += fmt::format("M{} {:.1f}h-4", kLeft, frame.down(tick));
    svg += text(kLeft - 7, frame.down(tick) + 4, tick_label(panel, tick), "text-anchor='end'");
  }
  const double middle = (kLeft + frame.right) / 2.0;
  return svg + fmt::format("<path d='{}' fill='none' stroke='#444'/>\n", marks) +
         text(middle, kTop - 12, panel.title, "font-size='13' font-weight='bold'") +
         text(middle, kBottom + 33, panel.x_label) +
         text((kTop + kBottom) / -2.0, 16, panel.y_label, "transform='rotate(-90)'");
}

std::string draw_curve(const Curve& curve, const Frame& frame, std::string_view colour,
                       bool is_filled) {
  std::string path;
  bool is_pen_down = false;
  for (std::size_t i = 0; i < curve.y.size(); ++i) {
    const bool is_finite = std::isfinite(curve.x[i]) && std::isfinite(curve.y[i]);
    if (is_finite) {
      const auto point =
          fmt::format("{:.1f} {:.1f}", frame.across(curve.x[i]), frame.down(curve.y[i]));
      // A line of no length makes a lone point show.
      path += is_pen_down ? "L" + point : "M" + point + "h0";
    }
    is_pen_down = is_finite;
  }
  return fmt::format("<path d='{}' stroke='{}' stroke-width='{}' fill='{}' fill-opacity='0.25'/>\n",
                     path, colour, curve.y.size() > kPanelWidth ? 0.6 : 1.5,
                     is_filled ? colour : "none");
}

/// Each shade is one path, with a stroke for each run of cells. That keeps the file small.
std::string draw_cells(const HeatMap& map, int left, int right) {
  std::array<std::string, kShadeCount> paths;
  const int rows = static_cast<int>(map.values.size()) / map.columns;
  for (int row = 0; row < rows; ++row) {
    const auto shade = [&](int column) {
      const double value = map.values[row * map.columns + column];
      return part_of((value - map.low) / (map.high - map.low), kShadeCount);
    };
    for (int first = 0, end = 0; first < map.columns; first = end) {
      while (end < map.columns && shade(end) == shade(first)) ++end;
      paths[shade(first)] += fmt::format("M{} {}.5H{}", first, rows - 1 - row, end);
    }
  }
  std::string svg = fmt::format(
      "<g transform='translate({} {}) scale({:g} {:g})' stroke-linecap='butt' "
      "shape-rendering='crispEdges'>\n",
      left, kTop, 1.0 * (right - left) / map.columns, 1.0 * (kBottom - kTop) / std::max(rows, 1));
  for (int shade = 0; shade < kShadeCount; ++shade) {
    if (paths[shade].empty()) continue;
    svg += fmt::format("<path d='{}' stroke='{}'/>\n", paths[shade], shade_colour(shade));
  }
  return svg + "</g>\n";
}

/// The map as a square, and its colour scale beside it.
std::string draw_heat_map(const Panel& panel, const HeatMap& map) {
  Frame frame{.right = kLeft + kBottom - kTop};
  frame.x.include({0, 1.0 * map.columns});
  frame.y.include({0, 1.0 * map.values.size() / map.columns});
  HeatMap scale{.high = kShadeCount};
  for (int shade = 0; shade < kShadeCount; ++shade) scale.values.push_back(shade + 0.5);
  const auto label = [&](int y, double value) {
    return text(frame.right + 34, y, fmt::format("{:.3g}", value), "text-anchor='start'");
  };
  return draw_cells(map, kLeft, frame.right) + draw_axes(panel, frame) +
         draw_cells(scale, frame.right + 16, frame.right + 28) + label(kBottom, map.low) +
         label(kTop + 8, map.high);
}

/// The steps along the top of a histogram's bars.
Curve outline(const Histogram& histogram, const Range& bins) {
  std::array<double, kBinCount> counts{};
  double total = 0;
  for (const double value : histogram.values) {
    if (!std::isfinite(value)) continue;
    ++counts[part_of(bins.fraction(value), kBinCount)];
    ++total;
  }
  const double width = bins.width() / kBinCount;
  const auto density = [&](int bin) {
    return bin < 0 || bin == kBinCount ? 0 : counts[bin] / (total * width);
  };
  Curve curve{.label = histogram.label};
  for (int edge = 0; edge <= kBinCount; ++edge) {
    curve.x.insert(curve.x.end(), 2, bins.low() + edge * width);
    curve.y.insert(curve.y.end(), {density(edge - 1), density(edge)});
  }
  return curve;
}

/// The outlines of the histograms, and then the curves with every x given.
std::vector<Curve> all_curves(const Panel& panel) {
  Range bins;
  for (const Histogram& histogram : panel.histograms) bins.include(histogram.values);
  std::vector<Curve> curves;
  for (const Histogram& histogram : panel.histograms) curves.push_back(outline(histogram, bins));
  for (Curve curve : panel.curves) {
    if (!curve.x.empty() && curve.x.size() != curve.y.size()) {
      throw std::invalid_argument(fmt::format("a curve of '{}' has {} values of x and {} of y",
                                              panel.title, curve.x.size(), curve.y.size()));
    }
    while (curve.x.size() < curve.y.size()) curve.x.push_back(static_cast<double>(curve.x.size()));
    for (std::size_t i = 0; panel.is_log_log && i < curve.y.size(); ++i) {
      curve.x[i] = std::log10(curve.x[i]);
      curve.y[i] = std::log10(curve.y[i]);
    }
    curves.push_back(std::move(curve));
  }
  return curves;
}

std::string draw_chart(const Panel& panel) {
  const std::vector<Curve> curves = all_curves(panel);
  Frame frame;
  for (const Curve& curve : curves) {
    frame.x.include(curve.x);
    frame.y.include(curve.y);
  }
  std::string svg, legend;
  // The legend goes into the corner that the first curve does not end in.
  const bool ends_high =
      !curves.empty() && !curves[0].y.empty() && frame.y.fraction(curves[0].y.back()) > 0.5;
  int legend_line = ends_high ? kBottom - 8 - 13 * static_cast<int>(curves.size()) : kTop;
  for (std::size_t i = 0; i < curves.size(); ++i) {
    svg += draw_curve(curves[i], frame, series_colour(i), i < panel.histograms.size());
    if (curves[i].label.empty()) continue;
    legend_line += 13;
    // The label is drawn twice, so that a white edge sets it off from the curves.
    for (const std::string_view edge : {"stroke='white' stroke-width='3'", ""}) {
      legend += text(kRight - 4, legend_line, curves[i].label,
                     fmt::format("text-anchor='end' fill='{}' {}", series_colour(i), edge));
    }
  }
  return svg + draw_axes(panel, frame) + legend;
}

}  // namespace

void save_plot(const std::string& path, const std::vector<Panel>& panels, int columns) {
  const int count = static_cast<int>(panels.size());
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='11' text-anchor='middle' stroke-linecap='round' "
      "stroke-linejoin='round'>\n<rect width='{0}' height='{1}' fill='white'/>\n",
      columns * kPanelWidth, (count + columns - 1) / columns * kPanelHeight);
  for (int i = 0; i < count; ++i) {
    const Panel& panel = panels[i];
    svg += fmt::format("<g transform='translate({} {})'>\n{}</g>\n", i % columns * kPanelWidth,
                       i / columns * kPanelHeight,
                       panel.heat_map ? draw_heat_map(panel, *panel.heat_map) : draw_chart(panel));
  }
  std::ofstream file(path);
  if (!(file << svg << "</svg>\n" << std::flush)) {
    throw std::system_error(errno, std::generic_category(), path + ": cannot write the file");
  }
}

}  // namespace examples
