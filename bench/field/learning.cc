// GradBench's objectives from machine learning, written from their definitions.
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "bench/field/doubles.h"
#include "bench/field/topics.h"

namespace bench::field {
namespace {

using namespace weft;
using doubles::normal;
using doubles::uniform;

// gmm: the log posterior of a Gaussian mixture, with a Wishart prior on the precisions.

struct Mixture {
  Array alpha, mu, q, l;
};

Array gmm(const Mixture& p, Array x, int m, double gamma) {
  const int n = x.shape(0), d = x.shape(1), k = p.alpha.size(), freedom = d + m + 1;
  std::vector<int> rows, columns;
  double log_gamma = d * (d - 1) / 4.0 * std::log(std::numbers::pi);
  for (int j = 0; j < d; ++j) {
    for (int i = j + 1; i < d; ++i) rows.push_back(i), columns.push_back(j);
    log_gamma += std::lgamma((freedom - j) / 2.0);
  }
  const Array factor = (exp(p.q)[{ellipsis, newaxis}] * eye(d, f64))
                           .at({slice(), array(rows), array(columns)})
                           .set(p.l);
  const Array z = einsum("kij,nkj->nki", factor, x[{slice(), newaxis}] - p.mu);
  const Array scores = p.alpha + sum(p.q, {.axis = 1}) - 0.5 * sum(z * z, {.axis = 2});
  const Array likelihood = sum(logsumexp(scores, {.axis = 1})) -
                           n * (d / 2.0 * std::log(2 * std::numbers::pi) + logsumexp(p.alpha));
  return likelihood + k * (freedom * d * std::log(gamma / std::sqrt(2.0)) - log_gamma) -
         gamma * gamma / 2 * sum(factor * factor) + m * sum(p.q);
}

// lstm: a stack of LSTM cells with diagonal weights, which predicts the bits of the next character.

struct Network {
  Array layers, extra;
};  // [layer, weight or bias, gate, bit] and [3, bit]

Array lstm(const Network& p, Array state, Array text) {
  using State = std::vector<std::pair<Array, Array>>;
  State first;
  for (const Array& layer : unstack(state)) first.emplace_back(layer[0], layer[1]);
  const auto step = [&](State s, Array x) {
    x = x * p.extra[0];
    for (int i = 0; i < std::ssize(s); ++i) {
      auto& [hidden, cell] = s[i];
      const auto gate = [&](int g, Array v) {
        return v * p.layers[{i, 0, g}] + p.layers[{i, 1, g}];
      };
      cell = cell * nn::sigmoid(gate(0, x)) + nn::sigmoid(gate(1, hidden)) * tanh(gate(3, hidden));
      x = hidden = nn::sigmoid(gate(2, x)) * tanh(cell);
    }
    return std::pair{s, x};
  };
  const Array y = scan(step, first, text[slice(0, -1)]).second * p.extra[1] + p.extra[2];
  return -mean(text[slice(1, none)] * (y - log(2 + sum(exp(y), {.axis = 1, .keepdims = true}))));
}

// kmeans: the cost, and Newton's step. The Hessian is diagonal, so a product with ones gives it.

Array kmeans(Array centroids, Array points) {
  return sum(min(sum(square(points[{slice(), newaxis}] - centroids), {.axis = 2}), {.axis = 1}));
}

Array newton_step(Array centroids, Array points) {
  const auto [slope, curvature] =
      jvp([&](Array c) { return grad(kmeans)(c, points); }, centroids, ones_like(centroids));
  return slope / curvature;
}

// lse and llsq.

Array lse(Array x) {
  const Array top = max(x);
  return top + log(sum(exp(x - top)));
}

/// The squared error of the polynomial x against the sign function, at n points of [-1, 1].
Array llsq(Array x, int n) {
  const Array t = arange(n, f64) * 2 / (n - 1) - 1;
  const Array powers = cumprod(where(arange(x.size()) == 0, 1, t[{slice(), newaxis}]), {.axis = 1});
  return sum(square(sign(t) - matmul(powers, x))) / 2;
}

}  // namespace

std::vector<Workload> learning_workloads() {
  return {
      {"gmm_grad",
       [] {
         const Mixture p{normal(0, {25}), uniform(1, {25, 20}), normal(2, {25, 20}),
                         normal(3, {25, 190})};
         return jitted(grad([](const Mixture& p, Array x) { return gmm(p, x, 0, 1.0); }), p,
                       normal(4, {1000, 20}));
       }},
      {"diagonal_lstm_grad",
       [] {
         return jitted(grad(lstm), Network{uniform(0, {4, 2, 4, 14}), uniform(1, {3, 14})},
                       uniform(2, {4, 2, 14}), round(uniform(3, {4096, 14})));
       }},
      {"kmeans_newton",
       [] {
         return jitted([](Array points) { return newton_step(points[slice(-100, none)], points); },
                       uniform(0, {10000, 16}));
       }},
      {"lse_grad", [] { return jitted(grad(lse), uniform(0, {160000})); }},
      {"llsq_grad",
       [] { return jitted(grad([](Array x) { return llsq(x, 4096); }), uniform(0, {128})); }},
  };
}

}  // namespace bench::field
