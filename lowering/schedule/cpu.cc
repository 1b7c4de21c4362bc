#include "weft/lowering/schedule/cpu.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <set>

#include "weft/ir/dims.h"
#include "weft/lowering/codegen/graph.h"
#include "weft/lowering/cpu/tiles.h"
#include "weft/lowering/mlir/machine_code.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using enum Node::Kind;

/// The lanes of one register for the widest values that the kernel computes with.
int register_lanes(const Kernel& kernel, const Target& target) {
  int bytes = 1;
  for (const Node& node : kernel.nodes) {
    if (node.kind < kPending) continue;
    bytes = std::max(bytes, node.dtype == f64 ? 8 : std::min(itemsize(node.dtype), 4));
    if (is_float(node.dtype)) bytes = std::max(bytes, 4);
  }
  return target.vector_bytes / bytes;
}

/// Counts the instructions that a kernel executes with a given vector loop.
class WorkEstimate {
 public:
  WorkEstimate(const Kernel& kernel, LoopId vector_loop, int lanes)
      : kernel_(kernel), lanes_(lanes) {
    if (vector_loop != kNoLoop) short_rows_ = find_short_rows(kernel, vector_loop);
    for (const ShortRows& rows : short_rows_) {
      total_ += instructions(kernel.loops_in(rows.start), vector_loop) *
                static_cast<double>(rows.cost(lanes));
    }
    for (const Root& root : kernel.roots) {
      // Lanes that fold into one element accumulate apart, and so are contiguous too.
      total_ += instructions(root.loops, vector_loop) *
                (is_column(root.slot, root.offset) ? 1 : store_cost(root.offset, vector_loop));
      for (const NodeId id : nodes_of(root)) visit(id, vector_loop);
    }
  }

  double total() const { return total_; }
  bool has_gathers() const { return has_gathers_; }
  const std::vector<ShortRows>& short_rows() const { return short_rows_; }

 private:
  static bool is_in(LoopId loop, LoopSet loops) {
    return loop != kNoLoop && (loops & set_of(loop)) != 0;
  }

  double lanes_of(LoopId loop) const {
    return static_cast<double>(std::min<std::int64_t>(lanes_, kernel_.extents[loop]));
  }

  double instructions(LoopSet loops, LoopId vector_loop) const {
    double trips = 1;
    for (LoopId loop = 0; loop < std::ssize(kernel_.extents); ++loop) {
      if (is_in(loop, loops)) trips *= static_cast<double>(kernel_.extents[loop]);
    }
    return is_in(vector_loop, loops) ? trips / lanes_of(vector_loop) : trips;
  }

  std::optional<std::int64_t> stride_of(const Affine& offset, LoopId vector_loop) const {
    return vector_loop == kNoLoop ? 0 : kernel_.stride_along(offset, vector_loop);
  }

  bool is_column(int slot, const Affine& offset) const {
    return rows_holding(short_rows_, kernel_, slot, offset) != nullptr;
  }

  double store_cost(const Affine& offset, LoopId vector_loop) {
    const std::optional<std::int64_t> stride = stride_of(offset, vector_loop);
    if (stride == 0 || stride == 1) return 1;
    has_gathers_ = true;
    return 2 * lanes_of(vector_loop);
  }

  double load_cost(const Affine& offset, LoopId vector_loop) {
    const std::optional<std::int64_t> stride = stride_of(offset, vector_loop);
    const bool is_shuffled =
        stride && (*stride < 0 || *stride > 1) && std::abs(*stride) <= kMaxShuffledStride;
    return is_shuffled ? 2 * static_cast<double>(std::abs(*stride))
                       : store_cost(offset, vector_loop);
  }

