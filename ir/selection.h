// A part of a sort, which takes less work than all of it.
#pragma once

#include "weft/ir/primitives.h"

namespace weft::ir {

struct Selection {
  bool descending = false;
  std::int64_t start = 0, count = 0;
};
/// `count` elements of each row of `kArgsort`'s result, from `start` on.
extern const PrimitiveWith<Selection> kArgselect;

inline bool is_ordering(const Op& op) { return op.is(kArgsort) || op.is(kArgselect); }
/// What an `argsort` or an `argselect` gives of the operand's rows.
Selection selection_of(const Op& op, const Type& operand);

}  // namespace weft::ir
