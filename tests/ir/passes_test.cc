// The parts that the compiler's passes and the transformations share. Expected programs are written
// out as text.
#include "weft/ir/passes/passes.h"

#include <string>

#include <gtest/gtest.h>

#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/hoist_invariants.h"
#include "weft/ir/passes/live_part.h"

namespace weft::ir {
namespace {

Program read(const std::string& text) { return parse("weft_ir 1\n" + text); }

void expect_program(const Program& actual, const std::string& expected) {
  verify(actual);
  EXPECT_EQ(format_as(actual), format_as(read(expected)));
}

Program loop_with_a_dead_carry() {
  return read(R"({ lambda x:f32[] y:f32[] z:f32[] . let
      unused:f32[] = sin z
      p:f32[] q:f32[] = scan[constants=0 carries=2 length=3] x y
        { lambda a:f32[] b:f32[] . let c:f32[] = exp a  d:f32[] = cos b  in (c, d) }
    in (p) })");
}

TEST(DeadCode, IncludesCarries) {
  expect_program(eliminate_dead_code(loop_with_a_dead_carry()), R"(
    { lambda x:f32[] y:f32[] z:f32[] . let
        p:f32[] = scan[constants=0 carries=1 length=3] x
          { lambda a:f32[] . let c:f32[] = exp a  in (c) }
      in (p) })");
}

TEST(DeadCode, CanLeaveLoopsWholeAndDropInputs) {
  const LivePart live(loop_with_a_dead_carry(), LivePart::Nested::kKeepWhole);
  expect_program(live.build(live.used_inputs()), R"(
    { lambda x:f32[] y:f32[] . let
        p:f32[] q:f32[] = scan[constants=0 carries=2 length=3] x y
          { lambda a:f32[] b:f32[] . let c:f32[] = exp a  d:f32[] = cos b  in (c, d) }
      in (p) })");
}

TEST(Extract, PrefersAnInputToTheEquationThatAlsoGivesIt) {
  const Program program = read(R"({ lambda x:f32[] y:f32[] . let
      p:f32[] q:f32[] = barrier x y
    in (p, q) })");
  const Equation* const equations[] = {&program.equations()[0]};
  const Var inputs[] = {program.outputs()[0], program.inputs()[0], program.inputs()[1]};
  expect_program(extract(program, equations, inputs, program.outputs()), R"(
    { lambda given:f32[] x:f32[] y:f32[] . let
        p:f32[] q:f32[] = barrier x y
      in (given, q) })");
}

TEST(Hoisting, LeavesChecksAndNumbersInTheStep) {
  const Program body = read(R"({ lambda w:f32[] unused:f32[] carry:f32[] . let
      e:f32[] = exp w
      s:f32[] = sin e
      ok:bool[] = less w s
      = check[message="w"] ok
      product:f32[] = mul carry s
      next:f32[] = add product 1:f32
    in (next) })");
  const auto [before, step] = hoist_all_invariants(body, 2);
  expect_program(before, R"({ lambda w:f32[] unused:f32[] . let
      e:f32[] = exp w
      s:f32[] = sin e
      ok:bool[] = less w s
    in (ok, s) })");
  expect_program(step, R"({ lambda ok:bool[] s:f32[] carry:f32[] . let
      = check[message="w"] ok
      product:f32[] = mul carry s
      next:f32[] = add product 1:f32
    in (next) })");
  EXPECT_EQ(hoistable_equations(body, 2).size(), 3);
  EXPECT_TRUE(hoistable_equations(step, 2).empty());
}

TEST(Speculation, IsRefusedForALoopThatMayNotEnd) {
  EXPECT_TRUE(can_speculate(loop_with_a_dead_carry()));
  EXPECT_FALSE(can_speculate(read(R"({ lambda x:f32[] . let
      y:f32[] = call x
        { lambda a:f32[] . let
            b:f32[] = while[constants=0 max_steps=-1] a
              { lambda c:f32[] . let go:bool[] = less c 20:f32  in (go) }
              { lambda c:f32[] . let d:f32[] = add c c  in (d) }
          in (b) }
    in (y) })")));
}

}  // namespace
}  // namespace weft::ir
