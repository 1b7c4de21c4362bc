#include "tests/lowering/elementwise_cases.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "weft/ir/analysis/cost.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/codegen/elementwise.h"

namespace weft::lowering {
namespace {

using ir::Scalar;

std::vector<DType> all_dtypes() {
  std::vector<DType> dtypes;
  for (int dtype = 0; dtype <= static_cast<int>(f64); ++dtype) dtypes.push_back(DType(dtype));
  return dtypes;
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

}  // namespace

std::vector<const ir::Primitive*> elementwise_primitives() {
  std::vector<const ir::Primitive*> primitives = ir::all_primitives();
  // No emitter meets a complex number.
  std::erase_if(primitives, [](const auto* p) {
    return (*p)->family != ir::Family::kElementwise || p == &ir::kToComplex || p == &ir::kReal ||
           p == &ir::kImag;
  });
  return primitives;
}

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

Scalar Column::at(std::int64_t i) const {
  Scalar element{type.dtype, 0};
  std::memcpy(&element.bits, &bytes[i * itemsize(type.dtype)], itemsize(type.dtype));
  return element;
}

std::vector<Column> operand_columns(const Instance& instance) {
  const std::int64_t count = instance.operands.size() == 1 ? 96 : 86 * 48;
  std::vector<Column> columns;
  for (const DType dtype : instance.operands) {
    columns.push_back(operand_column(dtype, columns.size(), count));
  }
  return columns;
}

Column evaluated(const Instance& instance, std::vector<Column> operands) {
  Column result{{instance.result, operands[0].type.shape}};
  std::vector<ir::View> views;
  views.reserve(operands.size());
  for (Column& column : operands) views.push_back(column.view());
  ir::evaluate(instance.op, views, {{result.view()}});
  return result;
}

std::uint64_t tolerance(const Instance& instance) {
  const bool is_exact =
      !is_float(instance.result) || instance.op.is(ir::kRem) ||
      ir::elementwise_cost(instance.op.primitive()) < ir::elementwise_cost(ir::kExp);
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

}  // namespace weft::lowering
