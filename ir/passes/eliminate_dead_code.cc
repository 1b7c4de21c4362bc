#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

using detail::count_flags, detail::either, detail::flagged, detail::Mask;

/// An op cut down to some of its operands and results.
struct Pruned {
  Op op;
  Mask operands, results;
};

Pruned prune(const Equation& equation, const Mask& needed);

/// The part of a program that some of its outputs need.
class LivePart {
 public:
  LivePart(const Program& program, const Mask& needed_outputs)
      : program_(program), outputs_(flagged(program.outputs(), needed_outputs)) {
    Mask is_live(program.var_count());
    for (const Var output : outputs_) is_live[output] = true;
    for (auto i = std::ssize(program.equations()) - 1; i >= 0; --i) {
      const Equation& equation = program.equations()[i];
      Mask needed;
      for (const Var output : equation.outputs) needed.push_back(is_live[output]);
      if (std::ranges::count(needed, true) == 0 && !equation.op.has_effects()) continue;
      const Pruned pruned = prune(equation, needed);
      reversed_.push_back({pruned.op, flagged(equation.inputs, pruned.operands),
                           flagged(equation.outputs, pruned.results), equation.location});
      for (const Var input : reversed_.back().inputs) is_live[input] = true;
    }
    for (const Var input : program.inputs()) used_inputs_.push_back(is_live[input]);
  }

  const Mask& used_inputs() const { return used_inputs_; }

  /// `inputs` must include the used ones.
  Program build(const Mask& inputs) const {
    ProgramBuilder builder;
    Vars renamed(program_.var_count());
    const auto rename = [&](Vars vars) {
      for (Var& var : vars) var = renamed[var];
      return vars;
    };
    for (const Var input : flagged(program_.inputs(), inputs)) {
      renamed[input] = builder.add_input(program_.type(input));
    }
    for (auto equation = reversed_.rbegin(); equation != reversed_.rend(); ++equation) {
      const Vars outputs = builder.add(equation->op, rename(equation->inputs), equation->location);
      for (std::size_t i = 0; i < outputs.size(); ++i) renamed[equation->outputs[i]] = outputs[i];
    }
    return std::move(builder).build(rename(outputs_));
  }

 private:
  Program program_;
  Vars outputs_;
  std::vector<Equation> reversed_;
  Mask used_inputs_;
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
  const LivePart test(op.programs()[0], {true});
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

/// Whether the program nests no other, and each equation has one result, which is used.
bool has_nothing_to_prune(const Program& program) {
  Mask is_used(program.var_count());
  for (const Var output : program.outputs()) is_used[output] = true;
  for (auto it = program.equations().rbegin(); it != program.equations().rend(); ++it) {
    if (it->outputs.size() != 1 || !is_used[it->outputs[0]] || !it->op.programs().empty()) {
      return false;
    }
    for (const Var input : it->inputs) is_used[input] = true;
  }
  return true;
}

}  // namespace

Program eliminate_dead_code(const Program& program) {
  if (has_nothing_to_prune(program)) return program;
  return LivePart(program, Mask(program.outputs().size(), true))
      .build(Mask(program.inputs().size(), true));
}

}  // namespace weft::ir
