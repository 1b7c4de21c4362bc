#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "weft/ir/dims.h"
#include "weft/ir/fail.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/devices.h"
#include "weft/lowering/passes/rewrite.h"

namespace weft::lowering {
namespace {

/// A rank's index along an axis is `rank / stride % size`.
struct MeshAxis {
  std::string name;
  std::int64_t size, stride;
};
/// The enclosing `pmap`s, from the outermost.
using MeshAxes = std::vector<MeshAxis>;

MeshAxes axes_named(const MeshAxes& mesh, const std::vector<std::string>& names) {
  MeshAxes axes;
  for (const std::string& name : names) {
    axes.push_back(*std::ranges::find(mesh.rbegin(), mesh.rend(), name, &MeshAxis::name));
  }
  return axes;
}

/// For each combination of the other axes, the ranks that take part, in the participants' order.
std::vector<Dims> participants(const MeshAxes& mesh, const MeshAxes& axes) {
  std::map<std::int64_t, std::map<std::int64_t, std::int64_t>> ranks_by_first;
  for (std::int64_t rank = 0; rank < mesh[0].size * mesh[0].stride; ++rank) {
    std::int64_t first = rank, number = 0;
    for (const MeshAxis& axis : axes) {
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

ir::Op with_ranks(const ir::Op& op, const MeshAxes& mesh) {
  const auto& named = op.as<ir::Collective>();
  ir::Collective ranked;
  for (const Dims& team : participants(mesh, axes_named(mesh, named.axes))) {
    ranked.size = team.size();
    if (named.groups.empty() && !op.is(ir::kPpermute)) ranked.groups.push_back(team);
    for (const Dims& group : named.groups) ranked.groups.push_back(ir::pick(team, group));
  }
  if (!op.is(ir::kPpermute)) ranked.size = ranked.groups.front().size();
  return op.with(ranked);
}

/// The waiting for other devices that an op holds.
struct Waits {
  /// The enclosing axes that it is over.
  std::set<std::string> axes;
  /// The first line that waits, if any does.
  std::optional<Location> location;
};

Waits waits_in(const ir::Op& op) {
  Waits waits;
  for (const ir::Program& program : op.programs()) {
    for (const ir::Equation& equation : program.equations()) {
      Waits own = waits_in(equation.op);
      if (equation.op.is(ir::kPmap)) {
        own.axes.erase(equation.op.as<ir::Pmap>().axis_name);
        own.location = own.location.value_or(equation.location);
      } else if (equation.op.family() == ir::Family::kCollective &&
                 !equation.op.is(ir::kAxisIndex)) {
        const std::vector<std::string>& axes = equation.op.as<ir::Collective>().axes;
        own = {{axes.begin(), axes.end()}, equation.location};
      }
      waits.axes.merge(own.axes);
      if (!waits.location) waits.location = own.location;
    }
  }
  return waits;
}

/// A program that throws unless all who would wait for each other in `op` have the same predicate.
/// `check_collectives` has shown that they compute it alike, but its inputs can differ between
/// processes, and rounding between devices.
std::optional<ir::Program> predicate_check(const ir::Op& op, const ir::Type& type,
                                           const MeshAxes& mesh) {
  const Waits waits = waits_in(op);
  if (!waits.location) return std::nullopt;
  MeshAxes axes = axes_named(mesh, {waits.axes.begin(), waits.axes.end()});
  // The devices that are left for inner pmaps all run this code.
  axes.push_back({"", mesh.back().stride, 1});
  const std::vector<Dims> teams = participants(mesh, axes);
  if (teams.front().size() == 1) return std::nullopt;

  ir::ProgramBuilder builder;
  const ir::Var own = builder.add_input(type);
  const ir::Op gather = ir::kAllGather({.axes = {}, .groups = teams, .size = teams.front().size()});
  const ir::Var all = builder.add(gather, {own}, *waits.location).front();
  builder.add(ir::kCheck({"the devices disagree on a predicate or trip count that this collective "
                          "is under. Make it uniform, with pmax for example"}),
              builder.add(ir::kEqual, {all, own}, *waits.location), *waits.location);
  return std::move(builder).build({});
}

/// The test of a loop, followed by a check of its result.
ir::Program followed_by(const ir::Program& test, const ir::Program& check) {
  ir::ProgramBuilder builder;
  Vars inputs;
  for (const ir::Type& type : test.input_types()) inputs.push_back(builder.add_input(type));
  Vars goes_on = builder.add_all(test, inputs);
  builder.add_all(check, goes_on);
  return std::move(builder).build(std::move(goes_on));
}

ir::Program flatten(const ir::Program& program, const MeshAxes& mesh);

Vars flatten_nested(Rewriter& rewriter, const ir::Op& op, const Vars& inputs,
                    const MeshAxes& mesh) {
  ir::Op flat = map_programs(op, [&](const ir::Program& nested) { return flatten(nested, mesh); });
  if (op.is(ir::kCond)) {
    if (const auto check = predicate_check(op, {i32, {}}, mesh)) rewriter.call(*check, {inputs[0]});
  } else if (op.is(ir::kWhile)) {
    if (const auto check = predicate_check(op, {bool_, {}}, mesh)) {
      flat = flat.with_programs({followed_by(flat.programs()[0], *check), flat.programs()[1]});
    }
  }
  return rewriter.add_all(flat, inputs);
}

/// Each device of an inner `pmap` picks its own row, and they then gather each other's results.
Vars flatten_inner_pmap(Rewriter& rewriter, const ir::Op& op, Vars inputs, MeshAxes mesh) {
  const auto& pmap = op.as<ir::Pmap>();
  mesh.push_back({pmap.axis_name, pmap.size, mesh.back().stride / pmap.size});
  const ir::Collective all{.axes = {pmap.axis_name}, .groups = {}, .size = pmap.size};
  const ir::Var row = rewriter.add(with_ranks(ir::kAxisIndex(all), mesh), {});
  for (int i = 0; i < pmap.in_mapped.size(); ++i) {
    if (pmap.in_mapped[i] != 0) inputs[i] = rewriter.read_row(inputs[i], row);
  }
  Vars outputs = rewriter.call(flatten(op.programs()[0], mesh), inputs);
  for (int i = 0; i < pmap.out_mapped.size(); ++i) {
    if (pmap.out_mapped[i] == 0) continue;
    outputs[i] = rewriter.add(with_ranks(ir::kAllGather(all), mesh), {outputs[i]});
  }
  return outputs;
}

ir::Program flatten(const ir::Program& program, const MeshAxes& mesh) {
  return rewrite_flat(program, [&](Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
    if (op.is(ir::kPmap)) return flatten_inner_pmap(rewriter, op, inputs, mesh);
    if (op.family() == ir::Family::kCollective) {
      return rewriter.add_all(with_ranks(op, mesh), inputs);
    }
    return flatten_nested(rewriter, op, inputs, mesh);
  });
}

}  // namespace

std::int64_t ranks_per_row(const ir::Program& body) {
  std::int64_t ranks = 1;
  for (const ir::Equation& equation : body.equations()) {
    std::int64_t rows = 1;
    if (equation.op.is(ir::kPmap)) {
      const auto& pmap = equation.op.as<ir::Pmap>();
      const detail::SiteScope site(detail::site_of(equation));
      if (!pmap.devices.empty()) detail::fail("nested pmaps cannot list devices; drop .devices");
      rows = pmap.size;
    }
    for (const ir::Program& nested : equation.op.programs()) {
      ranks = std::lcm(ranks, rows * ranks_per_row(nested));
    }
  }
  return ranks;
}

ir::Program device_program(const ir::Op& pmap) {
  const auto& params = pmap.as<ir::Pmap>();
  const ir::Program& body = pmap.programs()[0];
  return flatten(body, {{params.axis_name, axis_size_of(params), ranks_per_row(body)}});
}

}  // namespace weft::lowering
