// The workloads that measure the cost of a call, of loops, and of fused kernels.
#include <utility>

#include "bench/workload.h"

namespace bench {
namespace {

using namespace weft;

Array rule30_step(const Array& cells) {
  const Array left = ppermute(cells[slice(-1, none)], "i", {{0, 1}, {1, 0}});
  const Array right = ppermute(cells[slice(0, 1)], "i", {{0, 1}, {1, 0}});
  const Array padded = concatenate({left, cells, right});
  return padded[slice(0, -2)] ^ (padded[slice(1, -1)] | padded[slice(2, none)]);
}

// Overhead

Call jit_call() {
  return jitted([](const Array& x) { return x + 1; }, normal(0, {8}));
}

Call eager_grad() {
  return timed(grad([](const Array& x) { return sum(sin(x) * x + exp(x)); }), normal(0, {8}));
}

Call rule30_call() { return pmapped(rule30_step, normal(0, {2, 20}) > 0); }

// Loops

Call rule30_scan() {
  const auto run = [](const Array& cells) {
    return fori_loop(0, 1000, [](const Array&, const Array& c) { return rule30_step(c); }, cells);
  };
  return pmapped(run, normal(0, {2, 4096}) > 0);
}

Call ode_grad() {
  const auto energy = [](const Array& k, const Array& start) {
    const auto field = [&](const Array& y) {
      return stack({y[1], -k[0] * sin(y[0]) - k[1] * y[1]});
    };
    const auto rk4 = [&](const Array& y) {
      const Array a = field(y);
      const Array b = field(y + 0.0005 * a);
      const Array c = field(y + 0.0005 * b);
      const Array d = field(y + 0.001 * c);
      return std::pair(y + 0.001 / 6 * (a + 2 * b + 2 * c + d), sum(y * y));
    };
    return mean(scan(rk4, start, none, {.length = 10'000}).second);
  };
  return jitted(grad(energy), array({9.8F, 0.1F}), array({1.F, 0.F}));
}

Call leapfrog() {
  struct State {
    Array q, p;
  };
  const auto run = [](const Array& q0, const Array& p0, const Array& x, const Array& y) {
    const auto potential = [&](const Array& q) {
      const Array logits = matmul(x, q);
      return sum(nn::softplus(logits) - y * logits) + 0.5 * sum(q * q);
    };
    const auto step = [&](const Array&, const State& state) {
      const Array p = state.p - 0.001 * grad(potential)(state.q);
      return State{state.q + 0.001 * p, p};
    };
    return fori_loop(0, 1000, step, State{q0, p0});
  };
  const Array y = (normal(3, {2000}) > 0).astype(f32);
  return jitted(run, normal(0, {3}), normal(1, {3}), normal(2, {2000, 3}), y);
}

/// `p` is `u` with a border around it.
Array diffused(const Array& u, const Array& p) {
  const auto before = slice(0, -2), inner = slice(1, -1), after = slice(2, none);
  return u + 0.2 * (p[{before, inner}] + p[{after, inner}] + p[{inner, before}] +
                    p[{inner, after}] - 4 * u);
}

Array heat_steps(const Array& start) {
  return fori_loop(
      0, 100, [](const Array&, const Array& u) { return diffused(u, pad(u, 1)); }, start);
}

template <int kSide>
Call heat_stencil() {
  return jitted(heat_steps, normal(0, {kSide, kSide}));
}

// Fusion

template <int kSize>
Call gelu_grad() {
  const auto total = [](const Array& x) { return sum(nn::gelu(x)); };
  return jitted(value_and_grad(total), normal(0, {kSize}));
}

template <int kRows, int kWidth>
Call softmax() {
  return jitted([](const Array& x) { return nn::softmax(x); }, normal(0, {kRows, kWidth}));
}

template <int kRows, int kWidth>
Call layernorm_grad() {
  const auto loss = [](const Array& x, const Array& gain, const Array& target) {
    const Array centred = x - mean(x, {.axis = -1, .keepdims = true});
    const Array scale = rsqrt(mean(centred * centred, {.axis = -1, .keepdims = true}) + 1e-5);
    return sum(centred * scale * gain * target);
  };
  return jitted(grad<0, 1>(loss), normal(0, {kRows, kWidth}), normal(1, {kWidth}),
                normal(2, {kRows, kWidth}));
}

template <int kSize>
Call random_normal() {
  return jitted([](const Array& key) { return random::normal(key, {kSize}); }, random::key(0));
}

template <int kRows, int kWidth, int kLookups>
Call embedding_grad() {
  const auto total = [](const Array& table, const Array& rows) { return sum(tanh(table[rows])); };
  return jitted(grad(total), normal(0, {kRows, kWidth}), labels(1, kLookups, kRows));
}

Call psum_16mb() {
  return pmapped([](const Array& x) { return psum(x, "i"); }, normal(0, {2, 1 << 22}));
}

// Sharding

Array ring_step(const Array& cells) { return roll(cells, 1) ^ (cells | roll(cells, -1)); }

Call sharded_rule30_call() {
  return jitted(ring_step, device_put(normal(0, {40}) > 0, on_two_devices({"i"})));
}

Call sharded_rule30_scan() {
  const auto run = [](const Array& cells) {
    return fori_loop(0, 1000, [](const Array&, const Array& c) { return ring_step(c); }, cells);
  };
  return jitted(run, device_put(normal(0, {8192}) > 0, on_two_devices({"i"})));
}

Call sharded_heat() {
  return jitted(heat_steps, device_put(normal(0, {512, 512}), on_two_devices({"i"})));
}

Call heat_by_hand() {
  const auto step = [](const Array&, const Array& u) {
    const Array above = ppermute(u[slice(-1, none)], "i", {{0, 1}});
    const Array below = ppermute(u[slice(0, 1)], "i", {{1, 0}});
    return diffused(u, pad(concatenate({above, u, below}), {{0, 0}, {1, 1}}));
  };
  return pmapped([=](const Array& u) { return fori_loop(0, 100, step, u); },
                 normal(0, {2, 256, 512}));
}

// What a card can do at best.

Call card_memory() {
  return jitted([](const Array& x) { return -x; }, normal(0, {1 << 28}));
}

Call card_product() {
  const auto product = [](const Array& a, const Array& b) { return matmul(a, b); };
  return jitted(product, normal(0, {8192, 8192}), normal(1, {8192, 8192}));
}

}  // namespace

void add_sharded_kernels(std::vector<Workload>& list) {
  add_sharded(list, "sharded_rule30_call", sharded_rule30_call, rule30_call);
  add_sharded(list, "sharded_rule30_scan", sharded_rule30_scan, rule30_scan);
  add_sharded(list, "sharded_heat", sharded_heat, heat_by_hand);
}

std::vector<Workload> kernel_workloads() {
  return {
      {"jit_call", jit_call},
      {"eager_grad", eager_grad},
      {"rule30_call", rule30_call},
      {"rule30_scan", rule30_scan},
      {"ode_grad", ode_grad},
      {"leapfrog", leapfrog},
      {"heat_stencil", heat_stencil<512>},
      {"gelu_grad", gelu_grad<1 << 22>},
      {"softmax", softmax<4096, 1024>},
      {"layernorm_grad", layernorm_grad<4096, 1024>},
      {"random_normal", random_normal<1 << 22>},
      {"embedding_grad", embedding_grad<10'000, 128, 16'384>},
      {"psum_16mb", psum_16mb},
      {"card_memory", card_memory, true},
      {"card_product", card_product, true},
      {"heat_stencil_large", heat_stencil<8192>, true},
      {"gelu_grad_large", gelu_grad<1 << 27>, true},
      {"softmax_large", softmax<32'768, 4096>, true},
      {"layernorm_grad_large", layernorm_grad<32'768, 4096>, true},
      {"random_normal_large", random_normal<1 << 27>, true},
      {"embedding_grad_large", embedding_grad<100'000, 1024, 131'072>, true},
  };
}

}  // namespace bench
