#include "weft/ir/primitives/complex_determinant.h"

#include <numbers>

#include "weft/ir/factorisations.h"
#include "weft/ir/primitives/lapack_calls.h"

namespace weft::ir {
namespace {

using namespace lapack;

/// `fraction` times 2 to the `exponent`, so that no partial product leaves the range.
struct Product {
  std::complex<double> fraction = 1;
  int exponent = 0;

  static std::complex<double> shifted(std::complex<double> z, int places) {
    return {std::ldexp(z.real(), places), std::ldexp(z.imag(), places)};
  }

  /// Moves the magnitude of `z` into the exponent.
  std::complex<double> normalised(std::complex<double> z) {
    int places = 0;
    std::frexp(std::max(std::abs(z.real()), std::abs(z.imag())), &places);
    exponent += places;
    return shifted(z, -places);
  }

  void multiply(std::complex<double> z) { fraction = normalised(fraction * normalised(z)); }
};

template <class R>
Product determinant(int n, const std::complex<R>* a) {
  // The transpose has the same determinant.
  std::vector<std::complex<R>> factors(a, a + std::int64_t{n} * n);
  if (!is_finite(factors)) return {{kNan<double>, kNan<double>}};
  std::vector<int> pivots(n);
  detail::routine_for<R>(LAPACKE_cgetrf_work, LAPACKE_zgetrf_work)(kByColumns, n, n, factors.data(),
                                                                   std::max(n, 1), pivots.data());
  Product product;
  for (std::int64_t k = 0; k < n; ++k) {
    const std::complex<R> pivot = factors[k * n + k];
    product.multiply(pivots[k] == k + 1 ? pivot : -pivot);
  }
  return product;
}

}  // namespace

void evaluate_complex_determinant(const Op& op, Views operands, Views results) {
  on_each_matrix(operands[0].type, [&]<class T>(BatchItem<T> item, int n, int /*columns*/) {
    if constexpr (kIsComplex<T>) {
      const auto [fraction, exponent] = determinant(n, item.of(operands[0]));
      if (op.is(kDet)) {
        *item.of(results[0], 0) = T(Product::shifted(fraction, exponent));
        return;
      }
      const double size = std::abs(fraction);
      *item.of(results[0], 0) = size == 0 ? T() : T(fraction / size);
      *item.template of<Real<T>>(results[1], 0) =
          static_cast<Real<T>>(std::log(2 * size) + (exponent - 1) * std::numbers::ln2);
    }
  });
}

}  // namespace weft::ir
