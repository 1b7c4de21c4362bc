// Comparisons. They give bools, so they can work in whatever dtype loses nothing.
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "weft/core/ops/internal.h"

namespace weft {

using namespace detail;

namespace {

/// Whether comparing integers with this float in f32 could give another answer than exactly.
bool needs_f64_to_compare(const Array& number, const Array& array) {
  if (!meets_integers(number, array)) return false;
  const ir::Scalar* literal = literal_value(number);
  if (!literal) return number.dtype() == f64 || itemsize(array.dtype()) == 4;
  const double exact = literal->as<double>(), rounded = literal->as<float>();
  return std::abs(rounded) >= 0x1p24 || (rounded != exact && rounded == std::trunc(rounded));
}

/// A dtype that holds both a traced number and the integers that it is compared with.
std::optional<DType> dtype_for_traced_integer(const Array& number, const Array& array) {
  if (!number.is_weak() || literal_value(number) || !is_integer(number.dtype()) ||
      array.is_weak() || !is_integer(array.dtype())) {
    return std::nullopt;
  }
  const DType both = promote_types(number.dtype(), array.dtype());
  return is_integer(both) ? std::optional(both) : std::nullopt;
}

enum class Order : bool { kAsGiven, kSwapped };

Array compare(const char* name, const ir::Primitive& primitive, const Operand& x, const Operand& y,
              Order order = Order::kAsGiven) {
  return public_call(name, x.location(), [&] {
    if (x.shape() != y.shape()) broadcast_shape(x.type(), y.type());
    const DType dtype = comparison_dtype(x, y);
    std::array operands{promote_to(x, dtype), promote_to(y, dtype)};
    if (order == Order::kSwapped) std::swap(operands[0], operands[1]);
    return bind_one(primitive, operands);
  });
}

}  // namespace

DType detail::comparison_dtype(const Operand& x, const Operand& y) {
  if (x.is_weak() != y.is_weak()) {
    const Array &number = x.is_weak() ? x : y, &array = x.is_weak() ? y : x;
    if (needs_f64_to_compare(number, array)) return f64;
    if (const std::optional<DType> dtype = dtype_for_traced_integer(number, array)) return *dtype;
  }
  return Promotion(x, y).dtype();
}

Array equal(Operand x, Operand y) { return compare("equal", ir::kEqual, x, y); }
Array not_equal(Operand x, Operand y) { return compare("not_equal", ir::kNotEqual, x, y); }
Array less(Operand x, Operand y) { return compare("less", ir::kLess, x, y); }
Array less_equal(Operand x, Operand y) { return compare("less_equal", ir::kLessEqual, x, y); }
Array greater(Operand x, Operand y) { return compare("greater", ir::kLess, x, y, Order::kSwapped); }
Array greater_equal(Operand x, Operand y) {
  return compare("greater_equal", ir::kLessEqual, x, y, Order::kSwapped);
}

}  // namespace weft
