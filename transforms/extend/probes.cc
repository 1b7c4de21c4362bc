#include "weft/transforms/extend/probes.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "weft/core/ops/internal.h"

namespace weft::detail {

namespace {

/// A complex element gives two numbers.
Numbers numbers_of(const Array& x, bool as_complex) {
  if (!as_complex) return x.to_vector<double>();
  Numbers parts;
  for (const auto& z : x.to_vector<std::complex<double>>())
    parts.insert(parts.end(), {z.real(), z.imag()});
  return parts;
}

}  // namespace

Numbers floats_of(std::span<const Array> arrays) {
  Numbers all;
  for (const Array& x : arrays) {
    if (!is_inexact(x.dtype())) continue;
    const Numbers elements = numbers_of(x, is_complex(x.dtype()));
    all.insert(all.end(), elements.begin(), elements.end());
  }
  return all;
}

Numbers floats_of_cotangents(std::span<const Array> arrays) {
  return floats_of(each(arrays, [](const Array& x) { return conj(x); }));
}

double coarsest_spacing(std::span<const Array> arrays) {
  int fraction_bits = 52;
  for (const Array& x : arrays) {
    if (is_inexact(x.dtype()))
      fraction_bits = std::min<int>(fraction_bits, traits_of(x.dtype()).fraction_bits);
  }
  return std::ldexp(1.0, -fraction_bits);
}

std::optional<std::size_t> first_difference(const Array& actual, const Array& expected,
                                            double tolerance) {
  if (!is_inexact(actual.dtype()) && !is_inexact(expected.dtype())) {
    const auto a = actual.to_vector<std::int64_t>(), b = expected.to_vector<std::int64_t>();
    return a == b ? std::nullopt
                  : std::optional<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  }
  const bool as_complex = is_complex(actual.dtype()) || is_complex(expected.dtype());
  const Numbers a = numbers_of(actual, as_complex), b = numbers_of(expected, as_complex);
  double largest = 0;
  for (const double x : b) largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const bool are_same = a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]));
    if (!are_same && !(std::abs(a[i] - b[i]) <= tolerance * largest)) return as_complex ? i / 2 : i;
  }
  return std::nullopt;
}

Arrays Directions::like(std::span<const Array> arrays) {
  Arrays results;
  for (const Array& x : arrays) {
    Numbers elements(is_complex(x.dtype()) ? 2 * x.size() : x.size());
    for (double& element : elements) {
      const double centred = std::ldexp(static_cast<double>(engine_()), -32) - 0.5;
      element = centred + std::copysign(0.5, centred);
    }
    const ir::Type wide{double_of(x.dtype()), x.shape()};
    results.push_back(strict::convert(copy_from_host(wide, elements.data()), x.dtype()));
  }
  return results;
}

}  // namespace weft::detail
