#include "weft/ir/passes/device_program.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "weft/base/fail.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/check_claims.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

/// A rank's index along an axis is `rank / stride % size`.
struct RankAxis {
  std::string name;
  std::int64_t size, stride;
};
/// The enclosing `pmap`s, from the outermost.
using RankAxes = std::vector<RankAxis>;

RankAxes axes_named(const RankAxes& mesh, const std::vector<std::string>& names) {
  RankAxes axes;
  for (const std::string& name : names) {
    axes.push_back(*std::ranges::find(mesh.rbegin(), mesh.rend(), name, &RankAxis::name));
  }
  return axes;
}

/// For each combination of the other axes, the ranks that take part, in the participants' order.
std::vector<Dims> participants(const RankAxes& mesh, const RankAxes& axes) {
  std::map<std::int64_t, std::map<std::int64_t, std::int64_t>> ranks_by_first;
  for (std::int64_t rank = 0; rank < mesh[0].size * mesh[0].stride; ++rank) {
    std::int64_t first = rank, number = 0;
    for (const RankAxis& axis : axes) {
      const std::int64_t index = rank / axis.stride % axis.size;
      first -= index * axis.stride;
      number = number * axis.size + index;
    }
    ranks_by_first[first][number] = rank;
  }
  std::vector<Dims> teams;
  for (const auto& [first, ranks] : ranks_by_first) {
    Dims& team = teams.emplace_back();
    for (const auto& [number, rank] : ranks) team.push_back(rank);
  }
  return teams;
}

Op with_ranks(const Op& op, const RankAxes& mesh) {
  const auto& named = op.as<Collective>();
  Collective ranked;
  for (const Dims& team : participants(mesh, axes_named(mesh, named.axes))) {
    ranked.size = team.size();
    if (named.groups.empty() && !op.is(kPpermute)) ranked.groups.push_back(team);
    for (const Dims& group : named.groups) ranked.groups.push_back(pick(team, group));
  }
  if (!op.is(kPpermute)) ranked.size = ranked.groups.front().size();
  return op.with(ranked);
}

/// The waiting for other devices that an op holds.
struct Waits {
  /// The enclosing axes that it is over.
  std::set<std::string> axes;
  /// The first line that waits, if any does.
  std::optional<Location> location;
};

Waits waits_in(const Op& op) {
  Waits all;
  for (const Program& program : op.programs()) {
    for (const Equation& equation : program.equations()) {
      Waits own = waits_in(equation.op);
      if (equation.op.is(kPmap)) {
        own.axes.erase(equation.op.as<Pmap>().axis_name);
        own.location = own.location.value_or(equation.location);
      } else if (waits(equation.op)) {
        const std::vector<std::string>& axes = equation.op.as<Collective>().axes;
        own = {{axes.begin(), axes.end()}, equation.location};
      }
      all.axes.merge(own.axes);
      if (!all.location) all.location = own.location;
    }
  }
  return all;
}

/// A program that throws unless all who would wait for each other in `op` have the same predicate.
/// `check_collectives` has shown that they compute it alike, but its inputs can differ between
/// processes, and rounding between devices.
std::optional<Program> predicate_check(const Op& op, const Type& type, const RankAxes& mesh) {
  const Waits waits = waits_in(op);
  if (!waits.location) return std::nullopt;
  RankAxes axes = axes_named(mesh, {waits.axes.begin(), waits.axes.end()});
  // The devices that are left for inner pmaps all run this code.
  axes.push_back({"", mesh.back().stride, 1});
  const std::vector<Dims> teams = participants(mesh, axes);
  if (teams.front().size() == 1) return std::nullopt;

  ProgramBuilder builder;
  const Var own = builder.add_input(type);
  const Op gather = kAllGather({.axes = {}, .groups = teams, .size = teams.front().size()});
  const Var all = builder.add(gather, {own}, *waits.location).front();
  builder.add(kCheck({"the devices disagree on a predicate or trip count that this collective "
                      "is under. Make it uniform, with pmax for example"}),
              builder.add(kEqual, {all, own}, *waits.location), *waits.location);
  return std::move(builder).build({});
}

