// Runs the checks on seeded random programs. To choose the seeds and the checks:
//
//   ./dev test //tests/random:random_test --test_env=WEFT_SEEDS=1000:2000 --test_filter='*Vmap*'
//
// WEFT_SEEDS is one seed, or a range without its end. With WEFT_VERBOSE set, each program is
// printed before it runs, which finds the one that crashes.

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "tests/random/checks.h"
#include "tests/random/generator.h"
#include "weft/ir/eval/evaluate.h"

namespace weft::testing {
namespace {

constexpr int kMaxReportedFaults = 10;

using Check = Fault (*)(const RandomProgram&, std::uint64_t seed);

Fault run(Check check, const RandomProgram& subject, std::uint64_t seed) {
  try {
    return check(subject, seed);
  } catch (const std::exception& error) {
    return std::string("it throws: ") + error.what();
  }
}

/// Describes the shortest start of a seed's program that has a fault.
std::string report(Check check, Flavour flavour, std::uint64_t seed, const Extensions& extensions) {
  for (int steps = 1; steps <= kMaxSteps; ++steps) {
    const RandomProgram subject = random_program(seed, flavour, steps, {}, extensions);
    if (const Fault fault = run(check, subject, seed)) {
      return *fault + "\nin the first " + std::to_string(steps) + " steps:\n" +
             format_as(subject.program);
    }
  }
  return "the fault does not repeat, in:\n" +
         format_as(random_program(seed, flavour, kMaxSteps, {}, extensions).program);
}

void check_all_seeds(Check check, Flavour flavour, const Extensions& extensions = {}) {
  const auto [first, last] =
      seed_range(extensions.draws_complex ? kComplexSeeds : default_seeds(flavour));
  ASSERT_LT(first, last) << "WEFT_SEEDS selects no seed";
  int faults = 0;
  for (std::uint64_t seed = first; seed < last && faults < kMaxReportedFaults; ++seed) {
    const RandomProgram subject = random_program(seed, flavour, kMaxSteps, {}, extensions);
    if (std::getenv("WEFT_VERBOSE"))
      std::cerr << "seed " << seed << "\n" << subject.program << "\n";
    if (const Fault fault = run(check, subject, seed)) {
      ADD_FAILURE() << "seed " << seed << ": " << *fault << "\n"
                    << report(check, flavour, seed, extensions);
      ++faults;
    }
  }
}

TEST(RandomPrograms, CompiledCodeEqualsTheEvaluatorAndKeepsItsInputs) {
  check_all_seeds(check_compiled, Flavour::kMixed);
}

TEST(RandomPrograms, VmapEqualsALoop) { check_all_seeds(check_vmap, Flavour::kMixed); }

TEST(RandomPrograms, NanAndInfinitySurviveCompilation) {
  check_all_seeds(check_compiled, Flavour::kNonFinite);
}

TEST(RandomPrograms, NanAndInfinityStayInTheirRowsUnderVmap) {
  check_all_seeds(check_vmap, Flavour::kNonFinite);
}

TEST(RandomPrograms, PatternsAtTheirThresholdsSurviveCompilation) {
  check_all_seeds(check_compiled, Flavour::kPatterns);
}

TEST(RandomPrograms, CompileRightWithAnySchedule) {
  check_all_seeds(check_any_schedule, Flavour::kMixed);
}

TEST(RandomPrograms, PatternsCompileRightWithAnySchedule) {
  check_all_seeds(check_any_schedule, Flavour::kPatterns);
}

TEST(ComplexPrograms, CompileRight) {
  check_all_seeds(check_compiled, Flavour::kMixed, kWithComplex);
}

TEST(ComplexPrograms, VmapEqualsALoop) {
  check_all_seeds(check_vmap, Flavour::kMixed, kWithComplex);
}

TEST(ComplexPrograms, HaveTheRightDerivatives) {
  check_all_seeds(check_derivatives, Flavour::kSmooth, kWithComplex);
}

TEST(Evaluator, KeepsTheDigitsOfALongProduct) {
  constexpr std::int64_t kTerms = 262144;
  std::vector<double> tenths(kTerms, 0.1), ones(kTerms, 1);
  double total = 0;
  const ir::Type vector{f64, {kTerms}};
  const ir::View operands[] = {{vector, tenths.data()}, {vector, ones.data()}};
  const ir::View results[] = {{{f64, {}}, &total}};
  ir::evaluate(ir::kDot({{0}, {0}, {}}), operands, results);
  EXPECT_NEAR(total, kTerms * 0.1, kTerms * 0.1 * 1e-13);
}

TEST(Cholesky, OfAnInfinityIsTheSameAloneAndInABatch) {
  for (const int rows : {3, 40}) {
    const Array a = eye(rows, f64).at({1, 0}).set(INFINITY);
    const Array alone = linalg::cholesky(a),
                batch = jit(vmap([](Array x) { return linalg::cholesky(x); }))(stack({a, a}));
    EXPECT_TRUE(all(isnan(alone) == (tril(ones({rows, rows})) > 0)).item<bool>()) << rows;
    EXPECT_TRUE(all(isnan(batch) == isnan(alone)).item<bool>()) << rows;
  }
}

TEST(RandomPrograms, DerivativesAreAdjointAndAgreeWithFiniteDifferences) {
  check_all_seeds(check_derivatives, Flavour::kSmooth);
}

}  // namespace
}  // namespace weft::testing
