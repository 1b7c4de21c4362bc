#include "weft/lowering/kernel/affine.h"

#include <algorithm>

#include "weft/ir/dims.h"

namespace weft::lowering {

LoopSet set_of(std::span<const LoopId> loops) {
  LoopSet set = 0;
  for (const LoopId loop : loops) set |= set_of(loop);
  return set;
}

Affine Affine::of(NodeId node) {
  Affine index;
  index.summands = {{node, 1}};
  return index;
}

Affine operator+(const Affine& a, const Affine& b) {
  Affine sum = a;
  sum.constant += b.constant;
  for (const Affine::Summand& summand : b.summands) {
    const auto at =
        std::ranges::lower_bound(sum.summands, summand.node, {}, &Affine::Summand::node);
    if (at == sum.summands.end() || at->node != summand.node) {
      sum.summands.insert(at, summand);
    } else if ((at->factor += summand.factor) == 0) {
      sum.summands.erase(at);
    }
  }
  return sum;
}

Affine operator*(const Affine& a, std::int64_t factor) {
  if (factor == 0) return 0;
  Affine product = a;
  product.constant *= factor;
  for (Affine::Summand& summand : product.summands) summand.factor *= factor;
  return product;
}

Affine offset_of(const Position& position, const Shape& shape) {
  const Dims strides = ir::strides_of(shape);
  Affine offset;
  for (int axis = 0; axis < shape.size(); ++axis) offset = offset + position[axis] * strides[axis];
  return offset;
}

}  // namespace weft::lowering
