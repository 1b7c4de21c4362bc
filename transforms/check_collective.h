// `check_collective`: a test of a collective algorithm against a reference, at many numbers of
// participants and on one device. See docs/checking-collectives.md.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "weft/transforms/staging/function.h"

namespace weft {

struct CheckCollectiveOptions {
  /// The name that the collectives of both functions use.
  std::string axis_name = "i";
  /// The numbers of participants to try.
  std::vector<int> sizes = {1, 2, 3, 4, 5, 8, 16};
  /// Whether the gradients must agree too.
  bool gradient = true;
  /// How far a float may be off, as a part of the largest element of the reference's result. By
  /// default, what another order of sums can do in its dtype.
  std::optional<double> rtol = {};
};

namespace detail {

struct CollectivePair {
  FlatFunction mine, reference;
  /// What errors call the leaves of the block and, once `mine` has run, those of its result.
  std::vector<std::string> block_paths;
  std::function<std::vector<std::string>()> result_paths;
};

void check_collective_flat(const CollectivePair& pair, std::span<const Array> block,
                           const CheckCollectiveOptions& options);

}  // namespace detail

/// Throws `Error` unless `mine` and `reference` give each participant the same result and gradient.
/// Both are functions of one participant's tree, which has the shapes and dtypes of `block` and
/// fixed pseudo-random values. The error names the smallest count that fails, the participant and
/// the element, and whose contribution went wrong in which line and round.
template <class F, class G, class Tree>
void check_collective(F mine, G reference, const Tree& block,
                      const CheckCollectiveOptions& options = {},
                      Location location = Location::current()) {
  using Tuple = std::tuple<detail::Carried<Tree>>;
  const detail::CallSite site("check_collective", location);
  const Tuple arguments{detail::Carried<Tree>(block)};
  std::optional<detail::ResultOf<F, Tuple>> result;
  std::optional<detail::ResultOf<G, Tuple>> expected;
  detail::check_collective_flat(
      {detail::flatten_function(mine, arguments, result),
       detail::flatten_function(reference, arguments, expected), tree_paths(std::get<0>(arguments)),
       [&] { return tree_paths(*result); }},
      tree_leaves(arguments), options);
}

}  // namespace weft
