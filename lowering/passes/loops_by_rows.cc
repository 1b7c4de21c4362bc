#include "weft/lowering/passes/loops_by_rows.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "weft/ir/analysis/cost.h"
#include "weft/ir/analysis/idle_rows.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/dot.h"
#include "weft/lowering/passes/formulas.h"
#include "weft/lowering/passes/row_blocks.h"
#include "weft/lowering/passes/single_rows.h"
#include "weft/lowering/passes/sums_over_rows.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using ir::Rewriter, ir::Var, ir::Vars;

/// A quick look, which spares most loops that cannot run in a thread the analysis. A GPU makes
/// checks, factorisations and convolutions in its kernels.
bool may_run_in_a_thread(const ir::Op& op, const Target& target, int depth = 0) {
  using enum ir::Family;
  const bool is_call = op.family() == kHost || op.family() == kWindow;
  if (op.family() == kCollective || (target.is_gpu() ? ir::is_visible_effect(op) : is_call))
    return false;
  return std::ranges::all_of(op.programs(), [&](const ir::Program& program) {
    return (target.is_gpu() || depth < kMaxDepthInThread) &&
           std::ssize(program.equations()) <= kMaxEquationsInThread &&
           std::ranges::all_of(program.equations(), [&](const ir::Equation& equation) {
             return may_run_in_a_thread(equation.op, target, depth + 1);
           });
  });
}

double trips_of(const ir::Op& control) {
  if (control.is(ir::kScan)) return static_cast<double>(control.as<ir::Scan>().length);
  return control.is(ir::kWhile) ? kAssumedTrips : 1;
}

/// Roughly the instructions that the op's programs take without vectors, on all their trips.
double work_of(const ir::Op& control) {
  double work = 0;
  for (const ir::Program& program : control.programs()) {
    for (const auto& [op, inputs, outputs, location] : program.equations()) {
      const auto size = [&](Var var) { return static_cast<double>(program.type(var).size()); };
      if (op.family() == ir::Family::kControl) {
        work += work_of(op);
      } else if (op.family() == ir::Family::kElementwise) {
        work += size(outputs[0]) * ir::elementwise_cost(op.primitive());
      } else if (op.family() == ir::Family::kIndex) {
        work += size(op.is(ir::kGather) ? outputs[0] : inputs[1]);
      } else if (op.family() != ir::Family::kShape) {
        work += std::ranges::max(detail::each(detail::joined(inputs, outputs), size));
      }
    }
  }
  return work * trips_of(control);
}

/// How often the op's programs run, those of inner loops included.
double passes_of(const ir::Op& control) {
  double passes = 1;
  for (const ir::Program& program : control.programs()) {
    for (const ir::Equation& equation : program.equations()) {
      if (!equation.op.programs().empty()) passes += passes_of(equation.op);
    }
  }
  return passes * trips_of(control);
}

/// The lanes of one vector of the loop's widest carries that have more than one element.
std::int64_t lanes_for(const ir::Op& loop, const Target& target) {
  int bytes = itemsize(f32);
  for (const ir::Type& carry : loop.programs().back().output_types()) {
    if (carry.size() > 1) bytes = std::max(bytes, itemsize(carry.dtype));
  }
  return target.vector_bytes / bytes;
}

/// Whether an equation in the op's programs, at any depth, passes `test(program, equation)`.
template <class Test>
bool holds_any(const ir::Op& op, const Test& test) {
  return std::ranges::any_of(op.programs(), [&](const ir::Program& program) {
    return std::ranges::any_of(program.equations(), [&](const ir::Equation& equation) {
      return test(program, equation) || holds_any(equation.op, test);
    });
  });
}

/// Whether it multiplies many rows by a matrix that they share, which a library does best.
bool is_tall_product(const ir::Program& program, const ir::Equation& equation) {
  if (!equation.op.is(ir::kDot)) return false;
  const auto [batch, m, n, k] = ir::dot_sizes(program, equation);
  return std::min(m, n) > 1 && std::max(m, n) >= kMinRowBlocks * kMinShortRows;
}

