// Whole programs through the compiler: their values against the reference evaluator, and the kernel
// counts and memory plans that their speed rests on.
#include <string>

#include <gmock/gmock.h>

#include "tests/lowering/kernels.h"
#include "tests/lowering/program_case.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/buffer.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Arrays gelu_and_gradient(Inputs x) {
  const auto [value, gradient] = value_and_grad([](Array v) { return sum(nn::gelu(v)); })(x[0]);
  return {value, gradient};
}

TEST(Fusion, ElementwiseChainIsOneKernelAtEveryLength) {
  for (const int length : {1, 3, 8, 17, 67, 1000, 300'001}) {
    const Case chain([](Inputs x) { return Arrays{tanh(x[0] * x[1] + 1), x[0] - x[1]}; },
                     {data({length}), data({length}, 1)});
    EXPECT_TRUE(chain.matches_evaluator());
    EXPECT_EQ(chain.kernels(), 1);
    EXPECT_EQ(chain.planned_bytes(), 0);
  }
}

TEST(Fusion, SoftmaxIsOneKernel) {
  for (const Shape& shape :
       {Shape{5, 3}, Shape{300, 1001}, Shape{3, lowering::kMaxCachedRow + 5}}) {
    const Case rows(softmax, {data(shape)});
    EXPECT_TRUE(rows.matches_evaluator(Tolerance{1e-5, 1e-9}));
    EXPECT_EQ(rows.kernels(), 1) << rows.listing().report;
    EXPECT_EQ(rows.planned_bytes(), 0);
  }
}

TEST(Fusion, ValueAndGradientShareOnePass) {
  const Case gelu(gelu_and_gradient, {data({200'003})});
  EXPECT_TRUE(gelu.matches_evaluator());
  // The second kernel adds the chunks' sums.
  EXPECT_EQ(gelu.kernels(), 2) << gelu.listing().report;
  EXPECT_LT(gelu.planned_bytes(), 1024);
}

TEST(Fusion, RowAndColumnReductionsShareOnePass) {
  const Case norm(layer_norm_gradients, {data({256, 300}), data({300}, 1), data({256, 300}, 2)});
  EXPECT_TRUE(norm.matches_evaluator());
  EXPECT_EQ(norm.kernels(), 2) << norm.listing().report;
  EXPECT_LT(norm.planned_bytes(), 256 * 300);
}

TEST(Fusion, ReductionsOverEverySetOfAxes) {
  for (const Shape& shape : {Shape{3, 5, 7}, Shape{130, 70, 3}, Shape{2, 3, 40'001}}) {
    const auto reductions = [](Inputs x) {
      return Arrays{sum(x[0]),
                    max(x[0], {.axis = 0}),
                    sum(x[0], {.axis = 1}),
                    sum(x[0], {.axis = 2}),
                    min(x[0], {.axis = {0, 1}}),
                    sum(x[0], {.axis = {0, 2}}),
                    argmax(x[0], {.axis = 2})};
    };
    EXPECT_TRUE(Case(reductions, {data(shape)}).matches_evaluator(Tolerance{1e-4, 2e-3}));
  }
}

TEST(Fusion, SumThatTwoPassesReadHasOneValue) {
  for (const int rows : {1, 9, 17, 33}) {
    const auto find_ties = [](Inputs x) {
      const Array y = sum(x[0], {.axis = 2});
      return Arrays{y == max(y, {.axis = 1, .keepdims = true})};
    };
    EXPECT_TRUE(Case(find_ties, {data({rows, 5, 100})}).matches_evaluator());
  }
}

TEST(Fusion, StencilNeedsNoPaddedCopyAndNoGather) {
  const Case stencil([](Inputs u) { return Arrays{diffuse(u[0])}; }, {data({40, 100})});
  EXPECT_TRUE(stencil.matches_evaluator());
  EXPECT_EQ(stencil.kernels(), 1);
  EXPECT_THAT(stencil.listing().mlir, Not(HasSubstr("gather")));
}

TEST(Fusion, ValueReadAtSeveralPositionsIsStored) {
  const auto smooth = [](Inputs inputs) {
    Array x = inputs[0];
    for (int i = 0; i < 30; ++i) x = sin(x[slice(1, none)] + x[slice(none, -1)]) * 0.5;
    return Arrays{x};
  };
  const Case chain(smooth, {data({100})});
  EXPECT_TRUE(chain.matches_evaluator());
  EXPECT_LE(chain.kernels(), 30);
}

TEST(Fusion, LongChainIsCutIntoKernelsAndFunctions) {
  const auto iterate = [](Inputs inputs) {
    Array x = inputs[0];
    for (int i = 0; i < 3 * lowering::kStepsPerFunction; ++i)
      x = flip(sin(x)) * 0.5 + sin(x) * 0.25;
    return Arrays{x};
  };
  const Case chain(iterate, {data({50})});
  EXPECT_TRUE(chain.matches_evaluator());
  EXPECT_THAT(chain.listing().mlir, HasSubstr("steps_from_"));
}

TEST(Fusion, ViewsOfViews) {
  const auto views = [](Inputs x) {
    const Array mixed = transpose(x[0], {2, 0, 1}).reshape({6, 20})[{slice(none, none, -2)}];
    return Arrays{roll(mixed, 7).reshape({4, 15}).T(), concatenate({x[0], x[0] * 2}, {.axis = 1}),
                  stack({mixed, mixed, mixed + 1, mixed, mixed, mixed}), x[0], x[0]};
  };
  EXPECT_TRUE(Case(views, {data({4, 5, 6})}).matches_evaluator());
}

TEST(Fusion, AChainOfTransposesAndReshapesOfAnyLength) {
  for (const auto& [rounds, shape] :
       {std::pair(8, Shape{300, 200}), std::pair(6, Shape{1000, 999}),
        std::pair(100, Shape{31, 17}), std::pair(30, Shape{3, 5, 7})}) {
    const auto shuffle = [&](Inputs x) {
      Array cards = x[0];
      for (int i = 0; i < rounds; ++i) cards = transpose(cards).reshape(shape);
      return Arrays{cards};
    };
    EXPECT_TRUE(Case(shuffle, {data(shape)}).matches_evaluator()) << shape;
  }
}

TEST(Products, LargeOnesReadTransposedOperandsInPlace) {
  const Case product([](Inputs x) { return Arrays{matmul(x[0].T(), x[1].T())}; },
                     {data({40, 30}), data({50, 40}, 1)});
  EXPECT_TRUE(product.matches_evaluator());
  EXPECT_EQ(product.kernels(), 0);
}

TEST(Products, EveryLayout) {
  for (const char* formula : {"bij,bjk->bik", "bij,bkj->bki", "ibj,jkb->ikb", "bij,bjk->kbi",
                              "bij,bij->b", "abc,cbd->da", "abc,abd->cd"}) {
    for (const int n : {3, 20}) {
      const Case product([&](Inputs x) { return Arrays{einsum(formula, x[0], x[1])}; },
                         {data({n, n, n}), data({n, n, n}, 1)});
      EXPECT_TRUE(product.matches_evaluator()) << formula;
    }
  }
}

TEST(Memory, LoopUpdatesOneRowOfItsCarryInPlace) {
  const auto double_rows = [](Inputs x) {
    return Arrays{
        fori_loop(0, 100, [](Array i, Array c) { return c.at(i).set(c[i] * 2 + c[i - 1]); }, x[0])};
  };
  const Case loop(double_rows, {data({100, 256})});
  EXPECT_TRUE(loop.matches_evaluator(Tolerance{1e-3, 1e-3}));
  EXPECT_LT(loop.planned_bytes(), 4 * 256 * 4) << loop.listing().report;
}

TEST(Memory, LoopThatReadsNeighboursHasTwoBuffers) {
  for (const int trips : {1, 2, 5}) {
    const Case loop(
        [&](Inputs u) {
          return Arrays{fori_loop(0, trips, [](Array, Array c) { return diffuse(c); }, u[0])};
        },
        {data({32, 32})});
    EXPECT_TRUE(loop.matches_evaluator());
    EXPECT_EQ(loop.planned_bytes(), 32 * 32 * 4);
  }
}

TEST(Memory, WiderResultDoesNotOverwriteAnOperandOfAsManyBytes) {
  const auto widen_half = jit([](Array x) { return x[slice(500)].astype(i64); });
  EXPECT_TRUE(equals(widen_half(arange(1000)), arange(500, i64)));
}

TEST(Memory, MovedArgumentIsReusedAndSharedOneIsNot) {
  const auto twice = jit([](Array x) { return x * 2; });
  Array x = array({1.F, 2.F});
  const Array kept = x;
  x = twice(std::move(x));
  EXPECT_TRUE(equals(kept, array({1.F, 2.F})));

  const std::int64_t before = runtime::allocation_count();
  x = twice(std::move(x));
  EXPECT_EQ(runtime::allocation_count(), before);
  EXPECT_TRUE(equals(x, array({4.F, 8.F})));
}

TEST(Memory, CallAllocatesItsResultsAndOneArenaHoweverLongItsLoop) {
  const auto f = jit([](Array x, Array trips) {
    return fori_loop(0, trips, [](Array, Array u) { return diffuse(diffuse(u)); }, x);
  });
  const Array x = data({64, 64}), trips = array(500);
  f(x, trips);
  const std::int64_t before = runtime::allocation_count();
  f(x, trips);
  EXPECT_EQ(runtime::allocation_count() - before, 2);
}

TEST(Memory, BorrowedMemoryIsNeverWritten) {
  const std::vector<float> values = {1, 2};
  const Array result = jit([](Array x) { return x * 2; })(borrow(std::span(values), {2}));
  EXPECT_TRUE(equals(result, array({2.F, 4.F})));
  EXPECT_EQ(values, (std::vector<float>{1, 2}));
}

TEST(Cache, EqualProgramsCompileOnce) {
  const Array x = data({7});
  const auto call = [&] { return jit([](Array v) { return cos(v) * 3; })(x); };
  call();
  const std::int64_t before = detail::compile_count();
  call();
  EXPECT_EQ(detail::compile_count(), before);
}

TEST(Cpu, CodeIsVectorisedAndThreaded) {
  const std::string mlir = Case(softmax, {data({512, 512})}).listing().mlir;
  EXPECT_THAT(mlir, HasSubstr("vector<"));
  EXPECT_THAT(mlir, HasSubstr("weft_parallel_for"));
}

TEST(Gpu, PtxasAssemblesTheMnistStep) {
  struct Layer {
    Array w, b;
  };
  using Params = std::vector<Layer>;
  const auto loss = [](const Params& params, Array x, Array labels) {
    for (std::size_t i = 0; i + 1 < params.size(); ++i) {
      x = tanh(matmul(x, params[i].w) + params[i].b);
    }
    x = matmul(x, params.back().w) + params.back().b;
    return -sum(nn::log_softmax(x) * nn::one_hot(labels, 10)) / 128;
  };
  const auto step = [&](const Params& params, Array x, Array labels) {
    return tree_map([](Array p, Array g) { return p - 0.05 * g; }, params,
                    grad(loss)(params, x, labels));
  };
  const Params params = {{zeros({784, 1024}), zeros({1024})},
                         {zeros({1024, 1024}), zeros({1024})},
                         {zeros({1024, 10}), zeros({10})}};
  const auto lowered =
      jit(step, {.target = "sm_90"}).lower(params, zeros({128, 784}), zeros({128}, i32));
  EXPECT_THAT(lowered.mlir(), HasSubstr("gpu.func"));
  EXPECT_THAT(lowered.assembly(), HasSubstr(".target sm_90"));
  EXPECT_TRUE(assembles(lowered.assembly(), "sm_90"));
}

TEST(Gpu, PtxasAssemblesEveryKindOfKernel) {
  const Case rows(softmax, {data({64, 1024})});
  EXPECT_THAT(rows.listing("sm_80").assembly, HasSubstr("shfl.sync"));
  const auto indexing = [](Inputs x) {
    return Arrays{x[0].at(x[1]).add(x[0][x[1]]), cumsum(x[0], {.axis = 1}), diffuse(x[0]),
                  sum(x[0])};
  };
  for (const Case& program :
       {rows, Case(indexing, {data({64, 100}), array({3, 3, 9})}),
        Case(layer_norm_gradients, {data({64, 300}), data({300}), data({64, 300})})}) {
    EXPECT_TRUE(assembles(program.listing("sm_80").assembly, "sm_80"));
  }
}

}  // namespace
}  // namespace weft::testing
