#include "weft/transforms/checking/all_participants.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "weft/core/ops/internal.h"
#include "weft/core/trace/variables.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/passes.h"
#include "weft/transforms/rules/nested.h"

namespace weft::detail {
namespace {

/// The evaluator takes about as long for so many elements as the compiler for a few pieces.
constexpr double kMaxEvaluatedElements = 4e6;
/// Bounds what is compiled at once, where nothing repeats.
constexpr std::size_t kMaxPieceLength = 64;

using Equations = std::vector<const ir::Equation*>;

Traced batched(const Traced& function, const BatchAxis& axis) {
  const std::size_t captured = function.captured.size();
  const Mask mapped =
      joined(Mask(captured, false), Mask(function.program.inputs().size() - captured, true));
  const Mask all(function.program.outputs().size(), true);
  const Traced rows = batch_program(function.program, axis, mapped, all).traced;
  return {ir::eliminate_dead_code(ir::inline_calls(rows.program)),
          joined(rows.captured, function.captured)};
}

/// About how many elements the program reads and writes. A `while` is taken to go round once.
double elements_touched(const ir::Program& program, std::int64_t participants) {
  double total = 0;
  for (const auto& [op, inputs, outputs, location] : program.equations()) {
    if (op.is(ir::kPmap) || op.is(ir::kReshard)) return std::numeric_limits<double>::infinity();
    for (const ir::Var var : joined(inputs, outputs)) {
      total += static_cast<double>(program.type(var).size());
    }
    const std::int64_t trips = op.is(ir::kScan)    ? op.as<ir::Scan>().length
                               : op.is(ir::kWhile) ? participants
                                                   : 1;
    for (const ir::Program& nested : op.programs()) {
      total += static_cast<double>(std::max<std::int64_t>(trips, 1)) *
               elements_touched(nested, participants);
    }
  }
  return total;
}

Arrays evaluated(const ir::Program& program, const Arrays& inputs) {
  const auto elements = each(inputs, host_data);
  std::vector<ir::View> sources, targets;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    sources.push_back({inputs[i].type(), const_cast<void*>(elements[i].get())});
  }
  std::vector<std::vector<double>> storage;
  for (const ir::Var output : program.outputs()) {
    const ir::Type& type = program.type(output);
    targets.push_back({type, storage.emplace_back(type.size()).data()});
  }
  ir::evaluate(program, sources, targets);
  return each(targets, [](const ir::View& view) { return copy_from_host(view.type, view.data); });
}

/// These differ from round to round in their parameters, and eager code has one kernel for all.
bool runs_alone(const ir::Op& op) { return op.is(ir::kSlice) || op.is(ir::kPad); }

/// Whether a loop in C++ has come round to the line and the op that it began with.
bool repeats(const ir::Equation& first, const ir::Equation& next) {
  return next.op.is(first.op.primitive()) && next.location.line() == first.location.line() &&
         next.location.column() == first.location.column();
}

bool can_join(const Equations& run, const ir::Equation& next) {
  return !runs_alone(run[0]->op) && !runs_alone(next.op) && !next.op.is(ir::kGather) &&
         !repeats(*run[0], next) && run.size() < kMaxPieceLength;
}

/// The equations but for the constants, in runs.
std::vector<Equations> runs_of(const ir::Program& program) {
  std::vector<Equations> runs;
  for (const ir::Equation& equation : program.equations()) {
    if (equation.op.is(ir::kConstant)) continue;
    if (runs.empty() || !can_join(runs.back(), equation)) runs.emplace_back();
    runs.back().push_back(&equation);
  }
  return runs;
}

/// What the equations read and do not assign, in the order of first use.
std::vector<ir::Var> inputs_of(const Equations& equations) {
  std::set<ir::Var> seen;
  std::vector<ir::Var> inputs;
  for (const ir::Equation* equation : equations) {
    for (const ir::Var input : equation->inputs) {
      if (seen.insert(input).second) inputs.push_back(input);
    }
    seen.insert(equation->outputs.begin(), equation->outputs.end());
  }
  return inputs;
}

}  // namespace

AllParticipants::AllParticipants(const Traced& function, const BatchAxis& axis, std::int64_t runs)
    : batched_(batched(function, axis)) {
  const double elements = elements_touched(batched_.program, axis.size);
  if (elements * static_cast<double>(runs) > kMaxEvaluatedElements) cut_into_pieces();
}

void AllParticipants::cut_into_pieces() {
  const ir::Program& program = batched_.program;
  const std::vector<Equations> runs = runs_of(program);
  Mask is_read_later(program.var_count());
  for (const ir::Var output : program.outputs()) is_read_later[output] = true;
  pieces_.resize(runs.size());
  for (std::size_t i = runs.size(); i-- > 0;) {
    Piece& piece = pieces_[i];
    if (const ir::Equation* first = runs[i][0]; runs_alone(first->op)) {
      piece = {.inputs = first->inputs, .outputs = first->outputs, .equation = first};
    } else {
      piece.inputs = inputs_of(runs[i]);
      for (const ir::Equation* equation : runs[i]) {
        std::ranges::copy_if(equation->outputs, std::back_inserter(piece.outputs),
                             [&](ir::Var output) -> bool { return is_read_later[output]; });
      }
      piece.code = compile(ir::extract(program, runs[i], piece.inputs, piece.outputs));
    }
    for (const ir::Var input : piece.inputs) is_read_later[input] = true;
  }
}

Arrays AllParticipants::run(const Arrays& arguments) const {
  Arrays inputs = joined(batched_.captured, arguments);
  return pieces_.empty() ? evaluated(batched_.program, inputs) : run_pieces(std::move(inputs));
}

Arrays AllParticipants::run_pieces(Arrays inputs) const {
  const ir::Program& program = batched_.program;
  std::vector<int> uses(program.var_count());
  for (const ir::Var output : program.outputs()) ++uses[output];
  for (const Piece& piece : pieces_) {
    for (const ir::Var input : piece.inputs) ++uses[input];
  }
  Variables variables(std::move(uses));
  variables.assign(program.inputs(), std::move(inputs));
  for (const ir::Equation& equation : program.equations()) {
    if (!equation.op.is(ir::kConstant)) continue;
    variables.assign(equation.outputs, {literal(equation.op.as<ir::Constant>().value)});
  }
  for (const Piece& piece : pieces_) {
    Arrays operands = variables.take(piece.inputs);
    variables.assign(piece.outputs, piece.code ? piece.code->run(std::move(operands), {})
                                               : bind_all(piece.equation->op, operands));
  }
  return variables.take(program.outputs());
}

}  // namespace weft::detail
