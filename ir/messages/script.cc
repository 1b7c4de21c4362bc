#include "weft/ir/messages/script.h"

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/device_program.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

using detail::before, detail::from, detail::joined, detail::Mask, detail::part;

/// One for each operand or result.
using Rounds = std::vector<int>;

void raise_to(Rounds& rounds, const Rounds& others) {
  for (std::size_t i = 0; i < rounds.size(); ++i) rounds[i] = std::max(rounds[i], others[i]);
}

bool is_followed(const Op& op) { return communicates(op) || is_note_of_choice(op); }

/// The ranks that reach some code, and the round in which they know that they do.
struct Arrival {
  Mask ranks;
  int round;

  bool is_empty() const { return detail::count_flags(ranks) == 0; }
};

/// All ranks walk together. Where they choose differently, each way is walked with those who
/// take it.
class Walk {
 public:
  Walk(std::span<const Choices> choices, const MessageVisitor& visit)
      : choices_(choices), notes_read_(choices.size()), visit_(visit) {}

  Rounds through(const Program& program, const Rounds& inputs, const Arrival& at) {
    Rounds rounds(program.var_count());
    const auto assign = [&](std::span<const Var> vars, const Rounds& values) {
      for (std::size_t i = 0; i < vars.size(); ++i) rounds[vars[i]] = std::max(values[i], at.round);
    };
    assign(program.inputs(), inputs);
    for (const Equation& equation : program.equations()) {
      assign(equation.outputs,
             through(program, equation, detail::picked(rounds, equation.inputs), at));
    }
    return detail::picked(rounds, program.outputs());
  }

 private:
  Rounds through(const Program& program, const Equation& equation, const Rounds& operands,
                 const Arrival& at) {
    const Op& op = equation.op;
    if (communicates(op)) {
      return {send(equation, program.type(equation.inputs[0]), {at.ranks, operands[0]})};
    }
    if (is_note_of_choice(op)) read_note(at);
    if (op.is(kBarrier)) return operands;
    if (op.is(kCond)) return through_branches(op, operands, at, equation.outputs.size());
    if (op.is(kWhile)) return through_while(op, operands, at);
    if (op.is(kScan)) return through_scan(op, operands, at, equation.outputs.size());
    return Rounds(equation.outputs.size(), operands.empty() ? 0 : std::ranges::max(operands));
  }

  /// Gives the round after its last.
  int send(const Equation& collective, const Type& operand, const Arrival& at) {
    int end = at.round;
    visit_textbook_messages(collective.op, operand, collective.location, [&](Message message) {
      if (!at.ranks[message.source]) return;
      message.round += at.round;
      end = message.round + 1;
      visit_(message);
    });
    return end;
  }

  void read_note(const Arrival& at) {
    for (std::size_t rank = 0; rank < choices_.size(); ++rank) {
      if (at.ranks[rank]) ++notes_read_[rank];
      detail::invariant(notes_read_[rank] <= choices_[rank].size(), "each choice has been noted");
    }
  }

  /// For each of `count` ways, the ranks whose latest note chose it.
  std::vector<Arrival> divided(const Arrival& at, int count, int round_of_choice) const {
    std::vector<Arrival> ways(count, {Mask(at.ranks.size()), round_of_choice});
    for (const std::int64_t rank : detail::flagged_positions(at.ranks)) {
      const std::int64_t list = choices_.size() == 1 ? 0 : rank;
      ways[std::clamp(choices_[list][notes_read_[list] - 1], 0, count - 1)].ranks[rank] = true;
    }
    return ways;
  }

  /// If no branch sends anything, the results wait for what any of them reads.
  Rounds through_branches(const Op& op, const Rounds& operands, const Arrival& at,
                          std::size_t result_count) {
    const auto count = static_cast<int>(op.programs().size());
    const std::vector<Arrival> ways = any_op(op, is_followed)
                                          ? divided(at, count, operands[0])
                                          : std::vector<Arrival>(count, {at.ranks, operands[0]});
    Rounds results(result_count);
    for (int i = 0; i < count; ++i) {
      if (ways[i].is_empty()) continue;
      raise_to(results, through(op.programs()[i], from(operands, 1), ways[i]));
    }
    return results;
  }

