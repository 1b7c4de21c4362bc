// The primitives behind `fft`.
//
// They take and give the real and the imaginary parts as two arrays of f32 or f64. So they are
// plain linear maps, and the compiler can expand them long after it has split all complex values.
// None divides by the length.
#pragma once

#include <cstdint>

#include "weft/ir/op.h"

namespace weft::ir {

struct Fourier {
  std::int64_t axis;
  /// The n of the sums, which is at least 1. A real signal has n / 2 + 1 coefficients.
  std::int64_t length;
};
/// planar_fft(re, im) gives the parts of y[k] = sum of x[j] exp(-2 pi i j k / n). With both the
/// operands and the results swapped, the sign in the exponent is the other one.
extern const PrimitiveWith<Fourier> kFft;
/// planar_rfft(x) gives the parts of the coefficients from 0 to n / 2.
extern const PrimitiveWith<Fourier> kRfft;
/// planar_irfft(re, im) gives n times the x that has these. It does not read the imaginary parts
/// that would be 0.
extern const PrimitiveWith<Fourier> kIrfft;

}  // namespace weft::ir
