// Random numbers, eagerly and compiled. The expected values are JAX 0.10.2's.
#include "tests/support/expect.h"
#include "tests/support/numbers.h"

namespace weft::testing {
namespace {

/// Two units in the last place of an f32.
constexpr Tolerance kLastBits{.rtol = 0x1p-22, .atol = 0};

Array from_bits(const detail::NestedList& words) { return bitcast(array(words, u32), f32); }

class Random : public ::testing::Test {
 protected:
  const Array k = random::key(0), k42 = random::key(42);
};

TEST_F(Random, RngThreefry) {
  const auto threefry = [](const Array& words) {
    return detail::bind_one(ir::kThreefry, unstack(words));
  };
  EXPECT_GIVES(threefry(zeros(4, u32)), array(1797259609ULL << 32 | 2579123966ULL));
  EXPECT_GIVES(threefry(arange(1, 5, u32)), array(1576285164ULL << 32 | 2249660814ULL));
}

TEST_F(Random, RngSeeds) {
  EXPECT_GIVES(random::key(-1), array({4294967295, 4294967295}, u32));
  EXPECT_GIVES(random::key(array(-1)), array({0, 4294967295}, u32));
  EXPECT_GIVES(random::key((1LL << 32) + 5), array({1, 5}, u32));
  EXPECT_GIVES(random::fold_in(k, array(4294967295U)), array({743310391, 3789761811}, u32));
}

TEST_F(Random, RngShapes) {
  EXPECT_GIVES(random::bits(k), array(4070199207, u32));
  EXPECT_GIVES(random::bits(k, {3}), array({4070199207, 4202968722, 1427181096}, u32));
  EXPECT_GIVES(random::bits(k, {2, 2}),
               array({{4070199207, 4202968722}, {1427181096, 2012915765}}, u32));
  EXPECT_GIVES(random::bits(k, {3}, u8), array({167, 146, 40}, u8));
  EXPECT_GIVES(random::bits(k, {3}, u16), array({20391, 13970, 3624}, u16));
  EXPECT_GIVES(random::bits(k, {0}), zeros({0}, u32));
}

TEST_F(Random, RngLimits) {
  EXPECT_GIVES(random::randint(k, {2}, 5, 5), array({5, 5}, i32));
  EXPECT_GIVES(random::randint(k, {2}, 5, 2), array({5, 5}, i32));
  EXPECT_GIVES(random::bernoulli(k, array({0, 1}, f32)), array({0, 1}, bool_));
  EXPECT_GIVES(random::categorical(k, array({-kInf, 0, -kInf}, f32), {.shape = {3}}),
               array({1, 1, 1}, i32));
}

TEST_F(Random, RngFloat64) {
  EXPECT_GIVES(random::bits(k42, {2}, u64), array({7871734211187709741, 276886910877598708}, u64));
  EXPECT_GIVES(random::uniform(k42, {2}, f64),
               array({0.4267275666499091, 0.015010069515314584}, f64));
  EXPECT_GIVES(random::normal(k42, {2}, f64),
               array({-0.18471174528191162, -2.169824560397754}, f64), kClose64);
}

TEST_F(Random, VectorsForKey0) {
  EXPECT_GIVES(k, array({0, 0}, u32));
  EXPECT_GIVES(random::split(k).first, array({1797259609, 2579123966}, u32));
  EXPECT_GIVES(random::split(k).second, array({928981903, 3453687069}, u32));
  EXPECT_GIVES(
      random::split(k, 3),
      array({{1797259609, 2579123966}, {928981903, 3453687069}, {4146024105, 2718843009}}, u32));
  EXPECT_GIVES(random::fold_in(k, 1), array({928981903, 3453687069}, u32));
  EXPECT_GIVES(random::bits(k, {4}), array({4070199207, 4202968722, 1427181096, 2012915765}, u32));
  EXPECT_GIVES(random::uniform(k, {4}), array({0.947667, 0.9785799, 0.33229148, 0.46866846}, f32));
  EXPECT_GIVES(random::normal(k, {4}), from_bits({0x3fcfb2bd, 0x40019df0, 0xbede0017, 0xbda10222}),
               kLastBits);
  EXPECT_GIVES(random::bernoulli(k, 0.5, {8}), array({0, 0, 1, 1, 0, 1, 1, 0}, bool_));
  EXPECT_GIVES(random::randint(k, {8}, 0, 10), array({9, 0, 2, 3, 1, 7, 2, 3}, i32));
  EXPECT_GIVES(random::permutation(k, 8), array({0, 1, 5, 6, 4, 3, 2, 7}, i32));
  EXPECT_GIVES(random::categorical(k, arange(3.0), {.shape = {8}}),
               array({1, 1, 2, 1, 2, 2, 2, 2}, i32));
}

TEST_F(Random, VectorsForKey42) {
  EXPECT_GIVES(k42, array({0, 42}, u32));
  EXPECT_GIVES(random::split(k42).first, array({1832780943, 270669613}, u32));
  EXPECT_GIVES(random::split(k42).second, array({64467757, 2916123636}, u32));
  EXPECT_GIVES(
      random::split(k42, 3),
      array({{1832780943, 270669613}, {64467757, 2916123636}, {2465931498, 255383827}}, u32));
  EXPECT_GIVES(random::fold_in(k42, 1), array({64467757, 2916123636}, u32));
  EXPECT_GIVES(random::bits(k42, {4}),
               array({2098992034, 2919706841, 2646866425, 2409546199}, u32));
  EXPECT_GIVES(random::uniform(k42, {4}),
               array({0.48870957, 0.6797972, 0.6162715, 0.5610161}, f32));
  EXPECT_GIVES(random::normal(k42, {4}),
               from_bits({0xbce7df15, 0x3eef2be8, 0x3e976661, 0x3e1d3b24}), kLastBits);
  EXPECT_GIVES(random::bernoulli(k42, 0.5, {8}), array({1, 0, 0, 0, 1, 0, 1, 0}, bool_));
  EXPECT_GIVES(random::randint(k42, {8}, 0, 10), array({4, 4, 1, 9, 9, 9, 7, 7}, i32));
  EXPECT_GIVES(random::permutation(k42, 8), array({7, 4, 2, 5, 3, 6, 0, 1}, i32));
  EXPECT_GIVES(random::categorical(k42, arange(3.0), {.shape = {8}}),
               array({2, 2, 2, 2, 1, 2, 1, 2}, i32));
}

TEST_F(Random, Floats) {
  EXPECT_GIVES(random::uniform(k, {3}, f16), array({0.31054688, 0.21289062, 0.0546875}, f16));
  EXPECT_GIVES(random::uniform(k, {3}, bf16), array({0.6484375, 0.5703125, 0.15625}, bf16));
  EXPECT_GIVES(random::uniform(k, {2, 2}, {.minval = -1, .maxval = array({1, 9})}),
               array({{0.895334, 8.785799}, {-0.335417, 3.686685}}, f32), kClose);
  EXPECT_GIVES(random::normal(k), array(1.622642, f32), kClose);
  EXPECT_GIVES(random::normal(k, {0, 2}), zeros({0, 2}, f32));
  EXPECT_GIVES(random::truncated_normal(k, -1, 0.5, {4}),
               array({0.422251, 0.4678378, -0.4242204, -0.2317523}, f32), kClose);
  EXPECT_GIVES(random::truncated_normal(k, array({-1, 0}), kInf), array({1.70572, 2.300496}, f32),
               kClose);
  EXPECT_GIVES(random::exponential(k, {3}), array({2.950128, 3.843425, 0.4039035}, f32), kClose);
  EXPECT_GIVES(random::gumbel(k, {3}), array({2.923373, 3.832618, -0.09689324}, f32), kClose);
  EXPECT_GIVES(all(abs(random::truncated_normal(k, 9, 10, {8}) - 9.5) < 0.5), array(true));
}

TEST_F(Random, NormalHasTheTailsOfJax) {
  // The exact inverse of the distribution function is 40 to 46 ULP away from these.
  EXPECT_GIVES(random::normal(k, {20000})[array({954, 1296, 11008})],
               from_bits({0xc07aaddf, 0x40671cc4, 0xc07d27d9}), kLastBits);
}

TEST_F(Random, Integers) {
  EXPECT_GIVES(random::randint(k, {4}, -1000000, 2000000000),
               array({30327077, 88727312, 495208264, 1553082365}, i32));
  EXPECT_GIVES(random::randint(k, {4}, 0, 256, u8), array({101, 80, 200, 61}, u8));
  EXPECT_GIVES(random::randint(k, {4}, -500, 500, i8), array({-27, -48, 72, -67}, i8));
  EXPECT_GIVES(random::randint(k, {2, 2}, array({0, 100}), 110),
               array({{19, 100}, {92, 103}}, i32));
  EXPECT_GIVES(random::randint(k, {3}, 0, 1LL << 32, u32),
               array({31327077, 89727312, 2497208264}, u32));
  EXPECT_GIVES(random::randint(k, {3}, -5, 1LL << 40, i64),
               array({455620336654, 205709648109, 30795668809}, i64));
}

TEST_F(Random, Choices) {
  const Array table = arange(6).reshape({2, 3}), weights = array({1, 0, 2, 7}, f32) / 10;
  EXPECT_GIVES(random::categorical(k, table / 4, {.axis = 0}), array({0, 0, 1}, i32));
  EXPECT_GIVES(random::categorical(k, table / 4, {.shape = {3, 2}}),
               array({{1, 1}, {2, 1}, {2, 0}}, i32));
  EXPECT_GIVES(random::permutation(k, 0), zeros({0}, i32));
  EXPECT_GIVES(random::permutation(k, 2000)[slice(4)], array({988, 23, 1144, 1675}, i32));
  EXPECT_GIVES(random::permutation(k42, weights), array({0.2, 0.7, 0.1, 0}, f32));
  EXPECT_GIVES(random::permutation(k42, table, {.axis = 1}), array({{2, 0, 1}, {5, 3, 4}}, i32));
  EXPECT_GIVES(random::permutation(k42, table, {.axis = 1, .independent = true}),
               array({{2, 0, 1}, {4, 5, 3}}, i32));
  EXPECT_GIVES(random::choice(k, 9), array(4, i32));
  EXPECT_GIVES(random::choice(k, table, {4}, {.axis = 1}),
               array({{1, 0, 2, 1}, {4, 3, 5, 4}}, i32));
  EXPECT_GIVES(random::choice(k, 9, {2, 2}, {.replace = false}), array({{0, 1}, {8, 5}}, i32));
  EXPECT_GIVES(random::choice(k, 4, {8}, {.p = weights}), array({0, 0, 3, 3, 3, 3, 3, 3}, i32));
  EXPECT_GIVES(random::choice(k, 4, {3}, {.replace = false, .p = weights}), array({0, 3, 2}, i32));
}

TEST_F(Random, LargeArraysMatchTheirSmallPrefixes) {
  EXPECT_GIVES(random::bits(k, {300, 333})[0][slice(4)], random::bits(k, {4}));
  EXPECT_GIVES(random::bits(k, {300, 333})[-1][slice(-2, none)],
               array({2028081572, 1523130450}, u32));
  EXPECT_GIVES(random::normal(k, {300, 333})[-1][slice(-2, none)],
               array({-0.06974209, -0.3728462}, f32), kClose);
  EXPECT_GIVES(random::randint(k, {300, 333}, 0, 1000)[-1][slice(-2, none)],
               array({273, 895}, i32));
}

TEST_F(Random, MapsOverKeys) {
  const auto draw = [](const Array& key) { return random::randint(key, {2}, 0, 100); };
  const Array keys = random::split(k, 2);
  EXPECT_GIVES(vmap(draw)(keys), stack({draw(keys[0]), draw(keys[1])}));
  EXPECT_GIVES(vmap(random::key)(array({0, 42})), stack({k, k42}));
}

TEST_F(Random, Errors) {
  EXPECT_ERROR(random::normal(42, {2}), "random::normal: a key is a u32[2], not i32[]");
  EXPECT_ERROR(random::normal(random::split(k, 3)), "not u32[3,2]");
  EXPECT_ERROR(random::key(1.5), "a seed must be an integer");
  EXPECT_ERROR(random::normal(k, {2}, i32), "must be a float, not i32");
  EXPECT_ERROR(random::bits(k, {-1}), "negative extent");
  EXPECT_ERROR(random::uniform(k, {2}, {.minval = zeros(3)}), "cannot broadcast f32[3] to [2]");
  EXPECT_ERROR(random::choice(k, 3, {4}, {.replace = false}), "cannot draw 4 of 3 items");
}

}  // namespace
}  // namespace weft::testing
