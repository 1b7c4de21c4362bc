#include "weft/transforms/checking/provenance.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "weft/core/ops/internal.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/passes/passes.h"
#include "weft/transforms/checking/element_rules.h"
#include "weft/transforms/rules/nested.h"

namespace weft::detail {
namespace {

/// A second or two. Each op of each participant counts as `kElementsPerOp` more than it touches.
constexpr std::int64_t kMaxElements = 30'000'000, kElementsPerOp = 50;

struct CannotFollow {};

/// A variable, by participant.
using Column = std::vector<Followed>;
using Columns = std::vector<Column>;

/// The participants that run some code, and the latest round that their way there depends on.
struct Way {
  std::vector<int> participants;
  int round = -1;
};

Followed row_of(const Followed& x, std::int64_t row) {
  return {x.value[row], x.has_nodes() ? x.nodes[row] : Array(), x.round};
}

Followed stacked(const std::vector<Followed>& rows) {
  Followed all{stack(each(rows, [](const Followed& x) { return x.value; }))};
  if (std::ranges::any_of(rows, &Followed::has_nodes)) {
    all.nodes = stack(each(rows, [](const Followed& x) { return x.nodes_or_zeros(); }));
  }
  all.round = std::ranges::max(rows, {}, &Followed::round).round;
  return all;
}

/// Copies what the participants of a way hold.
void assign(std::span<Column> targets, const Columns& sources, const Way& way) {
  for (std::size_t i = 0; i < targets.size(); ++i) {
    for (const int p : way.participants) {
      targets[i][p] = sources[i][p];
      targets[i][p].round = std::max(targets[i][p].round, way.round);
    }
  }
}

/// Those of a way for which `choice`, clamped, is `wanted`.
Way narrowed(const Way& way, const Column& choice, int wanted, int last) {
  Way narrow{{}, way.round};
  for (const int p : way.participants) {
    if (std::clamp(choice[p].value.item<int>(), 0, last) != wanted) continue;
    narrow.participants.push_back(p);
    narrow.round = std::max(narrow.round, choice[p].round);
  }
  return narrow;
}

class Follower {
 public:
  explicit Follower(const BatchAxis& axis) : axis_(axis) { graph_.nodes.push_back({}); }

  Provenance follow(const Traced& function, const Arrays& arguments, std::size_t followed) && {
    Columns inputs =
        each(function.captured, [&](const Array& x) { return Column(axis_.size, {x}); });
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      inputs.push_back(input(arguments[i], i + followed >= arguments.size()));
    }
    graph_.input_count = static_cast<int>(graph_.nodes.size()) - 1;
    Way all{std::vector<int>(axis_.size)};
    std::iota(all.participants.begin(), all.participants.end(), 0);
    const ir::Program program = ir::eliminate_dead_code(ir::inline_calls(function.program));
    for (const Column& output : run(program, inputs, all)) {
      for (const Followed& x : output) {
        const std::vector<int> nodes = x.nodes_or_zeros().to_vector<int>();
        graph_.outputs.insert(graph_.outputs.end(), nodes.begin(), nodes.end());
      }
    }
    return std::move(graph_);
  }

 private:
  void spend(std::int64_t elements) {
    spent_ += elements;
    if (spent_ > kMaxElements) throw CannotFollow();
  }

  Columns blank(std::size_t count) const { return {count, Column(axis_.size)}; }

  Column input(const Array& rows, bool is_followed) {
    spend(rows.size());
    Column column;
    for (int p = 0; p < axis_.size; ++p) {
      Followed& x = column.emplace_back(Followed{rows[p]});
      if (!is_followed) continue;
      std::vector<int> nodes(x.value.size());
      std::iota(nodes.begin(), nodes.end(), static_cast<int>(graph_.nodes.size()));
      graph_.nodes.insert(graph_.nodes.end(), nodes.size(), {Provenance::Kind::kInput, p});
      x.nodes = copy_from_host({i32, x.value.shape()}, nodes.data());
    }
    return column;
  }

  Columns run(const ir::Program& program, const Columns& inputs, const Way& way) {
    spend(axis_.size);
    Columns values(program.var_count());
    for (std::size_t i = 0; i < inputs.size(); ++i) values[program.inputs()[i]] = inputs[i];
    for (const ir::Equation& equation : program.equations()) {
      if (equation.outputs.empty()) continue;
      std::int64_t elements = kElementsPerOp;
      for (const ir::Var var : joined(equation.inputs, equation.outputs)) {
        elements += program.type(var).size();
      }
      spend(elements * axis_.size);
      const SiteScope site(site_of(equation));
      Columns results = apply(equation, picked(values, equation.inputs), way);
      for (std::size_t i = 0; i < results.size(); ++i) {
        values[equation.outputs[i]] = std::move(results[i]);
      }
    }
    return picked(values, program.outputs());
  }

