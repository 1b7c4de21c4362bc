#include "weft/ir/passes/rewriter.h"

#include <algorithm>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/ir/unwritten.h"

namespace weft::ir {
namespace {

bool has_nested_programs(const Program& program) {
  return std::ranges::any_of(program.equations(), [](const Equation& equation) {
    return !equation.op.programs().empty();
  });
}

}  // namespace

Vars Rewriter::add_all(const Op& op, Vars inputs) {
  return builder_.add(op, std::move(inputs), location_);
}

Vars Rewriter::call(const Program& program, const Vars& inputs) {
  return builder_.add_all(program, inputs);
}

Vars Rewriter::add_inputs(std::span<const Type> types) {
  return detail::each(types, [&](const Type& type) { return add_input(type); });
}

const Equation* Rewriter::producer(Var var) const {
  const std::span<const Equation> equations = builder_.equations();
  for (; indexed_equations_ < std::ssize(equations); ++indexed_equations_) {
    for (const Var output : equations[indexed_equations_].outputs) {
      if (output >= std::ssize(producers_)) producers_.resize(output + 1, kNone);
      producers_[output] = indexed_equations_;
    }
  }
  if (var >= std::ssize(producers_) || producers_[var] == kNone) return nullptr;
  return &equations[producers_[var]];
}

void Rewriter::copy_as_inputs(std::span<const Var> old) {
  for (const Var var : old) new_vars_[var] = add_input(source_->type(var));
}

void Rewriter::copy(const Equation& equation, const Op& op) {
  rename(equation.outputs, builder_.add(op, renamed(equation.inputs), equation.location));
}

Vars Rewriter::renamed(std::span<const Var> old) const { return detail::picked(new_vars_, old); }

void Rewriter::rename(std::span<const Var> old, const Vars& vars) {
  for (std::size_t i = 0; i < vars.size(); ++i) {
    if (new_vars_[old[i]] == kNone) new_vars_[old[i]] = vars[i];
  }
}

Var Rewriter::constant(Scalar value) { return add(kConstant({value}), {}); }

Var Rewriter::filled(const Type& type, Scalar value) {
  const Var scalar = constant(value.astype(type.dtype));
  return type.rank() == 0 ? scalar : add(kBroadcast({type.shape}), {scalar});
}

Var Rewriter::unwritten(const Type& type) {
  return add(kBroadcast({type.shape}), {add(kUnwritten({type.dtype}), {})});
}

Var Rewriter::convert(Var var, DType dtype) {
  return type(var).dtype == dtype ? var : add(kConvert({dtype}), {var});
}

Var Rewriter::reshape(Var var, const Shape& shape) {
  return type(var).shape == shape ? var : add(kReshape({shape}), {var});
}

Var Rewriter::transpose(Var var, const Dims& permutation) {
  if (permutation == Dims::range(0, permutation.size())) return var;
  return add(kTranspose({permutation}), {var});
}

Var Rewriter::slice_axis(Var var, int axis, std::int64_t start, std::int64_t count) {
  const Shape shape = type(var).shape;
  if (count == shape[axis]) return var;
  Slice slice{Dims::filled(shape.size(), 0), Dims::filled(shape.size(), 1), shape};
  slice.start[axis] = start;
  slice.shape[axis] = count;
  return add(kSlice(slice), {var});
}

Var Rewriter::read_row(Var array, Var index) {
  const Shape row = drop(type(array).shape, {0});
  const Windows window{.axes = {0}, .window = inserted(row, 0, 1), .clamp = true};
  return reshape(add(kGather(window), {array, index}), row);
}

Var Rewriter::write_block(Var array, Var block, int axis, Var start) {
  const Windows window{.axes = {axis}, .window = type(block).shape, .clamp = true};
  return add(kScatterSet(window), {array, block, start});
}

Program replace_own_equations(const Program& program, const RewriteRule& rule) {
  Rewriter rewriter(program);
  rewriter.copy_as_inputs(program.inputs());
  bool has_changed = false;
  for (const Equation& equation : program.equations()) {
    const detail::SiteScope site(detail::site_of(equation));
    rewriter.set_location(equation.location);
    rewriter.old_equation_ = &equation;
    Vars inputs = rewriter.renamed(equation.inputs);
    std::optional<Vars> outputs = rule(rewriter, equation.op, inputs);
    has_changed |= outputs.has_value();
    if (!outputs) outputs = rewriter.add_all(equation.op, std::move(inputs));
    rewriter.rename(equation.outputs, *outputs);
  }
  const Program result = std::move(rewriter).finish_with_old(program.outputs());
  // The caller holds the original anyway, and a long program takes much memory.
  return has_changed || result.equations().size() != program.equations().size() ? result : program;
}

Program replace_equations(const Program& program, const RewriteRule& rule) {
  return replace_own_equations(program, [&](Rewriter& rewriter, const Op& op, const Vars& inputs) {
    if (op.programs().empty()) return rule(rewriter, op, inputs);
    const Op inner_done =
        map_programs(op, [&](const Program& nested) { return replace_equations(nested, rule); });
    std::optional<Vars> replaced = rule(rewriter, inner_done, inputs);
    return replaced ? replaced : rewriter.add_all(inner_done, inputs);
  });
}

Program replace_nesting_equations(const Program& program, const RewriteRule& rule) {
  return has_nested_programs(program) ? replace_equations(program, rule) : program;
}

Op map_programs(const Op& op, const std::function<Program(const Program&)>& pass) {
  if (op.programs().empty()) return op;
  std::vector<Program> programs;
  for (const Program& nested : op.programs()) programs.push_back(pass(nested));
  return op.with_programs(std::move(programs));
}

Program map_nested_programs(const Program& program,
                            const std::function<Program(const Program&)>& pass) {
  if (!has_nested_programs(program)) return program;
  return replace_own_equations(program, [&](Rewriter& rewriter, const Op& op, const Vars& inputs) {
    return rewriter.add_all(map_programs(op, pass), inputs);
  });
}

}  // namespace weft::ir
