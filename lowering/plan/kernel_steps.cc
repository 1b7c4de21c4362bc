#include "weft/lowering/plan/kernel_steps.h"

#include <algorithm>

#include "weft/ir/dims.h"
#include "weft/lowering/schedule/gpu.h"
#include "weft/lowering/schedule/long_sums.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using enum Node::Kind;

std::int64_t choose_chunks(const Kernel& kernel) {
  constexpr std::int64_t kEnoughForThreads = 64, kMaxForPrecision = 1 << 20, kMinRows = 16;
  const std::int64_t size = ir::product(kernel.domain);
  std::int64_t chunks =
      std::max(std::min(size / kChunkSize, kEnoughForThreads), size / kMaxForPrecision);
  for (const Root& root : kernel.roots) {
    if (root.combiner) chunks = std::min(chunks, size / root.row_size / kMinRows);
  }
  return std::max<std::int64_t>(chunks, 1);
}

Kernel combining_kernel(const Root& root, std::int64_t chunks, DType dtype, BufferId rows,
                        BufferId result) {
  Kernel kernel({root.row_size});
  const LoopId chunk = kernel.add_loop(chunks);
  const Affine column = kernel.position[0];
  const NodeId term = kernel.load(rows, dtype, kernel.counter(chunk) * root.row_size + column);
  const NodeId total = kernel.add({.kind = kReduce,
                                   .dtype = dtype,
                                   .operands = {term},
                                   .op = ir::Op(*root.combiner),
                                   .loops = {chunk}});
  kernel.roots.push_back({kernel.slot_of(result), column, total, set_of(kernel.nest)});
  kernel.finish();
  return kernel;
}

/// Gives a buffer to each root whose totals are too many for a CPU's stack.
void add_room_for_totals(Plan& plan, Kernel& kernel, const Target& target) {
  for (Root& root : kernel.roots) {
    if (root.row_size <= kMaxTotalsOnStack ||
        !(root.running || must_settle(kernel, choose_strategy(kernel, target), root))) {
      continue;
    }
    const std::int64_t totals =
        root.running ? kernel.trips(root.loops & ~kernel.ordered) : kernel.chunks * root.row_size;
    root.totals_slot = kernel.slot_of(static_cast<BufferId>(plan.types.size()));
    plan.types.push_back({f64, {totals}});
  }
}

/// Flags the nodes that some reduction reads.
std::vector<bool> find_reduced(const Kernel& kernel) {
  std::vector<bool> is_reduced(kernel.nodes.size());
  for (auto id = std::ssize(kernel.nodes) - 1; id >= 0; --id) {
    if (!is_reduced[id] && kernel.nodes[id].kind != kReduce) continue;
    for (const NodeId child : kernel.nodes[id].children()) is_reduced[child] = true;
  }
  return is_reduced;
}

/// An input can be overwritten if each element is read only in the trip that writes it.
bool reads_only_where_written(const Kernel& kernel, const std::vector<bool>& is_reduced, int slot,
                              const Root& root) {
  if (root.combiner || root.loops != set_of(kernel.nest)) return false;
  for (std::size_t id = 0; id < kernel.nodes.size(); ++id) {
    const Node& node = kernel.nodes[id];
    if (node.kind != kLoad || node.slot != slot) continue;
    if (is_reduced[id] || node.index != root.offset) return false;
    // Offsets count elements, so equal ones are the same place only for equal widths.
    if (itemsize(node.dtype) != itemsize(kernel.nodes[root.value].dtype)) return false;
  }
  return true;
}

Step kernel_step(Kernel kernel) {
  Step step{Copy{}};
  const std::vector<bool> is_reduced = find_reduced(kernel);
  for (int slot = 0; slot < std::ssize(kernel.buffers); ++slot) {
    const auto writes = [&](const Root& root) {
      return root.slot == slot || root.totals_slot == slot;
    };
    if (std::ranges::any_of(kernel.roots, writes)) {
      step.writes.push_back(kernel.buffers[slot]);
      continue;
    }
    step.reads.push_back(kernel.buffers[slot]);
    for (const Root& root : kernel.roots) {
      if (reads_only_where_written(kernel, is_reduced, slot, root)) {
        step.may_overwrite.emplace_back(kernel.buffers[root.slot], kernel.buffers[slot]);
      }
    }
  }
  step.work = Launch{std::move(kernel)};
  return step;
}

}  // namespace

void append_kernel(Plan& plan, Kernel kernel, const Target& target) {
  kernel.finish();
  if (std::ranges::any_of(kernel.roots, &Root::combiner)) {
    kernel.chunks =
        !target.is_gpu() ? choose_chunks(kernel) : choose_gpu_strategy(kernel).grid.blocks;
  }
  if (!target.is_gpu()) add_room_for_totals(plan, kernel, target);
  std::vector<Kernel> followers;
  for (const Root& root : kernel.roots) {
    if (!root.combiner || kernel.chunks == 1) continue;
    const auto rows = static_cast<BufferId>(plan.types.size());
    const BufferId result = std::exchange(kernel.buffers[root.slot], rows);
    const DType dtype = plan.types[result].dtype;
    plan.types.push_back({dtype, {kernel.chunks, root.row_size}});
    followers.push_back(combining_kernel(root, kernel.chunks, dtype, rows, result));
  }
  plan.steps.push_back(kernel_step(std::move(kernel)));
  for (Kernel& follower : followers) plan.steps.push_back(kernel_step(std::move(follower)));
}

}  // namespace weft::lowering
