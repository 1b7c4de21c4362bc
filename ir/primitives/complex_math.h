// The reference for the functions of complex numbers that <complex> lacks, or defines otherwise
// than NumPy. Internal.
#pragma once

#include "weft/ir/eval/elements.h"

namespace weft::ir {

/// Smith's quotient, which overflows only if the result does.
WideComplex complex_quotient(WideComplex a, WideComplex b);
/// x^0 is 1. 0^y is 0 if the real part of y is positive, and else NaN.
WideComplex complex_power(WideComplex x, WideComplex y);
WideComplex complex_exp2(WideComplex z);
WideComplex complex_expm1(WideComplex z);
WideComplex complex_log1p(WideComplex z);

}  // namespace weft::ir