/// Whether a GPU would call the library for it, unless its rows are cut.
bool is_large_product(const ir::Program& program, const ir::Equation& equation) {
  if (!equation.op.is(ir::kDot)) return false;
  const auto [batch, m, n, k] = ir::dot_sizes(program, equation);
  return batch * m * n * k >= kMinLibraryMatmulInLoop;
}

/// Whether each of many teams would read the same large matrix.
bool shares_large_weight(const ir::Program& program, const ir::Equation& equation) {
  if (!is_large_product(program, equation)) return false;
  const auto [batch, m, n, k] = ir::dot_sizes(program, equation);
  return m * n * k / std::max({m, n, k}) >= kMinWeightForLibrary;
}

/// The op without the checks in its programs.
ir::Op unchecked(const ir::Op& op) {
  const auto drop_check = [](Rewriter& /*rewriter*/, const ir::Op& inner, const Vars& /*inputs*/) {
    return inner.is(ir::kCheck) ? std::optional(Vars()) : std::nullopt;
  };
  if (!op.has_effects()) return op;
  return ir::map_programs(
      op, [&](const ir::Program& program) { return ir::replace_equations(program, drop_check); });
}

/// Whether a CPU is quicker with all rows at once.
bool is_better_whole(const ir::Op& loop) {
  // After each trip a block would wait for its lanes to agree on the test, with nothing else to do.
  const auto has_uneven_trips = [](const ir::Op& op) {
    return op.is(ir::kWhile) && ir::leaves_idle_rows_alone(op);
  };
  return has_uneven_trips(loop) ||
         holds_any(loop, [&](const ir::Program& program, const ir::Equation& equation) {
           return has_uneven_trips(equation.op) || is_tall_product(program, equation);
         });
}

/// The rows that a block could have, best first.
Dims block_sizes(const ir::Op& loop, std::int64_t rows, const Target& target) {
  if (target.is_gpu()) return {1};
  if (is_better_whole(loop)) return {};
  const std::int64_t full = std::max(kVectorsInRowBlock * lanes_for(loop, target), kMinShortRows);
  const std::int64_t repeated = ir::ceil_div(rows, full) * full - rows;
  if (rows < kMinRowBlocks * full || repeated > rows / kRowsForEachRepeated) return {};
  // Half a block may fit where a whole one does not.
  return full / 2 >= kMinShortRows ? Dims{full, full / 2} : Dims{full};
}

/// The longest labels that pass through the loop. Carries that never meet each have their own.
std::optional<ir::Cut> find_rows(const ir::OpLabels& loop, std::span<const ir::Type> operands) {
  detail::Mask is_usable = detail::each(
      loop.labels, [](const ir::Label& label) { return label.role == ir::Role::kPasses; });
  for (std::size_t i = 0; i < operands.size(); ++i) {
    for (int axis = 0; axis < operands[i].rank(); ++axis) {
      const std::int64_t label = loop.operands[i][axis];
      if (label == ir::kNoLabel || loop.labels[label].units == operands[i].shape[axis]) continue;
      is_usable[label] = false;
    }
  }
  ir::Cut cut{detail::Mask(loop.labels.size()), 1, 0};
  for (const Dims& result : loop.results) {
    for (const std::int64_t label : result) {
      if (label == ir::kNoLabel || !is_usable[label]) continue;
      cut.units = std::max(cut.units, loop.labels[label].units);
    }
  }
  for (std::int64_t label = 0; label < std::ssize(loop.labels); ++label) {
    const auto is_taken = [&](const Dims& array) {
      return ir::contains(array, label) && cut.axis_in(array) >= 0;
    };
    cut.labels[label] = is_usable[label] && loop.labels[label].units == cut.units &&
                        std::ranges::none_of(loop.operands, is_taken);
  }
  return cut.units > 0 ? std::optional(cut) : std::nullopt;
}

