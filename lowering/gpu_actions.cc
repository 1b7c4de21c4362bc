#include "weft/lowering/gpu_actions.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "weft/ir/lists.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/cuda/replay.h"
#include "weft/runtime/cuda/run.h"

namespace weft::lowering::gpu {
namespace {

namespace cuda = runtime::cuda;

template <class T>
T read_scalar(const Frame& frame, const void* address) {
  T value{};
  cuda::read_back(frame.context, &value, address, sizeof value);
  return value;
}

Action one_by_one(std::vector<Action> actions, std::optional<std::int64_t> graph_calls) {
  if (actions.size() == 1) return std::move(actions.front());
  return {[actions = std::move(actions)](const Frame& frame) {
            for (const Action& action : actions) action.run(frame);
          },
          graph_calls};
}

/// Joins neighbours as long as one graph can hold them.
std::vector<Action> in_graph_sized_groups(std::vector<Action> actions) {
  std::vector<Action> groups, open;
  std::int64_t calls = 0;
  const auto close = [&] {
    if (!open.empty()) groups.push_back(one_by_one(std::exchange(open, {}), calls));
    calls = 0;
  };
  for (Action& action : actions) {
    if (!action.graph_calls || calls + *action.graph_calls > kMaxGraphCalls) close();
    calls += action.graph_calls.value_or(0);
    (action.graph_calls ? open : groups).push_back(std::move(action));
  }
  close();
  return groups;
}

/// Where a loop's body finds its constants and carries, and leaves the next carries.
class Carries {
 public:
  Carries(const Step& step, Places places, const NestedPlan& nested)
      : places_(std::move(places)),
        spare_offsets_(nested.spare_offsets),
        arena_offset_(nested.arena_offset) {
    const Schedule& body = step.nested.back();
    bytes_ = detail::each(body.outputs, [&](BufferId next) { return body.types[next].bytes(); });
  }

  std::size_t count() const { return bytes_.size(); }

  /// Calls `trips` with the body's frame and its boundary, and leaves the last carries in the
  /// loop's results.
  void run(const Frame& frame, const std::function<void(const Frame&, Addresses&)>& trips) const {
    const Addresses given = places_.in(frame);
    const std::size_t first = given.size() - count();
    Addresses boundary = given;
    for (std::size_t i = 0; i < count(); ++i) {
      boundary.push_back(spare_offsets_[i] < 0 ? given[first + i]
                                               : frame.arena + spare_offsets_[i]);
    }
    trips(frame.nested(boundary, arena_offset_), boundary);
    for (std::size_t i = 0; i < count(); ++i) {
      cuda::queue_copy(frame.context, given[first + i], boundary[first + i], bytes_[i]);
    }
  }

