#include "tests/random/choices.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "weft/ir/analysis/cost.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/defer_scan_outputs.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/fusion/uses.h"
#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/passes/gather_scatters.h"
#include "weft/lowering/passes/move_products.h"
#include "weft/lowering/passes/prepare_convolutions.h"
#include "weft/lowering/passes/scatter_in_copies.h"
#include "weft/lowering/passes/select_used_ranks.h"
#include "weft/lowering/passes/shorten_tapes.h"
#include "weft/lowering/schedule/kept_rows.h"
#include "weft/lowering/thresholds.h"
#include "weft/lowering/tiling/extremes.h"
#include "weft/lowering/unrolled/kernel.h"

namespace weft::testing {

using namespace lowering;
void Choices::add(const ir::Program& program) {
  const ir::Program flat = eliminate_dead_code(inline_calls(program));
  add_equations(flat);
  const ir::Program deferred = eliminate_dead_code(defer_scan_outputs(flat));
  note("within kMaxDeferredRow", ir::fingerprint(deferred) != ir::fingerprint(flat));
  const auto note_pass = [&](const std::string& choice, const ir::Program& after,
                             std::string_view sign) {
    const auto has_sign = [&](const ir::Program& some) {
      return format_as(some).find(sign) != std::string::npos;
    };
    note(choice, has_sign(after), !has_sign(flat));
  };
  note_pass("a sort that becomes a selection", select_used_ranks(flat), "argselect");
  const ir::Program convolving = prepare_convolutions(flat, host_target());
  note_pass("an input dilation that becomes a stride", convolving, "conv_input");
  note_pass("sliding sums over planes", convolving, "unwritten");
  note_pass("only the extreme of each row", follow_extremes(simplify(flat)), "scatter_add");
  const auto changes = [](const ir::Program& before, const auto& pass) {
    return ir::fingerprint(pass(before)) != ir::fingerprint(before);
  };
  note("from kMinMovedWeight", changes(flat, move_products_out_of_scans));
  note("from kMinShortenedTape", changes(flat, shorten_tapes));
  note("from kMinGatheredUpdates", changes(expand_scans(flat), gather_constant_scatters));
  note("from kMinUpdatesInCopies", changes(simplify(flat), scatter_in_copies));
  const Plan plan = lower(flat, host_target());
  note("above kStepsPerFunction", std::ssize(plan.steps) > kStepsPerFunction);
  add_steps(plan, false);
}

std::vector<std::string> Choices::missing() const {
  std::vector<std::string> missing;
  for (const auto& [choice, sides] : sides_) {
    if (!sides.contains(true)) missing.push_back(choice);
    if (!sides.contains(false)) missing.push_back("not " + choice);
  }
  return missing;
}

void Choices::note(const std::string& choice, bool side, bool arises) {
  std::set<bool>& sides = sides_[choice];
  if (arises) sides.insert(side);
}

// What the passes choose, which follows from the shapes.

void Choices::add_equations(const ir::Program& program) {
  const Uses uses(program);
  std::vector<int> readers(program.var_count());
  for (const ir::Equation& equation : program.equations()) {
    for (const ir::Var input : equation.inputs) ++readers[input];
  }
  for (const ir::Equation& equation : program.equations()) {
    const ir::Op& op = equation.op;
    if (op.family() == ir::Family::kElementwise) {
      const ir::Var result = equation.outputs[0];
      note("within kMaxRecomputedCost", uses.is_cheap[result], readers[result] > 1);
      note("from kMinRegeneratedElements, within kMaxRegeneratedCost",
           uses.cost_to_generate[result].has_value(), readers[result] > 1);
    }
    note("above kMaxFusedConcatenation", std::ssize(equation.inputs) > kMaxFusedConcatenation,
         op.is(ir::kConcatenate));
    if (op.is(ir::kDot)) add_product(program, equation);
    if (op.is(ir::kReduceSum) || op.is(ir::kReduceMax)) {
      add_reduction(program.type(equation.inputs[0]), op);
    }
    for (const ir::Program& nested : op.programs()) add_equations(nested);
  }
}

void Choices::add_product(const ir::Program& program, const ir::Equation& equation) {
  const auto& dot = equation.op.as<ir::Dot>();
  const ir::Type &lhs = program.type(equation.inputs[0]), &rhs = program.type(equation.inputs[1]);
  const auto size_outside = [](const Shape& shape, const Dims& labels, const Dims& others) {
    std::int64_t size = 1;
    for (int i = 0; i < labels.size(); ++i) size *= ir::contains(others, labels[i]) ? 1 : shape[i];
    return size;
  };
  const std::int64_t m = size_outside(lhs.shape, dot.lhs, dot.rhs),
                     n = size_outside(rhs.shape, dot.rhs, dot.lhs),
                     k = size_outside(lhs.shape, dot.lhs, dot.result);
  note("from kMinLibraryMatmul", m * n * k >= kMinLibraryMatmul,
       is_float(lhs.dtype) && std::min({m, n, k}) > 1);
}

void Choices::add_reduction(const ir::Type& operand, const ir::Op& op) {
  const Dims& axes = op.as<ir::Reduce>().axes;
  if (axes.empty()) return;
  const Dims extents = ir::pick(operand.shape, axes);
  const bool is_leading = axes.back() == axes.size() - 1;
  const bool is_large = operand.size() > kMaxInlineReduction;
  const bool is_tall = ir::product(extents) >= kMinAccumulatedRows;
  note("above kMaxInlineReduction", is_large, is_leading && is_tall);
  note("from kMinAccumulatedRows", is_tall, is_leading && is_large);

  const bool is_row_sum = op.is(ir::kReduceSum) && is_float(operand.dtype) &&
                          !host_target().accumulates(operand.shape, axes);
  const std::int64_t longest = std::ranges::max(extents);
  note("above kMaxFlatSum", longest > kMaxFlatSum, is_row_sum && longest > kSumBlock);
  note("a multiple of kSumBlock", longest % kSumBlock == 0, is_row_sum && longest > kMaxFlatSum);
}

// What fusion, the planner and the emitters choose.

void Choices::add_steps(const Plan& plan, bool is_in_loop) {
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const Step& step = plan.steps[i];
    note("a copy", step.as<Copy>() != nullptr);
    for (const std::string name : {"dot", "conv", "conv_input", "conv_kernel", "scan", "while",
                                   "cond", "argsort", "argselect", "callback"}) {
      note("a step for " + name, step.site.operation && step.site.operation == name);
    }
    if (const Launch* launch = step.as<Launch>()) {
      add_graph(launch->kernel);
      add_schedule(launch->kernel, launch->schedule, is_in_loop);
      for (int other = 0; other < i; ++other) {
        const Launch* earlier = plan.steps[other].as<Launch>();
        note("beyond kSiblingWindow", i - other >= kSiblingWindow,
             earlier && earlier->kernel.domain == launch->kernel.domain);
      }
    }
    if (const Loop* loop = step.as<Loop>()) {
      add_carries(plan, step);
      note("a chain in tiles", loop->has_large_trips);
      const auto is_while = [](const Step& inner) {
        return inner.as<Loop>() && !inner.as<Loop>()->trips;
      };
      note("tiles that may be skipped", std::ranges::any_of(loop->bodies[0].steps, is_while),
           loop->has_large_trips);
    }
    note("an unrolled kernel", step.as<Unrolled>() != nullptr);
    if (const Unrolled* own = step.as<Unrolled>()) {
      note("an unrolled kernel with a row for each lane", own->kernel->rows > 1);
      note("an unrolled kernel in several tasks", own->kernel->tasks > 1);
      note("a last block that moves back", own->kernel->rows % own->kernel->lanes != 0);
      note("above kMaxScratchOnStack", own->kernel->has_scratch_buffer());
    }
    for (const Plan& body : step.bodies()) add_steps(body, is_in_loop || step.as<Loop>());
  }
}

