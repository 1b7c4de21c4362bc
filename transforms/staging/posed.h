// A function whose argument is solved for, traced for the dtypes that suit both. Internal.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/base/lists.h"
#include "weft/core/trace/trace.h"

namespace weft::detail {

struct Posed {
  /// It runs the trace, so the user's function is not called again.
  FlatFunction function;
  std::vector<ir::Type> results;
  /// Strong arrays of single or double precision.
  Arrays start;

  /// The number of elements in all results.
  std::int64_t result_size() const;
};

/// Integers and halves become floats as in `linalg`. A number or a default f32 takes the dtype of
/// the other leaves and of the results. All leaves become f64 if none is, but a result is.
Posed posed(const FlatFunction& f, const Arrays& start);
/// The same for a function whose results are like its first `count` leaves, and are converted to
/// their dtypes. A leaf becomes complex if its result is. Errors call the function `what`.
Posed posed_operator(const char* what, const FlatFunction& f, const Arrays& start,
                     std::int64_t count);

/// A problem with the two parts of each complex leaf and result in its place.
struct RealProblem : Posed {
  explicit RealProblem(const Posed& problem);

  /// By leaf of the problem as it was posed.
  Mask is_complex;
};

/// Throws unless the results have the shapes of the leaves. Errors call their function `what`.
void check_like(const char* what, std::span<const ir::Type> results, std::span<const Array> leaves);
/// The arrays in the dtypes of `like`.
Arrays converted_like(Arrays arrays, std::span<const Array> like);

}  // namespace weft::detail
