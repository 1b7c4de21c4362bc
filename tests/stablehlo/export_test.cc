// All of the export that needs no other compiler. check.sh has XLA run the text.
#include <algorithm>
#include <map>
#include <set>
#include <string>

#include <gmock/gmock.h>

#include "tests/stablehlo/cases.h"
#include "tests/support/files.h"
#include "weft/core/execute/executable.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/stablehlo/pipeline.h"
#include "weft/lowering/stablehlo/print.h"

namespace weft::testing {
namespace {

using ::testing::AllOf, ::testing::HasSubstr, ::testing::Not;

const bool kHasDevices = (set_cpu_device_count(2), true);

void expect_same_meaning(const ExportCase& subject) {
  const ir::Program prepared = lowering::stablehlo::prepare(ir::inline_calls(subject.program),
                                                            lowering::target_named(subject.target));
  const Fault fault = fault_in(evaluate_program(prepared, subject.inputs), subject);
  EXPECT_FALSE(fault) << subject.name << ": " << fault.value_or("");
  EXPECT_NO_THROW(lowering::stablehlo::print_module(prepared)) << subject.name;
}

TEST(Passes, KeepEachFunctionAtItsEdges) {
  for (const ExportCase& subject : elementwise_cases()) expect_same_meaning(subject);
}

TEST(Passes, KeepTheEdgeCases) {
  for (const ExportCase& subject : edge_cases()) expect_same_meaning(subject);
}

TEST(Passes, KeepRandomPrograms) {
  const auto [first, last] = seed_range(50);
  for (std::uint64_t seed = first; seed < last; ++seed) expect_same_meaning(random_case(seed));
}

/// By the name of each primitive, a program that only applies it, and has its equation at `line`.
void add_samples(const ir::Program& program, Location line,
                 std::map<std::string, ir::Program>& samples) {
  for (const ir::Equation& equation : program.equations()) {
    ir::ProgramBuilder builder;
    std::vector<ir::Var> inputs;
    for (const ir::Var input : equation.inputs)
      inputs.push_back(builder.add_input(program.type(input)));
    const std::vector<ir::Var> outputs = builder.add(equation.op, inputs, line);
    samples.try_emplace(std::string(equation.op.name()), std::move(builder).build(outputs));
    for (const ir::Program& nested : equation.op.programs()) add_samples(nested, line, samples);
  }
}

ir::Program with_custom_rules() {
  const auto f = [](Array x) { return sin(x); };
  const auto forward = custom_jvp(f, [](Array x, Array dx) { return std::pair(x, dx); });
  const auto reverse =
      custom_vjp(f, [](Array x) { return std::pair(x, x); }, [](Array, Array dy) { return dy; });
  return make_ir([&](Array x) {
    return std::tuple(forward(x), jvp(reverse, x, x).second, solvers::cg(f, x).value,
                      solvers::root(f, x).value);
  })(array(1.f));
}

constexpr char kLaterPrimitives[] = R"({ lambda a:f32[4] z:c64[4] m:f32[2,2] . let
  b:i32[2] = argselect[descending=true start=1 count=2] a
  c:f32[4] = reshard[mesh=["x=2","cpu:0","cpu:1"] splits=["x"]] a
  d:f32[4] = assume_uniform[axes=["i"]] a
  e:f32[4] = expect_uniform[axes=["i"]] a
  re:f32[4] = real z  im:f32[4] = imag z  w:c64[4] = to_complex re im
  f:f32[4] g:f32[4] = planar_fft[length=4] re im
  h:f32[3] i:f32[3] = planar_rfft[length=4] a
  j:f32[4] = planar_irfft[length=4] h i
  s:f32[2] = svd[vectors=false] m
  values:c64[2] vectors:c64[2,2] = eig m
  u:f32[] = unwritten[dtype=f32]
in () })";

const Primitive<> kOnHost("on_host", {.type = [](ir::Type x) { return x; },
                                      .host = [](std::span<const float>, std::span<float>) {}});

