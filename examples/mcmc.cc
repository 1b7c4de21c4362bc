// Bayesian logistic regression. NUTS draws from the posterior of three coefficients and an
// intercept, given labels that were made with the coefficients 1, 2 and 3.
#include <cstdint>
#include <map>
#include <string>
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

struct Options {
  int devices = examples::kAnyDeviceCount;
  int points = 2000, chains = 2, warmup = 1000, draws = 1000, seed = 0;
  std::string chain_method = "parallel", algorithm = "nuts", plot;
};

const std::map<std::string, mcmc::ChainMethod> kChainMethods = {
    {"sequential", mcmc::ChainMethod::kSequential},
    {"vectorized", mcmc::ChainMethod::kVectorized},
    {"parallel", mcmc::ChainMethod::kParallel}};

struct Params {
  Array coefficients, intercept;
};

/// Up to a constant. The priors are N(0, 1) for the coefficients and N(0, 10) for the intercept.
Array log_posterior(const Params& params, const Array& x, const Array& y) {
  const Array log_prior = -(sum(square(params.coefficients)) + square(params.intercept / 10)) / 2;
  const Array logits = matmul(x, params.coefficients) + params.intercept;
  return log_prior + sum(nn::log_sigmoid(where(y, logits, -logits)));
}

/// Prints a line after each quarter of the work, and on a terminal shows a bar in between.
mcmc::Result<Params> sample_with_progress(const Array& x, const Array& y, const Options& options,
                                          const std::vector<Device>& devices) {
  const std::int64_t iterations = std::int64_t{options.warmup} + options.draws;
  examples::ProgressBar bar("sampling", options.chains * iterations);
  std::int64_t quarters = 0;
  const auto show = [&](std::int64_t done, std::int64_t total) {
    bar.advance_to(done);
    if (4 * done / total == quarters) return;
    quarters = 4 * done / total;
    bar.erase();
    examples::report("iteration {} of {}", done, total);
  };
  return mcmc::sample(
      [&](const Params& params) { return log_posterior(params, x, y); },
      Params{zeros({3}), zeros({})}, random::key(options.seed),
      {.warmup = options.warmup,
       .draws = options.draws,
       .chains = options.chains,
       .chain_method = kChainMethods.at(options.chain_method),
       .devices = devices,
       .algorithm = options.algorithm == "hmc" ? mcmc::Algorithm::kHmc : mcmc::Algorithm::kNuts,
       .progress = show});
}

/// A row for each parameter, with the chains' traces and their histograms.
void plot(const std::string& path, const Params& draws, const mcmc::Summary& summary) {
  const Array all = concatenate({draws.coefficients, expand_dims(draws.intercept, 2)}, {.axis = 2});
  std::vector<examples::Panel> panels;
  for (int i = 0; i < all.shape(2); ++i) {
    examples::Panel traces{.title = summary.rows[i].name, .x_label = "draw"};
    examples::Panel histograms{.title = summary.rows[i].name, .y_label = "density"};
    for (int chain = 0; chain < all.shape(0); ++chain) {
      const std::vector<double> values = all[{chain, slice(), i}].to_vector<double>();
      traces.curves.push_back({.y = values});
      histograms.histograms.push_back({fmt::format("chain {}", chain), values});
    }
    panels.insert(panels.end(), {traces, histograms});
  }
  examples::save_plot(path, panels, 2);
}

void run(const Options& options) {
  const std::vector<Device> devices = examples::use_devices_or(options.devices, options.chains);
  // Chains never talk to each other, so further processes would only repeat the work.
  if (process_index() != 0) return;
  if (!options.plot.empty()) examples::check_writable(options.plot);

  const Array x = random::normal(random::key(2), {options.points, 3});
  const Array y = random::bernoulli(random::key(3), nn::sigmoid(matmul(x, array({1.f, 2.f, 3.f}))));
  examples::report("{} points, of which {} are ones", options.points, sum(y));

  const mcmc::Result<Params> result = sample_with_progress(x, y, options, devices);
  const mcmc::Summary summary = mcmc::summary(result);
  examples::report("leapfrog steps per draw: {:.1f}, acceptance rate: {:.2f}",
                   mean(result.statistics.steps).item<double>(),
                   mean(result.statistics.acceptance).item<double>());
  if (!options.plot.empty()) plot(options.plot, result.draws, summary);
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  examples::CommandLine flags("Draws from the posterior of a logistic regression.");
  flags.add("--devices", options.devices, 1,
            "How many devices to use (default: one for each chain)");
  flags.add("--points", options.points, 1, "How many labelled points to make");
  flags.add("--chains", options.chains, 1, "How many chains to run");
  flags.add("--warmup", options.warmup, 0, "How many iterations tune each chain");
  flags.add("--draws", options.draws, 1, "How many draws each chain then makes");
  flags.add("--seed", options.seed, 0, "The seed of the chains");
  flags.add_choice("--chain-method", options.chain_method, {"sequential", "vectorized", "parallel"},
                   "One chain after another, all by vmap, or all by pmap");
  flags.add_choice("--algorithm", options.algorithm, {"nuts", "hmc"}, "The sampler");
  flags.add("--plot", options.plot, "FILE", "Where to draw traces and histograms, as SVG");
  return flags.run(argc, argv, [&] { run(options); });
}
