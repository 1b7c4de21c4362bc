// Complex numbers from their parts, and back.
#include "weft/core/ops/internal.h"

namespace weft {

using namespace detail;

namespace {

Array part_of(const ir::Primitive& part, const Array& x) {
  return weak_like(bind_one(part, {x}), x);
}

}  // namespace

Array detail::part_by_part(const Array& x, const std::function<Array(const Array&)>& f) {
  const Array real_part = f(real(x));
  return to_complex(real_part, f(imag(x)));
}

Array to_complex(Operand real, Operand imag) {
  return public_call("to_complex", real.location(), [&] {
    check_real(real);
    check_real(imag);
    broadcast_shape(real.type(), imag.type());
    const Promotion promotion(real, imag);
    const DType dtype = accumulator_dtype(float_dtype(promotion.dtype()));
    return promotion.mark(
        bind_one(ir::kToComplex, {promotion.convert(real, dtype), promotion.convert(imag, dtype)}));
  });
}

Array real(Operand x) {
  return public_call("real", x.location(),
                     [&] { return is_complex(x.dtype()) ? part_of(ir::kReal, x) : unborrowed(x); });
}

Array imag(Operand x) {
  return public_call("imag", x.location(),
                     [&] { return is_complex(x.dtype()) ? part_of(ir::kImag, x) : zeros_like(x); });
}

Array conj(Operand x) {
  return public_call("conj", x.location(), [&] {
    if (!is_complex(x.dtype())) return unborrowed(x);
    const Array real_part = real(x);
    return to_complex(real_part, -imag(x));
  });
}

Array angle(Operand x) {
  return public_call("angle", x.location(), [&] {
    const Array real_part = real(x);
    return atan2(imag(x), real_part);
  });
}

}  // namespace weft