/// Whether each operand that is cut has one element of its axis in each row.
bool has_whole_rows(const ir::OpLabels& loop, std::span<const ir::Type> operands,
                    const ir::Cut& cut) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const int axis = cut.axis_in(loop.operands[i]);
    if (axis >= 0 && operands[i].shape[axis] != cut.units) return false;
  }
  return true;
}

/// Whether each row can have these sums of its own. Halves would round each row's share.
bool can_stack(std::span<const ir::Type> sums, std::int64_t rows) {
  std::int64_t bytes = 0;
  for (const ir::Type& sum : sums) bytes += sum.bytes();
  return !sums.empty() && bytes <= kMaxStackedBytes / rows &&
         std::ranges::all_of(sums, [](const ir::Type& sum) { return itemsize(sum.dtype) >= 4; });
}

/// The loop, cut along its longest label whose rows meet only in sums.
std::optional<LoopOverRows> find_rows_with_sums(const ir::Op& op, const ir::OpLabels& labels,
                                                std::span<const ir::Type> operands) {
  const std::vector<ir::Type> results = op.programs().back().output_types();
  std::set<std::pair<std::int64_t, std::int64_t>, std::greater<>> extents_and_labels;
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (int axis = 0; axis < results[i].rank(); ++axis) {
      extents_and_labels.emplace(results[i].shape[axis], labels.results[i][axis]);
    }
  }
  // One block takes a few rows well enough as they are.
  const std::int64_t few = holds_any(op, is_large_product) ? 1 : kWarpSize;
  for (const auto& [rows, label] : extents_and_labels) {
    if (rows <= few) break;
    ir::Cut cut{detail::Mask(labels.labels.size()), 1, rows};
    cut.labels[label] = true;
    const std::optional<detail::Mask> is_sum = find_sums_over_rows(op, labels, cut);
    if (is_sum && has_whole_rows(labels, operands, cut) &&
        can_stack(detail::flagged(results, *is_sum), rows)) {
      return LoopOverRows{op, labels, cut, {}, {}, *is_sum};
    }
  }
  return std::nullopt;
}

/// The ways to cut a loop into rows, those with the most first. They have no operands yet.
std::vector<LoopOverRows> find_cuts(const ir::Op& op, std::span<const ir::Type> operands,
                                    const ir::CountingAxes& counting, const Target& target) {
  const ir::OpLabels labels = ir::label_axes(op, operands, counting);
  std::vector<LoopOverRows> found;
  if (const std::optional<ir::Cut> cut = find_rows(labels, operands)) {
    found.push_back({op, labels, *cut, {}, {}, detail::Mask(labels.results.size())});
  }
  if (auto summing = target.is_gpu() ? find_rows_with_sums(op, labels, operands) : std::nullopt) {
    const bool has_more = !found.empty() && summing->cut.units > found[0].cut.units;
    found.insert(has_more ? found.begin() : found.end(), std::move(*summing));
  }
  return found;
}

Views views_behind(const Rewriter& rewriter, Var operand, bool with_transposes) {
  constexpr std::size_t kMaxViews = 4;
  Views views{operand};
  while (views.source && views.ops.size() < kMaxViews) {
    const ir::Equation* producer = rewriter.producer(*views.source);
    if (!producer) break;
    const ir::Op& op = producer->op;
    const bool is_generated = op.family() == ir::Family::kShape && producer->inputs.empty();
    if (!is_generated && !op.is(ir::kBroadcast) && !op.is(ir::kReshape) &&
        !(op.is(ir::kTranspose) && with_transposes)) {
      break;
    }
    views.ops.insert(views.ops.begin(), op);
    views.source = is_generated ? std::nullopt : std::optional(producer->inputs[0]);
  }
  return views;
}

