// Every elementwise primitive, in every dtype that it takes, against the reference evaluator.
#include "weft/lowering/codegen/elementwise.h"

#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "tests/lowering/elementwise_cases.h"
#include "tests/lowering/kernels.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/mlir/machine_code.h"

namespace weft::lowering {
namespace {

using ir::Scalar;

void expect_the_evaluators_results(const Instance& instance) {
  const std::vector<int> lane_counts = {1, 3, host_target().vector_bytes / 4};
  const bool is_f64 =
      instance.result == f64 || (instance.operands.back() == f64 && !is_float(instance.result));
  const ir::SubnormalScope subnormals(is_f64 ? ir::Subnormals::kKeep : ir::Subnormals::kFlush);
  std::vector<Column> columns = operand_columns(instance);
  const Column expected = evaluated(instance, columns);
  const std::int64_t count = expected.type.size();
  columns.insert(columns.end(), lane_counts.size(), Column{expected.type});
  std::vector<void*> buffers;
  buffers.reserve(columns.size());
  for (Column& column : columns) buffers.push_back(column.bytes.data());
  const auto kernel = testing::compile_map([&](auto x) { return emit_elementwise(instance.op, x); },
                                           instance.operands, lane_counts, count);
  kernel(buffers);

  const std::span<const Column> results = std::span(columns).last(lane_counts.size());
  const std::uint64_t steps = tolerance(instance);
  for (std::int64_t i = 0; i < count; ++i) {
    // The number of lanes must not change a single bit.
    if (agree(results[0].at(i), expected.at(i), steps) &&
        agree(results[1].at(i), results[0].at(i), 0) &&
        agree(results[2].at(i), results[0].at(i), 0)) {
      continue;
    }
    std::string row;
    for (const Column& column : columns) row += format_as(column.at(i)) + " ";
    FAIL() << instance.operands.back() << " to " << instance.result << ": operands and results are "
           << row << "but the evaluator gives " << format_as(expected.at(i));
  }
}

class Elementwise : public ::testing::TestWithParam<const ir::Primitive*> {};

TEST_P(Elementwise, EqualsTheEvaluator) {
  ASSERT_TRUE(has_elementwise_rule(*GetParam()));
  const std::vector<Instance> instances = instances_of(GetParam());
  ASSERT_FALSE(instances.empty());
  for (const Instance& instance : instances) expect_the_evaluators_results(instance);
}

INSTANTIATE_TEST_SUITE_P(All, Elementwise, ::testing::ValuesIn(elementwise_primitives()),
                         [](const auto& info) { return std::string(info.param->name()); });

TEST(ElementwiseRules, TakeScalarsBesideVectors) {
  for (const ir::Primitive* primitive : elementwise_primitives()) {
    const Instance instance = instances_of(primitive).back();
    if (instance.operands.size() == 1) continue;
    Builder builder(host_target());
    builder.function({"entry", FunctionKind::kEntry, 1}, [&](const Function& function) {
      for (std::size_t wide = 0; wide < instance.operands.size(); ++wide) {
        std::vector<Value> operands;
        for (const DType dtype : instance.operands) {
          const int lanes = operands.size() == wide ? 5 : 1;
          operands.push_back(builder.load(function.pointers[0], builder.index(0), dtype, lanes));
        }
        EXPECT_EQ(emit_elementwise(instance.op, operands).lanes, 5) << primitive->name();
      }
      return builder.constant(Scalar::of(0));
    });
    EXPECT_NO_THROW(load_on_host(builder, "entry")) << primitive->name();
  }
}

TEST(ElementwiseRules, AllAssembleForTheGpu) {
  Builder builder(target_named("sm_75"));
  for (const ir::Primitive* primitive : elementwise_primitives()) {
    const std::string name = std::string("apply_") + primitive->name();
    builder.function({name, FunctionKind::kGpuKernel, 1, 0, 32}, [&](const Function& function) {
      const Pointer memory = function.pointers[0];
      Value offset = builder.thread_index();
      for (const Instance& instance : instances_of(primitive)) {
        std::vector<Value> operands;
        for (const DType dtype : instance.operands) {
          offset = offset + 256;
          operands.push_back(builder.load(memory, offset, dtype));
        }
        builder.store(memory, offset, emit_elementwise(instance.op, operands));
      }
      return Value{};
    });
  }
  // The oldest chip lacks the most instructions.
  const std::string text = assembly(builder);
  EXPECT_EQ(text.find(".approx"), std::string::npos);
  EXPECT_EQ(text.find(".ftz"), std::string::npos);
  EXPECT_TRUE(testing::assembles(text, "sm_75"));
}

}  // namespace
}  // namespace weft::lowering
