// Fusion walks the program backwards, so that all uses of a value are known when its equation comes
// up. Kernels have by then requested the value's elements at some positions, and libraries and
// outputs may need it in memory. The equation is then either inlined, which requests elements of
// its operands in turn, or stored, as one more output of a kernel or as the first of a new one.
//
// Steps are created last first: a step with a higher number runs earlier.
#include "weft/lowering/fusion/fuse.h"

#include <algorithm>
#include <utility>

#include "weft/ir/analysis/cost.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/primitives.h"
#include "weft/ir/unwritten.h"
#include "weft/lowering/fusion/fuser.h"
#include "weft/lowering/fusion/rough_values.h"
#include "weft/lowering/passes/store_together.h"
#include "weft/lowering/plan/calls.h"
#include "weft/lowering/plan/threaded_loops.h"
#include "weft/lowering/products.h"
#include "weft/lowering/thresholds.h"
#include "weft/lowering/unrolled/kernel.h"
#include "weft/lowering/unrolled/small_arrays.h"

namespace weft::lowering {

Fuser::Fuser(const ir::Program& program, const Target& target)
    : program_(program),
      target_(target),
      uses_(program),
      row_writes_(program),
      is_tiled_product_(target.has_teams() ? std::vector<bool>(program.var_count())
                                           : find_tiled_products(program)),
      is_rough_(target.has_estimates ? find_rough_values(program)
                                     : std::vector<bool>(program.var_count())),
      requests_(program.var_count()),
      needed_by_(program.var_count(), kNever),
      updated_by_(program.var_count(), kNever) {
  for (ir::Var var = 0; var < program.var_count(); ++var) {
    plan_.types.push_back(program.type(var));
  }
}

Plan Fuser::run() && {
  plan_.inputs.assign(program_.inputs().begin(), program_.inputs().end());
  place_outputs();
  for (std::span rest = program_.equations(); !rest.empty();) {
    const std::size_t collectives = place_last_collectives(rest);
    if (collectives == 0) place(rest.back());
    rest = rest.first(rest.size() - std::max<std::size_t>(collectives, 1));
  }
  for (const ir::Var input : program_.inputs()) place_row_writes(input);
  for (const auto& [value, write] : row_writes_.by_value())
    start_from(write->outputs[0], write->inputs[0]);
  for (const ir::Var input : program_.inputs()) load_requested(input);

  for (auto open = steps_.rbegin(); open != steps_.rend(); ++open) {
    if (Launch* launch = open->step.as<Launch>()) launch->kernel.finish();
    plan_.steps.push_back(std::move(open->step));
  }
  return std::move(plan_);
}

// Placing each kind of equation.

/// An output that is an input, or another output, gets a copy.
void Fuser::place_outputs() {
  std::vector<bool> is_taken(program_.var_count());
  for (const ir::Var input : program_.inputs()) is_taken[input] = true;
  for (const ir::Var output : program_.outputs()) {
    BufferId buffer = uses_.buffer[output];
    need(output, kAfterAllSteps);
    if (is_taken[buffer]) {
      buffer = plan_.add_buffer(program_.type(output));
      add_copy(buffer, output);
    } else {
      is_taken[buffer] = true;
    }
    plan_.outputs.push_back(buffer);
  }
}

void Fuser::place(const ir::Equation& equation) {
  if (row_writes_.contains(equation)) return;
  for (const ir::Var output : equation.outputs) place_row_writes(output);
  const detail::SiteScope site(detail::site_of(equation));
  if (equation.op.is(kStoreTogether)) return place_together(equation);
  if (!has_elements(equation.op) && !is_sequential(equation.op)) return place_opaque(equation);
  const ir::Var result = equation.outputs[0];
  if (program_.type(result).size() == 0 || first_user(result) == kNever) return;

  if (is_sequential(equation.op)) return place_sequential(equation);
  if (is_accumulating(equation)) return place_accumulation(equation);
  const bool inlines = can_inline(equation);
  if (inlines && needed_by_[result] == kNever) return inline_requested(equation);
  if (equation.op.is(ir::kReshape)) {
    need(equation.inputs[0], first_user(result));
    return load_requested(result);
  }
  if (inlines && equation.op.family() == ir::Family::kShape) return store_and_inline(equation);
  store(equation);
}

Step Fuser::step_for(const ir::Equation& equation) const {
  const ir::Op& op = equation.op;
  if (op.is(ir::kArgsort) && target_.sorts_in_kernels) return {Sort{}};
  if (const auto kernel = unrolled::kernel_of(op)) return {Unrolled{kernel}};
  if (op.family() != ir::Family::kControl) return {call_for(program_, equation)};
  Control control;
  for (const ir::Program& body : op.programs()) control.bodies.push_back(fuse(body, target_));
  if (op.is(ir::kCond)) return {Branch{std::move(control)}};
  if (op.is(ir::kWhile)) return {Loop{std::move(control)}};
  Step loop{Loop{std::move(control), op.as<ir::Scan>().length}};
  if (has_unused_counter_from_zero(equation)) share_out_trips(loop, op, target_);
  return loop;
}

/// The counter is the scan's last carry. If so, threads can each count for themselves.
bool Fuser::has_unused_counter_from_zero(const ir::Equation& scan) const {
  if (scan.outputs.empty() || first_user(scan.outputs.back()) != kNever) return false;
  return ir::is_zero_constant(uses_.producer[scan.inputs.back()]);
}

void Fuser::place_opaque(const ir::Equation& equation) {
  const ir::Op& op = equation.op;
  const bool is_loop = op.is(ir::kScan) || op.is(ir::kWhile);
  const std::size_t constants = equation.inputs.size() - (is_loop ? equation.outputs.size() : 0);
  const StepId id = add_step(step_for(equation));
  Step& step = steps_[id].step;
  step.writes = equation.outputs;
  step.site = detail::site_of(equation);
  for (std::size_t i = 0; i < constants; ++i) step.reads.push_back(need(equation.inputs[i], id));
  if (step.as<Sort>()) {
    for (const ir::Type& type : sort_scratch(program_.type(equation.inputs[0]), target_)) {
      step.writes.push_back(plan_.add_buffer(type));
    }
  }
  if (const Unrolled* own = step.as<Unrolled>(); own && own->kernel->has_scratch_buffer()) {
    step.writes.push_back(plan_.add_buffer({u8, {own->kernel->tasks, own->kernel->scratch_bytes}}));
  }
  // Threads count for themselves, and write all of their results.
  const bool is_threaded = step.is_run_by(Control::Runner::kThreads);
  if (is_threaded) step.writes.pop_back();
  for (std::size_t i = constants; i < equation.inputs.size() - (is_threaded ? 1 : 0); ++i) {
    if (is_threaded && is_unwritten(equation.inputs[i])) continue;
    start_from(equation.outputs[i - constants], equation.inputs[i]);
  }
  for (const ir::Var buffer : ir::updated_buffers(program_, equation)) {
    updated_by_[uses_.buffer[buffer]] = id;
  }
  for (const ir::Var output : equation.outputs) load_requested(output);
}

/// A result that nothing reads is left out, with all that only it needs.
void Fuser::place_together(const ir::Equation& equation) {
  constexpr int kAllowance = 4;
  const auto is_read = [&](ir::Var result) { return first_user(result) != kNever; };
  if (std::ranges::none_of(equation.outputs, is_read)) return;
  const std::int64_t axis = equation.op.as<Together>().axis;
  const std::size_t pieces = equation.inputs.size() / equation.outputs.size();
  const Shape& shape = program_.type(equation.inputs[0]).shape;
  const StepId id = add_kernel(shape);
  steps_[id].takes_more_roots = false;
  steps_[id].allowance = kAllowance;
  Kernel& host = kernel(id);
  for (std::size_t i = 0; i < equation.inputs.size(); ++i) {
    const ir::Var result = equation.outputs[i / pieces];
    if (!is_read(result)) continue;
    Position at = host.position;
    at[axis] = at[axis] + static_cast<std::int64_t>(i % pieces) * shape[axis];
    host.roots.push_back({.slot = host.slot_of(result),
                          .offset = offset_of(at, program_.type(result).shape),
                          .value = request(id, equation.inputs[i], host.position, own_loops(host)),
                          .loops = set_of(host.nest)});
  }
  for (const ir::Var output : equation.outputs) load_requested(output);
}

void Fuser::place_sequential(const ir::Equation& equation) {
  const bool updates = ir::is_scatter(equation.op);
  const StepId id = add_kernel(program_.type(equation.inputs[updates ? 1 : 0]).shape);
  steps_[id].takes_more_roots = false;
  steps_[id].is_scatter = updates;
  kernel(id).roots.push_back(
      sequential_root(context_for(equation, id, own_loops(kernel(id))), target_));
  if (updates) {
    start_from(equation.outputs[0], equation.inputs[0]);
    updated_by_[uses_.buffer[equation.inputs[0]]] = id;
  }
  load_requested(equation.outputs[0]);
}

/// All other uses of the value are known by now, so its first user can write the rows.
void Fuser::place_row_writes(ir::Var value) {
  const Shape& shape = program_.type(value).shape;
  for (const ir::Equation* write : row_writes_.of(value)) {
    const detail::SiteScope site(detail::site_of(*write));
    const StepId user = std::max(first_user(value), kAfterAllSteps);
    const bool user_can = user != kAfterAllSteps && takes_root_over(shape, user);
    const StepId id = user_can ? user : sibling_or_new_kernel(shape, user);
    Kernel& host = kernel(id);
    const Affine start = start_of_window(context_for(*write, id, own_loops(host)));
    host.roots.push_back({.slot = host.slot_of(write->outputs[0]),
                          .offset = start + offset_of(host.position, shape),
                          .value = request(id, value, host.position, own_loops(host)),
                          .loops = set_of(host.nest)});
  }
}

void Fuser::place_accumulation(const ir::Equation& equation) {
  const ir::Var operand = equation.inputs[0], result = equation.outputs[0];
  const Shape& shape = program_.type(operand).shape;
  const Dims& axes = equation.op.as<ir::Reduce>().axes;
  const StepId id = sibling_or_new_kernel(shape, first_user(result));
  Kernel& host = kernel(id);
  Position kept;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!ir::contains(axes, axis)) kept.push_back(host.position[axis]);
  }
  host.roots.push_back({.slot = host.slot_of(result),
                        .offset = offset_of(kept, program_.type(result).shape),
                        .value = request(id, operand, host.position, own_loops(host)),
                        .loops = set_of(host.nest),
                        .mode = Root::Mode::kAccumulate,
                        .combiner = equation.op.primitive()->combiner,
                        .row_size = program_.type(result).size()});
  load_requested(result);
}

