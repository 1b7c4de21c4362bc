// Steps of a plan as one CPU module: the function that runs the steps, and the kernels that it
// calls.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

/// It is a `weft_entry` of runtime/abi.h.
inline constexpr const char* kEntryName = "program";

/// What the module means by one number of `weft_host_call`.
struct ModuleCall {
  enum class Kind : std::uint8_t { kRunStep, kBeginSpan, kEndSpan };
  Kind kind;
  const Plan& plan;
  const Step& step;
};

struct HostModule {
  std::vector<ModuleCall> calls;
  /// How many of the steps it runs.
  std::size_t steps;
  /// With no runtime there are no calls. The module then makes its checks itself, and gives the
  /// position of the message in this list, counted from 1.
  std::vector<std::string> failures = {};
};

/// Emits steps of the plan until the module is full, or one comes that is left to the walker. With
/// no runtime it takes all of them.
HostModule emit_host_module(Builder& builder, const Plan& plan, std::span<const Step> steps);

/// Whether the step is a loop or a branch that is not compiled.
inline bool is_walked(const Step& step) { return step.is_run_by(Control::Runner::kWalker); }

}  // namespace weft::lowering
