// Chains of large temporaries run in tiles. The reference evaluator gives the expected values.
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/lowering/program_case.h"
#include "weft/base/team.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr Tolerance kF32{2e-4, 2e-4}, kF64{1e-9, 1e-9};

Array data64(const Shape& shape, int seed = 0) {
  return random::uniform(random::key(seed), shape, {.dtype = f64}) * 2 - 1;
}
Array column(const Array& x) { return x[{slice(), newaxis}]; }

int tiled_chains(const Case& subject) { return count_in(subject.listing().report, "in threads"); }
/// Only the loops that skip tiles have no fixed number of trips.
bool skips_tiles(const Case& subject) { return count_in(subject.listing().report, "while") > 0; }

/// The value of a scalar function, and its gradients by the first `count` arguments.
detail::FlatFunction with_gradients(const std::function<Array(Inputs)>& f, int count) {
  return [=](Inputs x) {
    auto [value, slopes] = value_and_grad([&](Arrays own) {
      own.insert(own.end(), x.begin() + count, x.end());
      return f(own);
    })(Arrays(x.begin(), x.begin() + count));
    slopes.push_back(value);
    return slopes;
  };
}

// Chains of products.

using Masking = std::function<Array(const Array& scores)>;

Array offsets(const Array& scores) {
  return column(arange(scores.shape(-2))) - arange(scores.shape(-1));
}
Array causal(const Array& scores) { return where(offsets(scores) >= 0, scores, -1e30); }

std::function<Array(Inputs)> attention(const Masking& mask) {
  return [=](Inputs x) {
    return matmul(nn::softmax(mask(einsum("hqd,hkd->hqk", x[0], x[1]) / 4)), x[2]);
  };
}

Case attention_case(const Masking& mask, const Arrays& qkv) {
  return {[=](Inputs x) { return Arrays{attention(mask)(x)}; }, qkv};
}

Case attention_gradient_case(const Masking& mask, const Arrays& qkv) {
  return {with_gradients([=](Inputs x) { return mean(square(attention(mask)(x))) * 1e3; }, 3), qkv};
}

Arrays qkv(int heads = 2, int queries = 512, int keys = 512) {
  return {data({heads, queries, 16}, 1), data({heads, keys, 16}, 2), data({heads, keys, 24}, 3)};
}

TEST(Tiling, AttentionStoresNoScoresAndCallsNoLibrary) {
  for (const Case& subject :
       {attention_case(causal, qkv()), attention_gradient_case(causal, qkv())}) {
    EXPECT_EQ(tiled_chains(subject), 1);
    EXPECT_TRUE(skips_tiles(subject));
    EXPECT_THAT(subject.listing().report, Not(HasSubstr("dot ->")));
    EXPECT_LT(subject.planned_bytes(), 2 * 512 * 512 * 4);
    EXPECT_TRUE(subject.matches_evaluator(kF32));
  }
}

TEST(Tiling, SmallChainsAndGpusAreLeftAlone) {
  EXPECT_EQ(tiled_chains(attention_case(causal, qkv(2, 128, 128))), 0);
  EXPECT_THAT(attention_case(causal, qkv()).listing("sm_80").report, Not(HasSubstr("in threads")));
}

TEST(Tiling, TakesExtentsThatNoBlockOrTileDivides) {
  for (const auto& [queries, keys] : {std::pair(577, 400), {513, 401}}) {
    const Case subject = attention_gradient_case(causal, qkv(3, queries, keys));
    EXPECT_EQ(tiled_chains(subject), 1) << queries;
    EXPECT_TRUE(subject.matches_evaluator(kF32)) << queries;
  }
}

TEST(Tiling, SkipsTilesHoweverTheMaskIsSpelled) {
  const Masking masks[] = {
      [](const Array& s) { return where(offsets(s) < 0, -INFINITY, s); },
      [](const Array& s) { return where(abs(offsets(s)) < 70, s, -1e9); },
      [](const Array& s) { return where(arange(512) < 300, s, -1e9); },
      [](const Array& s) { return (s + where(offsets(s) < 0, -INFINITY, 0.0)) * 0.5; },
  };
  for (const Masking& mask : masks) {
    const Case subject = attention_gradient_case(mask, qkv());
    EXPECT_TRUE(skips_tiles(subject)) << &mask - masks;
    EXPECT_TRUE(subject.matches_evaluator(kF32)) << &mask - masks;
  }
}

TEST(Tiling, SkipsTilesOfAMaskThatIsAnArgumentOrAFactor) {
  const auto linear = [](Inputs x) {
    return Arrays{matmul(einsum("hqd,hkd->hqk", x[0], x[1]) * x[3], x[2])};
  };
  Arrays arguments = qkv(4);
  arguments.push_back(tril(data({512, 512})));
  const Case subject(linear, arguments);
  EXPECT_TRUE(skips_tiles(subject));
  EXPECT_TRUE(subject.matches_evaluator(kF32));
}

