// Targets, plans and schedules are values: they can be chosen, compared and printed.
#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "weft/core/execute/executables.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/pipeline.h"
#include "weft/lowering/schedule/rules.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr, ::testing::Not;

template <class F, class... Args>
ir::Program program_of(const F& f, const Args&... args) {
  return ir::eliminate_dead_code(ir::inline_calls(make_ir(f)(args...)));
}

Array run_with(const detail::CompilerChoices& choices, const ir::Program& program,
               detail::Arrays inputs) {
  const detail::SiteScope inside_weft({"run", {}});
  return detail::on_one_device(program, choices)->run(std::move(inputs), {})[0];
}

Array run_for(const std::string& target, const ir::Program& program, detail::Arrays inputs) {
  return run_with({.target = lowering::target_named(target)}, program, std::move(inputs));
}

std::string loops_for(const std::string& target, const ir::Program& program) {
  return detail::list(program, target).loops;
}

TEST(Targets, OneProcessCompilesForSeveralProcessors) {
  const Array x = arange(100).astype(f32);
  const ir::Program program = program_of([](Array a) { return a * a + 1; }, x);
  EXPECT_THAT(loops_for("x86-64", program), HasSubstr("vectorise i0[100] by 4"));
  EXPECT_THAT(loops_for("x86-64-v3", program), HasSubstr("vectorise i0[100] by 8"));
  EXPECT_THAT(loops_for("x86-64-v4", program), HasSubstr("vectorise i0[100] by 16"));
  EXPECT_THAT(detail::list(program, "x86-64-v4").assembly, HasSubstr("zmm"));
  EXPECT_THAT(detail::list(program, "x86-64-v3").assembly, Not(HasSubstr("zmm")));

  std::vector<float> expected;
  for (int i = 0; i < 100; ++i) expected.push_back(static_cast<float>(i * i + 1));
  for (const char* target : {"x86-64", "x86-64-v2", "cpu"})
    EXPECT_EQ(run_for(target, program, {x}).to_vector<float>(), expected) << target;
}

TEST(Plans, PrintTheirCallsLoopsAndBranches) {
  const auto f = [](Array w, Array n) {
    const Array power = fori_loop(0, 3, [&](Array, Array x) { return matmul(x, w); }, w);
    return cond(n > 0, [&] { return argsort(power); }, [&] { return zeros({32, 32}, i32); });
  };
  for (const char* target : {"cpu", "sm_90"}) {
    const std::string text = loops_for(target, program_of(f, ones({32, 32}), array(1)));
    const char* product = target == std::string("cpu")
                              ? "| multiply 1 of 32 rows, 32 columns and 32 terms"
                              : "| matmul f32 batch=1 m=32 n=32 k=32";
    for (const char* part :
         {"scan ->", "| 3 trips", product, "cond ->", "| body 1:", "argsort ->"}) {
      EXPECT_THAT(text, HasSubstr(part)) << target;
    }
  }
}

TEST(Stages, ServeEachPatternOnBothTargets) {
  const ir::Program rows = program_of([](Array x) { return nn::softmax(x); }, ones({512, 256}));
  EXPECT_THAT(loops_for("x86-64-v3", rows), HasSubstr("along i1 on the stack, as computed"));
  EXPECT_THAT(loops_for("sm_90", rows), HasSubstr("along i1 in registers, as computed"));

  const ir::Program turned = program_of([](Array x) { return x.T() + 1; }, ones({100, 200}));
  EXPECT_THAT(loops_for("x86-64-v3", turned), HasSubstr("along i0 on the stack, transposed"));
  EXPECT_THAT(loops_for("sm_90", turned), HasSubstr("along i0 in shared memory, transposed"));

  const ir::Program points = program_of([](Array x) { return sum(x * x, {1}); }, ones({5000, 3}));
  EXPECT_THAT(loops_for("x86-64-v3", points),
              HasSubstr("rows of 3 of b1 on the stack, transposed"));
  EXPECT_THAT(loops_for("sm_90", points), HasSubstr("rows of 3 of b1 in shared memory, copied"));
}

