// What each fusible primitive means for one element: which elements of its operands it reads, and
// how it combines them.
#pragma once

#include <functional>
#include <span>

#include "weft/lowering/kernel/kernel.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// One equation that is being put into one kernel.
struct ElementContext {
  Kernel& kernel;
  const ir::Program& program;
  /// The equation that assigns each variable, or null.
  std::span<const ir::Equation* const> producers;
  const ir::Equation& equation;
  /// Asks for an element of a variable, from inside the given further loops.
  std::function<NodeId(ir::Var, Position, std::span<const LoopId> inner_loops)> read;
};

/// Whether `element_at` can express the op.
bool has_elements(const ir::Op& op);
/// Whether the op is a scatter or is cumulative, so that it needs a kernel to itself.
bool is_sequential(const ir::Op& op);

/// The element of the equation's result at a position. It never reads outside an operand.
NodeId element_at(const ElementContext& context, const Position& at);

/// The root of a sequential op, in a kernel whose domain is the scattered windows or the cumulative
/// result. A scatter expects its result's buffer to hold a copy of the array already.
Root sequential_root(const ElementContext& context, const Target& target);
/// The offset in its array at which a scatter puts its only window.
Affine start_of_window(const ElementContext& scatter);

}  // namespace weft::lowering
