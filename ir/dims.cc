#include "weft/ir/dims.h"

#include <algorithm>

namespace weft::ir {

std::int64_t product(const Dims& dims) {
  std::int64_t result = 1;
  for (const std::int64_t item : dims) result *= item;
  return result;
}

bool contains(const Dims& dims, std::int64_t value) { return position(dims, value) >= 0; }

int position(const Dims& dims, std::int64_t value) {
  const std::int64_t* found = std::find(dims.begin(), dims.end(), value);
  return found == dims.end() ? -1 : static_cast<int>(found - dims.begin());
}

Dims join(const Dims& front, const Dims& back) {
  Dims result = front;
  for (const std::int64_t item : back) result.push_back(item);
  return result;
}

Dims subrange(const Dims& dims, int first, int last) {
  Dims result;
  for (int i = first; i < last; ++i) result.push_back(dims[i]);
  return result;
}

Dims behind_new_axis(Dims axes) {
  for (std::int64_t& axis : axes) ++axis;
  return axes;
}

Dims inserted(const Dims& dims, int at, std::int64_t value) {
  Dims result = dims;
  result.push_back(value);
  std::rotate(result.begin() + at, result.end() - 1, result.end());
  return result;
}

Dims pick(const Dims& dims, const Dims& positions) {
  Dims result;
  for (const std::int64_t at : positions) result.push_back(dims[at]);
  return result;
}

Dims drop(const Dims& dims, const Dims& positions) {
  Dims result;
  for (int i = 0; i < dims.size(); ++i) {
    if (!contains(positions, i)) result.push_back(dims[i]);
  }
  return result;
}

Dims inverse_permutation(const Dims& permutation) {
  Dims result = permutation;
  for (int i = 0; i < permutation.size(); ++i) result[permutation[i]] = i;
  return result;
}

Dims strides_of(const Shape& shape) {
  Dims strides = shape;
  std::int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Dims padded_steps(const Shape& shape, const Dims& interior) {
  Dims steps;
  for (int axis = 0; axis < shape.size(); ++axis) {
    steps.push_back(shape[axis] > 1 ? interior[axis] + 1 : 1);
  }
  return steps;
}

int axis_after_reshape(const Shape& from, int axis, const Shape& to) {
  if (product(from) == 0) return -1;
  const std::int64_t outer = product(subrange(from, 0, axis));
  for (int other = 0; other < to.size(); ++other) {
    if (to[other] > 1 && product(subrange(to, 0, other)) == outer) return other;
  }
  return -1;
}

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  std::int64_t* aligned = result.end() - shorter.size();
  for (const std::int64_t extent : shorter) {
    if (*aligned == 1) *aligned = extent;
    if (extent != *aligned && extent != 1) return std::nullopt;
    ++aligned;
  }
  return result;
}

}  // namespace weft::ir
