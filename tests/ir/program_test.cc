// Building, verifying, printing, keying and evaluating programs.
#include "weft/ir/program.h"

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "weft/base/fail.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

using testing::throws;

Type integer() { return {i32, {}}; }

Var add(ProgramBuilder& builder, Op op, std::vector<Var> inputs,
        Location location = Location::current()) {
  return builder.add(std::move(op), std::move(inputs), location).at(0);
}

/// x op constant.
Program with_constant(const Op& op, Scalar constant) {
  ProgramBuilder builder;
  const Var x = builder.add_input({constant.dtype, {}});
  const Var y = add(builder, op, {x, add(builder, kConstant({constant}), {})});
  return std::move(builder).build({y});
}

Program only(const Op& op, const std::vector<Type>& types) {
  ProgramBuilder builder;
  std::vector<Var> inputs;
  inputs.reserve(types.size());
  for (const Type& type : types) inputs.push_back(builder.add_input(type));
  std::vector<Var> outputs = builder.add(op, inputs, Location::current());
  return std::move(builder).build(outputs);
}

/// Runs a program on i32 arrays, whose elements follow each other in one list.
std::vector<int> run(const Program& program, std::vector<int> inputs) {
  std::vector<int> outputs;
  for (const Type& type : program.output_types()) outputs.resize(outputs.size() + type.size());
  const auto views = [&](std::span<const Var> vars, int* next) {
    std::vector<View> result;
    for (const Var var : vars) {
      result.push_back({program.type(var), next});
      next += program.type(var).size();
    }
    return result;
  };
  evaluate(program, views(program.inputs(), inputs.data()),
           views(program.outputs(), outputs.data()));
  return outputs;
}

