// What formulas for the functions of f32 and f64 share: tests, signs and special values.
#pragma once

#include <cmath>

#include "weft/lowering/passes/complex/parts.h"

namespace weft::lowering {

inline Symbol operator>(Symbol x, double y) { return x.constant(y) < x; }
inline Symbol operator!(Symbol a) { return a.apply(ir::kNot); }

inline Symbol abs(Symbol x) { return x.apply(ir::kAbs); }
inline Symbol is_nan(Symbol x) { return !x.equals(x); }
inline Symbol is_infinite(Symbol x) { return abs(x).equals(INFINITY); }
inline Symbol is_finite(Symbol x) { return abs(x) < INFINITY; }

inline Symbol number_if(Symbol condition, double number, Symbol otherwise) {
  return choice(condition, otherwise.constant(number), otherwise);
}
inline double by_dtype(Symbol x, double for_f32, double for_f64) {
  return x.type().dtype == f32 ? for_f32 : for_f64;
}

inline Symbol signed_bits(Symbol x) {
  const DType dtype = x.type().dtype;
  return x.apply(ir::kBitcast({dtype == f64 ? i64 : dtype == f32 ? i32 : i16}));
}
inline Symbol copysign(Symbol size, Symbol sign) {
  return choice(signed_bits(sign) < 0, -abs(size), abs(size));
}
inline Symbol sign_of(Symbol x) { return copysign(x.constant(1), x); }

}  // namespace weft::lowering
