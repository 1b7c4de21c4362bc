// Sorting and effects. Compiled code calls the effects' evaluation rules too.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <vector>

#include "weft/ir/check_message.h"
#include "weft/ir/define.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/selection.h"

namespace weft::ir {
namespace {

using detail::fail;

std::vector<Type> argsort_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 1);
  const Type& operand = operands[0];
  expect_in(kOrdered, op, operand);
  if (operand.rank() == 0) fail("cannot sort the scalar {}", operand);
  if (operand.shape.back() > std::numeric_limits<std::int32_t>::max()) {
    fail("cannot sort {}: positions along its last axis do not fit in i32", operand);
  }
  const auto [descending, start, count] = selection_of(op, operand);
  if (start < 0 || count < 0 || count > operand.shape.back() - start) {
    fail("cannot select {} elements from {} on in the rows of {}", count, start, operand);
  }
  Shape shape = operand.shape;
  shape[shape.size() - 1] = count;
  return {{i32, shape}};
}

template <class Wide>
bool sorts_before(Wide a, Wide b) {
  return a < b || (!std::isnan(a) && std::isnan(b));
}

void evaluate_argsort(const Op& op, Views operands, Views results) {
  const Type& type = operands[0].type;
  const auto [descending, start, count] = selection_of(op, type);
  auto* next = results[0].as<std::int32_t>();
  with_wide_real_type(type.dtype, [&]<class Wide>(Wide) {
    const std::vector<Wide> elements = widened<Wide>(operands[0]);
    for (std::int64_t first = 0; first < type.size(); first += type.shape.back()) {
      const Wide* row = &elements[first];
      std::vector<std::int32_t> order(type.shape.back());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, [&](std::int32_t i, std::int32_t j) {
        return descending ? sorts_before(row[j], row[i]) : sorts_before(row[i], row[j]);
      });
      next = std::copy_n(order.begin() + start, count, next);
    }
  });
}

std::vector<Type> check_type(const Op& op, Types operands) {
  expect_at_least(op, operands, 1);
  expect_in(kBools, op, operands[0]);
  std::vector<Scalar> blanks;
  for (const Type& value : operands.subspan(1)) {
    if (value.shape != operands[0].shape) {
      fail("the value {} must have the shape of the condition {}", value, operands[0]);
    }
    expect_in(kNumbers, op, value);
    blanks.push_back({value.dtype, 0});
  }
  message_with(op.as<Check>(), blanks);  // It throws unless the values have places.
  return {};
}

void evaluate_check(const Op& op, Views operands, Views /*results*/) {
  const std::span holds(operands[0].as<const bool>(), operands[0].type.size());
  const auto failed = std::ranges::find(holds, false);
  if (failed == holds.end()) return;
  std::vector<Scalar> values;
  for (const View& view : operands.subspan(1)) {
    Scalar& value = values.emplace_back(Scalar{view.type.dtype, 0});
    std::memcpy(&value.bits, element_at(view, failed - holds.begin()), itemsize(value.dtype));
  }
  fail("{}", message_with(op.as<Check>(), values));
}

std::vector<Type> callback_type(const Op& op, Types /*operands*/) {
  const Closure& function = op.as<Callback>().function;
  if (!function.code) fail("the callback \"{}\" has no function", function.name);
  return {};
}

void evaluate_callback(const Op& op, Views operands, Views /*results*/) {
  const void* function = op.as<Callback>().function.code.get();
  const detail::UserCode user_code;
  (*static_cast<const std::function<void(Views)>*>(function))(operands);
}

}  // namespace

Selection selection_of(const Op& op, const Type& operand) {
  if (op.is(kArgselect)) return op.as<Selection>();
  return {op.as<Sort>().descending, 0, operand.shape.back()};
}

const PrimitiveWith<Selection> kArgselect("argselect", {.family = Family::kHost,
                                                        .type = argsort_type,
                                                        .evaluate = evaluate_argsort});
const PrimitiveWith<Sort> kArgsort("argsort", {.family = Family::kHost,
                                               .type = argsort_type,
                                               .evaluate = evaluate_argsort});
const PrimitiveWith<Check> kCheck("check", {.family = Family::kHost,
                                            .type = check_type,
                                            .evaluate = evaluate_check,
                                            .is_effect = true});
const PrimitiveWith<Callback> kCallback("callback", {.family = Family::kHost,
                                                     .type = callback_type,
                                                     .evaluate = evaluate_callback,
                                                     .is_effect = true});

}  // namespace weft::ir
