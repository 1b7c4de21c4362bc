// Each shape of GPU kernel on the simulator: its values against the reference evaluator, at sizes
// on both sides of its thresholds, and the launches, memory traffic and parallelism that it
// promises.
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include <gmock/gmock.h>

#include "tests/gpu/simulator.h"
#include "tests/lowering/program_case.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"

namespace weft::testing {
namespace {

using namespace lowering;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::optional<Tolerance> kExactly;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr DType kDTypes[] = {bool_, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64};

/// Random picks from `values`, made without the compiler.
Array picks(const std::vector<double>& values, const Shape& shape, DType dtype, int seed = 0) {
  const ir::Type type{dtype, shape};
  std::vector<ir::Scalar> choices;
  choices.reserve(values.size());
  for (const double value : values) choices.push_back(ir::Scalar::of(value).astype(dtype));
  std::vector<char> bytes(type.bytes());
  std::mt19937 random(seed);
  for (std::size_t at = 0; at < bytes.size(); at += itemsize(dtype)) {
    std::memcpy(&bytes[at], &choices[random() % choices.size()].bits, itemsize(dtype));
  }
  return detail::copy_from_host(type, bytes.data());
}

/// Whole numbers from `low` to `high`. Small ones have the same sum in any order.
Array integers(const Shape& shape, DType dtype = f32, int low = -9, int high = 9, int seed = 0) {
  std::vector<double> values;
  for (int value = low; value <= high; ++value) values.push_back(value);
  return picks(values, shape, dtype, seed);
}

struct Run {
  WeftSimTotals totals;
  /// The sectors that the kernels touched, over those that the arguments and the results fill.
  double traffic;
};

Run counted(const Case& program) {
  program.run();
  Arrays results;
  const WeftSimTotals totals = cost_of([&] { results = program.run(); });
  double filled = 0;
  for (const Arrays& arrays : {program.inputs(), results}) {
    for (const Array& x : arrays) filled += std::ceil(static_cast<double>(x.type().bytes()) / 32);
  }
  EXPECT_GT(totals.kernels.launches + totals.cublas_calls, 0);
  EXPECT_EQ(totals.host_synchronisations, 0) << "something passed through the host";
  return {totals, static_cast<double>(totals.kernels.sectors) / filled};
}

int kernels(const Case& program) { return program.kernels("sm_80"); }

std::string ptx_of(const Case& program) { return program.listing("sm_80").assembly; }

// Elementwise kernels.

Arrays arithmetic(Inputs x) { return {x[0] * x[1] + x[0], maximum(x[0], x[1])}; }

Arrays sum_of_transposes(Inputs x) {
  Array result = x[0];
  for (const Array& other : x.subspan(1)) result += other.T();
  return {result};
}

TEST(Elementwise, EveryLengthAroundWarpsBlocksAndVectors) {
  for (const std::int64_t length : {1L, 31L, 33L, 257L, kMinVectorisedElements - 1,
                                    kMinVectorisedElements, kMinVectorisedElements + 3}) {
    const Case chain(arithmetic, {integers({length}), integers({length}, f32, -9, 9, 1)});
    EXPECT_TRUE(chain.matches_evaluator(kExactly));
    EXPECT_EQ(ptx_of(chain).find("ld.global.v4") != std::string::npos,
              length >= kMinVectorisedElements);
  }
}

TEST(Elementwise, VectorsAndTailsOfEveryDType) {
  const Shape shape = kMinVectorisedElements + 15;
  for (const DType dtype : kDTypes) {
    const Case choice([](Inputs x) { return Arrays{where(x[0] < x[1], x[0], x[1]), x[0] >= x[1]}; },
                      {integers(shape, dtype), integers(shape, dtype, -1, 1, 1)});
    EXPECT_TRUE(choice.matches_evaluator(kExactly));
    EXPECT_THAT(ptx_of(choice), ::testing::ContainsRegex("ld.global.v(4.[a-z]32|2.[a-z]64)"));
  }
}

TEST(Elementwise, LanesTakeSlowPathsSeparately) {
  const Array x = picks({0.5, -3, 1e9, 3e30, 0, kNan, kInfinity}, {kMinVectorisedElements}, f32);
  EXPECT_TRUE(Case([](Inputs v) { return Arrays{sin(v[0]), log(v[0]), fmod(v[0], 0.7)}; }, {x})
                  .matches_evaluator(kClose));
}

TEST(Elementwise, BroadcastsSlicesPadsAndGathers) {
  const auto views = [](Inputs x) {
    const Array rows = x[0][x[1]];
    return Arrays{x[0] + x[0][0], x[0] * x[0][{slice(none, none), slice(0, 1)}],
                  flip(x[0]),     x[0][{slice(1, none), slice(2, -2)}],
                  rows + 1,       concatenate({x[0], x[0] * 2}, {.axis = 1}),
                  diffuse(x[0])};
  };
  for (const Shape& shape : {Shape{5, 7}, Shape{70, 128}, Shape{70, 130}}) {
    EXPECT_TRUE(Case(views, {data(shape), integers({90}, i32, -80, 80)}).matches_evaluator(kClose));
  }
}

TEST(Elementwise, ThreadsTakeSeveralScalarsWhereVectorsAreImpossible) {
  const auto unaligned = [](Inputs x) {
    const Array shifted = roll(x[0], 1, {.axis = -1}) + 1;
    return Arrays{shifted, max(shifted)};
  };
  const std::int64_t size = kMinElementsInParts;
  for (const Shape& shape : {Shape{size + 1}, Shape{512, size / 512}, Shape{6, size / 4 - 1}}) {
    const Case program(unaligned, {integers(shape)});
    EXPECT_TRUE(program.matches_evaluator(kExactly));
    // A warp's four sectors of data straddle five, and it also reads the element that wraps around.
    if (is_simulated()) EXPECT_LT(counted(program).traffic, (5 + 1 + 5) / 8.0);
  }
  const auto tally = [](Inputs x) { return Arrays{zeros({100, 512}).at(x[0]).add(x[1])}; };
  EXPECT_TRUE(Case(tally, {integers({1027}, i32, 0, 99), integers({1027, 512})})
                  .matches_evaluator(kExactly));
}

TEST(Elementwise, ManyOperandsStayWithinTheLimitOfParameters) {
  Arrays operands;
  for (int i = 0; i < 600; ++i) operands.push_back(integers({3}, f32, -9, 9, i));
  EXPECT_TRUE(Case(sum_of_transposes, operands).matches_evaluator(kExactly));
}

// Reductions.

detail::FlatFunction reductions_over(const Dims& axes) {
  return [=](Inputs x) { return Arrays{sum(x[0], {.axis = axes}), max(x[0], {.axis = axes})}; };
}

Case sum_over(const Dims& axes, const Shape& shape) {
  return {[=](Inputs x) { return Arrays{sum(x[0], {.axis = axes})}; }, {integers(shape)}};
}

TEST(Reductions, RowsOfEveryLength) {
  for (const Shape& shape :
       {Shape{300, 2}, Shape{1100, 4}, Shape{37, kMaxSerialTerms + 1}, Shape{9, 33}, Shape{3, 129},
        Shape{5, 1024}, Shape{3, kBlockThreads * kMaxKeptTrips + 1}, Shape{2, kMaxTeamRow},
        Shape{2, kMaxTeamRow + 1}, Shape{1, 100'000}}) {
    EXPECT_TRUE(Case(reductions_over(1), {integers(shape)}).matches_evaluator(kExactly));
  }
}

TEST(Reductions, RaggedRowsPassThroughSharedMemory) {
  const auto along_rows = [](Inputs x) {
    const Array but_first = x[0][slice(1, none)];
    return Arrays{but_first - max(but_first, {.axis = -1, .keepdims = true}),
                  min(flip(x[0], {.axis = -1}) * x[1], {.axis = -1}), cummax(x[0], {.axis = -1})};
  };
  for (const Shape& shape : {Shape{1500, 3}, Shape{301, 17}, Shape{7, 9, 129}, Shape{6, 1001},
                             Shape{3, kMaxStagedBytes / 4 + 1}}) {
    for (const DType dtype : {i8, f16, f32, i64}) {
      const Case program(along_rows, {integers(shape, dtype), integers({shape.back()}, dtype)});
      EXPECT_TRUE(program.matches_evaluator(kExactly));
    }
  }
}

TEST(Reductions, ColumnsOfEveryWidth) {
  for (const Shape& shape :
       {Shape{kMaxSerialTerms, 300}, Shape{kMaxSerialTerms + 1, 300}, Shape{100, 2}, Shape{5000, 3},
        Shape{512, 33}, Shape{513, 33}, Shape{700, 64}, Shape{4111, 17}, Shape{40'003, 6},
        Shape{kMaxSerialTerms + 1, kEnoughThreads}}) {
    EXPECT_TRUE(Case(reductions_over(0), {integers(shape)}).matches_evaluator(kExactly));
  }
}

TEST(Reductions, EverySetOfAxes) {
  for (const Shape& shape : {Shape{3, 5, 7}, Shape{130, 70, 3}, Shape{9, 2, 4100}}) {
    for (const Dims& axes : {Dims{1}, Dims{0, 1}, Dims{0, 2}, Dims{1, 2}, Dims{0, 1, 2}}) {
      EXPECT_TRUE(Case(reductions_over(axes), {integers(shape)}).matches_evaluator(kExactly));
    }
  }
}

TEST(Reductions, EveryDType) {
  const auto reductions = [](Inputs x) {
    return Arrays{min(x[0], {.axis = 1}), max(x[0], {.axis = 0}), sum(x[0], {.axis = 1})};
  };
  for (const DType dtype : kDTypes) {
    EXPECT_TRUE(Case(reductions, {integers({40, 272}, dtype)}).matches_evaluator(kExactly));
  }
}

TEST(Reductions, NanWinsAndArgmaxFindsTheFirst) {
  std::vector<double> values(200, 0.0);
  values[0] = kNan, values[1] = values[2] = 5, values[3] = -kInfinity;
  for (const Shape& shape : {Shape{50, 10}, Shape{130, 100}, Shape{200, 200}}) {
    const auto extremes = [](Inputs x) {
      return Arrays{argmax(x[0], {.axis = 1}), argmin(x[0], {.axis = 0}), argmax(x[0]),
                    max(x[0], {.axis = 1})};
    };
    EXPECT_TRUE(Case(extremes, {picks(values, shape, f32)}).matches_evaluator(kExactly));
  }
}

TEST(Reductions, FewLongRowsAreCutAndManyAreNot) {
  EXPECT_EQ(kernels(sum_over(1, {2, kMaxTeamRow})), 1);
  EXPECT_EQ(kernels(sum_over(1, {2, 2 * kMaxTeamRow})), 2);
  for (const std::int64_t rows : {kEnoughTeams - 1, kEnoughTeams}) {
    const Case sums(
        [&](Inputs x) {
          return Arrays{sum(broadcast_to(x[0], {rows, 2 * kMaxTeamRow}), {.axis = 1})};
        },
        {data({1})});
    EXPECT_EQ(kernels(sums), rows < kEnoughTeams ? 2 : 1);
  }
}

TEST(Reductions, ResultsAreUsedInTheirOwnKernelOrInPlace) {
  const auto normalise = [](Inputs x) {
    const Array totals = sum(x[0], {.axis = 1});
    return Arrays{x[1] + totals, x[2] - max(x[0], {.axis = 1, .keepdims = true}), x[0] - sum(x[0])};
  };
  for (const Shape& shape : {Shape{7, 3}, Shape{11, 100}, Shape{35, 1000}}) {
    EXPECT_TRUE(Case(normalise, {integers(shape), integers({shape[0]}), integers(shape, f32, 0, 5)})
                    .matches_evaluator(kExactly));
  }
  EXPECT_TRUE(Case(layer_norm_gradients, {data({600, 96}), data({96}, 1), data({600, 96}, 2)})
                  .matches_evaluator(Tolerance{1e-4, 1e-3}));
}

TEST(Reductions, FullOnesShareAPassWithAnyKindOfKernel) {
  const auto elementwise = [](Inputs x) { return Arrays{x[0] * 3, sum(x[0] * 3), max(x[0])}; };
  const auto tiled = [](Inputs x) { return Arrays{x[0].T() + 1, sum(x[0].T() + 1)}; };
  const auto rows = [](Inputs x) {
    const Array centred = x[0] - max(x[0], {.axis = 1, .keepdims = true});
    return Arrays{centred, sum(centred)};
  };
  for (const Shape& shape : {Shape{128, kMaxTeamRow / 128}, Shape{129, 257}, Shape{260, 132}}) {
    for (const Case& program : {Case(elementwise, {integers(shape)}),
                                Case(tiled, {integers(shape)}), Case(rows, {integers(shape)})}) {
      EXPECT_TRUE(program.matches_evaluator(kExactly));
    }
  }
  const auto loss = value_and_grad([](Array x) { return sum(nn::gelu(x)); });
  const Case gelu([&](Inputs x) { return tree_leaves(loss(x[0])); }, {data({65'536})});
  EXPECT_TRUE(gelu.matches_evaluator());
  if (!is_simulated()) return;
  EXPECT_LE(counted(gelu).traffic, 1.05);
}

TEST(Reductions, SoftmaxIsOneLaunch) {
  for (const Shape& shape : {Shape{5, 3}, Shape{128, 10}, Shape{30, 1001}, Shape{16, 1024},
                             Shape{3, 4096}, Shape{3, 4100}, Shape{2, kMaxTeamRow}}) {
    const Case rows(softmax, {data(shape)});
    EXPECT_TRUE(rows.matches_evaluator(Tolerance{1e-5, 1e-9}));
    if (!is_simulated()) continue;
    EXPECT_EQ(counted(rows).totals.kernels.launches, 1) << shape;
  }
}

// Transposes.

TEST(Transposes, EveryTileShape) {
  for (const Shape& shape :
       {Shape{15, 17}, Shape{16, 16}, Shape{64, 96}, Shape{33, 65}, Shape{1500, 3}, Shape{2, 700},
        Shape{63, 63}, Shape{129, 40}, Shape{17, 1001}}) {
    const Case turn([](Inputs x) { return Arrays{x[0].T() * 2}; }, {data(shape)});
    EXPECT_TRUE(turn.matches_evaluator(kExactly));
    EXPECT_EQ(ptx_of(turn).find("st.shared") != std::string::npos,
              shape[0] * shape[1] >= kMinTiledElements);
  }
}

TEST(Transposes, EveryPermutationAndWidth) {
  for (const Dims& order : {Dims{0, 2, 1}, Dims{1, 0, 2}, Dims{1, 2, 0}, Dims{2, 1, 0}}) {
    for (const DType dtype : {bool_, f16, f64}) {
      EXPECT_TRUE(Case([&](Inputs x) { return Arrays{transpose(x[0], order)}; },
                       {integers({35, 9, 40}, dtype, 0, 2)})
                      .matches_evaluator(kExactly));
    }
  }
}

TEST(Transposes, MoreOperandsThanSharedMemoryHolds) {
  Arrays operands;
  for (int i = 0; i < 7; ++i) operands.push_back(integers({40, 40}, f64, -9, 9, i));
  EXPECT_TRUE(Case(sum_of_transposes, operands).matches_evaluator(kExactly));
}

// Cumulative operations.

TEST(Cumulative, RowsAndColumnsOfEveryLength) {
  constexpr std::int64_t kPart = kBlockThreads * kTermsPerThread;
  for (const Shape& shape : {Shape{4, 1, 1}, Shape{50, 7, 1}, Shape{3, 33, 1}, Shape{2, kPart, 1},
                             Shape{2, kPart + 1, 1}, Shape{1, 20'011, 1}, Shape{2, 9, 50},
                             Shape{1, 128, 40}, Shape{2, 129, 40}, Shape{1, 3001, 3}}) {
    const auto both_ways = [](Inputs x) {
      return Arrays{cumsum(x[0], {.axis = 1}), cumsum(x[0] * 2, {.axis = 1, .reverse = true})};
    };
    EXPECT_TRUE(Case(both_ways, {integers(shape)}).matches_evaluator(kExactly));
  }
}

TEST(Cumulative, EveryOperationAndDType) {
  const auto running = [](Inputs x) {
    return Arrays{cummax(x[0]), cummin(x[0], {.reverse = true}), cumprod(x[1])};
  };
  for (const DType dtype : kDTypes) {
    const Array signs = picks({1, is_unsigned_integer(dtype) ? 3.0 : -1.0}, {5000}, dtype);
    EXPECT_TRUE(
        Case(running, {integers({5000}, dtype, -3000, 3000), signs}).matches_evaluator(kExactly));
  }
}

// Sorting.

Arrays orders(Inputs x) { return {argsort(x[0]), argsort(x[0], {.descending = true})}; }

TEST(Sort, IsStableAtEveryLength) {
  for (const Shape& shape :
       {Shape{3, 0}, Shape{3, 1}, Shape{200, 2}, Shape{41, 7}, Shape{3, 300}, Shape{2, kSortedRun},
        Shape{2, kSortedRun + 1}, Shape{2, 2 * kSortedRun + 5}, Shape{1, 5 * kSortedRun}}) {
    EXPECT_TRUE(Case(orders, {integers(shape, f32, -50, 50)}).matches_evaluator(kExactly));
  }
}

TEST(Sort, OfReshapedKeysGoesAlongTheirNewRows) {
  const auto order = jit([](Array x) { return argsort(x.reshape({2, 4})); });
  EXPECT_TRUE(equals(order(array({{7, 3}, {1, 5}, {2, 9}, {8, 0}}).astype(u32)),
                     array({{2, 1, 3, 0}, {3, 0, 2, 1}})));
}

TEST(Sort, EveryDTypeWithItsExtremes) {
  const std::vector<double> values = {kNan, -kNan, 0.0, -0.0, 1, -1, 100, kInfinity, -kInfinity};
  for (const DType dtype : kDTypes) {
    EXPECT_TRUE(
        Case(orders, {picks(values, {kSortedRun + 30}, dtype)}).matches_evaluator(kExactly));
  }
  EXPECT_TRUE(
      Case([](Inputs x) { return Arrays{sort(x[0], {.axis = 0})}; }, {picks(values, {60, 20}, f32)})
          .matches_evaluator(kExactly));
}

// Scatters.

TEST(Scatter, RepeatedAndStrayIndicesInEveryDType) {
  const auto updates = [](Inputs x) {
    const auto at = x[0].at(x[1]);
    return Arrays{at.set(x[2]), at.add(x[2]), at.multiply(x[2]), at.min(x[2]), at.max(x[2])};
  };
  for (const DType dtype : kDTypes) {
    const Arrays arguments = {integers({37}, dtype), integers({150}, i32, -45, 45),
                              picks({1, 1, 2, -1, 0}, {150}, dtype)};
    EXPECT_TRUE(Case(updates, arguments).matches_evaluator(kExactly));
  }
}

TEST(Scatter, NanAndSignedZeroSurvive) {
  const auto updates = [](Inputs x) {
    const auto at = x[0].at(x[1]);
    return Arrays{at.add(x[2]), at.min(x[2]), at.max(x[2])};
  };
  const std::vector<double> values = {kNan, 0.0, -0.0, -0.0, -0.0, kInfinity};
  for (const DType dtype : {f16, f32, f64}) {
    const Arrays arguments = {picks(values, {200}, dtype), integers({300}, i32, 0, 250),
                              picks(values, {300}, dtype, 1)};
    EXPECT_TRUE(Case(updates, arguments).matches_evaluator(kExactly));
  }
}

TEST(Scatter, LastOfOverlappingWindowsWins) {
  for (const bool clamp : {false, true}) {
    const auto overlap = [&](Inputs x) {
      return detail::bind_all(ir::kScatterSet({{0}, {3, 5}, clamp}), x);
    };
    EXPECT_TRUE(Case(overlap, {data({20, 5}), data({30, 3, 5}, 1), integers({30}, i32, -3, 22)})
                    .matches_evaluator(kExactly));
  }
}

TEST(Scatter, WindowsThatCannotCollideNeedNoAtomics) {
  const auto each_row = vmap([](Array row, Array i) { return row.at(i).set(7); });
  const Case batched([&](Inputs x) { return Arrays{each_row(x[0], x[1])}; },
                     {data({50, 9}), integers({50}, i32, -12, 12)});
  const Case single([](Inputs x) { return Arrays{x[0].at(x[1]).add(1)}; },
                    {integers({5, kMinVectorisedElements}, i8), array(3)});
  for (const Case& update : {batched, single}) {
    EXPECT_TRUE(update.matches_evaluator(kExactly));
    EXPECT_EQ(kernels(update), 1);
    EXPECT_THAT(ptx_of(update), Not(HasSubstr("atom.")));
  }
}

// Products and windows.

Case convolution(const Shape& input, const Shape& kernel, const nn::ConvOptions& options,
                 DType dtype = f32) {
  const auto with_gradients = [=](Inputs x) {
    const auto conv = [&](Array v, Array w) { return nn::conv(v, w, options); };
    const auto [output, pullback] = vjp(conv, x[0], x[1]);
    Arrays results = tree_leaves(pullback(sign(output - 0.5)));
    results.push_back(output);
    return results;
  };
  return {with_gradients, {integers(input, dtype, -3, 3), integers(kernel, dtype, -3, 3, 1)}};
}

TEST(Convolution, ForwardAndBothGradients) {
  const Tolerance exact{0, 0};
  for (const Case& conv : {
           convolution({2, 9, 3}, {3, 3, 4}, {}),
           convolution({3, 12, 11, 4}, {3, 2, 4, 8}, {.padding = "same"}),
           convolution({2, 13, 12, 6}, {3, 3, 3, 10},
                       {.stride = {2, 3}, .padding = "same", .dilation = {2, 1}, .groups = 2}),
           convolution({2, 10, 10, 5}, {5, 5, 1, 5}, {.stride = 2, .groups = 5}),
           convolution({2, 6, 6, 4}, {3, 3, 4, 4}, {.padding = "same", .input_dilation = 2}),
           convolution({1, 5, 6, 7, 3}, {2, 3, 2, 3, 6}, {.stride = {1, 2, 3}}),
           convolution({2, 3, 3, 2}, {4, 4, 2, 3}, {}),
           convolution({2, 9, 9, 4}, {3, 3, 4, 8}, {}, bf16),
           convolution({2, 9, 9, 4}, {3, 3, 4, 8}, {}, f64),
       }) {
    EXPECT_TRUE(conv.matches_evaluator(exact));
  }
  if (!is_simulated()) return;
  EXPECT_EQ(counted(convolution({3, 12, 11, 4}, {3, 2, 4, 8}, {})).totals.cublas_calls, 3);
}

TEST(Pooling, ValuesAndGradients) {
  const auto pools = [](Inputs x) {
    const auto greatest = [](Array v) { return nn::max_pool(v, {3, 2}, {.stride = 2}); };
    return Arrays{greatest(x[0]), grad([&](Array v) { return sum(greatest(v)); })(x[0]),
                  nn::avg_pool(x[0], {5, 5}, {.padding = "same"})};
  };
  EXPECT_TRUE(Case(pools, {data({3, 14, 13, 8})}).matches_evaluator(kClose));
}

TEST(Products, FloatsGoToCublasAsTheyAreAndTheRestToKernels) {
  for (const DType dtype : kDTypes) {
    const Case product(
        [](Inputs x) { return Arrays{matmul(x[0], x[1]), matmul(x[1].T(), x[0].T())}; },
        {integers({20, 40}, dtype, -2, 2), integers({40, 36}, dtype, 0, 1)});
    EXPECT_TRUE(product.matches_evaluator(Tolerance{0, 0}));
    EXPECT_EQ(kernels(product) == 0, is_float(dtype)) << dtype;
    if (dtype == bf16) EXPECT_THAT(product.listing("sm_75").report, HasSubstr("dot -> f32"));
    if (!is_simulated()) continue;
    EXPECT_EQ(counted(product).totals.cublas_calls > 0, is_float(dtype)) << dtype;
  }
}

// Indices.

/// Every kind of kernel, with `x + term` fused into it.
Arrays every_kind(const Array& x, const Array& term) {
  const Array rows = arange(x.shape(0)) % 3;
  return {(x + term).T(), sum(x * term, {.axis = 0}),    sum(x - term, {.axis = 1}),
          max(x ^ term),  cumsum(x | term, {.axis = 1}), x.at(rows).add(x & term),
          argsort(x)};
}

TEST(Indices, Have64BitsOnlyWhereTheyMust) {
  constexpr std::int64_t kStep = std::int64_t{1} << 30;
  std::vector<std::int64_t> positions(256);
  for (int i = 0; i < 256; ++i) positions[i] = 5 + i * kStep;
  const Array x = integers({130, 256}, i64);
  const Case stored([](Inputs v) { return every_kind(v[0], v[1]); }, {x, array(positions)});
  EXPECT_TRUE(stored.matches_evaluator(kExactly));
  const auto computed =
      jit([](Array v) { return every_kind(v, arange(256 * kStep, i64)[slice(5, none, kStep)]); });
  const Arrays expected = stored.run(), actual = computed(x);
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(equals(actual[i], expected[i]));

  const Case reversal([](Inputs v) { return Arrays{flip(v[0], {.axis = 0})}; }, {data({30, 70})});
  EXPECT_THAT(ptx_of(reversal), Not(::testing::ContainsRegex("mul\\.(hi|lo)\\.[su]64")));
}

TEST(Indices, KernelsOverTenBillionElementsCompile) {
  const auto vast = [](Inputs v) {
    return every_kind(cumsum(broadcast_to(v[0], {100'003, 100'001}), {.axis = 0}), v[0]);
  };
  EXPECT_THAT(ptx_of(Case(vast, {array(1)})), HasSubstr("1000040000"));
}

// What the kernels cost.

TEST(Traffic, KernelsTouchLittleMoreThanTheirData) {
  SKIP_UNLESS_SIMULATED();
  const auto turned = [](const Shape& shape, const Dims& order) {
    return Case([&](Inputs x) { return Arrays{transpose(x[0], order)}; }, {data(shape)});
  };
  const std::pair<const char*, Case> programs[] = {
      {"elementwise", Case(arithmetic, {data({65'539}), data({65'539}, 1)})},
      {"bytes", Case(arithmetic, {integers({65'536}, i8), integers({65'536}, i8)})},
      {"short rows", sum_over(1, {4096, 16})},
      {"rows", sum_over(1, {64, 1024})},
      {"unaligned rows", sum_over(1, {64, 1001})},
      {"columns", sum_over(0, {1024, 256})},
      {"narrow columns", sum_over(0, {32'768, 3})},
      {"middle axis", sum_over(1, {8, 128, 64})},
      {"full", sum_over(0, {262'144})},
      {"full with a tail", sum_over(0, {100'003})},
      {"softmax", Case(softmax, {data({64, 1024})})},
      {"transpose", turned({256, 256}, {1, 0})},
      {"unaligned transpose", turned({250, 301}, {1, 0})},
      {"narrow transpose", turned({16'384, 3}, {1, 0})},
      {"channels first", turned({4, 32, 32, 16}, {0, 3, 1, 2})},
  };
  for (const auto& [name, program] : programs) EXPECT_LE(counted(program).traffic, 1.25) << name;
}

// Odd rows straddle sectors, and lengths just over a warp leave a sliver.
TEST(Traffic, RaggedRowsCostNoMore) {
  SKIP_UNLESS_SIMULATED();
  const auto turn = [](Inputs x) { return Arrays{x[0].T()}; };
  for (const std::int64_t length : {3, 17, 33, 66, 68, 129, 257, 1001}) {
    for (const DType dtype : {f32, f64}) {
      const Array x = integers({131'072 / length, length}, dtype);
      const std::pair<const char*, Case> programs[] = {
          {"row sums", Case([](Inputs v) { return Arrays{sum(v[0], {.axis = 1})}; }, {x})},
          {"column sums", Case([](Inputs v) { return Arrays{sum(v[0], {.axis = 0})}; }, {x})},
          {"softmax", Case(softmax, {x})},
          {"transpose", Case(turn, {x})},
      };
      for (const auto& [name, program] : programs) {
        EXPECT_LE(counted(program).traffic, 1.25) << name << " of " << x.type();
      }
    }
  }
}

TEST(Parallelism, NoThreadDoesAHundredthOfTheWork) {
  SKIP_UNLESS_SIMULATED();
  const Shape shape = 65'536;
  const auto unary = [&](Array (*f)(Operand)) {
    return Case([&](Inputs x) { return Arrays{f(x[0])}; }, {data(shape)});
  };
  const auto scatter = [&](Array (Updater::*update)(Operand, const UpdateOptions&) const) {
    return Case([&](Inputs x) { return Arrays{(x[0].at(x[1]).*update)(x[2], {})}; },
                {data({1000}), integers(shape, i32, 0, 999), data(shape, 1)});
  };
  const std::pair<const char*, Case> programs[] = {
      {"sum", unary(sum)},
      {"rows", sum_over(1, {2, 32'768})},
      {"columns", sum_over(0, {32'768, 2})},
      {"argmax", unary(argmax)},
      {"cumsum", unary(cumsum)},
      {"sort", unary(sort)},
      {"scatter add", scatter(&Updater::add)},
      {"scatter max", scatter(&Updater::max)},
      {"scatter set", scatter(&Updater::set)},
  };
  for (const auto& [name, program] : programs) {
    const WeftSimCost cost = counted(program).totals.kernels;
    EXPECT_LT(100 * cost.max_thread_instructions, cost.thread_instructions) << name;
  }
}

}  // namespace
}  // namespace weft::testing
