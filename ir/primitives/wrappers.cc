#include "weft/ir/wrappers.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "weft/base/fail.h"
#include "weft/ir/define.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"

namespace weft::ir {
namespace {

std::vector<Type> array_type(const Op& op, std::span<const Type> operands) {
  if (!operands.empty()) detail::fail("takes no operand, but {} were given", operands.size());
  const auto& [type, elements] = op.as<Data>().value;
  expect_valid_shape(type.shape);
  if (!elements && type.size() > 0) detail::fail("the value of {} has no elements", type);
  return {type};
}

void evaluate_array(const Op& op, std::span<const View> /*operands*/,
                    std::span<const View> results) {
  std::copy_n(static_cast<const std::byte*>(op.as<Data>().value.elements.get()),
              results[0].type.bytes(), results[0].as<std::byte>());
}

std::vector<Type> captured_type(const Op& op, std::span<const Type> operands) {
  if (!operands.empty()) detail::fail("takes no operand, but {} were given", operands.size());
  const auto& [dtype, shape, array] = op.as<Captured>();
  expect_valid_shape(shape);
  if (!array.code) detail::fail("\"{}\" holds no array", array.name);
  return {{dtype, shape}};
}

void evaluate_captured(const Op& /*op*/, std::span<const View> /*operands*/,
                       std::span<const View> /*results*/) {
  detail::fail("a program that holds a traced array can only be run by eval");
}

std::vector<Type> type_as_call(const Op& op, std::span<const Type> operands) {
  return kCall->type(op, operands);
}

void expect_code(const Closure& closure) {
  if (!closure.code) detail::fail("the rule \"{}\" has no function", closure.name);
}

std::vector<Type> custom_jvp_type(const Op& op, std::span<const Type> operands) {
  const auto& [constants, rule_constants, rule] = op.as<CustomJvp>();
  if (std::min(constants, rule_constants) < 0 ||
      constants > std::ssize(operands) - rule_constants) {
    detail::fail("{} and {} constants do not fit its {} operands", constants, rule_constants,
                 operands.size());
  }
  expect_code(rule);
  return type_as_call(op, operands);
}

void evaluate_as_call(const Op& op, std::span<const View> operands, std::span<const View> results) {
  evaluate(op.programs()[0], operands, results);
}

std::vector<Type> custom_linear_type(const Op& op, std::span<const Type> operands) {
  const auto& params = op.as<CustomLinear>();
  if (params.residuals < 0 || params.residuals > std::ssize(operands) ||
      params.dtypes.size() != std::ssize(params.shapes)) {
    detail::fail("its parameters do not fit its {} operands", operands.size());
  }
  expect_code(params.transpose);
  std::vector<Type> types;
  types.reserve(params.shapes.size());
  for (int i = 0; i < params.dtypes.size(); ++i) {
    if (params.dtypes[i] < 0 || params.dtypes[i] >= detail::kDTypeCount) {
      detail::fail("{} is the number of no dtype", params.dtypes[i]);
    }
    types.push_back({static_cast<DType>(params.dtypes[i]), params.shapes[i]});
  }
  return types;
}

bool is_zero(const View& view) {
  const Type flags_type{bool_, view.type.shape};
  std::vector<char> flags(flags_type.size());
  convert_elements(view, {flags_type, flags.data()});
  return std::ranges::count(flags, 1) == 0;
}

// Reverse mode does compute the tangents that it knows to be zero, and any linear map keeps those.
void evaluate_custom_linear(const Op& op, std::span<const View> operands,
                            std::span<const View> results) {
  if (!std::ranges::all_of(operands.subspan(op.as<CustomLinear>().residuals), is_zero)) {
    detail::fail(
        "forward mode cannot differentiate a custom_vjp function: use reverse mode, or give the "
        "rule with custom_jvp, which serves both");
  }
  for (const View& result : results) {
    std::fill_n(result.as<std::byte>(), result.type.bytes(), std::byte());
  }
}

}  // namespace

const PrimitiveWith<Data> kArray("array", {Family::kHost, array_type, evaluate_array});
const PrimitiveWith<Captured> kCaptured("captured", {.family = Family::kHost,
                                                     .type = captured_type,
                                                     .evaluate = evaluate_captured,
                                                     .is_placeholder = true});
const Primitive kCheckpoint("checkpoint", {Family::kCall, type_as_call, evaluate_as_call});
const PrimitiveWith<CustomJvp> kCustomJvp("custom_jvp",
                                          {Family::kCall, custom_jvp_type, evaluate_as_call});
const PrimitiveWith<CustomLinear> kCustomLinear("custom_linear", {Family::kHost, custom_linear_type,
                                                                  evaluate_custom_linear});

}  // namespace weft::ir