void Choices::add_carries(const Plan& plan, const Step& loop) {
  note("carries that trade places", !loop.as<Loop>()->rings.empty());
  for (std::size_t i = 0; i < loop.writes.size(); ++i) {
    const bool is_large = plan.types[loop.writes[i]].bytes() > kMaxStackBuffer;
    note("above kMaxStackBuffer", is_large);
    note("a carry with two buffers", loop.as<Loop>()->spare_offsets[i].has_value(), is_large);
  }
}

void Choices::add_graph(const Kernel& kernel) {
  for (std::size_t kind = 0; kind < std::variant_size_v<Node::Kind>; ++kind) {
    if (kind == Node::Kind(Pending{}).index()) continue;
    note(fmt::format("a node of kind {}", kind),
         std::ranges::any_of(kernel.nodes,
                             [&](const Node& node) { return node.kind.index() == kind; }));
  }
  int cost = 0;
  for (const Node& node : kernel.nodes) cost += node.is<Apply>() ? node.cost() : 0;
  note("a kernel that updates", loads_own_result(kernel));
  note("a kernel with an ordered loop", kernel.ordered != 0);
  note("a kernel with several outputs", kernel.roots.size() > 1);
  note("at kMaxKernelCost", cost >= kMaxKernelCost);
  note("at kMaxKernelBuffers", std::ssize(kernel.buffers) >= kMaxKernelBuffers);
  note("at kMaxKernelReductions",
       std::ranges::count_if(kernel.nodes, &Node::is<Fold>) >= kMaxKernelReductions);
}