 private:
  Places places_;
  std::vector<std::int64_t> bytes_, spare_offsets_;
  std::int64_t arena_offset_;
};

/// Makes the next carries the current ones.
void swap_carries(Addresses& boundary, std::size_t count) {
  const std::span both = std::span(boundary).last(2 * count);
  std::ranges::swap_ranges(both.first(count), both.last(count));
}

/// It runs in the body's frame. If `trips` is even, the carries end where they began.
Action repeated(const Action& body, std::int64_t trips, std::size_t carries) {
  return {[=](const Frame& frame) {
            Addresses boundary(frame.boundary.begin(), frame.boundary.end());
            for (std::int64_t trip = 0; trip < trips; ++trip) {
              body.run(frame.nested(boundary, 0));
              swap_carries(boundary, carries);
            }
          },
          body.graph_calls ? std::optional(trips * *body.graph_calls) : std::nullopt};
}

/// Only queues its trips. A long one is cut into stretches, which are all the same graph.
Action counted_loop(const Carries& carries, const Action& body, std::int64_t length) {
  const std::int64_t calls = std::max<std::int64_t>(body.graph_calls.value_or(0), 1);
  const bool is_long = body.graph_calls && length > kMaxGraphCalls / calls;
  const std::int64_t stretch_trips = 2 * std::max<std::int64_t>(kLoopGraphCalls / calls / 2, 1);
  const std::int64_t stretches = is_long ? length / stretch_trips : 0;
  const Action stretch = replayed(repeated(body, stretch_trips, carries.count()));
  const Action rest = repeated(body, length - stretches * stretch_trips, carries.count());
  return {[=](const Frame& outer) {
            carries.run(outer, [&](const Frame& frame, Addresses& boundary) {
              for (std::int64_t i = 0; i < stretches; ++i) stretch.run(frame);
              rest.run(frame);
              if (length % 2 == 1) swap_carries(boundary, carries.count());
            });
          },
          is_long ? std::nullopt : rest.graph_calls};
}

/// Reads the test's result before each trip.
Action while_loop(const Carries& carries, const Action& test, const Action& body,
                  std::int64_t test_offset) {
  return {[=](const Frame& outer) {
    carries.run(outer, [&](const Frame& frame, Addresses& boundary) {
      const auto test_holds = [&] {
        Addresses inputs = detail::before(boundary, std::ssize(boundary) - carries.count());
        inputs.push_back(outer.arena + test_offset);
        test.run(frame.nested(inputs, 0));
        return read_scalar<bool>(frame, inputs.back());
      };
      for (; test_holds(); swap_carries(boundary, carries.count())) body.run(frame);
    });
  }};
}

}  // namespace

Places::Places(const Schedule& schedule, const BufferPlan& plan, std::span<const BufferId> buffers)
    : places_(detail::picked(plan.places, buffers)) {
  for (Place& place : places_) {
    if (place.kind == Place::Kind::kOutput) place.index += std::ssize(schedule.inputs);
  }
}

Addresses Places::in(const Frame& frame) const {
  return detail::each(places_, [&](const Place& place) -> void* {
    const bool is_given = place.kind == Place::Kind::kInput || place.kind == Place::Kind::kOutput;
    return is_given ? frame.boundary[place.index] : frame.arena + place.index;
  });
}

// If one graph can hold all the actions, the caller decides, since it may make a larger one.
Action in_order(std::vector<Action> actions) {
  std::vector<Action> groups = in_graph_sized_groups(std::move(actions));
  if (groups.size() <= 1) return one_by_one(std::move(groups), 0);
  return one_by_one(detail::each(groups, replayed), std::nullopt);
}

Action replayed(Action action) {
  if (action.graph_calls.value_or(0) < kMinGraphCalls) return {std::move(action.run)};
  return {
      [run = std::move(action.run), replay = std::make_shared<cuda::Replay>()](const Frame& frame) {
        if (!frame.may_replay) return run(frame);
        Addresses addresses(frame.boundary.begin(), frame.boundary.end());
        addresses.push_back(frame.arena);
        replay->run(frame.context, std::move(addresses), [&] { run(frame); });
      }};
}

Action timed(const Action& action, const runtime::Activity& activity) {
  return {[=](const Frame& frame) {
    runtime::in_span(activity, frame.context.device(), [&] {
      action.run(frame);
      cuda::wait_for_steps(frame.context);
    });
  }};
}

Action branch(Places places, std::vector<Action> bodies, const NestedPlan& nested) {
  for (Action& body : bodies) body = replayed(std::move(body));
  return {[places = std::move(places), bodies = std::move(bodies),
           arena_offset = nested.arena_offset](const Frame& frame) {
    Addresses boundary = places.in(frame);
    const int index = std::clamp(read_scalar<std::int32_t>(frame, boundary.front()), 0,
                                 static_cast<int>(bodies.size()) - 1);
    boundary.erase(boundary.begin());
    bodies[index].run(frame.nested(boundary, arena_offset));
  }};
}

Action loop(const Step& step, Places places, std::vector<Action> bodies, const NestedPlan& nested) {
  const Carries carries(step, std::move(places), nested);
  if (const ir::Op& op = step.equation.value().op; op.is(ir::kScan)) {
    return counted_loop(carries, bodies[0], op.as<ir::Scan>().length);
  }
  return while_loop(carries, replayed(std::move(bodies[0])), replayed(std::move(bodies[1])),
                    nested.test_offset);
}

}  // namespace weft::lowering::gpu
