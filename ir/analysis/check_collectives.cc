#include "weft/ir/analysis/check_collectives.h"

#include <algorithm>
#include <string>
#include <vector>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/analysis/variation.h"
#include "weft/ir/mesh.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

using detail::fail, detail::picked;

/// The axes of the enclosing `pmap`s, from the outermost.
using Names = std::vector<std::string>;

[[noreturn]] void throw_varying_result(const Pmap& pmap, int result) {
  if (is_over_mesh(pmap)) {
    const detail::SiteScope site({"shard_map", detail::current_site().location});
    fail(
        "result {0} may differ along mesh axis \"{1}\", but out_shardings declares it whole. "
        "Reduce it with psum or pmean, or split it over \"{1}\". If it is the same on all, say so "
        "with assume_uniform",
        result, pmap.axis_name);
  }
  fail(
      "result {} may differ between devices, so its out_axes cannot be none. Reduce it with psum "
      "or pmean, or give it an axis. If it is the same on all, say so with assume_uniform",
      result);
}

void check_is_bound(const std::string& name, const Names& bound) {
  if (std::ranges::count(bound, name) > 0) return;
  std::string known;
  for (const std::string& other : bound) {
    if (!other.empty()) known += (known.empty() ? " (there is \"" : ", \"") + other + "\"";
  }
  fail("unknown axis name \"{0}\"{1}; call this inside pmap or vmap with {{.axis_name = \"{0}\"}}",
       name, known.empty() ? known : known + ")");
}

/// Gives the variations of the program's outputs.
Variations check_ways(const Program& program, const Variations& inputs, const std::string& axis) {
  const Variations all = variations_in(program, inputs, axis);
  for (const Equation& equation : program.equations()) {
    const Equation* wait = first_wait_in(equation.op, axis);
    if (!wait) continue;
    const Inside state = inside(equation.op, picked(all, equation.inputs), axis);
    if (state.way.varies()) {
      const detail::SiteScope site(detail::site_of(*wait));
      fail(
          "this collective is under a predicate or trip count that varies over axis \"{}\", so "
          "some devices would wait for ever. Make the predicate uniform, with pmax for example. If "
          "it is uniform already, say so with assume_uniform",
          axis);
    }
    for (const Program& nested : equation.op.programs()) check_ways(nested, state.inputs, axis);
  }
  return picked(all, program.outputs());
}

void check_pmap(const Op& op) {
  const auto& pmap = op.as<Pmap>();
  const Variations results = check_ways(
      op.programs()[0], detail::each(pmap.in_mapped, Variation::of_split), pmap.axis_name);
  for (int i = 0; i < pmap.out_mapped.size(); ++i) {
    if (pmap.out_mapped[i] == 0 && results[i].varies()) throw_varying_result(pmap, i);
  }
}

void check_collectives(const Program& program, Names& bound) {
  for (const Equation& equation : program.equations()) {
    const Op& op = equation.op;
    if (op.family() != Family::kCollective && op.programs().empty()) continue;
    const detail::SiteScope site(detail::site_of(equation));
    if (op.family() == Family::kCollective) {
      for (const std::string& name : op.as<Collective>().axes) check_is_bound(name, bound);
    }
    if (op.is(kPmap)) bound.push_back(op.as<Pmap>().axis_name);
    for (const Program& nested : op.programs()) check_collectives(nested, bound);
    if (op.is(kPmap)) {
      bound.pop_back();
      check_pmap(op);
    }
  }
}

}  // namespace

void check_collectives(const Program& program) {
  Names bound;
  check_collectives(program, bound);
}

}  // namespace weft::ir
