#include <algorithm>
#include <map>
#include <utility>

#include "weft/base/lists.h"
#include "weft/base/scratchpad.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/live_part.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

using detail::count_flags, detail::either, detail::flagged, detail::Mask, detail::Scratchpad;

/// An op cut down to some of its operands and results.
struct Pruned {
  Op op;
  Mask operands, results;
};

/// A carry is live if it is needed after the loop or feeds a live one. This widens `results` and
/// `operands` until they agree on the carries.
LivePart live_loop_body(const Program& body, std::int64_t constants, std::int64_t carries,
                        Mask& operands, Mask& results) {
  while (true) {
    LivePart part(body, results);
    operands = either(std::move(operands), part.used_inputs());
    const Mask before = results;
    for (std::int64_t i = 0; i < carries; ++i) {
      results[i] = operands[constants + i] = results[i] || operands[constants + i];
    }
    if (results == before) return part;
  }
}

Pruned prune_scan(const Op& op, Mask results) {
  Scan scan = op.as<Scan>();
  Mask operands(op.programs()[0].inputs().size());
  const LivePart body =
      live_loop_body(op.programs()[0], scan.constants, scan.carries, operands, results);
  scan.carries = count_flags(detail::part(operands, scan.constants, scan.carries));
  scan.constants = count_flags(detail::part(operands, 0, scan.constants));
  return {op.with(scan).with_programs({body.build(operands)}), operands, results};
}

Pruned prune_while(const Op& op, Mask results) {
  While loop = op.as<While>();
  const LivePart test(op.programs()[0], LivePart::Nested::kPrune);
  Mask operands = test.used_inputs();
  const LivePart body =
      live_loop_body(op.programs()[1], loop.constants, std::ssize(results), operands, results);
  loop.constants = count_flags(detail::part(operands, 0, loop.constants));
  return {op.with(loop).with_programs({test.build(operands), body.build(operands)}), operands,
          results};
}

Pruned prune_cond(const Op& op, const Mask& results) {
  std::vector<LivePart> parts;
  Mask operands(op.programs()[0].inputs().size());
  for (const Program& branch : op.programs()) {
    operands = either(std::move(operands), parts.emplace_back(branch, results).used_inputs());
  }
  std::vector<Program> branches;
  branches.reserve(parts.size());
  for (const LivePart& part : parts) branches.push_back(part.build(operands));
  operands.insert(operands.begin(), true);
  return {op.with_programs(std::move(branches)), operands, results};
}

Pruned prune_pmap(const Op& op, const Mask& results) {
  const LivePart body(op.programs()[0], results);
  Pmap pmap = op.as<Pmap>();
  pmap.in_mapped = flagged(pmap.in_mapped, body.used_inputs());
  pmap.out_mapped = flagged(pmap.out_mapped, results);
  return {op.with(pmap).with_programs({body.build(body.used_inputs())}), body.used_inputs(),
          results};
}

Pruned prune(const Equation& equation, const Mask& needed) {
  const Op& op = equation.op;
  if (op.is(kScan)) return prune_scan(op, needed);
  if (op.is(kWhile)) return prune_while(op, needed);
  if (op.is(kCond)) return prune_cond(op, needed);
  if (op.is(kPmap)) return prune_pmap(op, needed);
  if (op.is(kBarrier)) return {op, needed, needed};
  return {map_programs(op, eliminate_dead_code), Mask(equation.inputs.size(), true),
          Mask(needed.size(), true)};
}

/// A loop's body is pruned until its carries settle. If each round did the loops in it anew, the
/// work would double with each level.
using PrunedOps = Scratchpad<std::map<std::pair<const Equation*, Mask>, Pruned>>;

/// The equation without the results that are not needed, and the operands that only those need.
Equation pruned_equation(const Equation& equation, const Mask& needed) {
  const PrunedOps known;
  auto found = known->find({&equation, needed});
  if (found == known->end())
    found = known->emplace(std::pair(&equation, needed), prune(equation, needed)).first;
  const auto& [op, operands, results] = found->second;
  return {op, flagged(equation.inputs, operands), flagged(equation.outputs, results),
          equation.location};
}

bool has_parts(const Op& op) { return !op.programs().empty() || op.is(kBarrier); }

}  // namespace

LivePart::LivePart(const Program& program, std::span<const Var> outputs, Nested nested)
    : program_(program), outputs_(outputs.begin(), outputs.end()), is_live_(program.var_count()) {
  const auto is_live = [&](Var var) -> bool { return is_live_[var]; };
  for (const Var output : outputs) is_live_[output] = true;
  equations_.reserve(program.equations().size());
  for (auto it = program.equations().rbegin(); it != program.equations().rend(); ++it) {
    const Equation* equation = &*it;
    if (std::ranges::none_of(equation->outputs, is_live) && !equation->op.has_effects()) continue;
    if (nested == Nested::kPrune && has_parts(equation->op)) {
      const Mask needed = detail::each(equation->outputs, is_live);
      pruned_.push_back(std::make_unique<Equation>(pruned_equation(*equation, needed)));
      equation = pruned_.back().get();
    }
    equations_.push_back(equation);
    for (const Var input : equation->inputs) is_live_[input] = true;
  }
  std::ranges::reverse(equations_);
}

bool LivePart::is_whole() const {
  return pruned_.empty() && equations_.size() == program_.equations().size() &&
         outputs_.size() == program_.outputs().size();
}

Program LivePart::build(const Mask& inputs) const {
  if (is_whole() && count_flags(inputs) == std::ssize(inputs)) return program_;
  return extract(program_, equations_, flagged(program_.inputs(), inputs), outputs_);
}

Program eliminate_dead_code(const Program& program) {
  return LivePart(program, LivePart::Nested::kPrune).build();
}

}  // namespace weft::ir
