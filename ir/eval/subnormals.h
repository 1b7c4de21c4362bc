// Whether the CPU keeps subnormal numbers. Code that computes in f64 does, as the C++ around it.
// Other code flushes them to zero, because they slow down training. Internal.
#pragma once

#include <span>

#include "weft/base/float_state.h"
#include "weft/ir/program.h"

namespace weft::ir {

enum class Subnormals : bool { kFlush, kKeep };

/// The mode for one op on these arrays.
Subnormals subnormals_for(std::span<const View> operands, std::span<const View> results);
/// The processor has one mode for all dtypes, so a compiled program has one too. An f32 program
/// still flushes if its f64 values are incidental, as a learning rate and its schedule are.
Subnormals subnormals_for(const Program& program);

/// Sets this thread's mode, and restores the caller's afterwards.
struct SubnormalScope : detail::FloatScope {
  explicit SubnormalScope(Subnormals mode)
      : FloatScope(detail::FloatState::of_weft().flushing_subnormals(mode == Subnormals::kFlush)) {}
};

struct FlushSubnormals : SubnormalScope {
  FlushSubnormals() : SubnormalScope(Subnormals::kFlush) {}
};

}  // namespace weft::ir
