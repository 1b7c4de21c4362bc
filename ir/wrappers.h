// The primitives that wrap something of the user's: an array, or a function with a note on how to
// differentiate it.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/ir/op.h"

namespace weft::ir {

struct Data {
  HostArray value;
};
/// Takes no operand, and gives an array that the program holds. Only `make_ir` makes these:
/// elsewhere a captured array becomes an input, so that the compiled code suits any values.
extern const PrimitiveWith<Data> kArray;

struct Captured {
  DType dtype;
  Shape shape;
  /// Holds an `Array`.
  Closure array;
};
/// Like `kArray`, for an array that a transformation around `make_ir` is tracing. Binding the op
/// gives that array back, so it is never computed.
extern const PrimitiveWith<Captured> kCaptured;

/// Calls its nested program. Reverse mode keeps only the operands, and computes the rest again.
extern const Primitive kCheckpoint;

struct CustomJvp {
  /// How many leading operands the function closes over, and how many follow that its rule does.
  std::int64_t constants, rule_constants;
  Closure rule;
};
/// Calls its nested program, and is differentiated by `rule`.
extern const PrimitiveWith<CustomJvp> kCustomJvp;

struct CustomLinear {
  std::int64_t residuals;
  /// The results' types. Each dtype is given as its number.
  Dims dtypes;
  std::vector<Shape> shapes;
  Closure transpose;
};
/// custom_linear(residuals..., tangents...) stands for the linear map of which `custom_vjp` gives
/// only the transpose, so computing it throws unless the tangents are zero.
extern const PrimitiveWith<CustomLinear> kCustomLinear;

}  // namespace weft::ir
