#include "weft/transforms/extend/probes.h"

#include <algorithm>
#include <cmath>

#include "weft/core/ops/internal.h"

namespace weft::detail {

Numbers floats_of(std::span<const Array> arrays) {
  Numbers all;
  for (const Array& x : arrays) {
    if (!is_float(x.dtype())) continue;
    const Numbers elements = x.to_vector<double>();
    all.insert(all.end(), elements.begin(), elements.end());
  }
  return all;
}

double coarsest_spacing(std::span<const Array> arrays) {
  int fraction_bits = 52;
  for (const Array& x : arrays) {
    if (is_float(x.dtype()))
      fraction_bits = std::min<int>(fraction_bits, traits_of(x.dtype()).fraction_bits);
  }
  return std::ldexp(1.0, -fraction_bits);
}

std::optional<std::size_t> first_difference(const Array& actual, const Array& expected,
                                            double tolerance) {
  if (!is_float(actual.dtype()) && !is_float(expected.dtype())) {
    const auto a = actual.to_vector<std::int64_t>(), b = expected.to_vector<std::int64_t>();
    return a == b ? std::nullopt
                  : std::optional<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  }
  const Numbers a = actual.to_vector<double>(), b = expected.to_vector<double>();
  double largest = 0;
  for (const double x : b) largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const bool are_same = a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]));
    if (!are_same && !(std::abs(a[i] - b[i]) <= tolerance * largest)) return i;
  }
  return std::nullopt;
}

Arrays Directions::like(std::span<const Array> arrays) {
  Arrays results;
  for (const Array& x : arrays) {
    Numbers elements(x.size());
    for (double& element : elements) {
      const double centred = std::ldexp(static_cast<double>(engine_()), -32) - 0.5;
      element = centred + std::copysign(0.5, centred);
    }
    results.push_back(strict::convert(array(elements, x.shape()), x.dtype()));
  }
  return results;
}

}  // namespace weft::detail
