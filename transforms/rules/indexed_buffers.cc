#include "weft/transforms/rules/indexed_buffers.h"

#include <algorithm>

#include "weft/ir/passes/in_place.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

constexpr int kNone = IndexedBuffers::kNone;

Mask both(const Mask& a, const Mask& b) { return inverted(either(inverted(a), inverted(b))); }

/// The operands before those that an op's nested programs take.
int own_operands(const ir::Op& op) { return op.is(ir::kCond) ? 1 : 0; }

/// A constant may not be given back, and a carry must be, in its own place.
IndexedBuffers indexed_by_loop(const ir::Op& op, std::int64_t constants, std::int64_t carries) {
  IndexedBuffers loop = find_indexed_buffers(op.programs().back());
  if (op.is(ir::kWhile)) {
    loop.inputs = both(loop.inputs, find_indexed_buffers(op.programs()[0]).inputs);
  }
  std::fill(loop.inputs.begin() + constants + carries, loop.inputs.end(), false);
  for (std::int64_t i = 0; i < std::ssize(loop.sources); ++i) {
    if (i < carries && loop.sources[i] == constants + i) continue;
    if (i < carries) loop.inputs[constants + i] = false;
    if (loop.sources[i] != kNone) loop.inputs[loop.sources[i]] = false;
  }
  return loop;
}

/// The branches must agree on where each result comes from.
IndexedBuffers indexed_by_branches(const ir::Op& op) {
  IndexedBuffers all = find_indexed_buffers(op.programs()[0]);
  for (const ir::Program& program : op.programs().subspan(1)) {
    const IndexedBuffers branch = find_indexed_buffers(program);
    all.inputs = both(all.inputs, branch.inputs);
    for (std::size_t i = 0; i < all.sources.size(); ++i) {
      if (all.sources[i] == branch.sources[i]) continue;
      for (const int source : {all.sources[i], branch.sources[i]}) {
        if (source != kNone) all.inputs[source] = false;
      }
    }
  }
  all.inputs.insert(all.inputs.begin(), own_operands(op), false);
  for (int& source : all.sources) source += source == kNone ? 0 : own_operands(op);
  return all;
}

/// The same as for a program, about an equation's operands and results.
IndexedBuffers indexed_by(const ir::Program& program, const ir::Equation& equation) {
  const auto& [op, inputs, outputs, location] = equation;
  if (op.is(ir::kScan))
    return indexed_by_loop(op, op.as<ir::Scan>().constants, op.as<ir::Scan>().carries);
  if (op.is(ir::kWhile))
    return indexed_by_loop(op, op.as<ir::While>().constants, std::ssize(outputs));
  if (op.is(ir::kCond) || op.is(ir::kCall) || op.is(ir::kCheckpoint))
    return indexed_by_branches(op);
  IndexedBuffers own{Mask(inputs.size()), std::vector(outputs.size(), kNone)};
  if (ir::is_read(op)) {
    own.inputs[0] = ir::is_small_part(program.type(outputs[0]), program.type(inputs[0]));
  } else if (op.is(ir::kReshape) || (ir::is_scatter(op) && inputs.size() > 2)) {
    own.inputs[0] = true;
    own.sources[0] = 0;
  }
  return own;
}

Arrays apply(const BufferAccess& access, const ir::Program& program, const ir::Equation& equation,
             const Arrays& operands, const Mask& buffers) {
  const ir::Op& op = equation.op;
  if (op.is(ir::kConstant)) return {literal(op.as<ir::Constant>().value)};
  if (count_flags(buffers) == 0 || op.is(ir::kReshape)) return bind_all(op, operands);
  if (ir::is_scatter(op)) return {access.update(op, operands)};
  if (ir::is_read(op)) {
    return {access.after_read(bind_one(op, operands), program.type(equation.outputs[0]).dtype)};
  }
  const auto with_access = [&](const ir::Program& nested) {
    std::vector<ir::Type> types = nested.input_types();
    for (std::size_t i = 0; i < types.size(); ++i)
      types[i].dtype = operands[own_operands(op) + i].dtype();
    const auto body = [&](std::span<const Array> inputs) {
      return access.run(nested, inputs, from(buffers, own_operands(op)));
    };
    return trace(op.primitive().name(), body, types);
  };
  return bind_with_programs(op, each(op.programs(), with_access), operands);
}

}  // namespace

IndexedBuffers find_indexed_buffers(const ir::Program& program) {
  Mask is_indexed = each(program.input_types(), ir::is_buffer);
  std::vector<int> source(program.var_count(), kNone);
  for (const std::int64_t i : flagged_positions(is_indexed)) {
    source[program.inputs()[i]] = static_cast<int>(i);
  }
  for (const ir::Equation& equation : program.equations()) {
    const std::vector<int> operands = picked(source, equation.inputs);
    if (std::ranges::count(operands, kNone) == std::ssize(operands)) continue;
    const IndexedBuffers own = indexed_by(program, equation);
    for (const int whole : flagged(operands, inverted(own.inputs))) {
      if (whole != kNone) is_indexed[whole] = false;
    }
    for (std::size_t i = 0; i < own.sources.size(); ++i) {
      if (own.sources[i] != kNone) source[equation.outputs[i]] = operands[own.sources[i]];
    }
  }
  const auto if_indexed = [&](int input) {
    return input != kNone && is_indexed[input] ? input : kNone;
  };
  return {is_indexed, each(picked(source, program.outputs()), if_indexed)};
}

Arrays BufferAccess::run(const ir::Program& program, std::span<const Array> inputs,
                         const Mask& buffers) const {
  Arrays values(program.var_count());
  Mask is_buffer(program.var_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    values[program.inputs()[i]] = inputs[i];
    is_buffer[program.inputs()[i]] = buffers[i];
  }
  for (const ir::Equation& equation : program.equations()) {
    const SiteScope site(site_of(equation));
    const Mask own = picked(is_buffer, equation.inputs);
    const Arrays results = apply(*this, program, equation, picked(values, equation.inputs), own);
    for (std::size_t i = 0; i < results.size(); ++i) values[equation.outputs[i]] = results[i];
    if (count_flags(own) == 0) continue;
    const std::vector<int> sources = indexed_by(program, equation).sources;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      is_buffer[equation.outputs[i]] = sources[i] != kNone && own[sources[i]];
    }
  }
  return picked(values, program.outputs());
}

}  // namespace weft::detail