/// Makes the result an output of some kernel, from which the other users load it. The best kernel
/// is its first user's: in `y = exp(x); z = y + 1`, one pass over x then stores both.
void Fuser::store(const ir::Equation& equation) {
  const ir::Var result = equation.outputs[0];
  const std::optional<Request> first = storable_request(equation);
  const Request own = first ? *first : request_whole(equation, first_user(result));
  add_root(result, own);
  std::erase_if(requests_[result], [&](const Request& other) { return other.step == own.step; });
  inline_one(equation, own);
  load_requested(result);
}

/// For a view, such as a transposition, that a library needs in memory. Kernels still read
/// through it, which is free, and so need not wait for the copy.
void Fuser::store_and_inline(const ir::Equation& equation) {
  const ir::Var result = equation.outputs[0];
  add_root(result, request_whole(equation, needed_by_[result]));
  inline_requested(equation);
}

/// Has a kernel that runs before `user` ask for each element of the equation's result.
Request Fuser::request_whole(const ir::Equation& equation, StepId user) {
  const ir::Var result = equation.outputs[0];
  const Shape& shape = program_.type(result).shape;
  StepId id = is_tiled_product_[result] ? add_kernel(shape) : sibling_or_new_kernel(shape, user);
  if (!agrees_on_teams(equation, id, kernel(id).position)) id = add_kernel(shape);
  request(id, result, kernel(id).position, own_loops(kernel(id)));
  return *find_request(id, result, kernel(id).position);
}

