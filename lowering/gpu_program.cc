// The host's side is a tree of closures and not machine code. A launch costs microseconds, so
// compiling the code around it would gain nothing, and would double the compile time.
#include "weft/lowering/gpu_program.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "weft/ir/fail.h"
#include "weft/ir/lists.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/emit/gpu_module.h"
#include "weft/lowering/emit/host_calls.h"
#include "weft/lowering/mlir/target.h"
#include "weft/lowering/passes/passes.h"
#include "weft/lowering/report.h"
#include "weft/runtime/cpu/collectives.h"
#include "weft/runtime/cuda/matmul.h"
#include "weft/runtime/cuda/run.h"

namespace weft::lowering {
namespace {

namespace cuda = runtime::cuda;
using Addresses = std::vector<void*>;

/// One run of one schedule.
struct Frame {
  runtime::Context& context;
  const cuda::Module& module;
  /// The inputs and then the outputs.
  void* const* boundary;
  char* arena;

  int gpu() const { return address_of(context.device()).index; }

  Frame nested(const Addresses& inner, std::int64_t arena_offset) const {
    return {context, module, inner.data(), arena + arena_offset};
  }
};

using Action = std::function<void(const Frame&)>;

/// Where some buffers of a schedule lie in any of its frames.
class Places {
 public:
  Places(const Schedule& schedule, const BufferPlan& plan, std::span<const BufferId> first,
         std::span<const BufferId> rest = {}) {
    for (const std::span<const BufferId> buffers : {first, rest}) {
      for (const BufferId buffer : buffers) {
        Place& place = places_.emplace_back(plan.places[buffer]);
        if (place.kind == Place::Kind::kOutput) place.index += std::ssize(schedule.inputs);
      }
    }
  }

  Addresses in(const Frame& frame) const {
    Addresses addresses(places_.size());
    std::ranges::transform(places_, addresses.begin(), [&](const Place& place) -> void* {
      const bool is_given = place.kind == Place::Kind::kInput || place.kind == Place::Kind::kOutput;
      return is_given ? frame.boundary[place.index] : frame.arena + place.index;
    });
    return addresses;
  }

 private:
  std::vector<Place> places_;
};

template <class T>
T read_scalar(const Frame& frame, const void* address) {
  T value{};
  cuda::read_back(frame.context, &value, address, sizeof value);
  return value;
}

Action in_order(std::vector<Action> actions) {
  if (actions.size() == 1) return std::move(actions.front());
  return [actions = std::move(actions)](const Frame& frame) {
    for (const Action& action : actions) action(frame);
  };
}

/// The host's clock can time a step only if the host waits for it.
Action timed(const Action& action, const runtime::Activity& activity) {
  return [=](const Frame& frame) {
    runtime::in_span(activity, frame.context.device(), [&] {
      action(frame);
      cuda::wait_for_steps(frame.context);
    });
  };
}

struct Branch {
  void operator()(const Frame& frame) const {
    Addresses boundary = places.in(frame);
    const int index = std::clamp(read_scalar<std::int32_t>(frame, boundary.front()), 0,
                                 static_cast<int>(bodies.size()) - 1);
    boundary.erase(boundary.begin());
    bodies[index](frame.nested(boundary, arena_offset));
  }

  /// The index, the operands and the results.
  Places places;
  std::vector<Action> bodies;
  std::int64_t arena_offset;
};

/// A counted loop only queues its trips. A while loop reads its test's result before each.
struct Loop {
  void operator()(const Frame& frame) const {
    const Addresses given = places.in(frame);
    const std::size_t count = carry_bytes.size(), first = given.size() - count;
    // The constants, the carries, and where the body leaves the next carries.
    Addresses boundary = given;
    for (std::size_t i = 0; i < count; ++i) {
      boundary.push_back(spare_offsets[i] < 0 ? given[first + i] : frame.arena + spare_offsets[i]);
    }
    for (std::int64_t trip = 0; length ? trip < *length : test_holds(frame, boundary); ++trip) {
      bodies.back()(frame.nested(boundary, arena_offset));
      const std::span carries = std::span(boundary).subspan(first);
      std::ranges::swap_ranges(carries.first(count), carries.last(count));
    }
    for (std::size_t i = 0; i < count; ++i) {
      cuda::queue_copy(frame.context, given[first + i], boundary[first + i], carry_bytes[i]);
    }
  }

  bool test_holds(const Frame& frame, Addresses boundary) const {
    boundary.resize(boundary.size() - carry_bytes.size());
    boundary.push_back(frame.arena + test_offset);
    bodies.front()(frame.nested(boundary, arena_offset));
    return read_scalar<bool>(frame, boundary.back());
  }

  /// The constants and the carries.
  Places places;
  std::vector<Action> bodies;
  std::optional<std::int64_t> length;
  std::vector<std::int64_t> carry_bytes, spare_offsets;
  std::int64_t arena_offset, test_offset;
};

std::vector<std::int64_t> bytes_of(const Schedule& schedule, std::span<const BufferId> buffers) {
  return detail::each(buffers, [&](BufferId buffer) { return schedule.types[buffer].bytes(); });
}

runtime::HostFunction prepare_axis_index(const ir::Collective& collective) {
  return
      [positions = positions_by_rank(collective)](runtime::Context& context, void* const* buffers) {
        cuda::queue_store(context, buffers[0], positions[context.rank]);
      };
}

class GpuCompiler {
 public:
  runtime::HostFunction compile_program(const Schedule& schedule, const BufferPlan& plan) && {
    needs_.arena_bytes = plan.arena_bytes;
    Action steps = compile(schedule, plan);
    auto module = std::make_shared<const cuda::Module>(
        kernel_names_.empty() ? "" : ptx(builder_, cuda::common_chip()), kernel_names_);
    return [module, needs = std::move(needs_), steps = std::move(steps)](runtime::Context& context,
                                                                         void* const* buffers) {
      cuda::run(context, *module, needs, [&](runtime::Context& ready, char* arena) {
        steps({ready, *module, buffers, arena});
      });
    };
  }

