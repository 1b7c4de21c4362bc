#include "weft/transforms/staging/posed.h"

#include <algorithm>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/transforms/staging/complex_parts.h"
#include "weft/transforms/staging/loop_state.h"

namespace weft::detail {
namespace {

DType working_dtype(const Array& x) { return accumulator_dtype(float_dtype(x.dtype())); }
bool is_f64(const Array& x) { return is_double(working_dtype(x)); }

/// Whether it is a float or a complex number whose dtype the user has chosen.
bool is_chosen(const Array& x) { return is_inexact(x.dtype()) && !x.is_weak() && !is_default(x); }

Arrays chosen_among(const Arrays& arrays) { return flagged(arrays, each(arrays, is_chosen)); }

std::vector<ir::Type> settled_types(const Arrays& start, const Arrays& results) {
  const Arrays chosen = chosen_among(joined(start, results));
  const DType common = std::ranges::any_of(chosen.empty() ? start : chosen, is_f64) ? f64 : f32;
  const bool keeps_dtypes = std::ranges::any_of(chosen_among(start), is_f64);
  return each(start, [&](const Array& x) {
    const DType dtype = keeps_dtypes && is_chosen(x) ? working_dtype(x) : common;
    return ir::Type{is_complex(x.dtype()) ? complex_dtype(dtype) : dtype, x.shape()};
  });
}

}  // namespace

std::int64_t Posed::result_size() const {
  std::int64_t total = 0;
  for (const ir::Type& type : results) total += type.size();
  return total;
}

Posed posed(const FlatFunction& f, const Arrays& start) {
  const Site site = current_site();
  const std::vector<ir::Type> first_types = each(start, [&](const Array& x) {
    const Shape& shape = x.type(site.location).shape;
    return ir::Type{working_dtype(x), shape};
  });
  const Mask weak = weakness_of(start);
  std::vector<ir::Type> types;
  const auto first_call = [&](std::span<const Array> x) {
    Arrays results = f(weak_where(x, weak));
    if (std::ranges::any_of(results, is_absent)) throw_empty_array(site.location);
    types = settled_types(start, results);
    return results;
  };
  Traced traced = trace(site.operation, first_call, first_types);
  if (types != first_types || count_flags(weak) > 0) traced = trace(site.operation, f, types);

  Posed problem{[traced](std::span<const Array> x) {
                  return eval(traced.program, joined(traced.captured, x), current_site().location);
                },
                traced.program.output_types(),
                {}};
  for (std::size_t i = 0; i < start.size(); ++i) {
    problem.start.push_back(with_weakness(as_chosen(start[i].astype(types[i].dtype)), false));
  }
  return problem;
}

Posed posed_operator(const char* what, const FlatFunction& f, const Arrays& start,
                     std::int64_t count) {
  Posed problem = posed(f, start);
  check_like(what, problem.results, before(problem.start, count));
  for (std::int64_t i = 0; i < count; ++i) {
    if (!is_complex(problem.results[i].dtype) || is_complex(start[i].dtype())) continue;
    problem.start[i] = problem.start[i].astype(complex_dtype(problem.start[i].dtype()));
    return posed_operator(what, f, problem.start, count);
  }
  problem.results = types_of(before(problem.start, count));
  problem.function = [function = problem.function, count](std::span<const Array> x) {
    return converted_like(function(x), x.first(count));
  };
  return problem;
}

RealProblem::RealProblem(const Posed& problem)
    : is_complex(complex_flags(types_of(problem.start))) {
  function = on_parts(problem.function, is_complex);
  results = types_of_parts(problem.results);
  start = split_into_parts(problem.start);
}

void check_like(const char* what, std::span<const ir::Type> results,
                std::span<const Array> leaves) {
  if (results.size() != leaves.size()) {
    fail("{} must give a tree like the one that it takes, but gives {} arrays for {}", what,
         results.size(), leaves.size());
  }
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (results[i].shape == leaves[i].shape()) continue;
    fail("{} must give the shape that it takes, but gives {} for {}{}", what, results[i],
         leaves[i].type(), which_leaf(i, leaves.size()));
  }
}

Arrays converted_like(Arrays arrays, std::span<const Array> like) {
  for (std::size_t i = 0; i < like.size(); ++i) {
    arrays[i] = strict::convert(as_chosen(arrays[i]), like[i].dtype());
  }
  return arrays;
}

}  // namespace weft::detail
