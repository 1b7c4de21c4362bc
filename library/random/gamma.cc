#include "weft/library/random/gamma.h"

#include <cmath>
#include <utility>
#include <vector>

#include "weft/core/ops/internal.h"
#include "weft/core/trace/trace.h"
#include "weft/library/random.h"
#include "weft/transforms/control.h"
#include "weft/transforms/custom.h"
#include "weft/transforms/vmap.h"

namespace weft::random {

using namespace detail;

namespace {

// Drawing follows Marsaglia and Tsang, "A simple method for generating gamma variables", with the
// keys that JAX uses. For a normal z and w = z / (3 sqrt(d)), the proposal is d (1 + w)^3.

/// The logarithm of the chance to accept. Its terms cancel for a large d, so it is a series there.
Array log_of_chance(const Array& z, const Array& w, const Array& d) {
  const Array series = -z * z * w * w * (1.0 / 12 - w * (1.0 / 15 - w * (1.0 / 18 - w / 21)));
  return where(abs(w) < 1e-3, series, 3 * d * (log1p(w) - w * (1 - w * (0.5 - w / 3))));
}

/// One draw for a finite `a` of at least 1.
Array draw_by_rejection(const Array& key, const Array& a, DType noise) {
  struct Normal {
    Array key, z;
  };
  struct Proposal {
    Array key, w, is_accepted;
  };
  const Array d = a - 1.0 / 3, c = rsqrt(d) / 3;
  const auto next_normal = [&](const Normal& last) -> Normal {
    const auto [rest, own] = split(last.key);
    return {rest, normal(own, {}, noise).astype(f64)};
  };
  const auto next_proposal = [&](const Proposal& last) -> Proposal {
    const Array keys = random::split(last.key, 3);
    const auto is_too_low = [&](const Normal& draw) { return draw.z * c <= -1; };
    const Array z = while_loop(is_too_low, next_normal, Normal{keys[1], -2 / c}).z;
    const Array level = log(uniform(keys[2], {}, noise).astype(f64));
    return {keys[0], z * c, level < log_of_chance(z, z * c, d)};
  };
  const auto is_rejected = [](const Proposal& proposal) { return !proposal.is_accepted; };
  const Array w = while_loop(is_rejected, next_proposal, Proposal{key, zeros_like(d), false}).w;
  return d * ((1 + w) * (1 + w) * (1 + w));
}

/// Below 1, it is a draw for a + 1 times a uniform one to the power 1 / a.
GammaDraws draw_one(const Array& key, const Array& a, DType noise) {
  const auto [core_key, factor_key] = split(key);
  const Array is_finite = isfinite(a);
  const Array safe = where(is_finite && a >= 0, where(a < 1, a + 1, a), 1);
  const Array core = where(is_finite, draw_by_rejection(core_key, safe, noise), a);
  const Array log_uniform = log1p(-uniform(factor_key, {}, noise).astype(f64));
  const Array log_factor = where(a == 0, -HUGE_VAL, where(a < 1, log_uniform / a, 0));
  return {core * exp(log_factor), log(core) + log_factor};
}

// A draw x keeps its quantile as `a` moves. With L = log(x) - digamma(a), the slope of log(x) is
// the integral of (L + s) exp(a s - x expm1(s)) from 0 to infinity, or to minus infinity.

/// The series is for draws below this, and the expansion for parameters above that.
constexpr double kSmallDraw = 4, kHugeParameter = 1e10;

Array slope_by_series(const Array& a, const Array& x, const Array& log_x) {
  // The sum of x^k / ((a + 1) ... (a + k)), and its derivative in a.
  constexpr int kTerms = 32;
  Array total = 1.0, slope = 0.0;
  for (int k = kTerms; k > 0; --k) {
    const Array inverse = 1 / (a + k);
    slope = x * inverse * (slope - total * inverse);
    total = 1 + x * inverse * total;
  }
  return -((log_x - digamma(a + 1)) * total + slope) / a;
}

/// It goes to the side where L + s keeps its sign, by the trapezoidal rule in t for
/// s = scale exp(t - exp(-t)).
Array slope_by_quadrature(const Array& a, const Array& x) {
  constexpr double kStep = 0.125, kFirst = -3.5;
  std::vector<double> nodes(64), weights(64);
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    const double t = kFirst + kStep * static_cast<double>(k);
    nodes[k] = std::exp(t - std::exp(-t));
    weights[k] = kStep * nodes[k] * (1 + std::exp(-t));
  }
  const auto column = [](const Array& v) { return expand_dims(v, -1); };
  const Array offset = log(x) - digamma(a);
  const Array scale = strict::stop_gradient(where(offset < 0, -1, 1) / (abs(x - a) + sqrt(x)));
  const Array s = column(scale) * array(nodes);
  // Far out, the terms are 0 anyway, and expm1 must not overflow.
  const Array exponent = column(a - x) * s - column(x) * (expm1(minimum(s, 50)) - s);
  return scale * sum(array(weights) * (column(offset) + s) * exp(exponent), {.axis = -1});
}

/// Each method gets harmless numbers where another is used, to keep NaN out of higher derivatives.
Array slope_of_logarithm(const Array& a, const GammaDraws& draws) {
  const Array& x = draws.values;
  const Array is_small = x<kSmallDraw, is_huge = a> kHugeParameter;
  const Array is_between = !is_small && !is_huge;
  const Array small = slope_by_series(a, where(is_small, x, 1), draws.logarithms);
  const Array between = slope_by_quadrature(where(is_between, a, 1), where(is_between, x, 1));
  const Array huge = 0.5 / where(is_huge, a, 1) + 0.5 / where(is_huge, x, 1);
  return where(is_small, small, where(is_huge, huge, between));
}

/// Gives the draws, which follow `a`, with their derivatives in it.
Arrays moving_with(const Array& a, const GammaDraws& fixed) {
  const auto draws_alone = [](std::span<const Array> in) { return Arrays{in[1], in[2]}; };
  const auto rule = [](std::span<const Array> in) {
    const Arrays draws = moving_with(in[0], {in[1], in[2]});
    const Array slope = slope_of_logarithm(in[0], {draws[0], draws[1]});
    const Array slope_of_value = draws[0] * where(draws[0] == 0, 0, slope);
    return Arrays{draws[0], draws[1], slope_of_value * in[3], slope * in[3]};
  };
  return custom_jvp_flat(draws_alone, rule, Arrays{a, fixed.values, fixed.logarithms});
}

}  // namespace

GammaDraws draw_gamma(const Array& key, const Array& a, DType noise) {
  const auto draw = [&](const Array& own_key, const Array& own_a) {
    return draw_one(own_key, own_a, noise);
  };
  const auto draw_all = [&](std::span<const Array> in) {
    const GammaDraws draws = vmap(draw)(random::split(in[0], a.size()), ravel(in[1]));
    return Arrays{draws.values.reshape(a.shape()), draws.logarithms.reshape(a.shape())};
  };
  // As one call, the loops and what is around them are compiled together.
  const Arrays inputs = {key, strict::stop_gradient(a)};
  const auto [program, captured] = trace(current_site().operation, draw_all, types_of(inputs));
  const Arrays fixed =
      bind_all(ir::Op(ir::kCall).with_programs({program}), joined(captured, inputs));
  const Arrays draws = moving_with(a, {fixed[0], fixed[1]});
  return {draws[0], draws[1]};
}

}  // namespace weft::random