/// What has become of the loops of a whole program.
struct Outcome {
  /// The most rows of a loop that was rewritten.
  std::int64_t rows = 0;
  bool has_teams = false;
};

/// Rewrites the loops of one program.
class LoopRewriter {
 public:
  /// With no more than `little_work` instructions in a trip, a loop's rows get no teams.
  LoopRewriter(const ir::Program& program, const Target& target, const RunnerOf& runner_of,
               double little_work, Outcome& outcome)
      : program_(program),
        target_(target),
        runner_of_(runner_of),
        little_work_(little_work),
        outcome_(outcome),
        counting_(ir::find_counting_axes(program)),
        users_(program.var_count()) {
    for (const Var output : program.outputs()) users_[output].push_back(nullptr);
    for (const ir::Equation& equation : program.equations()) {
      for (const Var input : equation.inputs) users_[input].push_back(&equation);
    }
  }

  ir::Program run() && { return ir::replace_own_equations(program_, std::ref(*this)); }

  /// Leaves the loops in the programs of its equations alone.
  ir::Program run_outermost() && {
    return ir::replace_own_equations(
        program_, [&](Rewriter& rewriter, const ir::Op& /*op*/, const Vars& inputs) {
          return by_rows(rewriter, rewriter.old_equation(), inputs);
        });
  }

  std::optional<Vars> operator()(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
    const ir::Equation& equation = rewriter.old_equation();
    if (op.programs().empty()) return std::nullopt;
    if (std::optional<Vars> results = by_rows(rewriter, equation, inputs)) return results;
    const auto rewrite = [&](const ir::Program& nested) {
      return LoopRewriter(nested, target_, runner_of_,
                          ir::is_loop(op) ? kWorkInLaunch : little_work_, outcome_)
          .run();
    };
    return rewriter.add_all(ir::map_programs(op, rewrite), inputs);
  }

