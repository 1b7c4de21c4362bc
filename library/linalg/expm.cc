// The exponential of a matrix, by scaling and squaring: exp(a) = r(a / 2^k)^(2^k), where r is a
// Padé approximant. The degrees and their ranges are Higham's. Derivatives go through these same
// steps.
#include <array>
#include <cmath>
#include <cstdint>

#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"
#include "weft/library/linalg.h"
#include "weft/library/linalg/operands.h"
#include "weft/transforms/control.h"
#include "weft/transforms/rules/matrices.h"

namespace weft::linalg {

using namespace detail;

namespace {

/// Reverse mode stores room for this many matrices.
constexpr int kMaxSquarings = 62;

struct Approximant {
  int degree;
  /// Up to this size of a matrix, it is right to rounding.
  double reach;
};

Approximant approximant_for(DType dtype) {
  return real_dtype(dtype) == f64 ? Approximant{13, 4.25} : Approximant{7, 2};
}

/// log2 of the greater of the 4th root of || |a|^4 || and the 5th root of || |a|^5 ||. That bounds
/// the error as the norm does. But it is far less for a matrix like [[1, 1e8], [0, -1]], whose
/// digits needless squarings would cost.
Array log_size_of(const Array& a) {
  const Array magnitudes = abs(strict::stop_gradient(a));
  const Array greatest = max(magnitudes, {.axis = {-2, -1}, .keepdims = true});
  const Array scaled = over_nonzero(magnitudes, greatest);
  Array weights = ones_like(greatest), log_norm = zeros_like(greatest), size = log_norm;
  for (int power = 1; power <= 5; ++power) {
    const Array sums = sum(weights * scaled, {.axis = -2, .keepdims = true});
    const Array growth = max(sums, {.axis = -1, .keepdims = true});
    weights = transposed(over_nonzero(sums, growth));
    log_norm = log_norm + log2(growth);
    if (power == 4) size = log_norm / 4;
  }
  return maximum(size, log_norm / 5) + log2(greatest);
}

/// p(-a)^-1 p(a).
Array pade(const Array& a, int degree) {
  std::array<double, 14> c{1};
  for (int k = 0; k < degree; ++k) c[k + 1] = c[k] * (degree - k) / ((2 * degree - k) * (k + 1));
  const Array a2 = matmul(a, a), a4 = matmul(a2, a2), a6 = matmul(a4, a2);
  const Array identity = eye(a.shape(-1), a.dtype());
  const auto three_terms = [&](int k) { return a6 * c[k + 4] + a4 * c[k + 2] + a2 * c[k]; };
  const auto every_other_term = [&](int k) {
    const Array low = three_terms(k + 2) + identity * c[k];
    return degree == 7 ? low : matmul(a6, three_terms(k + 8)) + low;
  };
  const Array even = every_other_term(0), odd = matmul(a, every_other_term(1));
  // The two commute. LU factors the transpose, so this way an upper triangle keeps its zeros.
  return transposed(solve_by_lu(transposed(even - odd), transposed(even + odd)));
}

/// Each matrix, squared as often as its count says.
Array squared_repeatedly(Array powers, const Array& counts) {
  const auto square_once = [&](Array trip, Array x) {
    return where(trip < counts, matmul(x, x), x);
  };
  const Array trips = max(counts);
  if (is_tracer(trips))
    return fori_loop(0, trips, square_once, powers, {.max_steps = kMaxSquarings});
  // Where the count is known, nothing need be compiled.
  for (int trip = 0, end = trips.item<int>(); trip < end; ++trip) {
    powers = square_once(array(trip), powers);
  }
  return powers;
}

Array exponential(const Array& a) {
  if (a.size() == 0) return unborrowed(a);
  const auto [degree, reach] = approximant_for(a.dtype());
  const Array needed = maximum(ceil(log_size_of(a) - std::log2(reach)), 0);
  const Array is_usable = needed <= kMaxSquarings;
  const Array counts = where(is_usable, needed, 0).astype(i32);
  const Array steps = left_shift(scalar_of(1, i64), counts.astype(i64)).astype(needed.dtype());
  return squared_repeatedly(pade(a * where(is_usable, 1 / steps, NAN), degree), counts);
}

}  // namespace

Array expm(Operand a) {
  return public_call("expm", a.location(),
                     [&] { return as_one_operation(as_square_matrices(a), exponential); });
}

}  // namespace weft::linalg
