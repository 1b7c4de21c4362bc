#include "weft/lowering/gpu/graphs.h"

#include <algorithm>
#include <optional>

#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// How often some work calls the driver, if one graph can hold it.
using DriverCalls = std::optional<std::int64_t>;

class GraphFinder {
 public:
  GraphFinder(const GpuModule& module, Graphs& graphs) : module_(module), graphs_(graphs) {}

  /// Gives each longest series of steps that fits in a graph one of its own.
  DriverCalls add(const Plan& plan) {
    std::size_t first = 0;
    std::int64_t calls = 0;
    const auto end_series = [&](std::size_t end) {
      if (calls >= kMinGraphCalls) graphs_.steps[plan.steps[first].number] = end - first;
    };
    for (std::size_t i = 0; i < plan.steps.size(); ++i) {
      const DriverCalls own = add(plan.steps[i]);
      if (!own || calls + *own > kMaxGraphCalls) {
        end_series(i);
        first = own ? i : i + 1;
        calls = 0;
      }
      calls += own.value_or(0);
    }
    end_series(plan.steps.size());
    return first == 0 ? DriverCalls(calls) : std::nullopt;
  }

 private:
  DriverCalls add(const Step& step) {
    if (module_.is_absorbed[step.number]) return 0;
    if (const std::vector<GridLaunch>& launches = module_.launches[step.number];
        !launches.empty()) {
      return launches[0].checks.empty() ? DriverCalls(std::ssize(launches)) : std::nullopt;
    }
    if (step.as<Copy>()) return 1;
    if (const auto* call = step.as<runtime::Call>()) {
      return std::holds_alternative<runtime::Matmul>(*call) ? DriverCalls(1) : std::nullopt;
    }
    DriverCalls in_body;
    for (const Plan& body : step.bodies()) in_body = add(body);
    const Loop* loop = step.as<Loop>();
    if (!loop || !loop->trips || !in_body) return std::nullopt;
    if (*in_body == 0 || *loop->trips <= kMaxGraphCalls / *in_body) return *loop->trips * *in_body;
    graphs_.trips[loop->bodies[0].steps[0].number] =
        2 * std::max<std::int64_t>(kLoopGraphCalls / *in_body / 2, 1);
    return std::nullopt;
  }

  const GpuModule& module_;
  Graphs& graphs_;
};

}  // namespace

Graphs find_graphs(const Plan& plan, const GpuModule& module) {
  const std::size_t count = module.launches.size();
  Graphs graphs{std::vector<std::size_t>(count), std::vector<std::int64_t>(count)};
  GraphFinder(module, graphs).add(plan);
  return graphs;
}

}  // namespace weft::lowering