 private:
  std::optional<Vars> by_rows(Rewriter& rewriter, const ir::Equation& equation,
                              const Vars& inputs) {
    for (LoopOverRows& loop : cuts_of(equation)) {
      describe_arrays(loop, rewriter, equation, inputs);
      Vars sources;
      for (const Views& operand : loop.operands) {
        if (operand.source) sources.push_back(*operand.source);
      }
      const std::optional<ir::Program> blocks =
          try_blocks(loop, detail::each(sources, [&](Var var) { return rewriter.type(var); }));
      if (!blocks) continue;

      outcome_.rows = std::max(outcome_.rows, loop.cut.units);
      const Vars from_blocks = rewriter.call(*blocks, sources);
      // Results with no rows, such as a count of the trips, come from what is left of the old loop.
      Vars results = rewriter.add_all(unchecked(equation.op), inputs);
      auto next = from_blocks.begin();
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (loop.comes_from_blocks(i)) results[i] = *next++;
      }
      return results;
    }
    return std::nullopt;
  }

  std::optional<ir::Program> try_blocks(LoopOverRows& loop,
                                        std::span<const ir::Type> sources) const {
    const Dims sizes = block_sizes(loop.op, loop.cut.units, target_);
    if (sizes.empty() || !pays(loop)) return std::nullopt;
    for (const std::int64_t size : sizes) {
      loop.cut.count = size;
      ir::Program blocks = ir::eliminate_dead_code(ir::simplify(in_row_blocks(loop, sources)));
      const RowRunner runner = runner_of_(blocks);
      if (runner == RowRunner::kNone || (runner == RowRunner::kTeam && !suits_teams(loop.op)))
        continue;
      outcome_.has_teams |= runner == RowRunner::kTeam;
      return blocks;
    }
    return std::nullopt;
  }

  /// One block should rather take all rows if they are little work, since the steps around the loop
  /// can then join it. That matters more if those are an outer loop's.
  bool suits_teams(const ir::Op& loop) const {
    return !holds_any(loop, shares_large_weight) &&
           (work_of(loop) > passes_of(loop) * little_work_ || holds_any(loop, is_large_product));
  }

  /// None, unless the equation is a loop with independent rows.
  std::vector<LoopOverRows> cuts_of(const ir::Equation& equation) const {
    const ir::Op& op = equation.op;
    if (!ir::is_loop(op) || !may_run_in_a_thread(op, target_)) return {};
    const std::vector<ir::Type> types = program_.types(equation.inputs);
    const ir::CountingAxes counting = detail::picked(counting_, equation.inputs);
    std::vector<LoopOverRows> cuts;
    if (const auto single = target_.is_gpu() ? for_single_rows(op) : std::nullopt) {
      cuts = find_cuts(*single, types, counting, target_);
      std::erase_if(cuts, [](const LoopOverRows& loop) {
        return !has_single_rows(ir::cut_control(loop.op, loop.labels, loop.cut));
      });
    }
    return cuts.empty() ? find_cuts(op, types, counting, target_) : cuts;
  }

  void describe_arrays(LoopOverRows& loop, const Rewriter& rewriter, const ir::Equation& equation,
                       const Vars& inputs) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const ir::Type& type = program_.type(equation.inputs[i]);
      const bool has_rows = loop.cut.axis_in(loop.labels.operands[i]) >= 0;
      // Each thread would store all of an operand that has no rows.
      loop.operands.push_back(
          has_rows || type.bytes() <= kMaxStackBuffer
              ? views_behind(rewriter, inputs[i], can_stay_transposed(type, loop.cut))
              : Views{inputs[i]});
    }
    for (const Var result : equation.outputs) loop.layouts.push_back(layout_for(result, loop.cut));
  }

  bool pays(const LoopOverRows& loop) const {
    const auto work_for = [&](std::int64_t rows) {
      return work_of(
          ir::cut_control(loop.op, loop.labels, {loop.cut.labels, rows, loop.cut.units}));
    };
    const double one = work_for(1), row = work_for(2) - one;
    // What the rows share, such as a random key that they all use, is done again by each block.
    const double shared = one - row;
    if (row < kMinWorkInRow) return false;
    if (target_.is_gpu()) return true;
    return shared <= row * kVectorsInRowBlock / 2 && !waits_for_memory(loop, row);
  }

  /// A block reads a short piece of each step of xs. If those are a multiple of half a page apart,
  /// they are slow to fetch, and only enough arithmetic hides that.
  bool waits_for_memory(const LoopOverRows& loop, double work_in_row) const {
    const std::int64_t step_bytes =
        loop.cut.units * target_.vector_bytes / lanes_for(loop.op, target_);
    const auto indexes = [](const ir::Program& /*program*/, const ir::Equation& equation) {
      return equation.op.family() == ir::Family::kIndex;
    };
    return loop.op.is(ir::kScan) && step_bytes % (kCacheWayBytes / 2) == 0 &&
           holds_any(loop.op, indexes) &&
           work_in_row <
               kMinWorkInStreamedTrip * static_cast<double>(loop.op.as<ir::Scan>().length);
  }

  /// `vmap` transposes a scan's xs and ys. A block reads and writes them where they are instead,
  /// unless its rows would then be whole pages apart, and so fight for one set of a CPU's cache.
  bool can_stay_transposed(const ir::Type& type, const ir::Cut& cut) const {
    return target_.is_gpu() || type.bytes() / cut.units % kCacheWayBytes != 0;
  }

  Dims layout_for(Var result, const ir::Cut& cut) const {
    const ir::Type& type = program_.type(result);
    const std::vector<const ir::Equation*>& users = users_[result];
    const bool is_transposed = users.size() == 1 && users[0] && users[0]->op.is(ir::kTranspose);
    return is_transposed && can_stay_transposed(type, cut)
               ? users[0]->op.as<ir::Transpose>().permutation
               : Dims::range(0, type.rank());
  }

  const ir::Program& program_;
  const Target& target_;
  const RunnerOf& runner_of_;
  double little_work_;
  Outcome& outcome_;
  // By variable. An output counts as a null user.
  ir::CountingAxes counting_;
  std::vector<std::vector<const ir::Equation*>> users_;
};

