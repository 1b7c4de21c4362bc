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
