#include "weft/lowering/schedule/gpu.h"

#include <algorithm>
#include <bit>
#include <set>

#include "weft/ir/dims.h"
#include "weft/lowering/codegen/graph.h"
#include "weft/lowering/fusion/teams.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using enum Node::Kind;
using ir::ceil_div;

/// The least power of two that reaches `count`, or else `limit`.
int power_of_two(std::int64_t count, int limit) {
  return static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::min<std::int64_t>(count, limit))));
}

int total_cost(const Kernel& kernel) {
  int cost = 0;
  for (const Node& node : kernel.nodes) cost += node.cost();
  return cost;
}

/// The most elements that any part of the kernel visits.
std::int64_t elements_visited(const Kernel& kernel) {
  std::int64_t most = kernel.trips(set_of(kernel.nest));
  for (const Node& node : kernel.nodes) {
    if (node.kind != kReduce) continue;
    most = std::max(most, kernel.trips(node.depends | set_of(node.loops)));
  }
  return most;
}

// Memory access.

struct Access {
  const Affine& offset;
  DType dtype;
};

std::vector<Access> accesses_in(const Kernel& kernel, LoopSet loops) {
  std::vector<Access> accesses;
  const auto add = [&](const Affine& offset, DType dtype) {
    if ((kernel.loops_in(offset) & loops) != 0) accesses.push_back({offset, dtype});
  };
  for (const Node& node : kernel.nodes) {
    if (node.kind == kLoad) add(node.index, node.dtype);
  }
  for (const Root& root : kernel.roots) add(root.offset, kernel.nodes[root.value].dtype);
  return accesses;
}

/// Whether threads that take neighbouring trips of the loop touch neighbouring elements, or one.
bool is_coalesced(const Kernel& kernel, const Affine& offset, LoopId loop) {
  const std::optional<std::int64_t> stride = kernel.stride_along(offset, loop);
  return stride && std::abs(*stride) <= 1;
}

bool is_aligned_vector(const Kernel& kernel, const Affine& offset, LoopId loop, int lanes) {
  return offset.constant % lanes == 0 &&
         std::ranges::all_of(offset.summands, [&](const Affine::Summand& summand) {
           const Node& node = kernel.nodes[summand.node];
           if ((node.depends & set_of(loop)) == 0) return summand.factor % lanes == 0;
           return node.kind == kLoop && summand.factor == 1;
         });
}

/// The most trips of the loop that a thread can take with one instruction for each access. Taking
/// them with several would spread each instruction of a warp over more memory.
int vector_lanes(const Kernel& kernel, LoopId loop, bool allows_tail = false) {
  const std::vector<Access> accesses = accesses_in(kernel, set_of(loop));
  if (accesses.empty() || elements_visited(kernel) < kMinVectorisedElements ||
      kernel.roots[0].atomic || kernel.roots[0].running) {
    return 1;
  }
  const auto suits = [&](int lanes) {
    return (allows_tail || kernel.extents[loop] % lanes == 0) &&
           lanes * total_cost(kernel) <= kMaxUnrolledCost &&
           std::ranges::all_of(accesses, [&](const Access& access) {
             return lanes * itemsize(access.dtype) <= kVectorBytes &&
                    is_aligned_vector(kernel, access.offset, loop, lanes);
           });
  };
  int lanes = kVectorBytes;
  while (lanes > 1 && !suits(lanes)) lanes /= 2;
  return lanes;
}

// Teams.

/// The reductions that do not vary with the loops of another, each after those that it uses.
std::vector<NodeId> outermost_reductions(const Kernel& kernel) {
  std::set<NodeId> found;
  std::set<std::pair<NodeId, LoopSet>> seen;
  const std::function<void(NodeId, LoopSet)> visit = [&](NodeId id, LoopSet enclosing) {
    const Node& node = kernel.nodes[id];
    if ((node.depends & enclosing) == 0) enclosing = 0;
    if (!seen.emplace(id, enclosing).second) return;
    if (node.kind == kReduce && !node.loops.empty()) {
      if (enclosing == 0) found.insert(id);
      enclosing |= set_of(node.loops);
    }
    for (const NodeId child : node.children()) visit(child, enclosing);
  };
  for (const Root& root : kernel.roots) {
    for (const NodeId id : nodes_of(root)) visit(id, 0);
  }
  return {found.begin(), found.end()};
}

void split_nest(const Kernel& kernel, LoopSet outer, GpuStrategy& strategy) {
  for (const LoopId loop : kernel.nest) {
    ((outer & set_of(loop)) != 0 ? strategy.outer : strategy.inner).push_back(loop);
  }
}

/// Whether neighbouring threads do better on neighbouring rows than on neighbouring terms.
bool folds_columns(const Kernel& kernel, const GpuStrategy& strategy,
                   std::span<const LoopId> folded) {
  if (strategy.outer.empty() ||
      kernel.trips(set_of(strategy.inner)) > kernel.trips(set_of(folded))) {
    return false;
  }
  int advantage = 0;
  for (const Access& access : accesses_in(kernel, set_of(folded))) {
    advantage += is_coalesced(kernel, access.offset, strategy.outer.back()) ? 1 : 0;
    advantage -= is_coalesced(kernel, access.offset, folded.back()) ? 1 : 0;
  }
  return advantage > 0;
}

