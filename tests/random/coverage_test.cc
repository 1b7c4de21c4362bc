// The seeds that run by default must reach all of the compiler, or passing them would say little.

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "tests/random/choices.h"
#include "tests/random/generator.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/pipeline.h"

namespace weft::testing {
namespace {

struct Reached {
  std::set<const ir::Primitive*> primitives;
  std::set<DType> dtypes;
  bool empty_array = false;
  int depth = 0;

  void add(const ir::Program& program, int level = 0) {
    depth = std::max(depth, level);
    for (const ir::Equation& equation : program.equations()) {
      primitives.insert(&equation.op.primitive());
      for (const ir::Type& type : program.types(equation.outputs)) {
        dtypes.insert(type.dtype);
        empty_array |= type.size() == 0;
      }
      for (const ir::Program& nested : equation.op.programs()) add(nested, level + 1);
    }
  }
};

bool needs_devices(const ir::Primitive& primitive) {
  return primitive->family == ir::Family::kCollective || &primitive == &ir::kPmap ||
         &primitive == &ir::kReshard;
}

TEST(DefaultSeeds, ReachEveryPrimitiveAndDtype) {
  Reached reached;
  for (std::uint64_t seed = 0; seed < default_seeds(Flavour::kMixed); ++seed) {
    reached.add(ir::eliminate_dead_code(random_program(seed, Flavour::kMixed).program));
  }
  for (std::uint64_t seed = 0; seed < kComplexSeeds; ++seed) {
    reached.add(ir::eliminate_dead_code(
        random_program(seed, Flavour::kMixed, kMaxSteps, {}, kWithComplex).program));
  }
  for (const ir::Primitive* primitive : ir::all_primitives()) {
    // Only reverse mode and the compiler make these two.
    const std::string name = primitive->name();
    if (needs_devices(*primitive) || name == "custom_linear" || name == "unwritten") continue;
    EXPECT_TRUE(reached.primitives.contains(primitive)) << primitive->name();
  }
  EXPECT_EQ(reached.dtypes.size(), 15);
  EXPECT_TRUE(reached.empty_array);
  EXPECT_GE(reached.depth, 3);
}

TEST(DefaultSeeds, HaveTolerancesThatCanFail) {
  double outputs = 0, exact = 0, tight = 0;
  for (std::uint64_t seed = 0; seed < default_seeds(Flavour::kMixed); ++seed) {
    const RandomProgram subject = random_program(seed, Flavour::kMixed);
    const std::vector<ir::Type> types = subject.program.output_types();
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (!is_float(types[i].dtype)) continue;
      outputs += 1;
      exact += subject.tolerances[i] == 0 ? 1 : 0;
      tight += subject.tolerances[i] < 0.01 ? 1 : 0;
    }
  }
  EXPECT_GT(exact / outputs, 0.4);
  EXPECT_GT(tight / outputs, 0.8);
}

TEST(DefaultSeeds, TakeBothSidesOfEveryChoiceOfTheCpuCompiler) {
  Choices choices;
  for (const Flavour flavour : {Flavour::kMixed, Flavour::kPatterns}) {
    for (std::uint64_t seed = 0; seed < default_seeds(flavour); ++seed) {
      choices.add(random_program(seed, flavour).program);
    }
  }
  for (const std::string& side : choices.missing()) ADD_FAILURE() << "never reached: " << side;
}

TEST(DefaultSeeds, ReachTheTilesOfAGpuThatHasNoMemoryToSpare) {
  const lowering::Target roomy = lowering::target_named("sm_80");
  lowering::Target tight = roomy;
  tight.spare_bytes = 0;
  int tiled = 0;
  for (std::uint64_t seed = 0; seed < default_seeds(Flavour::kPatterns); ++seed) {
    const ir::Program program =
        ir::eliminate_dead_code(ir::inline_calls(random_program(seed, Flavour::kPatterns).program));
    const auto bytes_on = [&](const lowering::Target& target) {
      return lowering::lower(program, target).memory.arena_bytes;
    };
    if (bytes_on(tight) < bytes_on(roomy)) ++tiled;
  }
  EXPECT_GE(tiled, 8);
}

}  // namespace
}  // namespace weft::testing
