#include "weft/transforms/rules/prepare_loops.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "weft/ir/analysis/kinds.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/mask_updates.h"
#include "weft/ir/passes/order_reads_first.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

using ir::Rewriter, ir::Vars;

std::optional<Vars> inline_jitted_call(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (!op.is(ir::kCall)) return std::nullopt;
  return rewriter.call(op.programs()[0], inputs);
}

std::int64_t constant_count(const ir::Op& loop) {
  return loop.is(ir::kScan) ? loop.as<ir::Scan>().constants : loop.as<ir::While>().constants;
}

/// The positions among a loop's carries of those that its body gives back as they are.
std::vector<std::int64_t> unchanged_carries(const ir::Op& loop) {
  const ir::Program& body = loop.programs().back();
  const auto carries =
      loop.is(ir::kScan) ? loop.as<ir::Scan>().carries : std::ssize(body.outputs());
  Mask is_unchanged;
  for (std::int64_t i = 0; i < carries; ++i) {
    is_unchanged.push_back(body.outputs()[i] == body.inputs()[constant_count(loop) + i]);
  }
  return flagged_positions(is_unchanged);
}

template <class Loop>
ir::Op with_more_constants(const ir::Op& op, std::int64_t count) {
  Loop loop = op.as<Loop>();
  loop.constants += count;
  return op.with(loop);
}

/// A loop reads a new constant in place of each unchanged carry, which leaves that carry dead.
Vars forward_through_loop(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  const std::vector<std::int64_t> unchanged = unchanged_carries(op);
  const std::int64_t first = constant_count(op), count = std::ssize(unchanged);
  const Vars constants = picked(from(inputs, first), unchanged);
  const auto reading_constants = [&](const ir::Program& program) {
    const auto types =
        joined(picked(from(program.input_types(), first), unchanged), program.input_types());
    std::vector<std::int64_t> positions(program.inputs().size());
    std::iota(positions.begin(), positions.end(), count);
    for (std::int64_t i = 0; i < count; ++i) positions[first + unchanged[i]] = i;
    return ir::with_inputs(program, types, positions);
  };
  const ir::Op loop = op.is(ir::kScan) ? with_more_constants<ir::Scan>(op, count)
                                       : with_more_constants<ir::While>(op, count);
  Vars results =
      rewriter.add_all(ir::map_programs(loop, reading_constants), joined(constants, inputs));
  for (std::int64_t i = 0; i < count; ++i) results[unchanged[i]] = constants[i];
  return results;
}

/// For each result of a branch or a checkpoint, the operand that it always is, or -1.
std::vector<int> passed_operands(const ir::Op& op) {
  const ir::Program& first = op.programs()[0];
  std::vector<int> position_of(first.var_count(), -1);
  for (int i = 0; i < std::ssize(first.inputs()); ++i) position_of[first.inputs()[i]] = i;
  std::vector<int> operands;
  for (std::size_t i = 0; i < first.outputs().size(); ++i) {
    const int input = position_of[first.outputs()[i]];
    const auto passes_on = [&](const ir::Program& branch) {
      return branch.outputs()[i] == branch.inputs()[input];
    };
    const bool is_passed = input >= 0 && std::ranges::all_of(op.programs(), passes_on);
    operands.push_back(is_passed ? input + (op.is(ir::kCond) ? 1 : 0) : -1);
  }
  return operands;
}

bool has_unchanged_results(const ir::Op& op) {
  if (ir::is_loop(op)) return !unchanged_carries(op).empty();
  return (op.is(ir::kCond) || op.is(ir::kCheckpoint)) &&
         std::ranges::any_of(passed_operands(op), [](int operand) { return operand >= 0; });
}

std::optional<Vars> forward_unchanged(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (!has_unchanged_results(op)) return std::nullopt;
  if (ir::is_loop(op)) return forward_through_loop(rewriter, op, inputs);
  const std::vector<int> passed = passed_operands(op);
  Vars results = rewriter.add_all(op, inputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (passed[i] >= 0) results[i] = inputs[passed[i]];
  }
  return results;
}

/// The op as a function, in which it has lost the results that it does not change.
FlatFunction without_unchanged_results(const ir::Op& op, const std::vector<ir::Type>& types) {
  Rewriter rewriter;
  rewriter.set_location(current_site().location);
  Vars outputs = rewriter.add_all(op, rewriter.add_inputs(types));
  return evaluator_of(with_direct_access(std::move(rewriter).finish(std::move(outputs))));
}

}  // namespace

ir::Program with_jit_inlined(const ir::Program& program) {
  return ir::replace_nesting_equations(program, inline_jitted_call);
}

ir::Program with_direct_access(const ir::Program& program) {
  const ir::Program masked = ir::mask_updates(narrow_reads(with_jit_inlined(program)));
  return ir::order_reads_first(
      ir::eliminate_dead_code(ir::replace_nesting_equations(masked, forward_unchanged)));
}

JvpRule on_prepared_loop(JvpRule rule) {
  return [rule = std::move(rule)](const ir::Op& op, std::span<const Dual> operands) {
    const ir::Op loop = ir::map_programs(op, with_direct_access);
    if (has_unchanged_results(loop)) {
      return jvp_flat(without_unchanged_results(loop, types_of(primals_of(operands))),
                      joined(operands));
    }
    std::vector<ir::Program> programs = joined(loop.programs());
    Mask varies(operands.size(), true);
    std::fill_n(varies.begin(), constant_count(loop), false);
    programs.back() = with_short_loops_counted(programs.back(), varies);
    return rule(loop.with_programs(std::move(programs)), operands);
  };
}

std::optional<std::vector<Batched>> batch_without_unchanged(const ir::Op& op,
                                                            std::span<const Batched> operands,
                                                            const BatchAxis& axis) {
  const ir::Op direct = ir::map_programs(op, with_direct_access);
  if (!has_unchanged_results(direct)) return std::nullopt;
  return batch_flat(without_unchanged_results(direct, each(operands, row_type)), joined(operands),
                    axis);
}

}  // namespace weft::detail