TEST(Tiling, AWhollyMaskedRowStaysUniform) {
  const Masking strictly_earlier = [](const Array& s) { return where(offsets(s) > 100, s, -1e30); };
  const Case subject = attention_case(strictly_earlier, qkv());
  EXPECT_TRUE(skips_tiles(subject));
  EXPECT_TRUE(is_close(subject.run()[0][{slice(), 70}], mean(qkv()[2], {.axis = 1}), kF32));
  EXPECT_TRUE(subject.matches_evaluator(kF32));
  EXPECT_TRUE(attention_gradient_case(strictly_earlier, qkv()).matches_evaluator(kF32));
}

TEST(Tiling, AMaskThatIsTooMildRemovesNothing) {
  EXPECT_TRUE(attention_case([](const Array& s) { return where(offsets(s) >= 0, s, -2); }, qkv())
                  .matches_evaluator(kF32));
}

TEST(Tiling, NansAndInfinitiesSpreadFromSkippedTiles) {
  const Masking added = [](const Array& s) { return s + where(offsets(s) < 0, -1e9, 0.0); };
  for (const int which : {0, 1, 2}) {
    for (const float odd : {NAN, INFINITY}) {
      Arrays arguments = qkv();
      arguments[which] = arguments[which].at({1, 400, 3}).set(odd);
      EXPECT_TRUE(attention_case(added, arguments).matches_evaluator(kF32)) << which << odd;
      EXPECT_TRUE(attention_gradient_case(causal, arguments).matches_evaluator(kF32))
          << which << odd;
    }
  }
}

TEST(Tiling, HalvesAddUpInF32) {
  Arrays arguments = qkv(4);
  for (Array& x : arguments) x = x.astype(bf16);
  const Case subject = attention_case(causal, arguments);
  EXPECT_EQ(tiled_chains(subject), 1);
  EXPECT_TRUE(subject.matches_evaluator(Tolerance{2e-2, 1e-2}));
}

TEST(Tiling, ReverseModeComputesLargeScoresAgain) {
  const auto loss = [](Inputs x) {
    return sum(square(cumsum(attention(causal)(x), {.axis = 1}))) / 1e3;
  };
  const Case subject(with_gradients(loss, 3), qkv(2, 1024, 1024));
  EXPECT_EQ(tiled_chains(subject), 2);
  EXPECT_LT(subject.planned_bytes(), 2 * 1024 * 1024 * 4);
  EXPECT_TRUE(subject.matches_evaluator(kF32));
}

TEST(Tiling, ANarrowNetworkOverManyRowsStaysInTheCache) {
  const auto loss = [](Inputs x) {
    return mean(square(matmul(tanh(matmul(tanh(matmul(x[3], x[0])), x[1])), x[2])));
  };
  const Case subject(with_gradients(loss, 3),
                     {data64({2, 40}, 1), data64({40, 40}, 2), data64({40}, 3), data64({5000, 2})});
  EXPECT_EQ(tiled_chains(subject), 1);
  EXPECT_TRUE(subject.matches_evaluator(kF64));
}

// All pairs.

Array squared_distances(const Array& a, const Array& b) {
  return sum(square(column(a) - b), {.axis = -1});
}
Array gravity(Inputs x) {
  return sum(column(x[1]) * x[1] / sqrt(squared_distances(x[0], x[0]) + 0.1));
}

TEST(Tiling, ForcesBetweenAllPairsAreNotStored) {
  for (const int axes : {2, 3, 5}) {
    const Case subject(with_gradients(gravity, 2), {data64({601, axes}), data64({601}, 1)});
    EXPECT_EQ(tiled_chains(subject), 1) << axes;
    EXPECT_LT(subject.planned_bytes(), 601 * 601 * 8) << axes;
    EXPECT_TRUE(subject.matches_evaluator(kF64)) << axes;
  }
}

TEST(Tiling, ACutoffSkipsTilesWhetherOrNotTheParticlesAreInOrder) {
  const auto energy = [](Inputs x) {
    const Array squares = squared_distances(x[0], x[0]), is_near = squares < 0.05;
    return sum(where(is_near, square(exp(-squares) - 0.9), 0));
  };
  const Array scattered = data64({768, 2}), in_order = sort(scattered, {.axis = 0});
  for (const Array& points : {scattered, in_order, in_order.at({700, 1}).set(INFINITY)}) {
    const Case subject(with_gradients(energy, 1), {points});
    EXPECT_TRUE(skips_tiles(subject));
    EXPECT_TRUE(subject.matches_evaluator(kF64));
  }
}

TEST(Tiling, PairsMayBeSpelledByComponents) {
  const auto energy = [](Inputs x) {
    const Array d = column(x[0]) - x[0], dx = d[{ellipsis, 0}], dy = d[{ellipsis, 1}];
    return sum(exp(-dx * dx - 2 * dy * dy + dx * dy));
  };
  const Case subject(with_gradients(energy, 1), {data64({640, 2})});
  EXPECT_EQ(tiled_chains(subject), 1);
  EXPECT_TRUE(subject.matches_evaluator(kF64));
}

