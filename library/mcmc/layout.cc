#include "weft/library/mcmc/layout.h"

#include <utility>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"

namespace weft::mcmc {

using namespace detail;

Layout::Layout(const Arrays& leaves, std::vector<std::string> paths, int leading_axes)
    : paths_(std::move(paths)) {
  const DType common = Promotion(leaves).dtype(), of_numbers = is_float(common) ? common : f32;
  dtype_ = accumulator_dtype(of_numbers);
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    const Array& leaf = leaves[i];
    if (is_complex(leaf.dtype()) || (!leaf.is_weak() && !is_float(leaf.dtype()))) {
      fail("{} is {}, and only floats can be sampled: convert it, or let the density capture it",
           leaf_name(paths_[i]), leaf.type());
    }
    types_.push_back(
        {leaf.is_weak() ? of_numbers : leaf.dtype(), from(leaf.shape(), leading_axes)});
    size_ += types_.back().size();
  }
  if (size_ == 0) fail("there is nothing to sample: the position has no array with an element");
}

void Layout::check_fits(const Arrays& leaves, std::int64_t chain) const {
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    const Array& leaf = leaves[i];
    if (leaf.shape() == types_[i].shape && (leaf.is_weak() || leaf.dtype() == types_[i].dtype)) {
      continue;
    }
    fail("{} starts as {} in chain 0 and as {} in chain {}: give all chains the same types",
         leaf_name(paths_[i]), types_[i], leaf.type(), chain);
  }
}

std::string Layout::name_at(std::int64_t element) const {
  std::size_t leaf = 0;
  while (element >= types_[leaf].size()) element -= types_[leaf++].size();
  return leaf_name(paths_[leaf]);
}

Array Layout::ravel(const Arrays& leaves) const {
  Arrays parts;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    Shape shape = before(leaves[i].shape(), leaves[i].ndim() - types_[i].rank());
    shape.push_back(types_[i].size());
    parts.push_back(leaves[i].astype(dtype_).reshape(shape));
  }
  return concatenate(parts, {.axis = -1});
}

Arrays Layout::unravel(const Array& vectors) const {
  const Shape leading = before(vectors.shape(), vectors.ndim() - 1);
  Arrays leaves;
  std::int64_t start = 0;
  for (const ir::Type& type : types_) {
    const Array elements = vectors[{ellipsis, slice(start, start + type.size())}];
    leaves.push_back(elements.reshape(ir::join(leading, type.shape)).astype(type.dtype));
    start += type.size();
  }
  return leaves;
}

}  // namespace weft::mcmc
