// Collectives that stand side by side become one step, if the target can start them together.
#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "weft/ir/analysis/kinds.h"
#include "weft/lowering/fusion/fuser.h"

namespace weft::lowering {
namespace {

using Group = std::vector<const ir::Equation*>;

/// Each longest series of independent collectives has a group for each of its partitions.
std::vector<Group> split_into_groups(std::span<const ir::Equation> collectives) {
  std::vector<Group> groups;
  std::vector<std::vector<Dims>> open_partitions;
  std::set<ir::Var> awaited;
  for (const ir::Equation& collective : collectives) {
    if (awaited.contains(collective.inputs[0])) {
      open_partitions.clear();
      awaited.clear();
    }
    awaited.insert(collective.outputs[0]);
    const std::vector<Dims> partition = runtime::partition_of(collective.op);
    const auto known = std::ranges::find(open_partitions, partition);
    if (known == open_partitions.end()) {
      open_partitions.push_back(partition);
      groups.push_back({&collective});
    } else {
      (groups.end() - (open_partitions.end() - known))->push_back(&collective);
    }
  }
  return groups;
}

}  // namespace

/// Places the collectives that the equations end with, and gives how many that were.
std::size_t Fuser::place_last_collectives(std::span<const ir::Equation> equations) {
  const std::size_t most = target_.is_gpu() ? equations.size() : 1;
  std::size_t count = 0;
  while (count < most && ir::communicates(equations.rbegin()[count].op)) ++count;
  const std::vector<Group> groups = split_into_groups(equations.last(count));
  for (const Group& group : std::views::reverse(groups)) place_group(group);
  return count;
}

void Fuser::place_group(std::span<const ir::Equation* const> group) {
  runtime::Communication call;
  std::map<BufferId, int> readers;
  for (const ir::Equation* collective : group) {
    place_row_writes(collective->outputs[0]);
    call.collectives.push_back({collective->op, program_.type(collective->inputs[0])});
    ++readers[uses_.buffer[collective->inputs[0]]];
  }
  const StepId id = add_step({std::move(call)});
  Step& step = steps_[id].step;
  step.site = detail::site_of(*group.front());
  for (const ir::Equation* collective : group) {
    const BufferId operand = need(collective->inputs[0], id), result = collective->outputs[0];
    step.reads.push_back(operand);
    step.writes.push_back(result);
    if (ir::is_all_reduce(collective->op) && readers[operand] == 1) {
      step.may_overwrite.emplace_back(result, operand);
    }
    load_requested(result);
  }
}

}  // namespace weft::lowering
