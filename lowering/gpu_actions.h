// The host's side of a GPU program: closures that queue work, and the ways to combine them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "weft/lowering/buffer_plan.h"
#include "weft/runtime/abi.h"
#include "weft/runtime/cuda/module.h"
#include "weft/runtime/profile.h"

namespace weft::lowering::gpu {

using Addresses = std::vector<void*>;

/// One run of one schedule.
struct Frame {
  runtime::Context& context;
  const runtime::cuda::Module& module;
  /// The inputs and then the outputs.
  std::span<void* const> boundary;
  char* arena;
  /// A graph cannot be made while collectives are being queued.
  bool may_replay;

  Frame nested(const Addresses& inner, std::int64_t arena_offset) const {
    return {context, module, inner, arena + arena_offset, may_replay};
  }
};

/// Where some buffers of a schedule lie in any of its frames.
class Places {
 public:
  Places(const Schedule& schedule, const BufferPlan& plan, std::span<const BufferId> buffers);
  Addresses in(const Frame& frame) const;

 private:
  std::vector<Place> places_;
};

struct Action {
  std::function<void(const Frame&)> run;
  /// How often it calls the driver, if a CUDA graph can stand in for it. That is not so if it
  /// waits, communicates or runs code on the host.
  std::optional<std::int64_t> graph_calls = {};
};

Action in_order(std::vector<Action> actions);
/// Uses a CUDA graph, where that is possible and worth it.
Action replayed(Action action);
/// Waits for the GPU each time, because only then can the host's clock time a step.
Action timed(const Action& action, const runtime::Activity& activity);

/// `places` has what the step reads, and then what it writes.
Action branch(Places places, std::vector<Action> bodies, const NestedPlan& nested);
Action loop(const Step& step, Places places, std::vector<Action> bodies, const NestedPlan& nested);

}  // namespace weft::lowering::gpu
