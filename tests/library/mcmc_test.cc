// The samplers against distributions whose moments are known, and the diagnostics against NumPyro.
// Each new model or number of draws is a compile, so the tests share them where they can.
#include <array>
#include <cmath>
#include <numbers>

#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "weft/core/execute/executable.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using enum mcmc::ChainMethod;

#define SKIP_ON_A_SIMULATOR() \
  if (Device().kind().find("simulated") != std::string::npos) GTEST_SKIP() << "too many launches"

/// The log density of a Gaussian about 0. Its parameters are data, so all of a size share code.
auto gaussian(const Array& covariance) {
  return [precision = linalg::inv(covariance)](const Array& x) {
    return -0.5 * sum(x * matmul(precision, x));
  };
}

/// The mean of some values for each [chain, draw] is within 4 standard errors, which are small.
void expect_mean(const Array& values, double expected, double max_error) {
  const mcmc::Summary::Row row = mcmc::diagnose(values).rows.at(0);
  const double error = row.sd / std::sqrt(row.n_eff);
  EXPECT_NEAR(row.mean, expected, 4 * error);
  EXPECT_LT(error, max_error);
  EXPECT_LT(row.r_hat, 1.01);
}

mcmc::Result<Array> expect_gaussian(const Array& covariance, mcmc::Algorithm algorithm) {
  const auto result = mcmc::sample(
      gaussian(covariance), ones({3}, f64), random::key(1),
      {.draws = 5000, .chains = 4, .chain_method = kSequential, .algorithm = algorithm});
  const Array scales = sqrt(diagonal(covariance)), correlation = covariance / outer(scales, scales);
  const std::vector<Array> x = unstack(result.draws / scales, {.axis = 2});
  for (int i = 0; i < 3; ++i) {
    expect_mean(x[i], 0, 0.03);
    for (int j = 0; j <= i; ++j) expect_mean(x[i] * x[j], correlation[{i, j}].item<double>(), 0.04);
  }
  EXPECT_EQ(mcmc::diagnose(result).divergences, 0);
  return result;
}

class EachAlgorithm : public ::testing::TestWithParam<mcmc::Algorithm> {};
INSTANTIATE_TEST_SUITE_P(Mcmc, EachAlgorithm,
                         ::testing::Values(mcmc::Algorithm::kNuts, mcmc::Algorithm::kHmc));

TEST_P(EachAlgorithm, RecoversACorrelatedGaussian) {
  SKIP_ON_A_SIMULATOR();
  expect_gaussian(array({{1.0, 1.8, -0.2}, {1.8, 4.0, -0.3}, {-0.2, -0.3, 0.25}}), GetParam());
}

TEST_P(EachAlgorithm, LearnsTheScalesOfABadlyScaledGaussian) {
  SKIP_ON_A_SIMULATOR();
  const Array variances = array({1e-6, 1.0, 1e6});
  const auto result = expect_gaussian(diag(variances), GetParam());
  EXPECT_TRUE(is_close(result.state.inverse_mass, broadcast_to(variances, {4, 3}), {0.5, 0}));
  // With a unit mass matrix, it would take a million steps to cross.
  EXPECT_LT(mean(result.statistics.steps).item<double>(), 8);
  EXPECT_NEAR(mean(result.statistics.acceptance).item<double>(), 0.85, 0.1);
}

