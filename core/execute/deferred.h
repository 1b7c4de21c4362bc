// Eager ops that wait until their public function returns. Internal.
//
// `argmax` is made of a mask, an iota and a selection, each as long as its operand. Run one at a
// time, all of those would be stored. So a large op only notes what it is to compute. When the
// function returns, its locals are gone, and what is still referred to is compiled together with
// all that leads to it. An array that is read before then is computed on the spot, by `data_of`.
#pragma once

#include <optional>
#include <span>

#include "weft/core/bind.h"

namespace weft::detail {

/// Whether the op has one result and no effect, and may wait at the current site.
bool can_defer(const ir::Op& op, std::span<const Array> operands);

/// The result of such an op, with no elements yet.
Array defer(const ir::Op& op, std::span<const Array> operands, ir::Type result);

/// An array with no elements and no op to give it any, so that reading it throws. It only tells
/// `io::load` what to make.
Array placeholder(ir::Type type, std::optional<Sharding> sharding = {});
bool is_placeholder(const Array& array);
/// `sharding_of` for an array that may be a placeholder.
const Sharding* declared_sharding(const Array& array);

}  // namespace weft::detail
