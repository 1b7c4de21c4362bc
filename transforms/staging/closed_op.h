// Ops made from traced functions. What a function closed over becomes leading operands. Internal.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/core/trace/trace.h"
#include "weft/ir/primitives.h"

namespace weft::detail {

/// An op with nested programs, and its first operands.
struct ClosedOp {
  ir::Op op;
  Arrays leading;

  /// Binds the op to the leading operands and those of `operands` that are not absent.
  Arrays operator()(std::span<const Array> operands) const;
};

// The parameters describe the other operands, and are adjusted here for the captured ones.

/// `op` is of the family of calls.
ClosedOp closed_call(const ir::Op& op, Traced callee);
ClosedOp closed_pmap(ir::Pmap params, Traced body);
ClosedOp closed_scan(ir::Scan params, Traced body);
ClosedOp closed_while(ir::While params, const Traced& test, const Traced& body);
/// `index` is an i32 scalar.
ClosedOp closed_cond(const Array& index, std::span<const Traced> branches);

/// Binds a loop, a branch, a call or a solve with these traces in place of its nested programs.
Arrays bind_with_programs(const ir::Op& op, const std::vector<Traced>& traces,
                          std::span<const Array> operands);

}  // namespace weft::detail
