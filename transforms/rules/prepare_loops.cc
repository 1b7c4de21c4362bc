#include "weft/transforms/rules/prepare_loops.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "weft/lowering/passes/in_place.h"
#include "weft/lowering/passes/passes.h"
#include "weft/lowering/passes/rewrite.h"
#include "weft/transforms/rules/nested.h"

namespace weft::detail {
namespace {

using lowering::Rewriter, lowering::Vars;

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
    return with_inputs(program, types, positions);
  };
  const ir::Op loop = op.is(ir::kScan) ? with_more_constants<ir::Scan>(op, count)
                                       : with_more_constants<ir::While>(op, count);
  Vars results =
      rewriter.add_all(lowering::map_programs(loop, reading_constants), joined(constants, inputs));
  for (std::int64_t i = 0; i < count; ++i) results[unchanged[i]] = constants[i];
  return results;
}

Vars forward_through_branches(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  Vars results = rewriter.add_all(op, inputs);
  const ir::Program& first = op.programs()[0];
  Vars position_of(first.var_count(), -1);
  for (int i = 0; i < std::ssize(first.inputs()); ++i) position_of[first.inputs()[i]] = i;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const int input = position_of[first.outputs()[i]];
    const auto passes_on = [&](const ir::Program& branch) {
      return branch.outputs()[i] == branch.inputs()[input];
    };
    if (input >= 0 && std::ranges::all_of(op.programs(), passes_on)) results[i] = inputs[1 + input];
  }
  return results;
}

std::optional<Vars> forward_unchanged(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (op.is(ir::kCond)) return forward_through_branches(rewriter, op, inputs);
  if (!(op.is(ir::kScan) || op.is(ir::kWhile)) || unchanged_carries(op).empty())
    return std::nullopt;
  return forward_through_loop(rewriter, op, inputs);
}

ir::Program as_program(const ir::Op& op, std::span<const Dual> operands) {
  Rewriter rewriter;
  rewriter.set_location(current_site().location);
  const Vars inputs =
      each(operands, [&](const Dual& x) { return rewriter.add_input(x.primal.type()); });
  Vars outputs = rewriter.add_all(op, inputs);
  return std::move(rewriter).finish(std::move(outputs));
}

}  // namespace

ir::Program with_direct_access(const ir::Program& program) {
  const ir::Program inlined = lowering::rewrite(program, inline_jitted_call);
  const ir::Program masked = lowering::mask_updates(narrow_reads(inlined));
  return lowering::order_reads_first(
      lowering::eliminate_dead_code(lowering::rewrite(masked, forward_unchanged)));
}

JvpRule on_prepared_loop(JvpRule rule) {
  return [rule = std::move(rule)](const ir::Op& op, std::span<const Dual> operands) {
    const ir::Op loop = lowering::map_programs(op, with_direct_access);
    if (unchanged_carries(loop).empty()) return rule(loop, operands);
    return jvp_flat(evaluator_of(with_direct_access(as_program(loop, operands))), joined(operands));
  };
}

}  // namespace weft::detail