void form_column_teams(const Kernel& kernel, std::int64_t terms, GpuStrategy& strategy) {
  const LoopId column = strategy.outer.back();
  strategy.outer_lanes = vector_lanes(kernel, column);
  const bool has_enough_columns = kernel.trips(set_of(strategy.outer)) >= kEnoughThreads;
  if (terms <= (has_enough_columns ? kMaxSerialTerms * kTermsPerThread : kMaxSerialTerms)) return;
  const int stride = power_of_two(kernel.extents[column] / strategy.outer_lanes, kWarpSize);
  strategy.team = {power_of_two(ceil_div(terms, 4), kBlockThreads / stride), stride};
}

/// Sizes the teams for rows that go through shared memory, if there are such and they fit.
bool stage_ragged_rows(const Kernel& kernel, std::int64_t row_length, GpuStrategy& strategy) {
  if (strategy.outer.empty() || elements_visited(kernel) < kMinVectorisedElements) return false;
  std::vector<StagedRows> ragged = find_ragged_rows(kernel, strategy.outer);
  const int team_size = power_of_two(ceil_div(row_length, kMaxKeptTrips), kBlockThreads);
  std::int64_t bytes = 0;
  for (const StagedRows& rows : ragged) bytes += rows.length * itemsize(rows.dtype);
  if (ragged.empty() || bytes * (kBlockThreads / team_size) > kMaxStagedBytes) return false;
  strategy.staged = std::move(ragged);
  strategy.team.size = team_size;
  return true;
}

void form_row_teams(const Kernel& kernel, std::span<const LoopId> folded, GpuStrategy& strategy) {
  const auto vectors_in = [&](std::span<const LoopId> loops) {
    return kernel.trips(set_of(loops)) / strategy.lanes_for(loops);
  };
  std::int64_t vectors = std::max(vectors_in(folded), vectors_in(strategy.inner));
  if (!stage_ragged_rows(kernel, vectors, strategy)) {
    for (LoopId loop = 0; loop < std::ssize(kernel.extents); ++loop) {
      strategy.inner_lanes[loop] = vector_lanes(kernel, loop);
    }
    vectors = std::max(vectors_in(folded), vectors_in(strategy.inner));
    // Beyond a warp, members take two vectors each, which halves the exchanges through memory.
    strategy.team.size = std::max(power_of_two(vectors, kWarpSize),
                                  power_of_two(ceil_div(vectors, 2), kBlockThreads));
  }

  std::int64_t trips = ceil_div(vectors, strategy.team.size);
  for (const NodeId id : strategy.team_reductions) {
    trips = std::max(trips, ceil_div(vectors_in(kernel.nodes[id].loops), strategy.team.size));
  }
  const auto passes = strategy.team_reductions.size() + (strategy.inner.empty() ? 0 : 1);
  strategy.keeps_rows = passes > 1 && trips <= kMaxKeptTrips &&
                        trips * strategy.lanes_for(folded) * total_cost(kernel) <= kMaxUnrolledCost;
}

void form_teams(const Kernel& kernel, std::span<const LoopId> folded, GpuStrategy& strategy) {
  if (folds_columns(kernel, strategy, folded)) {
    form_column_teams(kernel, kernel.trips(set_of(folded)), strategy);
  } else {
    form_row_teams(kernel, folded, strategy);
  }
}

/// The longest reduction decides what a row is. One that varies within a row is left to a thread.
void plan_reductions(const Kernel& kernel, std::vector<NodeId> reductions, GpuStrategy& strategy) {
  const Node& longest = kernel.nodes[std::ranges::max(
      reductions, {}, [&](NodeId id) { return kernel.trips(set_of(kernel.nodes[id].loops)); })];
  const LoopSet rows =
      has_enough_teams(kernel, longest.depends) ? longest.depends : set_of(kernel.nest);
  split_nest(kernel, rows, strategy);
  std::erase_if(reductions, [&](NodeId id) { return (kernel.nodes[id].depends & ~rows) != 0; });
  strategy.team_reductions = std::move(reductions);
  form_teams(kernel, longest.loops, strategy);
}

Grid grid_of_teams(const Kernel& kernel, GpuStrategy& strategy) {
  std::int64_t teams = 1;
  if (!strategy.outer.empty()) {
    const std::int64_t extent = kernel.extents[strategy.outer.back()];
    strategy.columns = extent / strategy.outer_lanes;
    strategy.padded_columns =
        ceil_div(strategy.columns, strategy.team.stride) * strategy.team.stride;
    teams = kernel.trips(set_of(strategy.outer)) / extent * strategy.padded_columns +
            extent % strategy.outer_lanes;
  }
  const int threads = std::max(kWarpSize, power_of_two(teams * strategy.team.size, kBlockThreads));
  return {ceil_div(teams, threads / strategy.team.size), threads};
}

