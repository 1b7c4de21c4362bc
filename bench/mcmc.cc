// Weft's side of the comparison with NumPyro, with the flags and the output of numpyro_mcmc.py.
#include <chrono>
#include <ctime>
#include <string>

#include <fmt/base.h>
#include <weft/weft.h>

#include "examples/common/command_line.h"

using namespace weft;

namespace {

struct Params {
  Array coefficients, intercept;
};

void measure(mcmc::ChainMethod method, int seed, const std::string& path) {
  set_cpu_device_count(2);
  const Array x = random::normal(random::key(2), {2000, 3});
  const Array y = block_until_ready(
      random::bernoulli(random::key(3), nn::sigmoid(matmul(x, array({1.f, 2.f, 3.f})))));
  const auto log_posterior = [&](const Params& p) {
    const Array logits = matmul(x, p.coefficients) + p.intercept;
    return sum(nn::log_sigmoid(where(y, logits, -logits))) -
           (sum(square(p.coefficients)) + square(p.intercept / 10)) / 2;
  };

  const auto start = std::chrono::steady_clock::now();
  const std::clock_t cpu_start = std::clock();
  const Params draws =
      mcmc::sample(log_posterior, Params{zeros({3}), zeros({})}, random::key(seed),
                   {.warmup = 1000, .draws = 1000, .chains = 2, .chain_method = method})
          .draws;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const double cpu_seconds = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;

  io::save_npy(path,
               concatenate({draws.coefficients, expand_dims(draws.intercept, 2)}, {.axis = 2}));
  fmt::println(R"({{"seconds": {}, "cpu_seconds": {}}})", time.count(), cpu_seconds);
}

}  // namespace

int main(int argc, char** argv) {
  std::string method = "parallel", path = "draws.npy";
  int seed = 0;
  examples::CommandLine flags("Times NUTS on a logistic regression, and prints a line of JSON.");
  flags.add_choice("--chain-method", method, {"sequential", "vectorized", "parallel"},
                   "How the two chains run");
  flags.add("--seed", seed, 0, "The seed of the chains");
  flags.add("--save", path, "FILE", "Where the draws go, as a .npy of [chain, draw, parameter]");
  return flags.run(argc, argv, [&] {
    using enum mcmc::ChainMethod;
    measure(method == "sequential"   ? kSequential
            : method == "vectorized" ? kVectorized
                                     : kParallel,
            seed, path);
  });
}
