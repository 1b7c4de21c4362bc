// What the reference for Fourier transforms shares with their expansion. Internal.
#pragma once

#include <cstdint>

#include "weft/ir/eval/elements.h"
#include "weft/ir/fourier.h"

namespace weft::ir {

/// exp(-2 pi i k / n), for k from 0 to n. It is exact at the quarter turns.
WideComplex root_of_unity(std::int64_t k, std::int64_t n);

/// In ascending order, with repeats.
Dims prime_factors(std::int64_t n);

/// A step for a prime factor p takes p operations for each element. So a length with a greater one
/// is done as a convolution instead, by Bluestein's method.
inline constexpr std::int64_t kMaxPrimeRadix = 13;
bool needs_convolution(std::int64_t length);
/// At least 2 `length` - 1, with only small factors.
std::int64_t convolution_length(std::int64_t length);

}  // namespace weft::ir
