// The operators, and the members of `Array` that stand for operations.
#include <utility>

#include "weft/core/ops/internal.h"

namespace weft {

Array operator+(Operand x) { return detail::unborrowed(std::move(x)); }
Array operator-(Operand x) { return negative(std::move(x)); }
Array operator~(Operand x) { return bitwise_not(std::move(x)); }
Array operator!(const Array& x) { return logical_not(Operand(x, Location())); }

Array operator+(Operand x, Operand y) { return add(std::move(x), std::move(y)); }
Array operator-(Operand x, Operand y) { return subtract(std::move(x), std::move(y)); }
Array operator*(Operand x, Operand y) { return multiply(std::move(x), std::move(y)); }
Array operator/(Operand x, Operand y) { return divide(std::move(x), std::move(y)); }
Array operator%(Operand x, Operand y) { return remainder(std::move(x), std::move(y)); }
Array operator&(Operand x, Operand y) { return bitwise_and(std::move(x), std::move(y)); }
Array operator|(Operand x, Operand y) { return bitwise_or(std::move(x), std::move(y)); }
Array operator^(Operand x, Operand y) { return bitwise_xor(std::move(x), std::move(y)); }
Array operator<<(Operand x, Operand y) { return left_shift(std::move(x), std::move(y)); }
Array operator>>(Operand x, Operand y) { return right_shift(std::move(x), std::move(y)); }
Array operator==(Operand x, Operand y) { return equal(std::move(x), std::move(y)); }
Array operator!=(Operand x, Operand y) { return not_equal(std::move(x), std::move(y)); }
Array operator<(Operand x, Operand y) { return less(std::move(x), std::move(y)); }
Array operator<=(Operand x, Operand y) { return less_equal(std::move(x), std::move(y)); }
Array operator>(Operand x, Operand y) { return greater(std::move(x), std::move(y)); }
Array operator>=(Operand x, Operand y) { return greater_equal(std::move(x), std::move(y)); }

Array& Array::operator+=(Operand y) & { return *this = Operand(*this, y.location()) + y; }
Array& Array::operator-=(Operand y) & { return *this = Operand(*this, y.location()) - y; }
Array& Array::operator*=(Operand y) & { return *this = Operand(*this, y.location()) * y; }
Array& Array::operator/=(Operand y) & { return *this = Operand(*this, y.location()) / y; }
Array& Array::operator%=(Operand y) & { return *this = Operand(*this, y.location()) % y; }
Array& Array::operator&=(Operand y) & { return *this = Operand(*this, y.location()) & y; }
Array& Array::operator|=(Operand y) & { return *this = Operand(*this, y.location()) | y; }
Array& Array::operator^=(Operand y) & { return *this = Operand(*this, y.location()) ^ y; }
Array& Array::operator<<=(Operand y) & { return *this = Operand(*this, y.location()) << y; }
Array& Array::operator>>=(Operand y) & { return *this = Operand(*this, y.location()) >> y; }

Array Array::astype(DType dtype, Location location) const {
  return detail::public_call("astype", location, [&]() -> Array {
    const DType own = this->dtype(location);
    if (is_complex(own) && !is_complex(dtype) && dtype != bool_) return real(*this).astype(dtype);
    if (detail::is_single(own) && detail::is_double(dtype)) {
      return detail::strict::convert(detail::widen_on_request(*this), dtype);
    }
    return detail::unborrowed(detail::as_chosen(detail::strict::convert(*this, dtype)));
  });
}

Array Array::reshape(const Shape& shape, Location location) const {
  return weft::reshape(Operand(*this, location), shape);
}

Array Array::T(Location location) const { return transpose(Operand(*this, location)); }

}  // namespace weft
