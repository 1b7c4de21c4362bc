// A matrix product whose left factor is never stored. Internal.
//
// Each row and each term has an offset, and their sum finds the element in an array:
//
//   result[row, column] = the sum of left[offset(row) + offset(term)] right[term, column]
//
// For the input a b c d and three taps, the rows 0 1 and the terms 0 1 2 give the patches a b c and
// b c d. So this is a convolution, with no copy of its patches and in the layout that its arrays
// have. A library would want the kernel repacked on each call, and its long sums would drift.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/ir/dtype.h"
#include "weft/runtime/context.h"
#include "weft/runtime/cpu/register_tiles.h"

namespace weft::runtime {

/// Evenly spaced points.
struct Lattice {
  struct Axis {
    std::int64_t count;
    /// Its index is positive.
    Point step;
  };
  Point origin = {};
  /// From the outermost.
  std::vector<Axis> axes = {};

  std::int64_t size() const {
    std::int64_t points = 1;
    for (const Axis& axis : axes) points *= axis.count;
    return points;
  }
};

struct IndirectProduct {
  /// Rows that have the same terms. The pixels at a border have fewer than those inside.
  struct Region {
    Lattice rows, terms;
  };
  enum class Form : std::uint8_t {
    /// The right factor is [terms, groups, columns].
    kPlain,
    /// It is [terms / depth, columns, groups, depth].
    kTransposed,
    /// It is plain, and the column is added to the offset in the left factor.
    kDepthwise,
  };

  /// Each row is in one of them.
  std::vector<Region> regions;
  /// The result is [rows, groups, columns]. None is 0.
  std::int64_t rows, terms, groups, columns;
  /// Each group adds this to the offset in the left factor.
  std::int64_t depth;
  Form form;
  /// Whether the last axis of all regions' terms is `depth` neighbours in the left factor.
  bool terms_end_in_depth;
};

/// For f32 or f64. The function takes the left factor, the right one and the result. Shapes alone
/// decide the order of its sums.
HostFunction prepare_indirect_product(IndirectProduct product, DType dtype, int vector_bytes);

}  // namespace weft::runtime