TEST(Tiling, TheBitsDoNotDependOnTheThreads) {
  const Case subject(with_gradients(gravity, 2), {data({1024, 3}), data({1024}, 1)});
  const Arrays shared = subject.run();
  const detail::TeamScope alone(1);
  const Arrays own = subject.run();
  for (std::size_t i = 0; i < own.size(); ++i) EXPECT_TRUE(equals(own[i], shared[i])) << i;
}

TEST(Tiling, LongSumsKeepTheirDigits) {
  const auto both_ways = [](Inputs x) {
    const Array terms = exp(column(x[0]) * x[1]);
    return Arrays{sum(terms, {.axis = 0}), sum(terms, {.axis = 1})};
  };
  const double term = std::exp(0.25);
  for (const auto& [rows, columns] : {std::pair(200'000, 40), {8192, 8192}}) {
    const Arrays sums = Case(both_ways, {full({rows}, 0.5), full({columns}, 0.5)}).run();
    EXPECT_TRUE(is_close(sums[0], full({columns}, rows * term), Tolerance{1e-5, 1e-5})) << rows;
    EXPECT_TRUE(is_close(sums[1], full({rows}, columns * term), Tolerance{1e-5, 1e-5})) << rows;
  }
}

TEST(Tiling, NeighboursAreGatheredAndScatteredInTasks) {
  const auto energy = [](Inputs x) {
    return sum(exp(-sum(square(column(x[0]) - x[0][x[1]]), {.axis = -1})));
  };
  for (const DType dtype : {f32, f64}) {
    const Case subject(
        with_gradients(energy, 1),
        {data({2100, 3}).astype(dtype), random::randint(random::key(0), {2100, 90}, -2100, 2100)});
    EXPECT_EQ(tiled_chains(subject), 1);
    EXPECT_TRUE(subject.matches_evaluator(dtype == f32 ? kF32 : kF64));
  }
}

TEST(Tiling, FusesThroughAShortCumulativeOperation) {
  const auto error = [](Inputs x) {
    const Array powers =
        cumprod(broadcast_to(column(x[1]), {x[1].shape(0), 50}) * 0.9, {.axis = 1});
    return sum(square(matmul(powers, x[0]) - 1));
  };
  const Case subject(with_gradients(error, 1), {data64({50}), data64({4000}, 1)});
  EXPECT_EQ(tiled_chains(subject), 1);
  EXPECT_TRUE(subject.matches_evaluator(kF64));
}

TEST(Tiling, WorksInsideALoop) {
  const auto descend = [](Inputs x) {
    const auto step = [&](Array, Array p) {
      return p - 1e-4 * with_gradients(gravity, 1)(Arrays{p, x[1]})[0];
    };
    return Arrays{fori_loop(0, 3, step, x[0])};
  };
  const Case subject(descend, {data64({512, 3}), data64({512}, 1)});
  EXPECT_EQ(tiled_chains(subject), 1);
  EXPECT_TRUE(subject.matches_evaluator(kF64));
}

// The gradient of a minimum.

Array to_nearest(Inputs x) { return sum(min(squared_distances(x[0], x[1]), {.axis = 1})); }

bool follows_extremes(const Case& subject) {
  return count_in(subject.listing().report, "cond") > 0;
}

TEST(Extremes, TheGradientOfAMinimumTouchesOneElement) {
  const auto both_ways = [](Inputs x) {
    const Array distances = sqrt(squared_distances(x[0], x[1]));
    return mean(min(distances, {.axis = 1})) + mean(min(distances, {.axis = 0}));
  };
  const auto best_match = [](Inputs x) {
    return sum(square(max(matmul(x[0], x[1].T()), {.axis = 1})));
  };
  const std::function<Array(Inputs)> losses[] = {to_nearest, both_ways, best_match};
  for (const auto& loss : losses) {
    const Case subject(with_gradients(loss, 2), {data64({1000, 5}), data64({150, 5}, 1)});
    EXPECT_TRUE(follows_extremes(subject)) << &loss - losses;
    EXPECT_TRUE(subject.matches_evaluator(kF64)) << &loss - losses;
  }
}

TEST(Extremes, TiesShareTheGradient) {
  const Array centres = data64({75, 5}, 1);
  const Case subject(with_gradients(to_nearest, 2),
                     {data64({1000, 5}), concatenate({centres, centres})});
  const Array slopes = subject.run()[1];
  EXPECT_TRUE(is_close(slopes[slice(75)], slopes[slice(75, none)], kF64));
  EXPECT_TRUE(subject.matches_evaluator(kF64));
}

TEST(Extremes, AnInfinityThatIsNeverNearestStillSpreads) {
  for (const float odd : {NAN, INFINITY}) {
    const Case subject(with_gradients(to_nearest, 2),
                       {data64({1000, 5}), data64({150, 5}, 1).at({7, 2}).set(odd)});
    EXPECT_TRUE(subject.matches_evaluator(kF64)) << odd;
  }
}

}  // namespace
}  // namespace weft::testing
