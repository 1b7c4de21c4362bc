// The one vector in which the sampler keeps all leaves of a position. Internal.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "weft/core/bind.h"

namespace weft::mcmc {

/// What tables and errors call the leaf at `path`, which is empty if the tree is one array.
inline std::string leaf_name(const std::string& path) { return path.empty() ? "x" : path; }

class Layout {
 public:
  /// For positions like `leaves`, less so many leading axes. Bare numbers take the dtype of the
  /// other leaves. Throws unless those are floats, and there is an element.
  Layout(const detail::Arrays& leaves, std::vector<std::string> paths, int leading_axes);

  /// The vector's dtype, which is at least f32.
  DType dtype() const { return dtype_; }
  std::int64_t size() const { return size_; }

  /// Throws unless the leaves of a chain's initial value have the shapes of this layout.
  void check_fits(const detail::Arrays& leaves, std::int64_t chain) const;
  /// The name of the leaf that has an element of the vector.
  std::string name_at(std::int64_t element) const;

  // Both keep the leading axes.
  Array ravel(const detail::Arrays& leaves) const;
  detail::Arrays unravel(const Array& vectors) const;

 private:
  std::vector<std::string> paths_;
  std::vector<ir::Type> types_;
  DType dtype_;
  std::int64_t size_ = 0;
};

}  // namespace weft::mcmc
