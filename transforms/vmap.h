// `vmap`: a function of one row becomes a function of a batch, with no loop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "weft/transforms/batching/axes_spec.h"
#include "weft/transforms/staging/function.h"

namespace weft {

struct VmapOptions {
  /// Lets collectives such as `psum` refer to the mapped axis.
  std::string axis_name = {};
  AxesSpec in_axes = {};
  /// Where the mapped axis goes in the result. With `none`, the result must not vary by row.
  AxesSpec out_axes = {};
  /// The number of rows. It is needed only if no argument is mapped.
  std::optional<std::int64_t> axis_size = {};
};

namespace detail {

/// Maps `f` over `leaves`. The counts are those of `leaf_counts_of_parts`, and `f` sets
/// `result_counts` when it is called.
Arrays vmap_flat(const FlatFunction& f, std::span<const Array> leaves, const VmapOptions& options,
                 std::span<const std::size_t> argument_counts,
                 const std::vector<std::size_t>& result_counts);

template <class F>
class Vmapped {
 public:
  using WeftWrapped = F;

  Vmapped(F f, VmapOptions options, Location location)
      : f_(std::move(f)), options_(std::move(options)), location_(location) {}

  template <class... Args>
  auto operator()(Args&&... args) const {
    using Tuple = Arguments<F, Args...>;
    const CallSite site("vmap", location_);
    const Tuple arguments(std::forward<Args>(args)...);
    std::optional<ResultOf<F, Tuple>> result;
    std::vector<std::size_t> result_counts;
    const auto flat = [&](std::span<const Array> rows) {
      Arrays leaves = flatten_function(f_, arguments, result)(rows);
      result_counts = leaf_counts_of_parts(*result, options_.out_axes);
      return leaves;
    };
    const Arrays leaves =
        vmap_flat(flat, tree_leaves(arguments), options_,
                  leaf_counts_of_parts(arguments, options_.in_axes), result_counts);
    return rebuild_like(*result, leaves);
  }

 private:
  mutable F f_;
  VmapOptions options_;
  Location location_;
};

}  // namespace detail

/// The function that applies `f` to each row of its arguments, and stacks the results.
template <class F = detail::UnaryOperation>
auto vmap(F f, VmapOptions options = {}, Location location = Location::current()) {
  return detail::Vmapped<F>(std::move(f), std::move(options), location);
}
/// This overload picks Weft's `pow` in `vmap(pow)`.
template <class Result = Array>
auto vmap(Result (*f)(Operand, Operand), VmapOptions options = {},
          Location location = Location::current()) {
  return detail::Vmapped(f, std::move(options), location);
}

}  // namespace weft