TEST(EveryPrimitive, IsPrintedOrRefusedAtItsLine) {
  const Location line = Location::current();
  std::map<std::string, ir::Program> samples;
  for (const ir::Program& program :
       {ir::parse(read_file("tests/ir/version_1.ir")), ir::parse(kLaterPrimitives),
        with_custom_rules(), make_ir([](Array x) { return kOnHost(x); })(array(1.f))}) {
    add_samples(program, line, samples);
  }
  const std::set<std::string> refused{"callback", "pmap", "on_host"};
  for (const ir::Primitive* primitive : ir::all_primitives()) {
    const std::string name = primitive->name();
    ASSERT_TRUE(samples.contains(name)) << "add a program with " << name << " to the list above";
    const auto text = [&] {
      return lowering::stablehlo::to_text(ir::inline_calls(samples.at(name)),
                                          lowering::host_target());
    };
    if (refused.contains(name) || (*primitive)->family == ir::Family::kCollective) {
      EXPECT_TRUE(throws(text, "StableHLO", name == "pmap" ? std::nullopt : std::optional(line)))
          << name;
    } else {
      EXPECT_THAT(text(), AllOf(HasSubstr("@main"), Not(HasSubstr("custom_call")))) << name;
    }
  }
}

TEST(Lowered, TakesAndGivesTheLeavesAndHoldsWhatIsCaptured) {
  const Array weights = array({1.f, -2.f});
  const Lowered lowered = jit([&](Array x, Array /*unused*/) {
                            return std::pair(x * weights, x);
                          }).lower(zeros({2}, f32), zeros({}, u8));
  EXPECT_EQ(lowered.stablehlo(), R"(module @weft {
  func.func public @main(%0: tensor<2xf32>, %1: tensor<ui8>) -> (tensor<2xf32>, tensor<2xf32>) {
    %2 = "stablehlo.constant"() {value = dense<"0x0000803F000000C0"> : tensor<2xf32>} : () -> tensor<2xf32>
    %3 = "stablehlo.multiply"(%0, %2) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    "func.return"(%3, %0) : (tensor<2xf32>, tensor<2xf32>) -> ()
  }
}
)");
}

TEST(Lowered, HasNoMoreArgumentsOrResultsForDefaultFloats) {
  const auto f = [](Array x, Array y) { return std::pair(x * y, x * sum(x) + 0.1); };
  EXPECT_THAT(
      jit(f).lower(ones({2}), ones({2}, f64)).stablehlo(),
      HasSubstr("(%0: tensor<2xf32>, %1: tensor<2xf64>) -> (tensor<2xf64>, tensor<2xf32>) {"));
}

TEST(Lowered, RefusesOnlyWhenItIsAskedForTheText) {
  const Lowered prints = jit([](Array x) { return debug_print("{}", x), x; }).lower(ones({2}));
  EXPECT_TRUE(throws([&] { prints.stablehlo(); }, "cannot call back into C++"));
  EXPECT_ERROR(jit([](Array x) { return debug_print("{}", x), x; }).lower(1).stablehlo(), "print");
  EXPECT_ERROR(pmap([](Array x) { return x; }).lower(ones({2})).stablehlo(), "one device");
  const auto inner = [](Array x) { return jit([&] { return -x; }).lower().stablehlo(), x; };
  EXPECT_TRUE(throws([&] { jit(inner)(ones({2})); }, "an array that is being traced"));
}

TEST(Lowered, KeepsLoopsRolled) {
  const auto text_for = [](int steps) {
    const auto f = [&](Array x) {
      return fori_loop(0, steps, [](Array, Array v) { return sin(v); }, x);
    };
    return jit(grad(f)).lower(array(1.f)).stablehlo();
  };
  EXPECT_THAT(text_for(1000), HasSubstr("stablehlo.while"));
  EXPECT_EQ(std::ranges::count(text_for(1000), '\n'), std::ranges::count(text_for(9000), '\n'));
}

TEST(Lowered, UsesStableHlosOwnLibraryUnlessTheTargetHasNone) {
  const auto f = [](Array a) { return fft::rfft(linalg::cho_solve(linalg::cholesky(a), a)); };
  const ir::Program program = make_ir(f)(eye(8));
  for (const char* name : {"stablehlo.fft", "stablehlo.cholesky", "stablehlo.triangular_solve"}) {
    EXPECT_THAT(detail::stablehlo_of(program, "cpu"), HasSubstr(name));
    EXPECT_THAT(detail::stablehlo_of(program, "cpu+no-libraries"), Not(HasSubstr(name)));
  }
}

}  // namespace
}  // namespace weft::testing