 private:
  Action compile(const Schedule& schedule, const BufferPlan& plan) {
    std::vector<Action> actions;
    for (std::size_t i = 0; i < schedule.steps.size(); ++i) {
      const Step& step = schedule.steps[i];
      Action action = compile_work(schedule, plan, i);
      actions.push_back(runtime::is_profiling() ? timed(action, activity_of(schedule, step))
                                                : std::move(action));
    }
    return in_order(std::move(actions));
  }

  Action compile_work(const Schedule& schedule, const BufferPlan& plan, std::size_t index) {
    const Step& step = schedule.steps[index];
    const std::optional<std::vector<Launch>> launches = kernels_.add(schedule, step);
    if (!launches) {
      return compile_step(schedule, step, plan.nested[index],
                          {schedule, plan, step.reads, step.writes});
    }
    std::vector<Action> actions;
    for (const Launch& launch : *launches) {
      actions.push_back(compile_launch(launch, {schedule, plan, launch.buffers}));
    }
    return in_order(std::move(actions));
  }

  Action compile_launch(const Launch& launch, Places places) {
    const auto [entry, is_new] = kernel_numbers_.try_emplace(launch.kernel, kernel_names_.size());
    if (is_new) kernel_names_.push_back(launch.kernel);
    return [kernel = entry->second, grid = launch.grid,
            places = std::move(places)](const Frame& frame) {
      const Addresses pointers = places.in(frame);
      frame.module.launch(frame.gpu(), kernel, grid.blocks, grid.threads, pointers.data(),
                          static_cast<int>(pointers.size()));
    };
  }

  /// `places` has what the step reads, and then what it writes.
  Action compile_step(const Schedule& schedule, const Step& step, const NestedPlan& nested,
                      Places places) {
    if (step.kind == Step::Kind::kCopy) {
      return [places, bytes = schedule.types[step.writes[0]].bytes()](const Frame& frame) {
        const Addresses ends = places.in(frame);
        cuda::queue_copy(frame.context, ends.back(), ends.front(), bytes);
      };
    }
    const ir::Equation& equation = step.equation.value();
    if (step.kind == Step::Kind::kHostCall) {
      const detail::SiteScope site(detail::site_of(equation));
      return [places, call = runtime::HostCall{prepare_call(schedule, step),
                                               detail::site_of(equation)}](const Frame& frame) {
        const detail::SiteScope call_site(call.site);
        call.function(frame.context, places.in(frame).data());
      };
    }
    std::vector<Action> bodies;
    for (std::size_t i = 0; i < step.nested.size(); ++i) {
      bodies.push_back(compile(step.nested[i], nested.bodies[i]));
    }
    if (step.kind == Step::Kind::kBranch) {
      return Branch{std::move(places), std::move(bodies), nested.arena_offset};
    }
    return Loop{.places = std::move(places),
                .bodies = std::move(bodies),
                .length = equation.op.is(ir::kScan)
                              ? std::optional(equation.op.as<ir::Scan>().length)
                              : std::nullopt,
                .carry_bytes = bytes_of(schedule, step.writes),
                .spare_offsets = nested.spare_offsets,
                .arena_offset = nested.arena_offset,
                .test_offset = nested.test_offset};
  }

  runtime::HostFunction prepare_call(const Schedule& schedule, const Step& step) {
    const ir::Equation& equation = step.equation.value();
    const ir::Op& op = equation.op;
    const auto operand = [&](int i) -> const ir::Type& {
      return schedule.types[equation.inputs[i]];
    };
    if (op.is(ir::kDot)) {
      needs_.uses_blas = true;
      return cuda::prepare_matmul(as_matmul(op, operand(0), operand(1)).value());
    }
    if (op.is(ir::kAxisIndex)) return prepare_axis_index(op.as<ir::Collective>());
    if (op.family() == ir::Family::kCollective) {
      need_partition(op.is(ir::kPpermute) ? std::vector<Dims>() : op.as<ir::Collective>().groups);
      return runtime::prepare_collective(op, operand(0));
    }
    detail::invariant(op.family() == ir::Family::kHost && !op.is(ir::kArgsort),
                      "only factorisations and effects pass through the host");
    return cuda::through_host(prepare_host_call(equation, schedule.types).function,
                              bytes_of(schedule, step.reads), bytes_of(schedule, step.writes));
  }

  void need_partition(std::vector<Dims> groups) {
    if (std::ranges::count(needs_.partitions, groups) > 0) return;
    needs_.partitions.push_back(std::move(groups));
  }

  Builder builder_{Platform::kCuda};
  GpuModule kernels_{builder_};
  std::vector<std::string> kernel_names_;
  std::unordered_map<std::string, int> kernel_numbers_;
  cuda::Needs needs_;
};

}  // namespace

runtime::HostFunction compile_for_gpu(const Schedule& schedule, const BufferPlan& plan) {
  return GpuCompiler().compile_program(schedule, plan);
}

}  // namespace weft::lowering
