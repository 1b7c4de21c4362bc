#include "weft/lowering/stablehlo/writer.h"

#include <cmath>
#include <cstdint>
#include <iterator>
#include <span>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"

namespace weft::lowering::stablehlo {
namespace {

std::string joined_text(const auto& list, const auto& text_of) {
  return fmt::to_string(fmt::join(detail::each(list, text_of), ", "));
}

std::string element_text(DType dtype) {
  if (dtype == bool_) return "i1";
  if (is_complex(dtype)) return fmt::format("complex<{}>", format_as(real_dtype(dtype)));
  if (is_unsigned_integer(dtype)) return fmt::format("ui{}", 8 * itemsize(dtype));
  return std::string(format_as(dtype));
}

std::string type_text(const ir::Type& type) {
  std::string text = "tensor<";
  for (const std::int64_t extent : type.shape) text += std::to_string(extent) + 'x';
  return text + element_text(type.dtype) + '>';
}

std::string name_text(const Tensor& x) { return '%' + std::to_string(x.number); }

std::string types_text(const Tensors& tensors) {
  return joined_text(tensors, [](const Tensor& x) { return type_text(x.type); });
}

std::string arguments_text(const Tensors& tensors) {
  return joined_text(tensors,
                     [](const Tensor& x) { return name_text(x) + ": " + type_text(x.type); });
}

/// MLIR reads a float as a double with a point in it, or as its bits.
std::string number_text(ir::Scalar value) {
  if (value.dtype == bool_) return value.as<bool>() ? "true" : "false";
  if (is_signed_integer(value.dtype)) return std::to_string(value.as<std::int64_t>());
  if (is_unsigned_integer(value.dtype)) return std::to_string(value.bits);
  if (is_complex(value.dtype)) {
    return fmt::format("({}, {})", number_text(value.real()), number_text(value.imag()));
  }
  const auto number = value.as<double>();
  return std::isfinite(number) ? fmt::format("{:#}", number) : fmt::format("0x{:X}", value.bits);
}

Operation dense(const std::string& elements, const ir::Type& type) {
  return {"constant", {}, fmt::format("value = dense<{}> : {}", elements, type_text(type))};
}

}  // namespace

std::string Writer::module(const Region& main, const Types& results) {
  const Tensors arguments = new_tensors(main.arguments);
  text_ = fmt::format("module @weft {{\n  func.func public @main({}) -> ({}) {{",
                      arguments_text(arguments), joined_text(results, type_text));
  depth_ = 1;
  add_block(main, arguments, "func.return");
  return std::move(text_) + "\n}\n";
}

Tensors Writer::add_all(const Operation& operation, const Types& results) {
  Tensors tensors = new_tensors(results);
  start_line();
  if (!tensors.empty()) text_ += joined_text(tensors, name_text) + " = ";
  text_ += fmt::format("\"stablehlo.{}\"({})", operation.name,
                       joined_text(operation.operands, name_text));
  for (const Region& region : operation.regions) {
    const Tensors arguments = new_tensors(region.arguments);
    text_ += &region == &operation.regions.front() ? " ({" : ", {";
    if (!arguments.empty()) {
      start_line();
      text_ += fmt::format("^bb0({}):", arguments_text(arguments));
    }
    add_block(region, arguments, "stablehlo.return");
  }
  if (!operation.regions.empty()) text_ += ')';
  if (!operation.attributes.empty()) text_ += " {" + operation.attributes + '}';
  text_ += fmt::format(" : ({}) -> ", types_text(operation.operands));
  text_ += tensors.size() == 1 ? types_text(tensors) : '(' + types_text(tensors) + ')';
  return tensors;
}

Tensors Writer::new_tensors(const Types& types) {
  return detail::each(types, [&](const ir::Type& type) { return Tensor{count_++, type}; });
}

void Writer::start_line() { text_.append("\n").append(2 * depth_, ' '); }

void Writer::add_block(const Region& region, const Tensors& arguments,
                       std::string_view terminator) {
  ++depth_;
  const Tensors results = region.body(arguments);
  start_line();
  text_ += fmt::format("\"{}\"({}) : ({}) -> ()", terminator, joined_text(results, name_text),
                       types_text(results));
  --depth_;
  start_line();
  text_ += '}';
}

Tensor Writer::constant(ir::Scalar value) {
  const ir::Type type{value.dtype, {}};
  return add(dense(number_text(value), type), type);
}

Tensor Writer::constant(const ir::Type& type, const void* elements) {
  if (type.size() == 0) return add(dense("", type), type);
  if (type.rank() == 0) return constant(ir::Scalar::at(type.dtype, elements));
  // Versions of MLIR differ in how they pack bools.
  if (type.dtype == bool_) {
    const ir::Type bytes{u8, type.shape};
    return compare(constant(bytes, elements), "NE", filled(bytes, 0));
  }
  std::string digits = "\"0x";
  for (const std::uint8_t byte :
       std::span(static_cast<const std::uint8_t*>(elements), type.bytes())) {
    digits += {"0123456789ABCDEF"[byte / 16], "0123456789ABCDEF"[byte % 16]};
  }
  return add(dense(digits + '"', type), type);
}

Tensor Writer::filled(const ir::Type& type, double value) {
  return broadcast(constant(ir::Scalar::of(value).astype(type.dtype)), type.shape);
}

Tensor Writer::iota(const ir::Type& type, std::int64_t axis) {
  return add({"iota", {}, fmt::format("iota_dimension = {} : i64", axis)}, type);
}

Tensor Writer::compare(const Tensor& a, std::string_view direction, const Tensor& b) {
  return add({"compare",
              {a, b},
              fmt::format("comparison_direction = #stablehlo<comparison_direction {}>", direction)},
             {bool_, a.type.shape});
}

Tensor Writer::convert(const Tensor& x, DType dtype) {
  return x.type.dtype == dtype ? x : add({"convert", {x}}, {dtype, x.type.shape});
}

Tensor Writer::broadcast(const Tensor& x, const Shape& shape) {
  if (x.type.shape == shape) return x;
  const Dims axes = Dims::range(shape.size() - x.type.rank(), shape.size());
  return add({"broadcast_in_dim", {x}, "broadcast_dimensions = " + array_text(axes)},
             {x.type.dtype, shape});
}

Tensor Writer::reshape(const Tensor& x, const Shape& shape) {
  return x.type.shape == shape ? x : add({"reshape", {x}}, {x.type.dtype, shape});
}

Tensor Writer::transpose(const Tensor& x, const Dims& permutation) {
  if (permutation == Dims::range(0, permutation.size())) return x;
  return add({"transpose", {x}, "permutation = " + array_text(permutation)},
             {x.type.dtype, ir::pick(x.type.shape, permutation)});
}

Tensor Writer::reverse(const Tensor& x, const Dims& axes) {
  return axes.empty() ? x : add({"reverse", {x}, "dimensions = " + array_text(axes)});
}

Tensor Writer::slice(const Tensor& x, const Dims& start, const Dims& step, const Shape& shape) {
  if (x.type.shape == shape) return x;
  Dims limit = start;
  for (int axis = 0; axis < shape.size(); ++axis) limit[axis] += step[axis] * (shape[axis] - 1) + 1;
  return add({"slice",
              {x},
              fmt::format("start_indices = {}, limit_indices = {}, strides = {}", array_text(start),
                          array_text(limit), array_text(step))},
             {x.type.dtype, shape});
}

Tensor Writer::concatenate(const Tensors& pieces, std::int64_t axis) {
  if (pieces.size() == 1) return pieces[0];
  ir::Type type = pieces[0].type;
  for (std::size_t i = 1; i < pieces.size(); ++i) type.shape[axis] += pieces[i].type.shape[axis];
  return add({"concatenate", pieces, fmt::format("dimension = {} : i64", axis)}, type);
}

std::string list_text(const Dims& dims) {
  return fmt::format("[{}]", fmt::join(dims.begin(), dims.end(), ", "));
}

std::string array_text(const Dims& dims) {
  if (dims.empty()) return "array<i64>";
  return fmt::format("array<i64: {}>", fmt::join(dims.begin(), dims.end(), ", "));
}

std::string padding_text(const Dims& low, const Dims& high) {
  const auto pair = [&](std::int64_t axis) { return list_text({low[axis], high[axis]}); };
  return fmt::format("dense<[{}]> : tensor<{}x2xi64>",
                     joined_text(Dims::range(0, low.size()), pair), low.size());
}

}  // namespace weft::lowering::stablehlo