void Fuser::add_root(ir::Var result, const Request& request) {
  Kernel& host = kernel(request.step);
  host.roots.push_back({.slot = host.slot_of(result),
                        .offset = offset_of(request.at, program_.type(result).shape),
                        .value = request.node,
                        .loops = host.loops_in(request.at)});
}

// Requests.

Request* Fuser::find_request(StepId step, ir::Var var, const Position& at) {
  for (auto [own, end] = steps_[step].requests.equal_range(var); own != end; ++own) {
    if (Request& known = requests_[var][own->second]; known.at == at) return &known;
  }
  return nullptr;
}

NodeId Fuser::request(StepId step, ir::Var var, const Position& at, const Surroundings& loops) {
  Kernel& host = kernel(step);
  if (Request* known = find_request(step, var, at)) {
    known->repeat_in(host, loops);
    return known->node;
  }
  const NodeId node = host.add(
      {.kind = Pending{}, .dtype = program_.type(var).dtype, .depends = host.loops_in(at)});
  steps_[step].requests.emplace(var, requests_[var].size());
  requests_[var].push_back({step, node, at, loops_that_matter(host, at, loops)});
  ++steps_[step].pending;
  if (!uses_.producer[var] && program_.type(var).rank() == 0) ++steps_[step].scalars;
  return node;
}