void Choices::add_schedule(const Kernel& kernel, const Schedule& schedule, bool is_in_loop) {
  note("several of kChunkSize", schedule.chunks > 1, accumulates(kernel));
  note("from kMinParallelWork", schedule.is_parallel, !accumulates(kernel));
  note("from kMinParallelWork, accumulating", schedule.is_parallel, accumulates(kernel));
  note("within kSharedTeamDiscount", schedule.is_parallel && schedule.work < kMinParallelWork,
       is_in_loop);
  note("above kMaxInlinedWork", schedule.work > kMaxInlinedWork, is_in_loop);

  note("a product in tiles", schedule.product.has_value());
  if (schedule.product) return add_tiles(*schedule.product);

  const LoopId loop = schedule.vector_loop();
  note("a vector loop", loop != kNoLoop, !kernel.nest.empty());
  const bool keeps_rows =
      std::ranges::count(schedule.stages, Stage::Fill::kAsComputed, &Stage::fill) > 0;
  Kernel shortened = kernel;
  std::ranges::fill(shortened.extents, 2);
  note("above kMaxCachedRow", !keeps_rows, !rows_worth_keeping(shortened, schedule).empty());
  if (loop == kNoLoop) return;
  const std::int64_t extent = kernel.extents[loop],
                     lanes = schedule.find(Level::Kind::kVector)->size;
  note("the innermost loop as lanes", loop == kernel.nest.back());
  note("a whole vector", extent >= lanes);
  note("a tail after whole vectors", extent % lanes != 0, extent >= lanes);
  note("several registers in a trip", lanes > schedule.register_lanes);
  add_memory_patterns(kernel, schedule);
  note("a vector loop in parts", schedule.find(Level::Kind::kThread, loop) != nullptr);
  note("a vector loop cut at borders", cut_points(kernel, loop).size() > 2);
  note("from kMinVectorsForWholeBorders",
       cut_points(kernel, loop, schedule.register_lanes) != cut_points(kernel, loop));
  for (const Root& root : kernel.roots) {
    note("lanes that fold into one element", !has_loop(kernel.loops_in(root.offset), loop),
         root.accumulates());
  }
}

void Choices::add_tiles(const ProductTiles& tiles) {
  using Left = ProductTiles::Left;
  using Right = ProductTiles::Right;
  for (const Left left : {Left::kInPlace, Left::kByRows, Left::kByTiles})
    note(fmt::format("a left factor of kind {}", static_cast<int>(left)),
         tiles.left_access == left);
  for (const Right right :
       {Right::kStreamed, Right::kCopied, Right::kTransposed, Right::kAlongTerms})
    note(fmt::format("a right factor of kind {}", static_cast<int>(right)),
         tiles.right_access == right);
  note("a tiled product of one row", tiles.rows == 1);
  note("above kMaxThinRows", tiles.rows > kMaxThinRows);
  note("from kMinStreamedBytes", tiles.right_stream.has_value());
  note("loads that are prefetched beside a tile", !tiles.prefetched_loads.empty());
  note("several blocks of terms", tiles.term_blocks() > 1);
  note("a tile that is moved back", tiles.rows % tiles.tile_rows != 0);
}

void Choices::add_memory_patterns(const Kernel& kernel, const Schedule& schedule) {
  const auto has_rows = [&](bool Rows::* flag) {
    return std::ranges::any_of(
        schedule.stages, [&](const Stage& stage) { return stage.rows() && stage.rows()->*flag; });
  };
  note("short rows that are read", has_rows(&Rows::is_read));
  note("short rows that are written", has_rows(&Rows::is_written));
  const Level* tiled = schedule.find(Level::Kind::kSplit);
  note("from kMinTiledElements", tiled != nullptr);
  note("tiles over borders", tiled && cut_points(kernel, tiled->loop).size() > 2, tiled != nullptr);
  note("from kMinPrefetchedBytes", !schedule.prefetches.empty());
  note("a scatter whose rows are shared out", schedule.owned_index.has_value());
  for (const Node& node : kernel.nodes) {
    if (!node.is<Load>()) continue;
    const auto stride =
        std::abs(kernel.stride_along(node.index, schedule.vector_loop()).value_or(0));
    note("within kMaxShuffledStride", stride <= kMaxShuffledStride, stride > 1);
  }
}

}  // namespace weft::testing
