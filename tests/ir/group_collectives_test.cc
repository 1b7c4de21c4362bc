// Which collectives come to stand side by side, and which must not.
#include "weft/ir/passes/group_collectives.h"

#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

/// Writes a device's program, whose collectives are between two ranks.
class Grouping : public ::testing::Test {
 protected:
  Var input(const Shape& shape, DType dtype = f32) { return builder_.add_input({dtype, shape}); }
  Var add(const Op& op, std::vector<Var> inputs) {
    const std::vector<Var> outputs = builder_.add(op, std::move(inputs), {});
    return outputs.empty() ? -1 : outputs[0];
  }
  Var collective(const PrimitiveWith<Collective>& primitive, Var operand) {
    return add(primitive({.axes = {}, .groups = {{0, 1}}, .size = 2}), {operand});
  }
  Var total(Var matrix) { return add(kReduceSum({.axes = {0, 1}}), {matrix}); }

  /// The names of the ops after the pass.
  std::string order(std::vector<Var> outputs) {
    const Program program =
        group_collectives(std::exchange(builder_, {}).build(std::move(outputs)));
    std::string names;
    for (const Equation& equation : program.equations()) {
      names += (names.empty() ? "" : " ") + std::string(equation.op.name());
    }
    return names;
  }

 private:
  ProgramBuilder builder_;
};

TEST_F(Grouping, MovesOnlyWhatALaterCollectiveNeeds) {
  const Var x = input({4}), y = input({4});
  const Var first = add(kNeg, {collective(kPsum, x)}), unrelated = add(kCos, {x});
  const Var second = collective(kPmax, add(kSin, {y}));
  EXPECT_EQ(order({first, unrelated, second}), "sin psum pmax neg cos");
}

TEST_F(Grouping, PutsChainsSideBySide) {
  const auto chain = [&] { return collective(kPsum, add(kExp, {collective(kPmax, input({4}))})); };
  EXPECT_EQ(order({chain(), chain()}), "pmax pmax exp exp psum psum");
}

TEST_F(Grouping, LeavesEffectsAndBarriersInPlace) {
  const Var x = input({4}), first = collective(kPsum, x);
  add(kCheck({"it holds"}), {input({}, bool_)});
  const Var held_back = collective(kPmax, add(kBarrier, {x}));
  EXPECT_EQ(order({first, held_back, collective(kPmin, x)}), "psum pmin check barrier pmax");
}

TEST_F(Grouping, GathersLargeWeightsOneByOne) {
  const auto layers = [&](std::int64_t width) {
    const Var weights = input({width});
    return order({total(collective(kAllGather, weights)), total(collective(kAllGather, weights))});
  };
  EXPECT_EQ(layers(1 << 21), "all_gather all_gather reduce_sum reduce_sum");
  EXPECT_EQ(layers(1 << 24), "all_gather reduce_sum all_gather reduce_sum");
}

TEST_F(Grouping, HoldsNoLargeGradientsBackToScatterThem) {
  const auto layers = [&](std::int64_t width) {
    const Var x = input({2, 1}), y = input({width});
    return order(
        {collective(kPsumScatter, add(kMul, {x, y})), collective(kPsumScatter, add(kAdd, {x, y}))});
  };
  EXPECT_EQ(layers(1 << 10), "mul add psum_scatter psum_scatter");
  EXPECT_EQ(layers(1 << 26), "mul psum_scatter add psum_scatter");
}

TEST_F(Grouping, SumsLargeGradientsThatAreAliveAnywayAtOnce) {
  const Var x = input({2, 1}), y = input({1 << 28});
  std::vector<Var> leaves = {add(kMul, {x, y}), add(kAdd, {x, y}), add(kSub, {x, y})};
  for (Var& leaf : leaves) leaf = total(collective(kPsum, leaf));
  EXPECT_EQ(order(leaves), "mul add sub psum psum psum reduce_sum reduce_sum reduce_sum");
}

}  // namespace
}  // namespace weft::ir