bool is_worth_parts(const Kernel& kernel) {
  return kernel.trips(set_of(kernel.nest)) >= kMinElementsInParts &&
         kernel.extents[kernel.nest[0]] >= kScalarsPerThread &&
         kScalarsPerThread * total_cost(kernel) <= kMaxUnrolledCost;
}

void plan_parts(const Kernel& kernel, GpuStrategy& strategy) {
  strategy.parts = kScalarsPerThread;
  const std::int64_t threads = ceil_div(kernel.extents[kernel.nest[0]], strategy.parts) *
                               kernel.trips(set_of(std::span(kernel.nest).subspan(1)));
  strategy.grid = {ceil_div(threads, kBlockThreads), kBlockThreads};
}

// Tiles.

/// A tile is 32 by 32. If one loop is shorter than that, the other side grows instead. Where rows
/// straddle sectors, a sliver of a tile would cost as much as a row, so the others take it in.
Tiling::Side tile_side(const Kernel& kernel, LoopId loop, LoopId other, const Access& access) {
  const std::int64_t extent = kernel.extents[loop];
  const std::int64_t usual = std::min<std::int64_t>(
      extent, kWarpSize * kWarpSize / power_of_two(kernel.extents[other], kWarpSize));
  const int sector = sector_elements(access.dtype);
  if (kernel.stride_along(access.offset, loop) != 1 ||
      is_aligned_vector(kernel, access.offset, loop, sector)) {
    return {loop, usual, access.offset};
  }
  return {loop, ceil_div(extent, extent / usual), access.offset, sector};
}

std::optional<Tiling> tiling_along(const Kernel& kernel, LoopId read, LoopId written) {
  std::vector<NodeId> loads;
  for (NodeId id = 0; id < std::ssize(kernel.nodes); ++id) {
    const Node& node = kernel.nodes[id];
    if (node.kind == kLoad && node.loops.empty() && (node.depends & set_of(read)) != 0 &&
        is_coalesced(kernel, node.index, read) && !is_coalesced(kernel, node.index, written)) {
      loads.push_back(id);
    }
  }
  if (loads.empty()) return std::nullopt;
  const Node& first = kernel.nodes[loads.front()];
  const Root& root = kernel.roots.front();
  Tiling tiling{tile_side(kernel, read, written, {first.index, first.dtype}),
                tile_side(kernel, written, read, {root.offset, kernel.nodes[root.value].dtype}),
                {}};
  std::int64_t bytes = 0;
  for (const NodeId id : loads) {
    bytes += tiling.written.length * (tiling.read.length | 1) * itemsize(kernel.nodes[id].dtype);
    if (bytes <= kMaxStagedBytes) tiling.loads.push_back(id);
  }
  return tiling;
}

std::optional<Tiling> find_tiling(const Kernel& kernel) {
  for (const LoopId read : kernel.nest) {
    const LoopId written = kernel.nest.back();
    if (read == written || kernel.extents[read] * kernel.extents[written] < kMinTiledElements) {
      continue;
    }
    if (std::optional<Tiling> tiling = tiling_along(kernel, read, written)) return tiling;
  }
  return std::nullopt;
}

void plan_tiles(const Kernel& kernel, const Tiling& tiling, GpuStrategy& strategy) {
  strategy.tiling = tiling;
  split_nest(kernel, ~(set_of(tiling.read.loop) | set_of(tiling.written.loop)), strategy);
  strategy.grid = {kernel.trips(set_of(strategy.outer)), kBlockThreads};
  for (const Tiling::Side& side : {tiling.read, tiling.written}) {
    strategy.grid.blocks *= ceil_div(kernel.extents[side.loop], side.length);
  }
}

}  // namespace

GpuStrategy choose_gpu_strategy(const Kernel& kernel) {
  GpuStrategy strategy;
  strategy.inner_lanes.assign(kernel.extents.size(), 1);
  strategy.index_type =
      narrowest_index(kernel) == i32 ? index_type_for(elements_visited(kernel)) : i64;

  if (kernel.ordered != 0) {
    split_nest(kernel, ~kernel.ordered, strategy);
    form_teams(kernel, strategy.inner, strategy);
  } else if (std::vector<NodeId> reductions = outermost_reductions(kernel); !reductions.empty()) {
    plan_reductions(kernel, std::move(reductions), strategy);
  } else if (const std::optional<Tiling> tiling = find_tiling(kernel)) {
    plan_tiles(kernel, *tiling, strategy);
    return strategy;
  } else if (!kernel.nest.empty()) {
    strategy.outer = kernel.nest;
    strategy.outer_lanes = vector_lanes(kernel, kernel.nest.back(), kernel.nest.size() == 1);
    if (strategy.outer_lanes == 1 && is_worth_parts(kernel)) {
      plan_parts(kernel, strategy);
      return strategy;
    }
  }
  strategy.grid = grid_of_teams(kernel, strategy);
  return strategy;
}

}  // namespace weft::lowering