// Long steps make large errors in the energy, so any fault in weighing the points shows as a bias.
TEST_P(EachAlgorithm, IsExactWithAnyStepSize) {
  SKIP_ON_A_SIMULATOR();
  const auto log_of_gamma = [](const Array& u) { return 3 * u - exp(u); };
  for (const double step_size : {0.15, 0.9}) {
    const auto result = mcmc::sample(
        log_of_gamma, 1.0, random::key(2),
        {.warmup = 0, .draws = 200'000, .algorithm = GetParam(), .step_size = step_size});
    EXPECT_TRUE(equals(result.state.step_size, array({step_size})));
    const Array gamma = mcmc::constrain(result, exp).draws;
    expect_mean(gamma, 3, 0.01);
    expect_mean(square(gamma - 3), 3, 0.04);
    expect_mean(result.draws, 1.5 - std::numbers::egamma, 0.005);
  }
}

TEST_P(EachAlgorithm, CountsDivergencesAndNeverLeavesTheSupport) {
  SKIP_ON_A_SIMULATOR();
  const auto half_normal = [](const Array& x) { return where(x > 0, -0.5 * x * x, NAN); };
  const auto result =
      mcmc::sample(half_normal, 1.f, random::key(3),
                   {.warmup = 0, .draws = 40'000, .algorithm = GetParam(), .step_size = 0.2});
  EXPECT_GT(min(result.draws).item<double>(), 0);
  expect_mean(result.draws, std::sqrt(2 / std::numbers::pi), 0.01);
  EXPECT_EQ(mcmc::diagnose(result).divergences, sum(result.statistics.diverged).item<int>());
  EXPECT_GT(mcmc::diagnose(result).divergences, 1000);
}

TEST_P(EachAlgorithm, TakesFewerStepsThanTheDepthAllows) {
  const auto result = mcmc::sample(
      gaussian(eye(2)), ones({2}), random::key(0),
      {.warmup = 0, .draws = 40, .algorithm = GetParam(), .step_size = 1e-3, .max_depth = 3});
  EXPECT_EQ(max(result.statistics.steps).item<int>(), 7);
  EXPECT_GT(min(result.statistics.acceptance).item<double>(), 0.999);
}

// Every orbit of this Gaussian takes 2 pi. 7 steps are less than half of one, and 15 more than a
// whole one, so the ends of a trajectory alone would never show that it has turned.
TEST(Mcmc, NutsSeesAUTurnBetweenTwoDoublings) {
  const Array start = random::normal(random::key(0), {200});
  const auto result = mcmc::sample([](const Array& x) { return -0.5 * sum(x * x); }, start,
                                   random::key(1), {.warmup = 0, .draws = 20, .step_size = 0.43});
  EXPECT_EQ(max(result.statistics.steps).item<int>(), 15);
}

// Short runs of one small model.

struct Model {
  std::map<std::string, Array> weights;
  Array bias;
  int label;
};

Model origin() { return {{{"w", zeros({2, 1}, f64)}}, 0, 7}; }

auto around(const Array& centre) {
  return [centre](const Model& m) {
    return -0.5 * (sum(square(m.weights.at("w") - centre)) + square(m.bias));
  };
}

mcmc::Options short_run() {
  return {.warmup = 25, .draws = 6, .chains = 2, .chain_method = kSequential, .max_depth = 4};
}

template <class Init = Model>
mcmc::Result<Model> sample_model(const mcmc::Options& options = short_run(),
                                 const Init& init = origin(), const Array& key = random::key(0)) {
  return mcmc::sample(around(ones({2, 1}, f64)), init, key, options);
}

template <class T>
void expect_same(const T& actual, const T& expected) {
  const std::vector<Array> a = tree_leaves(actual), b = tree_leaves(expected);
  ASSERT_EQ(a.size(), b.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    EXPECT_TRUE(is_float(b[i].dtype()) ? is_close(a[i], b[i], {1e-6, 1e-6}) : equals(a[i], b[i]))
        << tree_paths(expected)[i];
  }
}

template <class T>
T part_of(const T& tree, const Index& index) {
  return tree_map([&](const Array& leaf) { return leaf[index]; }, tree);
}

TEST(Mcmc, GivesATreeLikeTheInitialValueWithStatistics) {
  const auto [draws, warmup_draws, statistics, state] = sample_model();
  EXPECT_EQ(draws.weights.at("w").type(), (ir::Type{f64, {2, 6, 2, 1}}));
  EXPECT_EQ(draws.bias.type(), (ir::Type{f64, {2, 6}}));
  EXPECT_EQ(draws.label, 7);
  EXPECT_FALSE(warmup_draws);
  EXPECT_EQ(statistics.diverged.type(), (ir::Type{bool_, {2, 6}}));
  EXPECT_TRUE(all(statistics.steps >= 1 && statistics.steps <= 15));
  EXPECT_TRUE(all(statistics.acceptance >= 0 && statistics.acceptance <= 1));
  EXPECT_TRUE(is_close(statistics.log_density, vmap(vmap(around(ones({2, 1}, f64))))(draws)));
  expect_same(state.position, part_of(draws, {slice(), -1}));
  EXPECT_FALSE(array_equal(draws.bias[0], draws.bias[1]));
}

TEST(Mcmc, EveryChainMethodTracesOnceAndGivesTheSameChains) {
  set_cpu_device_count(2);
  const mcmc::Result<Model> expected = sample_model();
  for (const mcmc::ChainMethod method : {kSequential, kVectorized, kParallel}) {
    int traces = 0;
    const auto counted = [&traces, density = around(ones({2, 1}, f64))](const Model& m) {
      ++traces;
      return density(m);
    };
    std::vector<std::int64_t> reports;
    mcmc::Options options = short_run();
    options.chain_method = method;
    options.progress = [&](std::int64_t done, std::int64_t total) {
      EXPECT_EQ(total, 62);
      reports.push_back(done);
    };
    const mcmc::Result<Model> result = mcmc::sample(counted, origin(), random::key(0), options);
    expect_same(result, expected);
    EXPECT_EQ(traces, 1);
    const int stride = method == kVectorized ? 2 : 1;
    EXPECT_EQ(reports, arange(stride, 63, stride).to_vector<std::int64_t>());
    if (method == kParallel && local_device_count() > 1) {
      EXPECT_EQ(result.draws.bias.devices().size(), 2);
      expect_same(mcmc::resume(counted, result.state, short_run()),
                  mcmc::resume(counted, expected.state, short_run()));
    }

    const std::int64_t compiles = detail::compile_count();
    options.progress = [](std::int64_t, std::int64_t) { throw std::range_error("enough"); };
    EXPECT_THROW(sample_model(options), std::range_error);
    EXPECT_EQ(detail::compile_count(), compiles);
  }
}

TEST(Mcmc, WarnsAndRunsSequentiallyWithTooFewDevices) {
  mcmc::Options options = short_run();
  options.chain_method = kParallel;
  options.devices = {Device()};
  ::testing::internal::CaptureStderr();
  const mcmc::Result<Model> result = sample_model(options);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              ::testing::ContainsRegex("mcmc_test.cc:[0-9]+: mcmc::sample: warning: 2 parallel "
                                       "chains need as many devices, not 1"));
  expect_same(result, sample_model());
}

TEST(Mcmc, TakesAStartAndAKeyForEachChain) {
  const Model far{{{"w", full({2, 1}, 30, f64)}}, -30, 7};
  const Array keys = stack({random::key(5), random::key(6)});
  mcmc::Options options = short_run();
  options.chains = none;
  const auto both = sample_model(options, mcmc::PerChain{origin(), far}, keys);
  expect_same(part_of(both, 0), part_of(sample_model(options, origin(), keys), 0));
  expect_same(part_of(both, 1), part_of(sample_model(options, far, flip(keys, {.axis = 0})), 0));
}

TEST(Mcmc, ResumesFromASavedStateAsIfItHadNotStopped) {
  mcmc::Options options = short_run();
  const mcmc::Result<Model> first = sample_model(options);
  const auto file = fresh_folder() / "state.safetensors";
  io::save(file, first.state);
  const auto second = mcmc::resume(around(ones({2, 1}, f64)), io::load(file, first.state), options);

  options.draws = 12;
  options.keep_warmup = true;
  const mcmc::Result<Model> whole = sample_model(options);
  expect_same(first.draws, part_of(whole.draws, {slice(), slice(6)}));
  expect_same(second.draws, part_of(whole.draws, {slice(), slice(6, none)}));
  expect_same(second.statistics, part_of(whole.statistics, {slice(), slice(6, none)}));
  expect_same(second.state, whole.state);
}

TEST(Mcmc, KeepsAndConstrainsTheDrawsOfWarmup) {
  mcmc::Options options = short_run();
  options.draws = 0;
  const mcmc::State<Model> tuned = sample_model(options).state;
  options.draws = 12;
  options.keep_warmup = true;
  const mcmc::Result<Model> result = sample_model(options);
  ASSERT_TRUE(result.warmup_draws);
  EXPECT_EQ(result.warmup_draws->bias.shape(), (Shape{2, 25}));
  expect_same(part_of(*result.warmup_draws, {slice(), -1}), tuned.position);

  // Of 25 iterations, the first 3 and the last 10 are outside the one window.
  const Array window = result.warmup_draws->bias[{slice(), slice(3, -10)}];
  EXPECT_TRUE(is_close(tuned.inverse_mass[{slice(), 2}],
                       (12 * var(window, {.axis = 1, .ddof = 1}) + 5e-3) / 17));

  const auto positive = mcmc::constrain(result, [](const Model& m) { return exp(m.bias); });
  EXPECT_TRUE(is_close(positive.draws, exp(result.draws.bias)));
  EXPECT_TRUE(is_close(*positive.warmup_draws, exp(result.warmup_draws->bias)));
  expect_same(positive.state, result.state);
}

TEST(Mcmc, NewDataOrAnotherWarmupDoesNotCompileAgain) {
  const mcmc::Result<Model> first = sample_model();
  const std::int64_t compiles = detail::compile_count();
  mcmc::Options options = short_run();
  options.warmup = 40;
  const auto moved = mcmc::sample(around(full({2, 1}, -9, f64)), origin(), random::key(1), options);
  EXPECT_EQ(detail::compile_count(), compiles);
  mcmc::resume(around(zeros({2, 1}, f64)), first.state, options);
  // On a GPU it takes a small program to join the leaves of the state.
  EXPECT_LE(detail::compile_count(), compiles + (Device().platform() == "cpu" ? 0 : 1));
  EXPECT_NEAR(mean(moved.draws.weights.at("w")).item<double>(), -9, 1.5);
}

TEST(Mcmc, RunsInsideATransformation) {
  const auto fit = jit(vmap([](const Array& centre) {
    return mcmc::sample(around(centre), origin(), random::key(0), short_run()).draws;
  }));
  const Array centres = array({1.0, 1.0, 5.0, 5.0}, {2, 2, 1});
  expect_same(part_of(fit(centres), 0), sample_model().draws);
  EXPECT_TRUE(throws([&] { fit(centres / 0); }, "not finite where a chain starts"));
}

TEST(Mcmc, RefusesABadStart) {
  const Array key = random::key(0);
  const auto root = [](const Array& x) { return sum(sqrt(x)); };
  EXPECT_ERROR(mcmc::sample(log, 0.f, key), "the log density is -inf where chain 0 starts");
  EXPECT_ERROR(mcmc::sample(log, mcmc::PerChain{1.f, -1.f}, key), "is nan where chain 1 starts");
  EXPECT_ERROR(mcmc::sample(root, array({1.f, 0.f}), key), "gradient in x is not finite");
  EXPECT_ERROR(mcmc::sample(root, arange(2), key), "x is i32[2], and only floats can be sampled");
  EXPECT_ERROR(mcmc::sample(root, zeros({0}), key), "nothing to sample");
  EXPECT_ERROR(mcmc::sample(sin, ones({2}), key), "must be one float, not f32[2]");
  const mcmc::PerChain unlike{ones({2}), ones({3})};
  EXPECT_ERROR(mcmc::sample(root, unlike, key), "as f32[2] in chain 0 and as f32[3] in chain 1");
  EXPECT_ERROR(mcmc::sample(root, mcmc::PerChain<Array>({}), key), "no initial values");
}

TEST(Mcmc, RefusesBadCountsAndOptions) {
  const Array key = random::key(0), keys = random::split(key, 3);
  const mcmc::PerChain two{1.f, 2.f};
  EXPECT_ERROR(mcmc::sample(sin, two, key, {.chains = 3}), "3 chains have 2 initial values");
  EXPECT_ERROR(mcmc::sample(sin, two, keys), "2 chains have 3 keys");
  EXPECT_ERROR(mcmc::sample(sin, 1.f, keys, {.chains = 4}), "4 chains have 3 keys");
  EXPECT_ERROR(mcmc::sample(sin, 1.f, 0), "the key must be a u32[2]");
  EXPECT_ERROR(mcmc::sample(sin, 1.f, key, {.warmup = -1}), "warmup is -1");
  EXPECT_ERROR(mcmc::sample(sin, 1.f, key, {.draws = -1}), "draws is -1");
  EXPECT_ERROR(mcmc::sample(sin, 1.f, key, {.chains = 0}), "chains is 0");
  EXPECT_ERROR(mcmc::sample(sin, 1.f, key, {.target_acceptance = 1}), "target_acceptance is 1");
  EXPECT_ERROR(mcmc::sample(sin, 1.f, key, {.step_size = 0}), "step_size is 0");
  EXPECT_ERROR(mcmc::sample(sin, 1.f, key, {.max_depth = 31}), "max_depth is 31");
  EXPECT_ERROR(mcmc::sample(sin, 1.f, key, {.trajectory_length = NAN}), "trajectory_length is");

  mcmc::State<Array> state{ones({3}), keys, ones({3}), ones({3, 2})};
  EXPECT_ERROR(mcmc::resume(sin, state, {.chains = 2}), "chains is 2, but the state has 3");
  EXPECT_ERROR(mcmc::resume(sin, state), "an inverse_mass of f32[3,1], not f32[3] and f32[3,2]");
  state.position = ones({2});
  EXPECT_ERROR(mcmc::resume(sin, state), "keys for 3 chains, but x is f32[2]");
}

// Diagnostics.

/// The draws of mcmc_reference.py: independent, slow to mix, antithetic, and chains that disagree.
Array autoregressive_draws(int chains, int length) {
  constexpr double kCorrelations[] = {0, 0.9, -0.5, 0.5}, kOffsets[] = {0, 0, 0, 0.4};
  std::vector<double> draws;
  std::int64_t word = 1;
  for (int i = 0; i < chains * length * 4; ++i) {
    word = word * 48271 % 2147483647;
    const int chain = i / (length * 4);
    const double before = i % (length * 4) < 4 ? 0 : draws[i - 4];
    draws.push_back(kCorrelations[i % 4] * before + std::pow(word / 0x1p31, 2) +
                    kOffsets[i % 4] * chain);
  }
  return array(draws, {chains, length, 4});
}

void expect_rows(const Array& draws, const std::vector<std::array<double, 6>>& expected) {
  const mcmc::Summary summary = mcmc::diagnose(draws);
  ASSERT_EQ(summary.rows.size(), expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto& [name, mean, sd, low, high, n_eff, r_hat] = summary.rows[i];
    EXPECT_TRUE(is_close(array({mean, sd, low, high, n_eff, r_hat}), array(expected[i]), {1e-8, 0}))
        << name;
  }
}

TEST(McmcSummary, AgreesWithNumPyro) {
  expect_rows(
      autoregressive_draws(3, 201),
      {{0.3351292078, 0.2962355746, 5.052576068e-10, 0.7933740246, 519.1509602, 0.9985919997},
       {3.242480352, 0.7304987292, 2.271824184, 4.408372006, 33.59157069, 1.141743768},
       {0.2189699128, 0.3511273634, -0.3394391519, 0.7610373416, 1874.920212, 0.9957553712},
       {1.488439632, 0.7447208979, 0.2441928673, 2.547421737, 1.864492454, 2.199003469}});
  expect_rows(
      autoregressive_draws(1, 100),
      {{0.3384706819, 0.3034482206, 5.052576068e-10, 0.8223670654, 85.11412316, 1.021838673},
       {2.814161985, 0.7687450643, 1.992415213, 4.138166155, 11.95576886, 1.050448714},
       {0.2082937897, 0.3250207748, -0.2915037452, 0.7007957005, 161.3811488, 0.9907293985},
       {0.6849039223, 0.2939532539, 0.2444908939, 1.160790792, 56.39633209, 0.9948918292}});
}

TEST(McmcSummary, PrintsARowForEachNamedElement) {
  const Array draws = autoregressive_draws(3, 201);
  const Model model{{{"w", draws.reshape({3, 201, 2, 2})}}, 1e-6 * draws[{ellipsis, 1}], 0};
  ::testing::internal::CaptureStdout();
  mcmc::summary(model);
  EXPECT_EQ(::testing::internal::GetCapturedStdout(),
            "                     mean         sd       5.5%      94.5%      n_eff      r_hat\n"
            "weights.w[0,0]      0.335      0.296      0.000      0.793        519      0.999\n"
            "weights.w[0,1]      3.242      0.730      2.272      4.408         34      1.142\n"
            "weights.w[1,0]      0.219      0.351     -0.339      0.761       1875      0.996\n"
            "weights.w[1,1]      1.488      0.745      0.244      2.547          2      2.199\n"
            "bias            3.242e-06  7.305e-07  2.272e-06  4.408e-06         34      1.142\n");
}

TEST(McmcSummary, SaysNanWhereTheDrawsCannotTell) {
  for (const Array& draws : {array({{1.f, 2.f, 4.f}}), ones({2, 8}), full({2, 8}, NAN)}) {
    EXPECT_THAT(format_as(mcmc::diagnose(draws)), HasSubstr("nan        nan"));
  }
  EXPECT_ERROR(mcmc::diagnose(ones({5})), "x is f32[5], and needs the leading axes [chain, draw]");
  EXPECT_ERROR(mcmc::summary(ones({2, 0})), "at least one draw");
}

TEST(Sampling, ADefaultStartTakesThePrecisionOfTheDensity) {
  SKIP_ON_A_SIMULATOR();
  for (const DType dtype : {f32, f64}) {
    const auto draws_from = [&](const Array& start) {
      return mcmc::sample(gaussian(eye(3, dtype)), start, random::key(1),
                          {.warmup = 20, .draws = 5})
          .draws;
    };
    EXPECT_TRUE(equals(draws_from(full({3}, 0.1)), draws_from(full({3}, 0.1, dtype))));
  }
}

}  // namespace
}  // namespace weft::testing