TEST(Stages, TilesAndBordersShareOneKernel) {
  const auto f = [](Array x) { return pad(x, {{1, 1}, {2, 2}}).T(); };
  const std::string text = loops_for("x86-64-v3", program_of(f, ones({100, 200})));
  EXPECT_THAT(text, HasSubstr("on the stack, transposed"));
  EXPECT_THAT(text, HasSubstr("kernels: 1\nplanned bytes: 0"));
}

TEST(Stages, ATileMayBeFilledInsideStagedRows) {
  using namespace lowering;
  const auto both = [](const Kernel& kernel, const Target& /*target*/) {
    const LoopId row = kernel.nest[0], column = kernel.nest[1];
    Schedule schedule;
    schedule.register_lanes = 4;
    schedule.vectorise(row, 4);
    for (const Rows& rows : short_rows(kernel, row, set_of(row)))
      schedule.stage({rows, Stage::Memory::kStack, Stage::Fill::kTransposed});
    const auto load = std::ranges::find_if(kernel.nodes, [&](const Node& node) {
      return node.is<Load>() && has_loop(node.depends, column);
    });
    const auto id = static_cast<NodeId>(load - kernel.nodes.begin());
    return schedule.split(column, 4)
        .stage({id, Stage::Memory::kStack, Stage::Fill::kTransposed, column})
        .serial(column);
  };
  const Array x = arange(72).reshape({9, 8}), scales = arange(9).reshape({9, 1});
  const ir::Program program = program_of([](Array a, Array b) { return a * b; }, x, scales);
  std::vector<int> expected(72);
  for (int i = 0; i < 72; ++i) expected[i] = i * (i / 8);
  const Array scaled = run_with({.scheduler = both}, program, {x, scales});
  EXPECT_EQ(scaled.to_vector<int>(), expected);
}

TEST(Fusion, StoresAConcatenationThatWouldBeGatheredPieceByPiece) {
  const auto f = [](Array x) { return concatenate({x, x}).T().reshape({-1}) + 1; };
  EXPECT_THAT(loops_for("x86-64-v3", program_of(f, ones({64, 100}))), HasSubstr("kernels: 2"));
  EXPECT_THAT(loops_for("x86-64-v3", program_of(f, ones({8, 100}))), HasSubstr("kernels: 1"));
}

TEST(Products, WithNoLibraryAreTiledInRegisters) {
  const auto f = [](Array a, Array b) { return matmul(a, b); };
  const std::string text =
      loops_for("x86-64-v3+no-libraries", program_of(f, ones({96, 80}), ones({80, 64})));
  EXPECT_THAT(text, Not(HasSubstr("matmul")));
  for (const char* part : {"right factor in place", "tiles of 6 rows and 16 columns", "kernels: 1"})
    EXPECT_THAT(text, HasSubstr(part));
}

// Small integers make every order of the sum exact.
TEST(Products, WithNoLibraryEqualAPlainLoop) {
  for (const auto& [m, n, k] : {std::tuple{16, 16, 16}, {67, 131, 45}, {200, 70, 300}}) {
    std::vector<double> a(m * k), b(k * n), expected(m * n);
    for (std::size_t i = 0; i < a.size(); ++i) a[i] = static_cast<double>(i * i % 11) - 5;
    for (std::size_t i = 0; i < b.size(); ++i) b[i] = static_cast<double>(i * 7 % 13) - 6;
    for (int i = 0; i < m * n; ++i) {
      for (int term = 0; term < k; ++term) expected[i] += a[i / n * k + term] * b[term * n + i % n];
    }
    for (const DType dtype : {f32, f64, i32}) {
      const Array left = array(a).reshape({m, k}).astype(dtype),
                  right = array(b).reshape({k, n}).astype(dtype);
      const ir::Program plain =
          program_of([](Array x, Array y) { return matmul(x, y); }, left, right);
      EXPECT_EQ(run_for("cpu+no-libraries", plain, {left, right}).to_vector<double>(), expected);
      const ir::Program turned =
          program_of([](Array x, Array y) { return matmul(x.T(), y.T()); }, left.T(), right.T());
      EXPECT_EQ(run_for("cpu+no-libraries", turned, {left.T(), right.T()}).to_vector<double>(),
                expected);
    }
  }
}

}  // namespace
}  // namespace weft::testing
