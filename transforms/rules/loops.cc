#include "weft/transforms/rules/loops.h"

#include <algorithm>
#include <string>
#include <utility>

#include "weft/core/ops/ops.h"
#include "weft/ir/dims.h"
#include "weft/ir/fail.h"
#include "weft/transforms/interpreter.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/user.h"

namespace weft::detail {
namespace {

using OpTest = bool (*)(const ir::Op&);

/// Whether the test holds for the op or for any that is nested in it.
bool any_op(const ir::Op& op, OpTest test);

bool any_op(const ir::Program& program, OpTest test) {
  return std::ranges::any_of(
      program.equations(), [&](const ir::Equation& equation) { return any_op(equation.op, test); });
}

bool any_op(const ir::Op& op, OpTest test) {
  return test(op) || std::ranges::any_of(op.programs(), [&](const ir::Program& program) {
           return any_op(program, test);
         });
}

/// It has an effect, may never end, waits for other devices, or runs C++ code that may throw.
bool must_not_be_speculated(const ir::Op& op) {
  return op.primitive()->is_effect || op.is(ir::kWhile) || op.family() == ir::Family::kCollective ||
         (is_user_defined(op) && op.family() == ir::Family::kHost);
}

bool is_visible_effect(const ir::Op& op) { return op.primitive()->is_effect && !op.is(ir::kCheck); }

bool binds_axis(const ir::Op& op, const std::string& name) {
  return op.is(ir::kPmap) && op.as<ir::Pmap>().axis_name == name;
}

/// Partial evaluation that looks into calls, and leaves in place what must not move.
std::vector<Partial> hoist(const ir::Program& program, std::span<const Partial> inputs,
                           Recorder& recorder) {
  std::vector<Partial> values(program.var_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) values[program.inputs()[i]] = inputs[i];
  for (const ir::Equation& equation : program.equations()) {
    const SiteScope site(site_of(equation));
    const ir::Op& op = equation.op;
    const std::vector<Partial> operands = picked(values, equation.inputs);
    const Mask varies = unknown_flags(operands);
    std::vector<Partial> results;
    if (op.is(ir::kConstant)) {
      results = {{literal(op.as<ir::Constant>().value)}};
    } else if (op.is(ir::kCall)) {
      results = hoist(op.programs()[0], operands, recorder);
    } else if (count_flags(varies) > 0 || any_op(op, must_not_be_speculated)) {
      results = record(recorder, {op, {}}, operands);
    } else {
      results = as_known(bind_all(op, known_values(operands, varies)));
    }
    for (std::size_t i = 0; i < results.size(); ++i) values[equation.outputs[i]] = results[i];
  }
  return picked(values, program.outputs());
}

/// A number as data. A literal would become part of the program, to be compiled for each value.
Array as_data(const Array& array) {
  const ir::Scalar* number = literal_value(array);
  return number ? copy_from_host(array.type(), &number->bits) : array;
}

Array where_rows(const Array& active, const Array& chosen, const Array& others) {
  return bind_one(ir::kSelect, {aligned({active, true}, chosen.ndim() - 1), chosen, others});
}

Array frozen(const Array& x) { return is_float(x.dtype()) ? bind_one(ir::kStopGradient, {x}) : x; }

/// A zero cotangent times an infinite slope is NaN. Selecting keeps that from the operands.
std::vector<Batched> with_gradients_cut(std::span<const Batched> operands, const Array& active) {
  return each(operands, [&](const Batched& x) -> Batched {
    if (!is_float(x.value.dtype())) return x;
    const Array rows = with_batch_axis(x, active.size());
    return {where_rows(active, rows, frozen(rows)), true};
  });
}

/// The idle rows repeat the work of an active one, which ends, passes the checks and has finite
/// slopes if any does. Unmapped operands stay so, as weights must.
std::vector<Batched> with_idle_rows_replaced(std::span<const Batched> operands,
                                             const Array& active) {
  const Array first_active = argmax(active);
  return each(operands, [&](const Batched& x) -> Batched {
    if (!x.mapped) return x;
    return {where_rows(active, x.value, frozen(x.value)[first_active]), true};
  });
}

bool uses_axis(const ir::Program& program, const std::string& name) {
  return std::ranges::count(program.free_axes(), name) > 0;
}

/// Answers `axis_index` of one axis with a given array, in nested programs too.
class IndexSupplier final : public Interpreter<Array> {
 public:
  IndexSupplier(std::string name, Array index)
      : Interpreter("vmap"), name_(std::move(name)), index_(std::move(index)) {}

 private:
  Array lift(const Array& constant) override { return constant; }
  const Array* lower(const Array& value) override { return &value; }

  bool intercepts(const ir::Op& op) override {
    if (op.is(ir::kAxisIndex)) return op.as<ir::Collective>().axes == std::vector{name_};
    return !binds_axis(op, name_) &&
           std::ranges::any_of(op.programs(), [&](const auto& p) { return uses_axis(p, name_); });
  }

