// Every elementwise primitive, in every dtype that it takes, against the reference evaluator.
#include "weft/lowering/elementwise.h"

#include <cmath>
#include <cstring>
#include <limits>

#include <gtest/gtest.h>

#include "tests/lowering/kernels.h"
#include "weft/ir/evaluate.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/mlir/target.h"

namespace weft::lowering {
namespace {

using ir::Scalar;

struct Instance {
  ir::Op op;
  std::vector<DType> operands;
  DType result;
};

std::vector<DType> all_dtypes() {
  std::vector<DType> dtypes;
  for (int dtype = 0; dtype <= static_cast<int>(f64); ++dtype) dtypes.push_back(DType(dtype));
  return dtypes;
}

std::vector<const ir::Primitive*> elementwise_primitives() {
  std::vector<const ir::Primitive*> primitives = ir::all_primitives();
  std::erase_if(primitives, [](const auto* p) { return (*p)->family != ir::Family::kElementwise; });
  return primitives;
}

std::vector<ir::Op> ops_of(const ir::Primitive* primitive) {
  if (primitive == &ir::kPolygamma) return {ir::kPolygamma({0}), ir::kPolygamma({1})};
  if (primitive != &ir::kConvert && primitive != &ir::kBitcast) return {*primitive};
  std::vector<ir::Op> ops;
  for (const DType dtype : all_dtypes()) {
    ops.push_back(primitive == &ir::kConvert ? ir::kConvert({dtype}) : ir::kBitcast({dtype}));
  }
  return ops;
}

/// Asks the type rule which operands the primitive takes.
std::vector<Instance> instances_of(const ir::Primitive* primitive) {
  std::vector<Instance> instances;
  for (const ir::Op& op : ops_of(primitive)) {
    for (const DType d : all_dtypes()) {
      for (const std::vector<DType>& operands :
           std::vector<std::vector<DType>>{{d}, {d, d}, {bool_, d, d}, {d, d, d, d}}) {
        std::vector<ir::Type> types;
        for (const DType dtype : operands) types.push_back({dtype, {}});
        try {
          instances.push_back({op, operands, op.result_types(types)[0].dtype});
        } catch (const Error&) {
          continue;
        }
      }
    }
  }
  return instances;
}

std::vector<Scalar> edge_values(DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<Scalar> values;
  if (is_float(dtype)) {
    // Among them are ties for each half type, and the ends of each integer type.
    for (const double x :
         {0.0,        1e-30,      3e-8,   1e-6,   0.1,     0.49999997, 0.5,       1.0,
          1.00390625, 1.01171875, 1.5,    2.0,    2.5,     3.0,        127.5,     128.0,
          255.9,      256.0,      2049.0, 2051.0, 32768.0, 65519.0,    65520.0,   0x1p31,
          0x1p32,     1e10,       0x1p63, 0x1p64, 3.4e38,  1e300,      kInfinity, std::nan("")}) {
      for (const double sign : {1, -1}) values.push_back(Scalar::of(sign * x).astype(dtype));
    }
    return values;
  }
  for (const std::int64_t x : {0LL, 1LL, 2LL, 3LL, 100LL, 16'777'217LL, (1LL << 53) + 1}) {
    for (const std::int64_t sign : {1, -1}) values.push_back(Scalar::of(sign * x).astype(dtype));
  }
  for (const std::uint64_t width : {8, 16, 32, 64}) {
    const std::uint64_t top = std::uint64_t{1} << (width - 1);
    for (const std::uint64_t x : {width - 1, width, width + 1, top - 1, top, top + 1}) {
      values.push_back(Scalar::of(x).astype(dtype));
    }
  }
  return values;
}

struct Column {
  ir::Type type;
  std::vector<char> bytes = std::vector<char>(type.bytes());

  ir::View view() { return {type, bytes.data()}; }
  Scalar at(std::int64_t i) const {
    Scalar element{type.dtype, 0};
    std::memcpy(&element.bits, &bytes[i * itemsize(type.dtype)], itemsize(type.dtype));
    return element;
  }
};

/// The first two operands run through all pairs of edge values.
Column operand_column(DType dtype, std::size_t position, std::int64_t count) {
  const std::vector<Scalar> values = edge_values(dtype);
  Column column{{dtype, {count}}};
  for (std::size_t i = 0; i < static_cast<std::size_t>(count); ++i) {
    const std::size_t choice = position == 1 ? i / values.size() : i * (position + 1);
    std::memcpy(&column.bytes[i * itemsize(dtype)], &values[choice % values.size()].bits,
                itemsize(dtype));
  }
  return column;
}

/// By how many steps from one float to the next the compiler may differ from the evaluator.
std::uint64_t tolerance(const Instance& instance) {
  const bool is_exact = !is_float(instance.result) || instance.op.is(ir::kRem) ||
                        elementwise_cost(instance.op.primitive()) < elementwise_cost(ir::kExp);
  if (is_exact) return 0;
  return itemsize(instance.result) == 2 ? 1 : 16;
}

bool agree(Scalar a, Scalar b, std::uint64_t steps) {
  if (a == b) return true;
  if (!is_float(a.dtype)) return false;
  const auto x = a.as<double>(), y = b.as<double>();
  if (std::isnan(x) || std::isnan(y)) return std::isnan(x) && std::isnan(y);
  return std::isfinite(x) && std::isfinite(y) &&
         std::max(a.bits, b.bits) - std::min(a.bits, b.bits) <= steps;
}

void expect_the_evaluators_results(const Instance& instance) {
  const std::vector<int> lane_counts = {1, 3, host_vector_bytes() / 4};
  const std::int64_t count = instance.operands.size() == 1 ? 96 : 86 * 48;
  std::vector<Column> columns;
  for (const DType dtype : instance.operands) {
    columns.push_back(operand_column(dtype, columns.size(), count));
  }
  Column expected{{instance.result, {count}}};
  columns.insert(columns.end(), lane_counts.size(), expected);
  std::vector<ir::View> views;
  std::vector<void*> buffers;
  for (Column& column : columns) {
    views.push_back(column.view());
    buffers.push_back(column.bytes.data());
  }
  const auto kernel = testing::compile_map([&](auto x) { return emit_elementwise(instance.op, x); },
                                           instance.operands, lane_counts, count);
  const ir::FlushSubnormals flush;
  kernel(buffers);
  ir::evaluate(instance.op, std::span(views).first(instance.operands.size()), {{expected.view()}});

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
  ASSERT_GT(elementwise_cost(*GetParam()), 0);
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
    Builder builder(Platform::kCpu);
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
  Builder builder(Platform::kCuda);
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
  const std::string text = ptx(builder, "sm_75");
  EXPECT_EQ(text.find(".approx"), std::string::npos);
  EXPECT_EQ(text.find(".ftz"), std::string::npos);
  EXPECT_TRUE(testing::assembles(text, "sm_75"));
}

}  // namespace
}  // namespace weft::lowering
