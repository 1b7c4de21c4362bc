#include "weft/transforms/rules/active_rows.h"

#include <algorithm>
#include <string>
#include <utility>

#include "weft/base/fail.h"
#include "weft/core/ops/ops.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/dims.h"
#include "weft/ir/uniform.h"
#include "weft/transforms/interpreter.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/indexed_buffers.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

bool binds_axis(const ir::Op& op, const std::string& name) {
  return op.is(ir::kPmap) && op.as<ir::Pmap>().axis_name == name;
}

Array where_rows(const Array& active, const Array& chosen, const Array& others) {
  return bind_one(ir::kSelect, {aligned({active, true}, chosen.ndim() - 1), chosen, others});
}

Array frozen(const Array& x) {
  return is_inexact(x.dtype()) ? bind_one(ir::kStopGradient, {x}) : x;
}

/// A zero cotangent times an infinite slope is NaN. Selecting keeps that from an idle row's `x`.
Array with_gradient_cut(const Array& x, const Array& is_active) {
  return is_inexact(x.dtype()) ? strict::select(is_active, x, frozen(x)) : x;
}

/// mirror(x, is_active) stands for `x` in an active row, and for an active row's `x` in an idle
/// one. Idle rows then repeat work that ends, passes the checks and has finite slopes if any does.
const ir::Primitive kMirror(
    "mirror", {.family = ir::Family::kShape,
               .type = [](const ir::Op& /*op*/,
                          std::span<const ir::Type> operands) { return std::vector{operands[0]}; },
               .evaluate = nullptr,
               .is_placeholder = true});

/// Unmapped operands stay so, as weights must.
std::vector<Batched> batch_mirror(const ir::Op& /*op*/, std::span<const Batched> operands,
                                  const BatchAxis& /*axis*/) {
  const auto& [x, mapped] = operands[0];
  const Array& active = operands[1].value;
  return {{mapped ? where_rows(active, x, frozen(x)[argmax(active)]) : x, mapped}};
}

bool uses_axis(const ir::Program& program, const std::string& name) {
  return std::ranges::count(program.free_axes(), name) > 0;
}

/// Answers `axis_index` of one axis with a given array, and drops the claims about that axis, in
/// nested programs too.
class IndexSupplier final : public Interpreter<Array> {
 public:
  IndexSupplier(std::string name, Array index)
      : Interpreter("vmap"), name_(std::move(name)), index_(std::move(index)) {}

 private:
  Array lift(const Array& constant) override { return constant; }
  const Array* lower(const Array& value) override { return &value; }

  bool intercepts(const ir::Op& op) override {
    const bool sends_nothing = op.is(ir::kAxisIndex) || op.is(ir::kAssumeUniform);
    return binds_axis(op, name_) ||
           (sends_nothing && op.as<ir::Collective>().axes == std::vector{name_});
  }

  Arrays apply(const ir::Op& op, std::span<const Array> operands) override {
    if (op.is(ir::kAssumeUniform)) return {operands[0]};
    // Inside a `pmap` that takes the same name, the name is that of another axis.
    return op.is(ir::kAxisIndex) ? Arrays{index_} : bind_all(op, operands);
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

/// The scatter, with every window dropped unless `updates` is true.
Array update_if(const Array& updates, const ir::Op& op, Arrays operands) {
  ir::Windows windows = op.as<ir::Windows>();
  for (int i = 0; i < windows.axes.size(); ++i) {
    const std::int64_t extent = operands[0].shape()[windows.axes[i]];
    Array index = as_indices(operands[2 + i], extent);
    if (windows.clamp) index = clip(index, 0, extent - windows.window[windows.axes[i]]);
    operands[2 + i] = strict::select(updates, index, scalar_of(-1, index.dtype()));
  }
  windows.clamp = false;
  return bind_one(op.with(windows), operands);
}

/// Runs all rows at once. The idle ones leave indexed buffers as they are.
Arrays run_together(const ir::Program& program, std::span<const Batched> operands,
                    const Array& active, const BatchAxis& axis, Reversible reversible) {
  const bool mirrors = !is_harmless(program, operands, reversible);
  const auto run_row = [&](std::span<const Array> row) {
    const Array& is_active = row.back();
    const auto guard = [&](const Array& x, DType /*dtype*/) {
      if (mirrors) return bind_one(kMirror, {x, is_active});
      return reversible == Reversible::kYes ? with_gradient_cut(x, is_active) : x;
    };
    const Mask is_indexed = find_indexed_buffers(program).inputs;
    Arrays inputs = before(row, std::ssize(operands));
    for (const std::int64_t i : flagged_positions(inverted(is_indexed)))
      inputs[i] = guard(row[i], row[i].dtype());
    return BufferAccess{guard, std::bind_front(update_if, is_active)}.run(program, inputs,
                                                                          is_indexed);
  };
  return run_on_all_rows(run_row, joined(operands, one_mapped(active)), axis);
}

}  // namespace

bool is_harmless(const ir::Program& program, std::span<const Batched> operands,
                 Reversible reversible) {
  if (!ir::can_speculate(program)) return false;
  if (reversible == Reversible::kNo) return true;
  // Cutting an unmapped array's gradient row by row would take a copy of it for each row.
  const Mask is_indexed = find_indexed_buffers(program).inputs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const auto& [value, mapped] = operands[i];
    if (!mapped && is_inexact(value.dtype()) && value.size() > 1 && !is_indexed[i]) {
      return false;
    }
  }
  return true;
}

Arrays run_on_active_rows(const ir::Program& program, std::span<const Batched> operands,
                          const Array& active, const Updates& updates, const BatchAxis& axis,
                          Reversible reversible) {
  if (uses_axis(program, axis.name)) {
    return run_on_active_rows(with_index_as_input(program, axis.name),
                              joined(operands, one_mapped(arange(axis.size, i32))), active, updates,
                              {axis.size, ""}, reversible);
  }
  const bool is_visible = ir::any_op(program, ir::is_visible_effect);
  Arrays results = is_visible ? run_row_by_row(program, operands, active)
                              : run_together(program, operands, active, axis, reversible);
  const std::vector<int> sources = find_indexed_buffers(program).sources;
  for (const auto& [result, operand] : updates) {
    if (!is_visible && sources[result] == operand) continue;
    results[result] = where_rows(active, results[result], operands[operand].value);
  }
  return results;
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
    if (!ir::waits(op) || std::ranges::count(op.as<ir::Collective>().axes, axis.name) == 0) {
      continue;
    }
    const SiteScope site(site_of(equation));
    fail(
        "this collective is under a predicate or trip count that varies over its axis \"{}\", so "
        "not every row would reach it. Make the predicate uniform, with pmax for example",
        axis.name);
  }
}

void add_active_rows_rules(Rules& rules) { rules.batch.add(kMirror, batch_mirror); }

}  // namespace weft::detail
