// In a chain of stencils, such as the stages of a Runge-Kutta step, each element is read by a few
// of its neighbours. Storing it takes a pass over memory for each stage. If it is cheap, each
// neighbour computes it again instead, and the whole chain is one kernel.
#include <algorithm>
#include <set>

#include "weft/ir/analysis/cost.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/fusion/fuser.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// Such as a row of a scan's xs.
bool reads_one_window(const ir::Program& program, const ir::Equation& equation) {
  return equation.op.is(ir::kGather) &&
         program.type(equation.outputs[0]).shape == equation.op.as<ir::Windows>().window;
}

}  // namespace

bool Fuser::is_cheap_for_neighbours(const ir::Equation& equation) const {
  const ir::Var result = equation.outputs[0];
  const ir::Type& type = program_.type(result);
  const std::vector<Request>& requests = requests_[result];
  if (target_.is_gpu() || type.size() < kMinStencilElements || requests.empty()) return false;
  if (equation.op.family() != ir::Family::kElementwise && !equation.op.is(ir::kConcatenate) &&
      !reads_one_window(program_, equation)) {
    return false;
  }
  const Kernel& host = kernel(requests[0].step);
  const auto is_neighbour = [&](const Request& request) {
    // A pad asks for a few more elements than there are.
    constexpr std::int64_t kElementsForEachPadded = 8;
    return request.step == requests[0].step && !host.nest.empty() &&
           request.loops == own_loops(host) &&
           request.evaluations(host) - type.size() <= type.size() / kElementsForEachPadded &&
           host.stride_along(offset_of(request.at, type.shape), host.nest.back()) == 1;
  };
  if (!std::ranges::all_of(requests, is_neighbour)) return false;
  return requests.size() == 1 ||
         (std::ssize(requests) - 1) * cost_from_memory(result) <= kMaxRepeatedStencilCost;
}

/// The instructions that make an element from arrays that are stored in any case, or some number
/// above `kMaxRepeatedStencilCost`.
int Fuser::cost_from_memory(ir::Var var) const {
  const std::int64_t size = program_.type(var).size();
  int cost = 0, views = 0;
  std::set<ir::Var> seen;
  for (std::vector<ir::Var> open = {var};
       !open.empty() && std::max(cost, views) <= kMaxRepeatedStencilCost;) {
    const ir::Var next = open.back();
    open.pop_back();
    // An operand that is broadcast stays in a register.
    if (program_.type(next).size() * kMinProductSide <= size || !seen.insert(next).second) continue;
    const ir::Equation* producer = needed_by_[next] == kNever ? uses_.producer[next] : nullptr;
    const bool is_view = producer && producer->op.family() == ir::Family::kShape;
    if (!is_view && (!producer || producer->op.family() != ir::Family::kElementwise)) {
      ++cost;
      continue;
    }
    cost += ir::elementwise_cost(producer->op.primitive());
    views += is_view ? 1 : 0;
    open.insert(open.end(), producer->inputs.begin(), producer->inputs.end());
  }
  return std::max(cost, views);
}

}  // namespace weft::lowering