/// The test of a loop, followed by a check of its result.
Program followed_by(const Program& test, const Program& check) {
  Rewriter rewriter;
  Vars goes_on = rewriter.call(test, rewriter.add_inputs(test.input_types()));
  rewriter.call(check, goes_on);
  return std::move(rewriter).finish(std::move(goes_on));
}

Program flatten(const Program& program, const RankAxes& mesh);

Vars flatten_nested(Rewriter& rewriter, const Op& op, const Vars& inputs, const RankAxes& mesh) {
  Op flat = map_programs(op, [&](const Program& nested) { return flatten(nested, mesh); });
  if (op.is(kCond)) {
    if (const auto check = predicate_check(op, {i32, {}}, mesh)) rewriter.call(*check, {inputs[0]});
  } else if (op.is(kWhile)) {
    if (const auto check = predicate_check(op, {bool_, {}}, mesh)) {
      flat = flat.with_programs({followed_by(flat.programs()[0], *check), flat.programs()[1]});
    }
  }
  return rewriter.add_all(flat, inputs);
}

/// Each device of an inner `pmap` picks its own row, and they then gather each other's results.
Vars flatten_inner_pmap(Rewriter& rewriter, const Op& op, Vars inputs, RankAxes mesh) {
  const auto& pmap = op.as<Pmap>();
  mesh.push_back({pmap.axis_name, pmap.size, mesh.back().stride / pmap.size});
  const Collective all{.axes = {pmap.axis_name}, .groups = {}, .size = pmap.size};
  const Var row = rewriter.add(with_ranks(kAxisIndex(all), mesh), {});
  for (int i = 0; i < pmap.in_mapped.size(); ++i) {
    if (pmap.in_mapped[i] != 0) inputs[i] = rewriter.read_row(inputs[i], row);
  }
  Vars outputs = rewriter.call(flatten(op.programs()[0], mesh), inputs);
  for (int i = 0; i < pmap.out_mapped.size(); ++i) {
    if (pmap.out_mapped[i] == 0) continue;
    outputs[i] = rewriter.add(with_ranks(kAllGather(all), mesh), {outputs[i]});
  }
  return outputs;
}

Program flatten(const Program& program, const RankAxes& mesh) {
  return replace_own_equations(program, [&](Rewriter& rewriter, const Op& op, const Vars& inputs) {
    if (op.is(kReshard) || op.is(kAssumeUniform)) return inputs;
    if (op.is(kExpectUniform)) {
      const Program check = expectation(op.as<Collective>(), rewriter.type(inputs[0]),
                                        rewriter.old_equation().location);
      return rewriter.call(flatten(check, mesh), inputs);
    }
    if (op.is(kPmap)) return flatten_inner_pmap(rewriter, op, inputs, mesh);
    if (op.family() == Family::kCollective) {
      return rewriter.add_all(with_ranks(op, mesh), inputs);
    }
    return flatten_nested(rewriter, op, inputs, mesh);
  });
}

}  // namespace

std::int64_t ranks_per_row(const Program& body) {
  std::int64_t ranks = 1;
  for (const Equation& equation : body.equations()) {
    std::int64_t rows = 1;
    if (equation.op.is(kPmap)) {
      const auto& pmap = equation.op.as<Pmap>();
      const detail::SiteScope site(detail::site_of(equation));
      if (is_over_mesh(pmap)) detail::fail("shard_map cannot run inside a pmap");
      if (!pmap.devices.empty()) detail::fail("nested pmaps cannot list devices; drop .devices");
      rows = pmap.size;
    }
    for (const Program& nested : equation.op.programs()) {
      ranks = std::lcm(ranks, rows * ranks_per_row(nested));
    }
  }
  return ranks;
}

Program device_program(const Op& pmap) {
  const auto& params = pmap.as<Pmap>();
  const Program& body = pmap.programs()[0];
  return flatten(body, {{params.axis_name, axis_size_of(params), ranks_per_row(body)}});
}

Program device_program(const Program& body, const std::vector<MeshAxis>& mesh) {
  RankAxes axes;
  for (const auto& [name, size] : mesh) {
    for (RankAxis& outer : axes) outer.stride *= size;
    axes.push_back({name, size, 1});
  }
  return flatten(body, axes);
}

}  // namespace weft::ir