  void visit(NodeId id, LoopId vector_loop) {
    const Node& node = kernel_.nodes[id];
    if (!is_in(vector_loop, node.depends)) vector_loop = kNoLoop;
    if (!seen_.emplace(id, vector_loop).second) return;
    const double count = instructions(node.depends, vector_loop);
    const bool reads_memory = node.kind == kLoad && !is_column(node.slot, node.index);
    total_ += count * (reads_memory ? load_cost(node.index, vector_loop) : node.cost());
    if (node.kind == kReduce && !node.loops.empty()) {
      constexpr double kHorizontalCost = 8;
      if (vector_loop == kNoLoop) {
        vector_loop = node.loops.back();
        total_ += count * kHorizontalCost;
      }
      total_ += instructions(node.depends | set_of(node.loops), vector_loop);
    }
    for (const NodeId child : node.children()) visit(child, vector_loop);
  }

  const Kernel& kernel_;
  int lanes_;
  std::vector<ShortRows> short_rows_;
  double total_ = 0;
  bool has_gathers_ = false;
  std::set<std::pair<NodeId, LoopId>> seen_;
};

bool can_vectorise(const Kernel& kernel, LoopId loop) {
  // Accumulators that are spread over lanes live on the stack.
  constexpr std::int64_t kMaxSpreadRow = 64;
  const auto has_room = [&](const Root& root) {
    const LoopSet along_row =
        root.running ? loops_inside_ordered(kernel) : kernel.loops_in(root.offset);
    return (along_row & set_of(loop)) != 0 || root.row_size <= kMaxSpreadRow;
  };
  const bool keeps_order = (kernel.ordered & set_of(loop)) == 0 ||
                           (kernel.roots[0].atomic && loop == kernel.nest.back());
  return keeps_order && std::ranges::all_of(kernel.roots, has_room);
}

/// Several registers at once hide the latency of long chains, until they no longer fit.
int unroll_factor(const Kernel& kernel, const WorkEstimate& estimate, int lanes,
                  const Target& target) {
  int cost = 0;
  for (const Node& node : kernel.nodes) cost += node.depends != 0 ? node.cost() : 0;
  if (estimate.has_gathers() || estimate.total() < kMinParallelWork / 16) return 1;
  // Shuffles are slow to compile, and each register has its own.
  for (const ShortRows& rows : estimate.short_rows())
    cost += 4 * static_cast<int>(rows.cost(lanes));
  if (cost <= 12) return 4;
  if (cost > 250) return 1;
  // Narrow registers gain from four even where some spill, unless accumulators need the room.
  const bool has_room = std::ranges::count_if(kernel.roots, [](const Root& root) {
                          return root.combiner != nullptr;
                        }) <= 2;
  return target.vector_bytes <= 32 && has_room ? 4 : 2;
}

void choose_vector_loop(const Kernel& kernel, const Target& target, CpuStrategy& strategy) {
  const int lanes = strategy.register_lanes = register_lanes(kernel, target);
  std::vector<LoopId> candidates;
  for (auto loop = kernel.nest.rbegin(); loop != kernel.nest.rend(); ++loop) {
    if (can_vectorise(kernel, *loop)) candidates.push_back(*loop);
  }
  candidates.push_back(kNoLoop);
  for (const LoopId candidate : candidates) {
    const WorkEstimate estimate(kernel, candidate, lanes);
    if (candidate != candidates.front() && estimate.total() >= strategy.work) continue;
    strategy.vector_loop = candidate;
    strategy.work = estimate.total();
    strategy.short_rows = estimate.short_rows();
    strategy.lanes = lanes * unroll_factor(kernel, estimate, lanes, target);
  }
}

/// Whether a reduction is computed once for each trip of these loops.
bool has_reduction_at(const Kernel& kernel, LoopSet outer) {
  return std::ranges::any_of(kernel.nodes, [&](const Node& node) {
    return node.kind == kReduce && node.depends != 0 && (node.depends & ~outer) == 0;
  });
}

