#include "weft/lowering/passes/complex/butterflies.h"

#include <cstdint>

#include "weft/ir/primitives/fourier.h"

namespace weft::lowering {
namespace {

/// z exp(-2 pi i k / n), for k below n. Multiples of an eighth of a turn need fewer products.
Parts turned(Parts z, std::int64_t k, std::int64_t n) {
  if (k == 0) return z;
  if (n % 4 == 0 && 4 * k >= n) return turned(z.over_i(), k - n / 4, n);
  const ir::WideComplex root = ir::root_of_unity(k, n);
  if (8 * k == n) return Parts{z.re + z.im, z.im - z.re}.scaled(root.real());
  return z * Parts{z.re.constant(root.real()), z.re.constant(root.imag())};
}

/// Results k and n - k share their cosines, and have opposite sines. So do terms j and n - j.
std::vector<Parts> odd_butterfly(const std::vector<Parts>& x) {
  const std::int64_t n = std::ssize(x);
  std::vector<Parts> y(n, x[0]), sums, differences;
  for (std::int64_t j = 1; 2 * j < n; ++j) {
    sums.push_back(x[j] + x[n - j]);
    differences.push_back(x[j] - x[n - j]);
    y[0] = y[0] + sums.back();
  }
  for (std::int64_t k = 1; 2 * k < n; ++k) {
    Parts even = x[0], odd = x[0];
    for (std::int64_t j = 1; 2 * j < n; ++j) {
      const ir::WideComplex root = ir::root_of_unity(j * k % n, n);
      const Parts sine_term = differences[j - 1].scaled(root.imag());
      even = even + sums[j - 1].scaled(root.real());
      odd = j == 1 ? sine_term : odd + sine_term;
    }
    y[k] = {even.re - odd.im, even.im + odd.re};
    y[n - k] = {even.re + odd.im, even.im - odd.re};
  }
  return y;
}

}  // namespace

std::vector<Parts> butterfly(const std::vector<Parts>& x) {
  const std::int64_t n = std::ssize(x);
  if (n == 1) return x;
  if (n == 2) return {x[0] + x[1], x[0] - x[1]};
  const std::int64_t radix = n % 4 == 0 && n > 4 ? 4 : ir::prime_factors(n)[0], rest = n / radix;
  if (rest == 1) return odd_butterfly(x);

  // Cooley and Tukey's step: `radix` shorter transforms, and then `rest` across them.
  std::vector<std::vector<Parts>> across(rest);
  for (std::int64_t p = 0; p < radix; ++p) {
    std::vector<Parts> terms;
    for (std::int64_t j = p; j < n; j += radix) terms.push_back(x[j]);
    terms = butterfly(terms);
    for (std::int64_t k = 0; k < rest; ++k) across[k].push_back(turned(terms[k], p * k, n));
  }
  std::vector<Parts> y(n);
  for (std::int64_t k = 0; k < rest; ++k) {
    const std::vector<Parts> results = butterfly(across[k]);
    for (std::int64_t q = 0; q < radix; ++q) y[k + q * rest] = results[q];
  }
  return y;
}

}  // namespace weft::lowering