/// Whether any loop in here has a carry with enough elements to be cut into blocks.
bool has_wide_loop(const ir::Program& program, const Target& target) {
  const std::int64_t least = target.is_gpu() ? 2 : kMinRowBlocks * kMinShortRows;
  const auto is_wide = [&](Var result) { return program.type(result).size() >= least; };
  const auto has_one = [&](const ir::Program& nested) { return has_wide_loop(nested, target); };
  return std::ranges::any_of(program.equations(), [&](const ir::Equation& equation) {
    return (ir::is_loop(equation.op) && std::ranges::any_of(equation.outputs, is_wide) &&
            may_run_in_a_thread(equation.op, target)) ||
           std::ranges::any_of(equation.op.programs(), has_one);
  });
}

/// A loop of one trip whose body is the program.
ir::Program as_one_trip(const ir::Program& program) {
  return program_of(program.input_types(), [&](const Symbols& inputs) {
    Rewriter* rewriter = inputs[0].rewriter;
    const Symbols unwritten = detail::each(program.output_types(), [&](const ir::Type& type) {
      return Symbol{rewriter, rewriter->unwritten(type)};
    });
    return counted_loop(1, inputs, unwritten,
                        [&](const Symbols& constants, const Symbols& /*carries*/, Symbol /*trip*/) {
                          return call(program, constants);
                        });
  });
}

/// The equations that do more than make or view arrays.
std::int64_t count_work(const ir::Program& program) {
  return std::ranges::count_if(program.equations(), [](const ir::Equation& equation) {
    return equation.op.family() != ir::Family::kShape;
  });
}

/// On a GPU, all that a `vmap` does before, between and after its loops can join them in one
/// kernel. `apart` tells how the loops fare by themselves.
std::optional<ir::Program> all_by_rows(const ir::Program& program, const Target& target,
                                       const RunnerOf& runner_of, const Outcome& apart) {
  // So few threads are one block, which takes in its neighbours anyway.
  if (apart.rows <= kBlockThreads && !apart.has_teams) return std::nullopt;
  if (program.inputs().empty() || program.outputs().empty()) return std::nullopt;
  Outcome together;
  const ir::Program whole = ir::eliminate_dead_code(as_one_trip(program));
  const ir::Program result = ir::eliminate_dead_code(
      LoopRewriter(whole, target, runner_of, /*little_work=*/0, together).run_outermost());
  // A team in place of a thread costs nothing only while the GPU has room for all of them.
  const bool has_enough_threads =
      apart.has_teams || !together.has_teams || apart.rows <= kMaxRowsInBlock;
  if (together.rows != apart.rows || count_work(result) > 1 || !has_enough_threads)
    return std::nullopt;
  return result;
}

}  // namespace

ir::Program loops_by_rows(const ir::Program& program, const Target& target,
                          const RunnerOf& runner_of) {
  if (!has_wide_loop(program, target)) return program;
  // Dead code could tie rows together.
  const ir::Program live = ir::eliminate_dead_code(program);
  Outcome outcome;
  const ir::Program rewritten =
      LoopRewriter(live, target, runner_of, kMaxWorkInSharedBlock, outcome).run();
  if (outcome.rows == 0) return program;
  const ir::Program result = ir::eliminate_dead_code(rewritten);
  const bool is_in_pieces = target.is_gpu() && count_work(result) > 1;
  return ir::simplify(is_in_pieces ? all_by_rows(live, target, runner_of, outcome).value_or(result)
                                   : result);
}

}  // namespace weft::lowering