std::string message_at(const detail::Site& site) {
  try {
    const detail::SiteScope scope(site);
    detail::fail("{} is odd", Type{f32, {2, 3}});
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Error, BeginsWithWhatIsKnownOfTheSite) {
  const Location here = Location::current();
  EXPECT_EQ(message_at({"sin", here}), std::string(here.file_name()) + ":" +
                                           std::to_string(here.line()) + ": sin: f32[2,3] is odd");
  EXPECT_EQ(message_at({"sin", {}}), "sin: f32[2,3] is odd");
  EXPECT_EQ(message_at({}), "f32[2,3] is odd");
}

TEST(Dims, GrowsBeyondItsInlineRoom) {
  EXPECT_EQ(inserted(Dims::range(0, 5), 2, 9), (Dims{0, 1, 9, 2, 3, 4}));
  EXPECT_EQ(format_as(drop(Dims::range(0, 8), {1, 6})), "[0,2,3,4,5,7]");
  EXPECT_EQ(inverse_permutation({1, 2, 0}), (Dims{2, 0, 1}));
  EXPECT_EQ(broadcast_shapes({0, 1}, {2, 1, 3}), (Shape{2, 0, 3}));
  EXPECT_FALSE(broadcast_shapes({0}, {2}));
}

TEST(Scalar, PrintsTheShortestTextThatReadsBack) {
  EXPECT_EQ(format_as(Scalar::of(0.1F)), "0.1");
  EXPECT_EQ(format_as(Scalar::of(0.1).astype(f16)), "0.1");
  EXPECT_EQ(format_as(Scalar::of(1.01).astype(bf16)), "1.01");
  EXPECT_EQ(format_as(Scalar::of(-0.0).astype(f16)), "-0");
  EXPECT_EQ(format_as(Scalar::of(std::numeric_limits<float>::infinity()).astype(f16)), "inf");
  EXPECT_EQ(format_as(Scalar::of(~std::uint64_t{0})), "18446744073709551615");
}

TEST(Program, PrintsLikeAJaxpr) {
  const Op cond = Op(kCond).with_programs(
      {with_constant(kMul, Scalar::of(0.5F)), with_constant(kAdd, {f32, 0xffc0'0000})});
  ProgramBuilder builder;
  const Var index = builder.add_input(integer()), x = builder.add_input({f32, {3}});
  const Var y = add(builder, cond, {index, add(builder, kReduceSum({0}), {x})});
  builder.add(kCheck({"say \"no\""}), {add(builder, kConstant({Scalar::of(true)}), {})}, {});
  EXPECT_EQ(format_as(std::move(builder).build({y, x})), R"(weft_ir 1
{ lambda a:i32[] b:f32[3] . let
    c:f32[] = reduce_sum[axes=[0]] b
    d:f32[] = cond a c
      { lambda e:f32[] . let
          f:f32[] = mul e 0.5:f32
        in (f) }
      { lambda g:f32[] . let
          h:f32[] = add g nan(0xffc00000):f32
        in (h) }
    = check[message="say \"no\""] true:bool
  in (d, b) })");
}

TEST(Program, BuilderNamesTheLineOfABadEquation) {
  ProgramBuilder builder;
  const Var x = builder.add_input(integer());
  EXPECT_ERROR(add(builder, kSin, {x}), "sin takes floats or complex numbers, but got i32[]");
  EXPECT_ERROR(add(builder, kNeg, {7}), "no variable 7");
}

TEST(Program, VerifyFindsBrokenAssignments) {
  ProgramBuilder builder;
  const Var x = builder.add_input(integer()), y = add(builder, kNeg, {x});
  verify(ProgramBuilder(builder).build({y, x, y}));
  EXPECT_TRUE(
      throws([&] { verify(ProgramBuilder(builder).build({}, {y})); }, "before it is assigned"));
  EXPECT_TRUE(
      throws([&] { verify(ProgramBuilder(builder).build({x, y}, {y})); }, "assigned twice"));
}

TEST(Program, KnowsItsEffectsAndFreeAxes) {
  const Program sum = only(kPsum({{"i", "j"}, {}, 0}), {integer()});
  const Program mapped = only(kPmap({"i", 2, 1, 1, {}}).with_programs({sum}), {{i32, {2}}});
  EXPECT_EQ(sum.free_axes().size(), 2);
  ASSERT_EQ(mapped.free_axes().size(), 1);
  EXPECT_EQ(mapped.free_axes()[0], "j");
  EXPECT_FALSE(mapped.has_effects());
  EXPECT_TRUE(throws([&] { run(sum, {1}); }, "unknown axis name \"i\""));
  const Program check = only(kCheck({"no"}), {{bool_, {}}});
  EXPECT_TRUE(only(Op(kCall).with_programs({check}), {{bool_, {}}}).has_effects());
}

TEST(Program, NothingRecursesOnItsLength) {
  ProgramBuilder builder;
  const Program increment = with_constant(kAdd, Scalar::of(1));
  std::vector<Var> x = {builder.add_input(integer())};
  for (int i = 0; i < 100'000; ++i) x = builder.add_all(increment, x);
  const Program program = std::move(builder).build(x);
  verify(program);
  EXPECT_EQ(run(program, {5}), std::vector{100'005});
}

TEST(Fingerprint, ComparesBitsStructureAndIdentity) {
  const auto call = [](Scalar constant) {
    return fingerprint(Op(kCall).with_programs({with_constant(kAdd, constant)}));
  };
  EXPECT_EQ(call({f32, 0x7fc0'0000}), call({f32, 0x7fc0'0000}));
  EXPECT_NE(call(Scalar::of(0.F)), call(Scalar::of(-0.F)));
  EXPECT_NE(call(Scalar::of(0.F)), call(Scalar::of(0)));
  EXPECT_NE(fingerprint(kDot({{0, 1}, {}, {}})), fingerprint(kDot({0, 1, {}})));
  const Closure first{"f", std::make_shared<int>()}, second{"f", std::make_shared<int>()};
  EXPECT_EQ(fingerprint(kCallback({first})), fingerprint(kCallback({first})));
  EXPECT_NE(fingerprint(kCallback({first})), fingerprint(kCallback({second})));
}

TEST(Fingerprint, IgnoresTheNumbersOfVariables) {
  ProgramBuilder builder;
  const Var a = builder.add_input(integer()), b = builder.add_input(integer());
  const Var difference = add(builder, kSub, {b, a});
  const std::string plain = fingerprint(only(kSub, {integer(), integer()}));
  EXPECT_EQ(fingerprint(ProgramBuilder(builder).build({b, a}, {difference})), plain);
  EXPECT_NE(fingerprint(ProgramBuilder(builder).build({a, b}, {difference})), plain);
}

TEST(Control, CondClampsItsIndex) {
  const Op cond = Op(kCond).with_programs(
      {with_constant(kAdd, Scalar::of(1)), with_constant(kMul, Scalar::of(2))});
  const Program program = only(cond, {integer(), integer()});
  EXPECT_EQ(run(program, {-3, 10}), std::vector{11});
  EXPECT_EQ(run(program, {9, 10}), std::vector{20});
}

TEST(Control, WhileMaySwapItsCarries) {
  ProgramBuilder test;
  const Var limit = test.add_input(integer()), a = test.add_input(integer());
  const Var b = test.add_input(integer());
  ProgramBuilder body = test;
  const Var proceed = add(test, kLess, {a, limit}), next = add(body, kAdd, {a, b});
  const Op loop = kWhile({1}).with_programs(
      {std::move(test).build({proceed}), std::move(body).build({next, a})});
  EXPECT_EQ(run(only(loop, {integer(), integer(), integer()}), {50, 1, 0}), (std::vector{55, 34}));
}

TEST(Control, ScanStacksRowsInEitherDirection) {
  ProgramBuilder builder;
  const Var base = builder.add_input(integer()), carry = builder.add_input(integer());
  const Var digit = builder.add_input(integer());
  const Var next = add(builder, kAdd, {add(builder, kMul, {carry, base}), digit});
  const Program body = std::move(builder).build({next, carry});
  const auto scan = [&](int length, bool reverse) {
    return only(kScan({1, 1, length, reverse}).with_programs({body}),
                {integer(), integer(), {i32, {length}}});
  };
  EXPECT_EQ(run(scan(3, false), {10, 0, 1, 2, 3}), (std::vector{123, 0, 1, 12}));
  EXPECT_EQ(run(scan(3, true), {10, 0, 1, 2, 3}), (std::vector{321, 32, 3, 0}));
  EXPECT_EQ(run(scan(0, false), {10, 7}), std::vector{7});
}

TEST(FlushSubnormals, RestoresTheCallersMode) {
  const volatile float tiny = 1e-40F;
  volatile float doubled = 1;
  {
    const FlushSubnormals flush;
    doubled = tiny * 2;
  }
  EXPECT_EQ(doubled, 0);
  EXPECT_GT(tiny * 2, 0);
}

}  // namespace
}  // namespace weft::ir
