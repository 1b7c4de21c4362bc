#include "weft/core/ops/internal.h"

namespace weft::detail {

Arrays stack_leaves(const std::vector<Arrays>& trees) {
  if (trees.empty()) fail("needs at least one tree");
  Arrays stacked;
  for (std::size_t i = 0; i < trees.front().size(); ++i) {
    Arrays leaves;
    for (const Arrays& tree : trees) leaves.push_back(tree[i]);
    stacked.push_back(stack(leaves, {}, current_site().location));
  }
  return stacked;
}

Array ravel_leaves(const Arrays& leaves) {
  if (leaves.empty()) return zeros(0);
  const Array flat = concatenate(leaves, {.axis = none}, current_site().location);
  return with_weakness(flat, false);
}

Arrays unravel_leaves(const Array& flat, const std::vector<RavelledLeaf>& parts) {
  std::int64_t size = 0;
  bool has_one_dtype = true;
  for (const auto& [type, is_default] : parts) {
    size += type.size();
    has_one_dtype = has_one_dtype && type.dtype == parts.front().type.dtype;
  }
  if (flat.shape() != Shape{size}) {
    fail("the tree needs a vector of {} elements, not {}", size, format_as(flat.type()));
  }
  Arrays leaves;
  std::int64_t start = 0;
  for (const auto& [type, is_default] : parts) {
    const Array leaf = strict::slice_axis(flat, 0, start, type.size()).reshape(type.shape);
    // A tree of one dtype follows the vector's, so that it can be unravelled in another precision.
    // So does a default f32, which must not round an f64.
    leaves.push_back(has_one_dtype || is_default ? leaf : leaf.astype(type.dtype));
    start += type.size();
  }
  return leaves;
}

}  // namespace weft::detail