  Columns apply(const ir::Equation& equation, Columns operands, const Way& way) {
    const ir::Op& op = equation.op;
    if (op.is(ir::kCond)) return apply_cond(op, operands, way);
    if (op.is(ir::kWhile)) return apply_while(op, std::move(operands), way);
    if (op.is(ir::kScan)) return apply_scan(op, operands, way);
    if (!op.programs().empty()) throw CannotFollow();
    if (ir::communicates(op)) return {apply_collective(equation, operands[0], way)};
    if (op.is(ir::kAxisIndex)) {
      Column indices;
      for (int p = 0; p < axis_.size; ++p) indices.push_back({scalar_of(p, i32)});
      return {indices};
    }
    const bool does_nothing =
        op.family() == ir::Family::kCollective || op.family() == ir::Family::kControl;
    return does_nothing ? operands : apply_locally(equation, operands, way);
  }

  Columns apply_locally(const ir::Equation& equation, const Columns& columns, const Way& way) {
    graph_.steps.push_back({equation.op.primitive().name(), equation.location, -1});
    Columns results = blank(equation.outputs.size());
    for (const int p : way.participants) {
      const std::vector<Followed> operands = each(columns, [&](const Column& x) { return x[p]; });
      const Arrays values =
          bind_all(equation.op, each(operands, [](const Followed& x) { return x.value; }));
      for (std::size_t i = 0; i < values.size(); ++i) {
        Followed& result = results[i][p] = {values[i]};
        for (const Followed& x : operands) result.round = std::max(result.round, x.round);
        if (std::ranges::none_of(operands, &Followed::has_nodes)) continue;
        result.nodes = nodes_after(graph_, equation.op, operands, values[i].shape(), p);
      }
    }
    return results;
  }

  /// `vmap` has made sure that all participants are here.
  Column apply_collective(const ir::Equation& equation, const Column& operand, const Way& way) {
    const Followed all = stacked(operand);
    const int round = std::max(all.round, way.round) + 1;
    graph_.steps.push_back({equation.op.primitive().name(), equation.location, round});
    const Array values =
        run_on_all_rows(std::bind_front(bind_all, equation.op), {{all.value, true}}, axis_)[0];
    const Shape shape = ir::drop(values.shape(), {0});
    const Arrays nodes = all.has_nodes()
                             ? nodes_after_collective(graph_, equation.op, operand, shape)
                             : Arrays(axis_.size);
    Column result;
    for (int p = 0; p < axis_.size; ++p) result.push_back({values[p], nodes[p], round});
    return result;
  }

  Columns apply_cond(const ir::Op& op, const Columns& operands, const Way& way) {
    Columns results = blank(op.programs()[0].outputs().size());
    const int last = static_cast<int>(op.programs().size()) - 1;
    for (int branch = 0; branch <= last; ++branch) {
      const Way taken = narrowed(way, operands[0], branch, last);
      if (taken.participants.empty()) continue;
      assign(results, run(op.programs()[branch], from(operands, 1), taken), taken);
    }
    return results;
  }

  Columns apply_while(const ir::Op& op, Columns state, Way way) {
    const std::int64_t constants = op.as<ir::While>().constants;
    while (true) {
      way = narrowed(way, run(op.programs()[0], state, way)[0], 1, 1);
      if (way.participants.empty()) return from(state, constants);
      assign(std::span(state).subspan(constants), run(op.programs()[1], state, way), way);
    }
  }

  Columns apply_scan(const ir::Op& op, const Columns& operands, const Way& way) {
    const auto& [constants, carries, length, reverse] = op.as<ir::Scan>();
    const ir::Program& body = op.programs()[0];
    Columns state = operands;
    std::vector<Columns> ys;
    for (std::int64_t trip = 0; trip < length; ++trip) {
      for (std::size_t i = constants + carries; i < state.size(); ++i) {
        for (const int p : way.participants) {
          state[i][p] = row_of(operands[i][p], reverse ? length - 1 - trip : trip);
        }
      }
      const Columns results = run(body, state, way);
      std::copy_n(results.begin(), carries, state.begin() + constants);
      ys.push_back(from(results, carries));
    }
    if (reverse) std::ranges::reverse(ys);
    Columns results = part(state, constants, carries);
    for (const ir::Type& row : from(body.output_types(), carries)) {
      const std::size_t i = results.size() - carries;
      Column& column = results.emplace_back(axis_.size);
      for (const int p : way.participants) {
        column[p] = ys.empty() ? Followed{zeros_of({row.dtype, ir::inserted(row.shape, 0, 0)})}
                               : stacked(each(ys, [&](const Columns& y) { return y[i][p]; }));
      }
    }
    return results;
  }

  BatchAxis axis_;
  Provenance graph_;
  std::int64_t spent_ = 0;
};

}  // namespace

std::optional<Provenance> provenance_of(const Traced& function, const Arrays& arguments,
                                        std::size_t followed, const BatchAxis& axis) {
  try {
    return Follower(axis).follow(function, arguments, followed);
  } catch (const CannotFollow&) {
    return std::nullopt;
  }
}

}  // namespace weft::detail