void choose_units(const Kernel& kernel, CpuStrategy& strategy) {
  const bool accumulates = std::ranges::any_of(kernel.roots, &Root::combiner);
  const bool is_large = strategy.work >= kMinParallelWork;
  constexpr std::int64_t kEnoughUnits = 256, kMinVectorsInPiece = 16;
  const std::int64_t wanted = accumulates ? kernel.chunks : is_large ? kEnoughUnits : 1;

  LoopSet outer = 0;
  for (const LoopId loop : kernel.nest) {
    // Going deeper would repeat a row's reductions in each unit.
    if (strategy.units >= wanted || (kernel.ordered & set_of(loop)) != 0 ||
        has_reduction_at(kernel, outer)) {
      break;
    }
    if (loop == strategy.vector_loop) {
      const std::int64_t most = kernel.extents[loop] / strategy.lanes / kMinVectorsInPiece;
      strategy.pieces = std::max<std::int64_t>(1, std::min(wanted / strategy.units, most));
      strategy.units *= strategy.pieces;
      break;
    }
    outer |= set_of(loop);
    strategy.units *= kernel.extents[loop];
    ++strategy.outer_loops;
  }
  strategy.tasks = accumulates ? kernel.chunks : strategy.units;
  strategy.is_parallel = is_large && strategy.tasks > 1;
}

/// Whether each element of the domain is computed on its own and stored once.
bool is_plain_loop(const Kernel& kernel) {
  const auto is_plain = [&](const Root& root) {
    return !root.combiner && root.loops == set_of(kernel.nest);
  };
  const auto has_loops = [](const Node& node) { return node.kind != kLoop && !node.loops.empty(); };
  return kernel.ordered == 0 && std::ranges::all_of(kernel.roots, is_plain) &&
         std::ranges::none_of(kernel.nodes, has_loops);
}

std::vector<NodeId> loads_to_transpose(const Kernel& kernel, LoopId along, LoopId across) {
  const auto is_counter = [&](Affine::Summand s) { return kernel.nodes[s.node].kind == kLoop; };
  std::vector<NodeId> loads;
  for (NodeId id = 0; id < std::ssize(kernel.nodes); ++id) {
    const Node& node = kernel.nodes[id];
    if (node.kind == kLoad && std::ranges::all_of(node.index.summands, is_counter) &&
        kernel.stride_along(node.index, across) == 1 &&
        std::abs(kernel.stride_along(node.index, along).value()) > kMaxShuffledStride) {
      loads.push_back(id);
    }
  }
  return loads;
}

/// A gather uses one element of each cache line that it fetches, and a tile uses them all.
void choose_tiles(const Kernel& kernel, CpuStrategy& strategy) {
  const LoopId along = strategy.vector_loop;
  const int side = strategy.register_lanes;
  if (along == kNoLoop || !strategy.short_rows.empty() || kernel.extents[along] < side ||
      side > kMaxTileSide || kernel.trips(set_of(kernel.nest)) < kMinTiledElements ||
      !is_plain_loop(kernel)) {
    return;
  }
  for (const LoopId across : kernel.nest) {
    if (across == along || kernel.extents[across] < side) continue;
    std::vector<NodeId> loads = loads_to_transpose(kernel, along, across);
    if (loads.size() <= strategy.transposed_loads.size()) continue;
    strategy.tile_loop = across;
    strategy.transposed_loads = std::move(loads);
  }
  if (strategy.tile_loop == kNoLoop) return;
  const LoopSet others = set_of(kernel.nest) & ~set_of(along) & ~set_of(strategy.tile_loop);
  strategy.lanes = side;
  strategy.tasks = strategy.units =
      kernel.trips(others) * ir::ceil_div(kernel.extents[strategy.tile_loop], side);
  strategy.is_parallel = strategy.work >= kMinParallelWork && strategy.tasks > 1;
}

