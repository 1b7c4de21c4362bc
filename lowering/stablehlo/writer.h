// Writes operations in MLIR's generic form, which takes no library of StableHLO to make:
//
//   %2 = "stablehlo.add"(%0, %1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/ir/type.h"

namespace weft::lowering::stablehlo {

using Types = std::vector<ir::Type>;

/// A value of the module.
struct Tensor {
  int number = 0;
  ir::Type type;
};
using Tensors = std::vector<Tensor>;

/// A block of operations. It may use any tensor from outside.
struct Region {
  Types arguments;
  std::function<Tensors(const Tensors& arguments)> body;
};

/// `name` lacks the "stablehlo.", and `attributes` are as they stand between the braces.
struct Operation {
  std::string_view name;
  Tensors operands = {};
  std::string attributes = {};
  std::vector<Region> regions = {};
};

class Writer {
 public:
  /// The text of a module with one function.
  std::string module(const Region& main, const Types& results);

  Tensors add_all(const Operation& operation, const Types& results);
  Tensor add(const Operation& operation, const ir::Type& result) {
    return add_all(operation, {result})[0];
  }
  /// For an operation whose result is like its first operand.
  Tensor add(const Operation& operation) { return add(operation, operation.operands[0].type); }

  Tensor constant(ir::Scalar value);
  Tensor constant(const ir::Type& type, const void* elements);
  Tensor filled(const ir::Type& type, double value);
  Tensor iota(const ir::Type& type, std::int64_t axis);
  /// `direction` is "EQ", "NE", "LT" or "LE".
  Tensor compare(const Tensor& a, std::string_view direction, const Tensor& b);

  // These add nothing where nothing changes.

  Tensor convert(const Tensor& x, DType dtype);
  /// It aligns the last axes, as NumPy does.
  Tensor broadcast(const Tensor& x, const Shape& shape);
  Tensor reshape(const Tensor& x, const Shape& shape);
  Tensor transpose(const Tensor& x, const Dims& permutation);
  Tensor reverse(const Tensor& x, const Dims& axes);
  /// The steps are positive.
  Tensor slice(const Tensor& x, const Dims& start, const Dims& step, const Shape& shape);
  Tensor concatenate(const Tensors& pieces, std::int64_t axis);

 private:
  Tensors new_tensors(const Types& types);
  void start_line();
  void add_block(const Region& region, const Tensors& arguments, std::string_view terminator);

  std::string text_;
  int count_ = 0, depth_ = 0;
};

/// Lists in attributes: "[1, 2]", and "array<i64: 1, 2>".
std::string list_text(const Dims& dims);
std::string array_text(const Dims& dims);
/// The padding before and after each axis.
std::string padding_text(const Dims& low, const Dims& high);

}  // namespace weft::lowering::stablehlo
