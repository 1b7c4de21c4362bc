// Indices that the host has worked out, as an array. Internal.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/core/ops/internal.h"

namespace weft::sparse {

/// A vector in the `index_dtype` of `extent`. It is no tracer, even under a trace.
template <class Integer>
Array index_array(const std::vector<Integer>& indices, std::int64_t extent) {
  const auto copy = [](const auto& list, DType dtype) {
    return detail::copy_from_host({dtype, list.size()}, list.data());
  };
  return detail::index_dtype(extent) == i32
             ? copy(std::vector<std::int32_t>(indices.begin(), indices.end()), i32)
             : copy(std::vector<std::int64_t>(indices.begin(), indices.end()), i64);
}

}  // namespace weft::sparse