  /// A loop that sends nothing is walked until more trips would change nothing.
  Rounds through_while(const Op& op, const Rounds& operands, Arrival at) {
    const bool follows = any_op(op, is_followed);
    const Rounds constants = before(operands, op.as<While>().constants);
    Rounds carries = from(operands, std::ssize(constants)), results(carries.size());
    while (true) {
      at.round = through(op.programs()[0], joined(constants, carries), at)[0];
      raise_to(carries, Rounds(carries.size(), at.round));
      if (follows) {
        const std::vector<Arrival> ways = divided(at, 2, at.round);
        if (!ways[0].is_empty()) raise_to(results, carries);
        at = ways[1];
        if (at.is_empty()) return results;
      }
      Rounds next = through(op.programs()[1], joined(constants, carries), at);
      if (!follows) raise_to(next, carries);
      if (!follows && next == carries) return carries;
      carries = std::move(next);
    }
  }

  Rounds through_scan(const Op& op, Rounds inputs, const Arrival& at, std::size_t result_count) {
    const auto& scan = op.as<Scan>();
    const bool follows = any_op(op, is_followed);
    Rounds carries = part(inputs, scan.constants, scan.carries), ys(result_count - scan.carries);
    for (std::int64_t trip = 0; trip < scan.length; ++trip) {
      std::ranges::copy(carries, inputs.begin() + scan.constants);
      const Rounds outputs = through(op.programs()[0], inputs, at);
      raise_to(ys, from(outputs, scan.carries));
      Rounds next = before(outputs, scan.carries);
      if (!follows) raise_to(next, carries);
      if (!follows && next == carries) break;
      carries = std::move(next);
    }
    return joined(carries, ys);
  }

  std::span<const Choices> choices_;
  std::vector<std::size_t> notes_read_;
  const MessageVisitor& visit_;
};

/// The check of a claim passes its operand on, so it must go before it is made of collectives.
Program without_checks_of_claims(const Program& body) {
  return replace_equations(body, [](Rewriter&, const Op& op, const Vars& inputs) {
    return op.is(kExpectUniform) ? std::optional(inputs) : std::nullopt;
  });
}

Program without_checks(const Program& program) {
  return replace_equations(program, [](Rewriter&, const Op& op, const Vars&) {
    return op.is(kCheck) ? std::optional(Vars{}) : std::nullopt;
  });
}

/// For each result, how many nested `pmap`s hand it straight back. In the program of a device each
/// of them is an `all_gather`.
std::vector<std::int64_t> result_gathers(const Program& body) {
  std::vector<std::int64_t> by_var(body.var_count());
  for (const auto& [op, inputs, outputs, location] : body.equations()) {
    if (!op.is(kPmap)) continue;
    const std::vector<std::int64_t> inner = result_gathers(op.programs()[0]);
    for (int i = 0; i < std::ssize(inner); ++i) {
      by_var[outputs[i]] = inner[i] + op.as<Pmap>().out_mapped[i];
    }
  }
  return detail::picked(by_var, body.outputs());
}

Program without_result_gathers(const Op& pmap) {
  const std::vector<std::int64_t> counts = result_gathers(pmap.programs()[0]);
  Rewriter rewriter;
  const Program program = device_program(pmap);
  Vars outputs = rewriter.call(program, rewriter.add_inputs(program.input_types()));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    for (int level = 0; level < counts[i]; ++level) {
      outputs[i] = rewriter.producer(outputs[i])->inputs[0];
    }
  }
  return std::move(rewriter).finish(std::move(outputs));
}

}  // namespace

Script Script::of(const Op& pmap) {
  const Op noted = map_programs(pmap, with_choices_noted);
  return {device_program(noted),
          without_result_gathers(map_programs(noted, without_checks_of_claims)),
          axis_size_of(pmap.as<Pmap>()) * ranks_per_row(pmap.programs()[0])};
}

Script Script::of(const Program& body, const std::vector<MeshAxis>& mesh) {
  const Program noted = with_choices_noted(body);
  std::int64_t ranks = 1;
  for (const MeshAxis& axis : mesh) ranks *= axis.size;
  return {device_program(noted, mesh), device_program(without_checks_of_claims(noted), mesh),
          ranks};
}

Script Script::over_one_axis(const Program& body, int ranks) {
  const Program noted = with_choices_noted(eliminate_dead_code(inline_calls(body)));
  return {noted, noted, ranks};
}

// The compiler merges equal collectives, so this does too.
Script::Script(Program noting, const Program& shown, std::int64_t ranks)
    : ranks_(static_cast<int>(ranks)),
      noting_(std::move(noting)),
      shown_(eliminate_dead_code(simplify(without_checks(shown)))),
      needs_choices_(any_op(noting_, is_note_of_choice)) {}

void Script::visit_messages(std::span<const Choices> choices, int first_round,
                            const MessageVisitor& visit) const {
  Walk(choices, visit)
      .through(shown_, Rounds(shown_.inputs().size()), {Mask(ranks_, true), first_round});
}

}  // namespace weft::ir
