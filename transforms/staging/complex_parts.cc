#include "weft/transforms/staging/complex_parts.h"

#include <utility>

#include "weft/core/ops/internal.h"

namespace weft::detail {

Mask complex_flags(std::span<const ir::Type> types) {
  return each(types, [](const ir::Type& type) { return is_complex(type.dtype); });
}

std::vector<ir::Type> types_of_parts(std::span<const ir::Type> types) {
  std::vector<ir::Type> parts;
  for (const auto& [dtype, shape] : types) {
    parts.insert(parts.end(), is_complex(dtype) ? 2 : 1, {real_dtype(dtype), shape});
  }
  return parts;
}

Arrays split_into_parts(std::span<const Array> arrays) {
  Arrays parts;
  for (const Array& x : arrays) {
    if (is_complex(x.dtype())) {
      parts.insert(parts.end(), {real(x), imag(x)});
    } else {
      parts.push_back(x);
    }
  }
  return parts;
}

Arrays joined_from_parts(std::span<const Array> parts, const Mask& is_complex) {
  Arrays arrays;
  for (const bool has_two : is_complex) {
    arrays.push_back(has_two ? to_complex(parts[0], parts[1]) : parts[0]);
    parts = parts.subspan(has_two ? 2 : 1);
  }
  return arrays;
}

FlatFunction on_parts(FlatFunction f, Mask is_complex) {
  return [f = std::move(f), is_complex = std::move(is_complex)](std::span<const Array> parts) {
    return split_into_parts(f(joined_from_parts(parts, is_complex)));
  };
}

}  // namespace weft::detail