/// Updates that may collide cannot be shared out, but the rows that they go to can.
void share_out_rows(const Kernel& kernel, CpuStrategy& strategy) {
  // Every thread pays this much to skip an update.
  constexpr double kSkippingCost = 12;
  if (strategy.is_parallel || kernel.ordered == 0 || strategy.work < kMinParallelWork) return;
  const Affine& offset = kernel.roots.front().offset;
  for (const auto [id, factor] : offset.summands) {
    const Node& index = kernel.nodes[id];
    const Range rest = kernel.range_of(offset - Affine::of(id) * factor);
    const bool is_vector =
        strategy.vector_loop != kNoLoop && (index.depends & set_of(strategy.vector_loop)) != 0;
    if (index.kind != kDynamic || index.depends == 0 || is_vector ||
        rest.high - rest.low >= factor ||
        strategy.work < 2 * kSkippingCost * static_cast<double>(kernel.trips(index.depends))) {
      continue;
    }
    strategy.owned_index = id;
    strategy.tasks = index.range.high + 1;
    strategy.is_parallel = true;
  }
}

std::vector<bool> find_worth_keeping(const Kernel& kernel) {
  constexpr int kCostly = 8, kUnused = -1, kRoots = -2, kSeveral = -3;
  // The pass that reads each node: a reduction, or the roots' own loop.
  std::vector<int> pass(kernel.nodes.size(), kUnused);
  const auto note = [&](NodeId id, int reader) {
    pass[id] = pass[id] == kUnused || pass[id] == reader ? reader : kSeveral;
  };
  for (const Root& root : kernel.roots) note(root.value, kRoots);
  std::vector<bool> is_worth_keeping(kernel.nodes.size());
  for (auto id = static_cast<NodeId>(kernel.nodes.size()) - 1; id >= 0; --id) {
    const Node& node = kernel.nodes[id];
    is_worth_keeping[id] = pass[id] == kSeveral && node.cost() >= kCostly;
    for (const NodeId child : node.children()) {
      note(child, node.kind == kReduce || is_worth_keeping[id] ? id : pass[id]);
    }
  }
  return is_worth_keeping;
}

}  // namespace

CpuStrategy choose_strategy(const Kernel& kernel, const Target& target) {
  CpuStrategy strategy;
  choose_vector_loop(kernel, target, strategy);
  choose_units(kernel, strategy);
  choose_tiles(kernel, strategy);
  share_out_rows(kernel, strategy);
  strategy.is_worth_keeping = find_worth_keeping(kernel);
  return strategy;
}

int CpuStrategy::vector_length(std::int64_t count) const {
  const auto most = static_cast<unsigned>(std::min<std::int64_t>(lanes, count));
  return static_cast<int>(count <= register_lanes ? most : std::bit_floor(most));
}

LoopSet loops_inside_ordered(const Kernel& kernel) {
  LoopSet inside = 0;
  for (const LoopId loop : kernel.nest) {
    inside = (kernel.ordered & set_of(loop)) != 0 ? 0 : inside | set_of(loop);
  }
  return inside;
}

std::vector<std::int64_t> cut_points(const Kernel& kernel, LoopId loop) {
  // Each part is another copy of the loop's body.
  constexpr std::size_t kMaxPoints = 8;
  const std::int64_t extent = kernel.extents[loop];
  std::set<std::int64_t> points = {0, extent};
  for (const Node& node : kernel.nodes) {
    if (node.kind != kNonNegative || node.index.summands.size() != 1) continue;
    const auto [id, factor] = node.index.summands[0];
    if (kernel.nodes[id].kind != kLoop || kernel.nodes[id].loops[0] != loop) continue;
    // The first trip at which factor * i + constant has changed its sign.
    const std::int64_t constant = node.index.constant;
    const std::int64_t point =
        factor > 0 ? (factor - 1 - constant) / factor : constant / -factor + 1;
    points.insert(std::clamp<std::int64_t>(point, 0, extent));
  }
  if (points.size() > kMaxPoints) return {0, extent};
  return {points.begin(), points.end()};
}

}  // namespace weft::lowering
