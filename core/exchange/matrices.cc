#include "weft/core/exchange/matrices.h"

#include <memory>
#include <string>

#include <fmt/format.h>

#include "weft/core/ops/internal.h"
#include "weft/core/storage.h"
#include "weft/ir/eval/walk.h"

namespace weft::detail {
namespace {

bool fits(std::int64_t extent, std::int64_t fixed, std::int64_t most) {
  return (fixed < 0 || extent == fixed) && (most < 0 || extent <= most);
}

std::string describe(std::int64_t fixed, std::int64_t most) {
  if (fixed >= 0) return std::to_string(fixed);
  return most < 0 ? "any" : fmt::format("at most {}", most);
}

/// The ways to see a shape as a matrix, the preferred one first.
std::vector<MatrixExtents> as_matrices(const ir::Type& type) {
  if (type.rank() > 2) return {};
  if (type.rank() == 2) return {{type.shape[0], type.shape[1]}};
  return {{type.size(), 1}, {1, type.size()}};
}

}  // namespace

MatrixExtents extents_within(MatrixLimits limits, const Array& x) {
  const auto [fixed, most] = limits;
  for (const MatrixExtents extents : as_matrices(x.type())) {
    if (fits(extents.rows, fixed.rows, most.rows) &&
        fits(extents.columns, fixed.columns, most.columns)) {
      return extents;
    }
  }
  fail("{} does not fit a matrix of {} rows and {} columns", format_as(x.type()),
       describe(fixed.rows, most.rows), describe(fixed.columns, most.columns));
}

Array copy_from_host(const ir::Type& type, const void* first, const Dims& strides) {
  return make_array_from_host(type, dense_copy(type, first, strides), {});
}

void read_columns(const Array& x, DType dtype, void* target) {
  if (x.ndim() < 2) return copy_to_host(x, dtype, target);
  std::shared_ptr<const void> rows;
  if (x.dtype() == dtype) {
    rows = host_data(x);
  } else {
    const SharedBuffer converted = runtime::Buffer::allocate(x.size() * itemsize(dtype));
    copy_to_host(x, dtype, converted->data());
    rows = {converted, converted->data()};
  }
  ir::copy_strided(dtype, x.shape(), {const_cast<void*>(rows.get()), {x.shape(1), 1}},
                   {target, {1, x.shape(0)}});
}

Array as_matrix_element(const Array& element) {
  const ir::Scalar* number = literal_value(element);
  return number && element.is_weak() && is_integer(number->dtype) ? number->as<double>() : element;
}

Array join_elements(const std::vector<Array>& elements, const Shape& shape) {
  if (elements.empty()) return zeros(shape);
  Shape own;
  for (const Array& element : elements) {
    own = broadcast_shape({element.dtype(), own}, element.type(current_site().location));
  }
  // Beside elements that hold a batch, a constant is still one number.
  const Arrays alike = each(elements, [&](const Array& element) {
    return element.shape() == own ? element : broadcast_to(element, own);
  });
  return with_weakness(stack(alike).reshape(ir::join(shape, own)), false);
}

std::vector<Array> split_elements(const Array& x) { return unstack(ravel(x)); }

}  // namespace weft::detail
