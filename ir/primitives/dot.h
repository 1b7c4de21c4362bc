// What a `dot` means as a batch of matrix products. Internal.
#pragma once

#include <cstdint>

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/ir/program.h"

namespace weft::ir {

/// The shape of an array that has a label for each axis.
struct LabelledShape {
  Dims labels;
  Shape shape;

  std::int64_t extent(std::int64_t label) const { return shape[position(labels, label)]; }
  Shape extents(const Dims& some_labels) const;
  /// The elements that these axes span together.
  std::int64_t size(const Dims& some_labels) const { return product(extents(some_labels)); }
};

/// A dot's labels by their roles in result[batch, m, n] = lhs[batch, m, k] rhs[batch, k, n].
/// A role may have any number of labels. For "bhqd,bhtd->bhqt", batch is bh, m is q, n is t and k
/// is d.
struct DotRoles {
  DotRoles(const Dot& dot, const Shape& lhs_shape, const Shape& rhs_shape);

  struct Sizes {
    std::int64_t batch, m, n, k;
  };
  Sizes sizes() const { return {lhs.size(batch), lhs.size(m), rhs.size(n), lhs.size(k)}; }

  LabelledShape lhs, rhs, result;
  /// `k` is in the order of `lhs`, and the others are in that of `result`.
  Dims batch, m, n, k;
};

/// For an equation of the program that is a `dot`.
inline DotRoles::Sizes dot_sizes(const Program& program, const Equation& dot) {
  return DotRoles(dot.op.as<Dot>(), program.type(dot.inputs[0]).shape,
                  program.type(dot.inputs[1]).shape)
      .sizes();
}

}  // namespace weft::ir
