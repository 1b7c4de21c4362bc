// A function whose argument is solved for, traced for the dtypes that suit both. Internal.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/core/trace/trace.h"

namespace weft::detail {

struct Posed {
  /// It runs the trace, so the user's function is not called again.
  FlatFunction function;
  std::vector<ir::Type> results;
  /// Strong f32 or f64 arrays.
  Arrays start;

  /// The number of elements in all results.
  std::int64_t result_size() const;
};

/// Integers and halves become floats as in `linalg`. A number or a default f32 takes the dtype of
/// the other leaves and of the results. All leaves become f64 if none is, but a result is.
Posed posed(const FlatFunction& f, const Arrays& start);

/// Throws unless the results have the shapes of the leaves. Errors call their function `what`.
void check_like(const char* what, std::span<const ir::Type> results, std::span<const Array> leaves);
/// The arrays in the dtypes of `like`.
Arrays converted_like(Arrays arrays, std::span<const Array> like);

}  // namespace weft::detail
