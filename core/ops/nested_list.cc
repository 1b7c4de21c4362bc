// Arrays from nested braces and vectors.
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <functional>
#include <vector>

#include "weft/core/ops/internal.h"
#include "weft/core/storage.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/eval/evaluate.h"

namespace weft {

using namespace detail;

namespace {

bool holds_arrays(const NestedList& list) {
  for (std::int64_t i = 0; i < list.size && !list.row; ++i) {
    if (holds_arrays(list.item(i))) return true;
  }
  return list.array.has_value();
}

Array stack_items(const NestedList& list) {
  if (list.array) return *list.array;
  if (list.number) return with_weakness(literal(*list.number), list.number->dtype != bool_);
  if (list.size == 0) return zeros(0);
  if (list.row) return with_weakness(nested_array(list, {}), list.row->dtype != bool_);
  Arrays items;
  for (std::int64_t i = 0; i < list.size; ++i) items.push_back(stack_items(list.item(i)));
  return stack(items);
}

/// The shape that the first item at each depth suggests.
Shape leading_shape(const NestedList& list) {
  if (list.number) return {};
  return list.size == 0 ? Shape{0} : ir::join(list.size, leading_shape(list.item(0)));
}

/// Visits each single number, and each row that is not empty, in row-major order.
void for_each_part(const NestedList& list, const Shape& shape,
                   const std::function<void(const NestedList&)>& visit, int depth = 0) {
  const bool fits =
      depth == shape.size() ? list.number.has_value() : !list.number && list.size == shape[depth];
  if (!fits) fail("the rows differ in length: the first ones have the shape {}", format_as(shape));
  if (list.number || (list.row && list.size > 0 && depth + 1 == shape.size())) return visit(list);
  for (std::int64_t i = 0; i < list.size; ++i) for_each_part(list.item(i), shape, visit, depth + 1);
}

DType dtype_of_part(const NestedList& part) {
  return part.row ? part.row->dtype : part.number.value().dtype;
}

bool has_integer_that_f32_rounds(const NestedList& part) {
  if (!is_integer(dtype_of_part(part))) return false;
  if (part.number) return part.number->as<float>() != part.number->as<double>();
  for (std::int64_t i = 0; i < part.size; ++i) {
    if (has_integer_that_f32_rounds(part.item(i))) return true;
  }
  return false;
}

DType common_dtype(const NestedList& values, const Shape& shape) {
  DType dtype = ir::contains(shape, 0) ? f32 : bool_;
  for_each_part(values, shape,
                [&](const NestedList& part) { dtype = wider_dtype(dtype, dtype_of_part(part)); });
  if (!is_single(dtype)) return dtype;
  for_each_part(values, shape, [&](const NestedList& part) {
    if (has_integer_that_f32_rounds(part)) dtype = double_of(dtype);
  });
  return dtype;
}

void write_number(ir::Scalar number, const ir::View& target) {
  check_fits(number, target.type.dtype);
  const ir::Scalar element = number.astype(target.type.dtype);
  std::memcpy(target.data, element.data(), itemsize(element.dtype));
}

void write_row(const NestedList::Row& row, const void* list, const ir::View& target) {
  const DType dtype = target.type.dtype;
  if (row.dtype == dtype) return row.copy(list, target.data);
  const ir::Type type{row.dtype, target.type.shape};
  std::vector<std::byte> bytes(type.bytes());
  const ir::View source{type, bytes.data()};
  row.copy(list, source.data);
  if (is_integer(row.dtype)) {
    if (const auto outlier = ir::first_out_of_range(source, dtype)) check_fits(*outlier, dtype);
  }
  ir::convert_elements(source, target);
}

}  // namespace

NestedList::NestedList(std::initializer_list<NestedList> items, Location caller)
    : list(items.begin()),
      size(std::ssize(items)),
      item_of([](const void* first, std::int64_t i) {
        return static_cast<const NestedList*>(first)[i];
      }),
      location(caller) {}

Array detail::nested_array(const NestedList& values, std::optional<DType> dtype) {
  return public_call("array", values.location, [&]() -> Array {
    if (holds_arrays(values)) {
      const Array stacked = stack_items(values);
      return dtype ? stacked.astype(*dtype) : with_weakness(unborrowed(stacked), false);
    }
    const Shape shape = leading_shape(values);
    // This also checks the lengths, before a long first row can ask for too much memory.
    const DType common = common_dtype(values, shape);
    const ir::Type type{dtype.value_or(common), shape};
    check_keeps_imaginary_parts({common, shape}, type.dtype);
    SharedBuffer buffer = runtime::Buffer::allocate(type.bytes());
    auto* next = static_cast<std::byte*>(buffer->data());
    for_each_part(values, shape, [&](const NestedList& part) {
      const ir::Type written{type.dtype, part.row ? part.size : 1};
      const ir::View target{written, next};
      part.row ? write_row(*part.row, part.list, target)
               : write_number(part.number.value(), target);
      next += written.bytes();
    });
    return make_array_from_host(type, std::move(buffer), {});
  });
}

Array array(const NestedList& values) { return nested_array(values, {}); }

Array array(const NestedList& values, const Shape& shape) {
  return public_call("array", values.location, [&] { return reshape(array(values), shape); });
}

}  // namespace weft
