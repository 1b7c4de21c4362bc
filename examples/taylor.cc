// Taylor mode: a transformation that carries, in place of each array, the first terms of its power
// series. Derivative n costs about n^2 operations, where n nested grads cost exponentially many.
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include <fmt/base.h>
#include <weft/weft.h>

#include "examples/common/command_line.h"

using namespace weft;

namespace {

/// x[0] + x[1] t + x[2] t^2 + ...
using Series = std::vector<Array>;

/// Term k of the product of two series, without the summands that have a[j] for j < first.
Array product_term(const ir::Op& multiply, const Series& a, const Series& b, int k, int first = 0) {
  Array sum = multiply(a[first], b[k - first]);
  for (int j = first + 1; j <= k; ++j) sum += multiply(a[j], b[k - j]);
  return sum;
}

/// Term k > 0 of the y with y' = slope x'. It needs only the earlier terms of the slope.
Array chain_term(const Series& x, const Series& slope, int k) {
  Array sum = x[1] * slope[k - 1];
  for (int j = 2; j <= k; ++j) sum += j * x[j] * slope[k - j];
  return sum / k;
}

class Taylor : public Interpreter<Series> {
 public:
  explicit Taylor(int order) : terms_(order + 1) {}

  Series lift(const Array& constant) override {
    Series series(terms_, zeros_like(constant));
    series[0] = constant;
    return series;
  }

  std::vector<Series> apply(const ir::Op& op, std::span<const Series> x) override {
    if (op.family() == ir::Family::kShape || op.is(ir::kAdd) || op.is(ir::kSub) ||
        op.is(ir::kNeg) || op.is(ir::kReduceSum)) {
      return {linear(op, x)};
    }
    if (op.is(ir::kMul) || op.is(ir::kDot)) return {product(op, x[0], x[1])};
    if (op.is(ir::kDiv)) return {quotient(x[0], x[1])};
    if (op.is(ir::kExp)) return {exponential(x[0])};
    if (op.is(ir::kSin)) return {sine_and_cosine(x[0]).first};
    if (op.is(ir::kCos)) return {sine_and_cosine(x[0]).second};
    return fallback(op, x);
  }

 private:
  Series linear(const ir::Op& op, std::span<const Series> x) const {
    Series y;
    for (int k = 0; k < terms_; ++k) {
      std::vector<Array> operands;
      for (const Series& series : x) operands.push_back(series[k]);
      y.push_back(op(operands)[0]);
    }
    return y;
  }

  Series product(const ir::Op& op, const Series& a, const Series& b) const {
    Series y;
    for (int k = 0; k < terms_; ++k) y.push_back(product_term(op, a, b, k));
    return y;
  }

  /// Solves a = b y for one term of y after another.
  Series quotient(const Series& a, const Series& b) const {
    Series y{a[0] / b[0]};
    for (int k = 1; k < terms_; ++k)
      y.push_back((a[k] - product_term(ir::kMul, b, y, k, 1)) / b[0]);
    return y;
  }

  Series exponential(const Series& x) const {
    Series y{exp(x[0])};
    for (int k = 1; k < terms_; ++k) y.push_back(chain_term(x, y, k));
    return y;
  }

  std::pair<Series, Series> sine_and_cosine(const Series& x) const {
    Series sine{sin(x[0])}, cosine{cos(x[0])};
    for (int k = 1; k < terms_; ++k) {
      sine.push_back(chain_term(x, cosine, k));
      cosine.push_back(-chain_term(x, sine, k));
    }
    return {sine, cosine};
  }

  int terms_;
};

/// Derivatives 0 to `order` of `f` at `x`, from the series of f(x + t).
std::vector<Array> derivatives(const std::function<Array(Array)>& f, const Array& x, int order) {
  Taylor taylor(order);
  Series line = taylor.lift(x);
  if (order > 0) line[1] = ones_like(x);
  Series y = taylor.run(f, line);
  double factorial = 1;
  for (int k = 1; k <= order; ++k) y[k] *= factorial *= k;
  return y;
}

Array f(Array x) {
  return fori_loop(0, 2, [&](Array, Array y) { return exp(sin(y)) / (2 + cos(x * y)); }, x);
}

void run(double x, int order, int checked) {
  const auto all = jit([&](Array at) { return derivatives(f, at, order); })(x);
  fmt::println("{:>5} {:>22} {:>22}", "order", "Taylor mode", "nested grad");
  std::function<Array(Array)> nested = f;
  for (int k = 0; k <= order; ++k, nested = grad(nested)) {
    fmt::print("{:>5} {:>22.12e}", k, all[k].item<double>());
    if (k <= checked) fmt::print(" {:>22.12e}", nested(x).item<double>());
    fmt::println("");
  }
}

}  // namespace

int main(int argc, char** argv) {
  double x = 0.5;
  int order = 8, checked = 4;
  examples::CommandLine command_line("Takes high derivatives of a function by Taylor mode.");
  command_line.add("--at", x, "Where to take them");
  command_line.add("--order", order, 0, "The highest derivative");
  command_line.add("--check", checked, 0, "The highest that nested grads compute too");
  return command_line.run(argc, argv, [&] { run(x, order, checked); });
}