void Fuser::answer(const Request& request, NodeId value) {
  kernel(request.step).nodes[request.node].operands = {value};
  --steps_[request.step].pending;
}

NodeId Fuser::inline_one(const ir::Equation& equation, const Request& request) {
  const NodeId value = element_at(context_for(equation, request.step, request.loops), request.at);
  answer(request, value);
  OpenStep& open = steps_[request.step];
  open.cost += std::max(1, ir::elementwise_cost(equation.op.primitive()));
  if (equation.op.family() == ir::Family::kReduce) ++open.reductions;
  if (is_rough_[equation.outputs[0]])
    kernel(request.step).nodes[value].as<Apply>()->is_rough = true;
  if (is_tiled_product_[equation.outputs[0]]) {
    Node& fold = kernel(request.step).nodes[value];
    fold.as<Fold>()->is_product = true;
    open.product_term = fold.operands[0];
    open.product_loop = fold.folded_loops()[0];
    open.takes_more_roots = false;
  }
  if (!open.teams) open.teams = teams_for(equation, request.step, request.at);
  return value;
}

void Fuser::inline_requested(const ir::Equation& equation) {
  const ir::Var result = equation.outputs[0];
  for (const Request& request : std::exchange(requests_[result], {})) {
    const NodeId value = inline_one(equation, request);
    if (uses_.may_contract[result])
      kernel(request.step).nodes[value].as<Apply>()->may_contract = true;
  }
}

void Fuser::load_requested(ir::Var var) {
  const auto& [dtype, shape] = program_.type(var);
  for (const Request& request : std::exchange(requests_[var], {})) {
    answer(request,
           kernel(request.step).load(uses_.buffer[var], dtype, offset_of(request.at, shape)));
  }
}

ElementContext Fuser::context_for(const ir::Equation& equation, StepId step,
                                  const Surroundings& loops) {
  const auto read = [this, step, loops, pass = equation.outputs[0]](ir::Var var, const Position& at,
                                                                    std::span<const LoopId> inner) {
    const ir::Equation* producer = uses_.producer[var];
    if (producer && producer->op.is(ir::kConstant)) {
      return kernel(step).constant(producer->op.as<ir::Constant>().value);
    }
    Surroundings all = loops;
    for (const LoopId loop : inner) all.push_back({loop, pass});
    return request(step, var, at, all);
  };
  return {kernel(step), program_, uses_.producer, equation, read};
}

// Steps.

/// Notes that a step needs the variable in memory, and gives its buffer.
BufferId Fuser::need(ir::Var var, StepId step) {
  needed_by_[var] = std::max(needed_by_[var], step);
  return uses_.buffer[var];
}

StepId Fuser::add_step(Step step) {
  steps_.push_back({std::move(step)});
  return static_cast<StepId>(steps_.size()) - 1;
}

StepId Fuser::add_kernel(const Shape& domain) { return add_step({Launch{Kernel(domain)}}); }

void Fuser::add_copy(BufferId target, ir::Var source) {
  const BufferId from = need(source, static_cast<StepId>(steps_.size()));
  add_step({Copy{}, {from}, {target}, {{target, from}}});
}

/// Gives a buffer that is about to be updated its first contents.
void Fuser::start_from(BufferId target, ir::Var source) {
  const bool may_skip =
      !target_.fills_fresh_memory && program_.type(source).bytes() > kMaxStackBuffer;
  if (!may_skip || !is_unwritten(source)) add_copy(target, source);
}

bool Fuser::is_unwritten(ir::Var var) const {
  const ir::Equation* producer = uses_.producer[var];
  while (producer && (producer->op.is(ir::kBroadcast) || producer->op.is(ir::kReshape))) {
    producer = uses_.producer[producer->inputs[0]];
  }
  return producer && producer->op.is(ir::kUnwritten);
}

Plan fuse(const ir::Program& program, const Target& target) { return Fuser(program, target).run(); }

}  // namespace weft::lowering
