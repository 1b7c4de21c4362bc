// What the expansions of factorisations share. It takes real and complex symbols alike, and adds
// nothing for the imaginary parts that real ones lack. So each factorisation is written once.
#pragma once

#include <cstdint>

#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {

Symbol real_part(Symbol z);
Symbol conjugate(Symbol z);
Symbol magnitude(Symbol z);
/// The product and the quotient with a real factor.
Symbol times(Symbol z, Symbol real);
Symbol over(Symbol z, Symbol real);
/// The distance from 1 to the next number of its precision.
double epsilon_of(Symbol z);

inline Symbol adjoint(Symbol matrices) { return conjugate(transposed(matrices)); }
/// The diagonal of each square matrix, as a column.
Symbol diagonal_of(Symbol matrices);
/// The first columns of an identity, for each matrix.
Symbol identity_for(Symbol matrices, std::int64_t columns);
/// The Euclidean length of each column. Its squares need not be in range.
Symbol lengths_of(Symbol columns);

/// NaN in each part where the condition fails.
Symbol nan_unless(Symbol condition, Symbol result);

/// Matrices as multiples of a power of two, which rounds nothing.
struct Normalised {
  /// The largest element of each is about 1. One that was not finite has only zeros.
  Symbol matrices;
  Symbol scale, is_finite;

  static Normalised of(Symbol given);

  /// NaN in place of what comes of a matrix that was not finite.
  Symbol or_nan(Symbol result) const { return nan_unless(is_finite, result); }
};

}  // namespace weft::lowering