  Arrays apply(const ir::Op& op, std::span<const Array> operands) override {
    if (op.is(ir::kAxisIndex)) return {index_};
    const auto supplied = [&](const ir::Program& program) {
      const auto body = [&](auto inputs) { return run_program(program, inputs); };
      return trace("vmap", body, program.input_types());
    };
    return bind_with_programs(op, each(op.programs(), supplied), operands);
  }

  std::string name_;
  Array index_;
};

/// The program with the row's number as a last input, so that it goes wherever the row's data goes.
ir::Program with_index_as_input(const ir::Program& program, const std::string& name) {
  const auto run = [&](std::span<const Array> inputs) {
    return IndexSupplier(name, inputs.back()).run_program(program, inputs.first(inputs.size() - 1));
  };
  return trace("vmap", run, joined(program.input_types(), std::vector<ir::Type>{{i32, {}}}))
      .program;
}

/// A loop over the rows with a real branch, because a repeated row would print twice.
Arrays run_row_by_row(const ir::Program& program, std::span<const Batched> operands,
                      const Array& active) {
  const Mask mapped = mapped_flags(operands);
  const auto nothing = [&](std::span<const Array> /*inputs*/) {
    return each(program.output_types(), zeros_of);
  };
  const std::vector<Traced> branches{trace("vmap", nothing, program.input_types()), {program, {}}};
  const auto step = [&](std::span<const Array> rows) {
    Arrays inputs = spread(rows.subspan(1), mapped);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!mapped[i]) inputs[i] = operands[i].value;
    }
    return closed_cond(rows[0].astype(i32), branches)(inputs);
  };
  const auto row_types =
      joined(std::vector<ir::Type>{{bool_, {}}}, flagged(program.input_types(), mapped));
  return closed_scan({0, 0, active.size()}, trace("vmap", step, row_types))(
      joined(Arrays{active}, flagged(values_of(operands), mapped)));
}

}  // namespace

Traced hoist_invariants(const ir::Program& body, std::span<const Array> constants) {
  Recorder recorder;
  std::vector<Partial> inputs = as_known(each(constants, as_data));
  for (const ir::Type& type : from(body.input_types(), std::ssize(constants))) {
    inputs.push_back({{}, recorder.add_input(type)});
  }
  std::vector<ir::Var> outputs = variables_of(recorder, hoist(body, inputs, recorder));
  return std::move(recorder).finish(std::move(outputs));
}

bool is_harmless(const ir::Program& program, std::span<const Batched> operands,
                 Reversible reversible) {
  // Cutting an unmapped array's gradient row by row would take a copy of it for each row.
  const auto is_shared_array = [](const Batched& x) {
    return !x.mapped && is_float(x.value.dtype()) && x.value.size() > 1;
  };
  return !any_op(program, must_not_be_speculated) &&
         (reversible == Reversible::kNo || std::ranges::none_of(operands, is_shared_array));
}

Arrays run_on_active_rows(const ir::Program& program, std::span<const Batched> operands,
                          const Array& active, const BatchAxis& axis, Reversible reversible) {
  if (uses_axis(program, axis.name)) {
    return run_on_active_rows(with_index_as_input(program, axis.name),
                              joined(operands, one_mapped(arange(axis.size, i32))), active,
                              {axis.size, ""}, reversible);
  }
  if (any_op(program, is_visible_effect)) return run_row_by_row(program, operands, active);
  if (!is_harmless(program, operands, reversible)) {
    return run_on_all_rows(evaluator_of(program), with_idle_rows_replaced(operands, active), axis);
  }
  return run_on_all_rows(
      evaluator_of(program),
      reversible == Reversible::kYes ? with_gradients_cut(operands, active) : joined(operands),
      axis);
}

Arrays zero_rows(const ir::Program& program, std::int64_t count) {
  return each(program.output_types(), [&](const ir::Type& type) {
    return zeros_of({type.dtype, ir::inserted(type.shape, 0, count)});
  });
}

Arrays select_rows(const Array& active, std::span<const Array> chosen,
                   std::span<const Array> others) {
  Arrays selected;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    selected.push_back(where_rows(active, chosen[i], others[i]));
  }
  return selected;
}

void refuse_collectives(const ir::Program& program, const BatchAxis& axis) {
  if (!uses_axis(program, axis.name)) return;
  for (const ir::Equation& equation : program.equations()) {
    const ir::Op& op = equation.op;
    if (binds_axis(op, axis.name)) continue;
    for (const ir::Program& nested : op.programs()) refuse_collectives(nested, axis);
    if (op.family() != ir::Family::kCollective || op.is(ir::kAxisIndex) ||
        std::ranges::count(op.as<ir::Collective>().axes, axis.name) == 0) {
      continue;
    }
    const SiteScope site(site_of(equation));
    fail(
        "this collective is under a predicate or trip count that varies over its axis \"{}\", so "
        "not every row would reach it. Make the predicate uniform, with pmax for example",
        axis.name);
  }
}

}  // namespace weft::detail
