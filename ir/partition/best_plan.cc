#include <algorithm>

#include "weft/base/lists.h"
#include "weft/ir/partition/plan.h"
#include "weft/ir/passes/passes.h"

namespace weft::ir::partition {
namespace {

/// A smaller value is not worth another collective, unless it needs one anyway.
constexpr std::int64_t kMinPinnedBytes = 4096;

/// The axis along which the users want the value, apart from some who take it whole.
int axis_to_pin(const Plan& plan, Var var) {
  const Analysis& analysis = plan.analysis();
  const State& state = analysis.states[var];
  const Equation* producer = analysis.producers[var];
  if (state.axis != kNotSplit || !producer || producer->op.is(kReshard) ||
      (!state.combiner && analysis.program.type(var).bytes() < kMinPinnedBytes)) {
    return kNotSplit;
  }
  Forms needs = plan.needs_of(var);
  return std::erase(needs, Form::whole()) > 0 ? common_axis(needs) : kNotSplit;
}

double bytes_received(const Plan& plan) {
  const Analysis& analysis = plan.analysis();
  const auto inputs = detail::each(analysis.program.inputs(),
                                   [&](Var input) { return Forms{form_of(analysis, input)}; });
  Reasons reasons;
  double bytes = 0;
  for (const PlannedCollective& each :
       list_collectives(eliminate_dead_code(plan.emit(inputs, reasons)))) {
    bytes += static_cast<double>(each.bytes) * static_cast<double>(each.count);
  }
  return bytes;
}

}  // namespace

std::shared_ptr<const Plan> best_plan(const std::shared_ptr<const Analysis>& analysis,
                                      const Forms& outputs) {
  auto plain = std::make_shared<const Plan>(analysis, outputs);
  Dims pins;
  double pinned_bytes = 0;
  for (Var var = 0; var < analysis->program.var_count(); ++var) {
    pins.push_back(axis_to_pin(*plain, var));
    if (pins.back() != kNotSplit)
      pinned_bytes += static_cast<double>(analysis->program.type(var).bytes());
  }
  if (pinned_bytes == 0) return plain;
  auto pinned = std::make_shared<const Plan>(analyse_with(*analysis, pins), outputs);
  // If a pinned value is gathered after all, that costs at least a block more.
  const double half_a_block = pinned_bytes / analysis->devices() / 2;
  return bytes_received(*pinned) - bytes_received(*plain) < half_a_block ? pinned : plain;
}

}  // namespace weft::ir::partition
