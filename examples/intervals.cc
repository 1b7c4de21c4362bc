// Interval bounds through a neural network: a transformation that carries, in place of each array,
// the least and the greatest value of each element. It proves that no input within some distance of
// a point changes the network's answer. Rounding is to nearest, and is not bounded.
#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <span>
#include <vector>

#include <fmt/base.h>
#include <weft/weft.h>

#include "examples/common/command_line.h"

using namespace weft;

namespace {

struct Interval {
  Array low, high;
};

bool is_among(const ir::Op& op, std::initializer_list<const ir::Primitive*> primitives) {
  return std::ranges::count(primitives, &op.primitive()) > 0;
}

/// Whether no result falls when an operand rises.
bool is_monotonic(const ir::Op& op) {
  return op.family() == ir::Family::kShape ||
         is_among(op, {&ir::kAdd, &ir::kMax, &ir::kMin, &ir::kExp, &ir::kTanh, &ir::kLogistic,
                       &ir::kReduceSum, &ir::kReduceMax, &ir::kReduceMin, &ir::kPsum});
}

/// The bounds of an op that is linear in each of two operands, by midpoints and radii.
Interval bilinear(const ir::Op& op, const Interval& a, const Interval& b) {
  const Array a_middle = (a.high + a.low) / 2, a_radius = (a.high - a.low) / 2;
  const Array b_middle = (b.high + b.low) / 2, b_radius = (b.high - b.low) / 2;
  const Array middle = op(a_middle, b_middle);
  const Array radius = op(a_radius, abs(b_middle) + b_radius) + op(abs(a_middle), b_radius);
  return {middle - radius, middle + radius};
}

struct Intervals : Interpreter<Interval> {
  Interval lift(const Array& constant) override { return {constant, constant}; }

  std::vector<Interval> apply(const ir::Op& op, std::span<const Interval> x) override {
    if (is_monotonic(op)) {
      std::vector<Array> lows, highs;
      for (const auto& [low, high] : x) {
        lows.push_back(low);
        highs.push_back(high);
      }
      return {{op(lows)[0], op(highs)[0]}};
    }
    if (op.is(ir::kNeg)) return {{-x[0].high, -x[0].low}};
    if (op.is(ir::kSub)) return {{x[0].low - x[1].high, x[0].high - x[1].low}};
    if (is_among(op, {&ir::kMul, &ir::kDot, &ir::kConv})) return {bilinear(op, x[0], x[1])};
    return fallback(op, x);
  }
};

struct Layer {
  Array w, b;
};
using Network = std::vector<Layer>;

/// Weights from a formula, in place of trained ones.
Network make_network(const std::vector<int>& widths) {
  Network network;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    const int in = widths[i - 1], out = widths[i];
    const Array w = sin(square(arange(in * out, f64) + i)).reshape({in, out});
    network.push_back({w / std::sqrt(in), 0.1 * cos(arange(out, f64))});
  }
  return network;
}

Array scores(const Network& network, Array x) {
  for (const auto& [w, b] : std::span(network).first(network.size() - 1)) {
    x = maximum(matmul(x, w) + b, 0);
  }
  return matmul(x, network.back().w) + network.back().b;
}

/// The bounds of the scores of all inputs that are within `radius` of `x` in every element.
Interval bounds(const Network& network, const Array& x, const Array& radius) {
  return Intervals().run(scores, network, Interval{x - radius, x + radius});
}

/// The least lead that the winning class at `x` can have. If it is positive, that class always
/// wins.
Array margin(const Network& network, const Array& x, const Array& radius) {
  const Array winner = argmax(scores(network, x));
  const auto [low, high] = bounds(network, x, radius);
  return low[winner] - max(where(arange(high.size()) == winner, -INFINITY, high));
}

void run(double radius, int samples) {
  const Network network = make_network({4, 16, 16, 3});
  const Array x = array({0.5, -1.0, 0.25, 2.0});
  const auto [low, high] = jit(bounds)(network, x, radius);

  const Array noise = random::uniform(random::key(0), {samples, 4}, {.minval = -1, .dtype = f64});
  const Array seen = vmap(scores, {.in_axes = {none, 0}})(network, x + radius * noise);
  for (int i = 0; i < low.size(); ++i) {
    const Array column = seen[{slice(), i}];
    fmt::println("class {}: bounds {:+.6f} {:+.6f}, samples {:+.6f} {:+.6f}", i,
                 low[i].item<double>(), high[i].item<double>(), min(column).item<double>(),
                 max(column).item<double>());
  }

  // The bounds are ordinary operations, so they can be differentiated, and trained on.
  const auto [lead, slope] = value_and_grad<2>(margin)(network, x, radius);
  fmt::println("margin {:+.6f}, slope in the radius {:+.6f}: {}", lead.item<double>(),
               slope.item<double>(), lead > 0 ? "the answer cannot change" : "no proof");
}

}  // namespace

int main(int argc, char** argv) {
  double radius = 0.005;
  int samples = 1000;
  examples::CommandLine command_line("Bounds the scores of a network for all inputs near a point.");
  command_line.add("--radius", radius, "How far each element of the input may move");
  command_line.add("--samples", samples, 1, "How many random inputs to compare the bounds with");
  return command_line.run(argc, argv, [&] { run(radius, samples); });
}
