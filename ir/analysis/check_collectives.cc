#include "weft/ir/analysis/check_collectives.h"

#include <algorithm>
#include <string>

#include "weft/base/fail.h"
#include "weft/ir/mesh.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

using detail::fail;

/// Bit i stands for the axis of the i-th enclosing `pmap`.
using AxisSet = std::uint64_t;
using AxisSets = std::vector<AxisSet>;

[[noreturn]] void throw_varying_result(const Pmap& pmap, int result) {
  if (is_over_mesh(pmap)) {
    const detail::SiteScope site({"shard_map", detail::current_site().location});
    fail(
        "result {0} may differ along mesh axis \"{1}\", but out_shardings declares it whole. "
        "Reduce "
        "it with psum or pmean, or split it over \"{1}\"",
        result, pmap.axis_name);
  }
  fail(
      "result {} may differ between devices, so its out_axes cannot be none. Reduce it with psum "
      "or pmean, or give it an axis",
      result);
}

class VaryingAnalysis {
 public:
  /// The axes that each output varies over. `control` has those that vary the way here.
  AxisSets visit(const Program& program, const AxisSets& inputs, AxisSet control) {
    AxisSets varying(program.var_count());
    const auto of = [&](std::span<const Var> vars) {
      AxisSets sets;
      for (const Var var : vars) sets.push_back(varying[var]);
      return sets;
    };
    for (std::size_t i = 0; i < inputs.size(); ++i) varying[program.inputs()[i]] = inputs[i];
    for (const Equation& equation : program.equations()) {
      const detail::SiteScope site(detail::site_of(equation));
      const AxisSets results = visit(equation, of(equation.inputs), control);
      for (std::size_t i = 0; i < results.size(); ++i) varying[equation.outputs[i]] = results[i];
    }
    return of(program.outputs());
  }

 private:
  AxisSets visit(const Equation& equation, const AxisSets& operands, AxisSet control) {
    const Op& op = equation.op;
    if (op.is(kPmap)) return visit_pmap(op, operands, control);
    if (op.is(kCond)) return visit_cond(op, operands, control);
    if (op.is(kWhile)) return visit_while(op, operands, control);
    if (op.is(kScan)) return visit_scan(op, operands, control);
    if (op.is(kBarrier)) return operands;
    AxisSet any = 0;
    for (const AxisSet operand : operands) any |= operand;
    if (op.family() == Family::kCollective) return {visit_collective(op, any, control)};
    return AxisSets(equation.outputs.size(), any);  // NOLINT(modernize-return-braced-init-list)
  }

  AxisSet visit_collective(const Op& op, AxisSet operand, AxisSet control) const {
    const auto& collective = op.as<Collective>();
    AxisSet own = 0;
    for (const std::string& name : collective.axes) {
      own |= axis_named(name);
      if ((axis_named(name) & control) != 0 && !op.is(kAxisIndex)) {
        fail(
            "this collective is under a predicate or trip count that varies over axis \"{}\", so "
            "some devices would wait for ever. Make the predicate uniform, with pmax for example",
            name);
      }
    }
    const bool agrees = op.is(kPsum) || op.is(kPmax) || op.is(kPmin) || op.is(kAllGather);
    return agrees && collective.groups.empty() ? operand & ~own : operand | own;
  }

  AxisSets visit_pmap(const Op& op, AxisSets operands, AxisSet control) {
    const auto& pmap = op.as<Pmap>();
    if (names_.size() == 64) fail("pmaps cannot be nested more than 64 deep");
    const AxisSet own = AxisSet{1} << names_.size();
    for (int i = 0; i < pmap.in_mapped.size(); ++i) operands[i] |= pmap.in_mapped[i] != 0 ? own : 0;
    names_.push_back(pmap.axis_name);
    AxisSets results = visit(op.programs()[0], operands, control);
    names_.pop_back();
    for (int i = 0; i < pmap.out_mapped.size(); ++i) {
      if (pmap.out_mapped[i] == 0 && (results[i] & own) != 0) throw_varying_result(pmap, i);
      results[i] &= ~own;
    }
    return results;
  }

  AxisSets visit_cond(const Op& op, const AxisSets& operands, AxisSet control) {
    AxisSets results(op.programs()[0].outputs().size(), operands[0]);
    for (const Program& branch : op.programs()) {
      const AxisSets own =
          visit(branch, {operands.begin() + 1, operands.end()}, control | operands[0]);
      widen(results, own, 0);
    }
    return results;
  }

  AxisSets visit_while(const Op& op, AxisSets operands, AxisSet control) {
    const std::span carry = std::span(operands).subspan(op.as<While>().constants);
    for (AxisSet test = 0;;) {
      const AxisSet next_test = test | visit(op.programs()[0], operands, control | test)[0];
      const bool grew = widen(carry, visit(op.programs()[1], operands, control | test), test);
      if (!grew && next_test == test) return {carry.begin(), carry.end()};
      test = next_test;
    }
  }

  AxisSets visit_scan(const Op& op, AxisSets operands, AxisSet control) {
    const auto& scan = op.as<Scan>();
    const std::span carry = std::span(operands).subspan(scan.constants, scan.carries);
    while (true) {
      AxisSets results = visit(op.programs()[0], operands, control);
      if (widen(carry, results, 0)) continue;
      std::ranges::copy(carry, results.begin());
      return results;
    }
  }

  /// Adds `more[i] | extra` to each `sets[i]`, and tells whether any grew.
  static bool widen(std::span<AxisSet> sets, const AxisSets& more, AxisSet extra) {
    bool grew = false;
    for (std::size_t i = 0; i < sets.size(); ++i) {
      grew |= ((more[i] | extra) & ~sets[i]) != 0;
      sets[i] |= more[i] | extra;
    }
    return grew;
  }

  AxisSet axis_named(const std::string& name) const {
    for (auto i = std::ssize(names_) - 1; i >= 0; --i) {
      if (names_[i] == name) return AxisSet{1} << i;
    }
    std::string known;
    for (const std::string& other : names_) {
      if (!other.empty()) known += (known.empty() ? " (there is \"" : ", \"") + other + "\"";
    }
    fail(
        "unknown axis name \"{0}\"{1}; call this inside pmap or vmap with {{.axis_name = \"{0}\"}}",
        name, known.empty() ? known : known + ")");
  }

  std::vector<std::string> names_;
};

}  // namespace

void check_collectives(const Program& program) {
  VaryingAnalysis().visit(program, AxisSets(program.inputs().size()), 0);
}

}  // namespace weft::ir
