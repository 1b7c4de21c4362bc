#include "weft/ir/passes/rewriter.h"

#include <algorithm>

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"

namespace weft::ir {

Vars Rewriter::add_all(const Op& op, Vars inputs) {
  const std::size_t first = builder_.equations().size();
  Vars outputs = builder_.add(op, std::move(inputs), location_);
  note_producers(first);
  return outputs;
}

Vars Rewriter::call(const Program& program, const Vars& inputs) {
  const std::size_t first = builder_.equations().size();
  Vars outputs = builder_.add_all(program, inputs);
  note_producers(first);
  return outputs;
}

void Rewriter::note_producers(std::size_t first_equation) {
  for (std::size_t i = first_equation; i < builder_.equations().size(); ++i) {
    for (const Var output : builder_.equations()[i].outputs) {
      if (output >= std::ssize(producers_)) producers_.resize(output + 1, -1);
      producers_[output] = static_cast<int>(i);
    }
  }
}

const Equation* Rewriter::producer(Var var) const {
  if (var >= std::ssize(producers_) || producers_[var] < 0) return nullptr;
  return &builder_.equations()[producers_[var]];
}

Var Rewriter::constant(Scalar value) { return add(kConstant({value}), {}); }

Var Rewriter::filled(const Type& type, Scalar value) {
  const Var scalar = constant(value.astype(type.dtype));
  return type.rank() == 0 ? scalar : add(kBroadcast({type.shape}), {scalar});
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
  Rewriter rewriter;
  Vars renamed(program.var_count());
  const auto rename = [&](std::span<const Var> vars) {
    Vars result;
    result.reserve(vars.size());
    for (const Var var : vars) result.push_back(renamed[var]);
    return result;
  };
  for (const Var input : program.inputs()) {
    renamed[input] = rewriter.add_input(program.type(input));
  }
  bool has_changed = false;
  for (const Equation& equation : program.equations()) {
    const detail::SiteScope site(detail::site_of(equation));
    rewriter.set_location(equation.location);
    Vars inputs = rename(equation.inputs);
    std::optional<Vars> replaced = rule(rewriter, equation.op, inputs);
    has_changed |= replaced.has_value();
    const Vars outputs =
        replaced ? std::move(*replaced) : rewriter.add_all(equation.op, std::move(inputs));
    for (std::size_t i = 0; i < outputs.size(); ++i) renamed[equation.outputs[i]] = outputs[i];
  }
  const Program result = std::move(rewriter).finish(rename(program.outputs()));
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
  const auto nests = [](const Equation& equation) { return !equation.op.programs().empty(); };
  return std::ranges::any_of(program.equations(), nests) ? replace_equations(program, rule)
                                                         : program;
}

Op map_programs(const Op& op, const std::function<Program(const Program&)>& pass) {
  if (op.programs().empty()) return op;
  std::vector<Program> programs;
  for (const Program& nested : op.programs()) programs.push_back(pass(nested));
  return op.with_programs(std::move(programs));
}

}  // namespace weft::ir
