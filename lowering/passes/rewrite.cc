#include "weft/lowering/passes/rewrite.h"

#include <algorithm>

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"

namespace weft::lowering {

Vars Rewriter::add_all(const ir::Op& op, Vars inputs) {
  const std::size_t first = builder_.equations().size();
  Vars outputs = builder_.add(op, std::move(inputs), location_);
  note_producers(first);
  return outputs;
}

Vars Rewriter::call(const ir::Program& program, const Vars& inputs) {
  const std::size_t first = builder_.equations().size();
  Vars outputs = builder_.add_all(program, inputs);
  note_producers(first);
  return outputs;
}

void Rewriter::note_producers(std::size_t first_equation) {
  for (std::size_t i = first_equation; i < builder_.equations().size(); ++i) {
    for (const ir::Var output : builder_.equations()[i].outputs) {
      if (output >= std::ssize(producers_)) producers_.resize(output + 1, -1);
      producers_[output] = static_cast<int>(i);
    }
  }
}

const ir::Equation* Rewriter::producer(ir::Var var) const {
  if (var >= std::ssize(producers_) || producers_[var] < 0) return nullptr;
  return &builder_.equations()[producers_[var]];
}

ir::Var Rewriter::constant(ir::Scalar value) { return add(ir::kConstant({value}), {}); }

ir::Var Rewriter::filled(const ir::Type& type, ir::Scalar value) {
  const ir::Var scalar = constant(value.astype(type.dtype));
  return type.rank() == 0 ? scalar : add(ir::kBroadcast({type.shape}), {scalar});
}

ir::Var Rewriter::convert(ir::Var var, DType dtype) {
  return type(var).dtype == dtype ? var : add(ir::kConvert({dtype}), {var});
}

ir::Var Rewriter::reshape(ir::Var var, const Shape& shape) {
  return type(var).shape == shape ? var : add(ir::kReshape({shape}), {var});
}

ir::Var Rewriter::transpose(ir::Var var, const Dims& permutation) {
  if (permutation == Dims::range(0, permutation.size())) return var;
  return add(ir::kTranspose({permutation}), {var});
}

ir::Var Rewriter::slice_axis(ir::Var var, int axis, std::int64_t start, std::int64_t count) {
  const Shape shape = type(var).shape;
  if (count == shape[axis]) return var;
  ir::Slice slice{Dims::filled(shape.size(), 0), Dims::filled(shape.size(), 1), shape};
  slice.start[axis] = start;
  slice.shape[axis] = count;
  return add(ir::kSlice(slice), {var});
}

ir::Var Rewriter::read_row(ir::Var array, ir::Var index) {
  const Shape row = ir::drop(type(array).shape, {0});
  const ir::Windows window{.axes = {0}, .window = ir::inserted(row, 0, 1), .clamp = true};
  return reshape(add(ir::kGather(window), {array, index}), row);
}

ir::Var Rewriter::write_block(ir::Var array, ir::Var block, int axis, ir::Var start) {
  const ir::Windows window{.axes = {axis}, .window = type(block).shape, .clamp = true};
  return add(ir::kScatterSet(window), {array, block, start});
}

ir::Program rewrite_flat(const ir::Program& program, const RewriteRule& rule) {
  Rewriter rewriter;
  Vars renamed(program.var_count());
  const auto rename = [&](std::span<const ir::Var> vars) {
    Vars result;
    result.reserve(vars.size());
    for (const ir::Var var : vars) result.push_back(renamed[var]);
    return result;
  };
  for (const ir::Var input : program.inputs()) {
    renamed[input] = rewriter.add_input(program.type(input));
  }
  bool has_changed = false;
  for (const ir::Equation& equation : program.equations()) {
    const detail::SiteScope site(detail::site_of(equation));
    rewriter.set_location(equation.location);
    Vars inputs = rename(equation.inputs);
    std::optional<Vars> replaced = rule(rewriter, equation.op, inputs);
    has_changed |= replaced.has_value();
    const Vars outputs =
        replaced ? std::move(*replaced) : rewriter.add_all(equation.op, std::move(inputs));
    for (std::size_t i = 0; i < outputs.size(); ++i) renamed[equation.outputs[i]] = outputs[i];
  }
  const ir::Program result = std::move(rewriter).finish(rename(program.outputs()));
  // The caller holds the original anyway, and a long program takes much memory.
  return has_changed || result.equations().size() != program.equations().size() ? result : program;
}

ir::Program rewrite(const ir::Program& program, const RewriteRule& rule) {
  return rewrite_flat(program, [&](Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
    if (op.programs().empty()) return rule(rewriter, op, inputs);
    const ir::Op inner_done =
        map_programs(op, [&](const ir::Program& nested) { return rewrite(nested, rule); });
    std::optional<Vars> replaced = rule(rewriter, inner_done, inputs);
    return replaced ? replaced : rewriter.add_all(inner_done, inputs);
  });
}

ir::Program rewrite_nesting_ops(const ir::Program& program, const RewriteRule& rule) {
  const auto nests = [](const ir::Equation& equation) { return !equation.op.programs().empty(); };
  return std::ranges::any_of(program.equations(), nests) ? rewrite(program, rule) : program;
}

ir::Op map_programs(const ir::Op& op, const std::function<ir::Program(const ir::Program&)>& pass) {
  if (op.programs().empty()) return op;
  std::vector<ir::Program> programs;
  for (const ir::Program& nested : op.programs()) programs.push_back(pass(nested));
  return op.with_programs(std::move(programs));
}

}  // namespace weft::lowering
