// Whether fusion inlines a value or stores it, and in which kernel.
#include <algorithm>
#include <cstdlib>

#include "weft/ir/passes/in_place.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/fusion/fuser.h"
#include "weft/lowering/fusion/products.h"
#include "weft/lowering/products.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// A CPU's threads share out a kernel's own loops, and never a fold. So in the mean of a loss for
/// each row, one thread would read all of the long rows. If their results are stored, all do.
bool idles_threads(const ir::Type& terms, const Request& request, const Target& target) {
  const bool is_only_in_folds =
      !request.loops.empty() && request.loops.front().pass != LoopRun::kOwnPass;
  return is_only_in_folds &&
         static_cast<double>(terms.bytes()) >= kMinParallelWork * target.vector_bytes;
}

}  // namespace

bool Fuser::is_accumulating(const ir::Equation& equation) const {
  if (equation.op.family() != ir::Family::kReduce || is_tiled_product_[equation.outputs[0]])
    return false;
  const Shape& shape = program_.type(equation.inputs[0]).shape;
  const Dims& axes = equation.op.as<ir::Reduce>().axes;
  return target_.accumulates(shape, axes);
}

/// Whether every kernel that wants the result's elements should compute them itself.
bool Fuser::can_inline(const ir::Equation& equation) const {
  if (equation.inputs.empty()) return true;
  const auto has_place = [&](const Request& request) { return fits(equation, request); };
  return std::ranges::all_of(requests_[equation.outputs[0]], has_place) &&
         is_cheap_to_inline(equation);
}

bool Fuser::is_cheap_to_inline(const ir::Equation& equation) const {
  const ir::Var result = equation.outputs[0];
  const std::vector<Request>& requests = requests_[result];
  const bool joins = equation.op.is(ir::kConcatenate);
  // A view turns each request into one request of its operand, and computes nothing.
  if (equation.op.family() == ir::Family::kShape && !joins) return true;
  const auto for_factor = [&](const Request& request) { return is_for_factor(request); };
  if (is_dynamic_slice(program_, equation) && std::ranges::all_of(requests, for_factor))
    return true;
  const auto gathers = [&](const Request& request) { return is_slow_to_gather(result, request); };
  if (joins && std::ranges::any_of(requests, gathers)) return false;
  if (is_cheap_for_neighbours(equation)) return true;
  // These may be computed several times. But in a chain of stencils the copies would multiply.
  constexpr std::size_t kMaxCopies = 8;
  if (joins || uses_.is_cheap[result] || is_worth_regenerating(result))
    return requests.size() <= kMaxCopies;
  // Nothing else may be computed twice, as it would be under a broadcast along an outer loop.
  return requests.size() == 1 &&
         requests[0].evaluations(kernel(requests[0].step)) <= program_.type(result).size();
}

/// A transposition that is then flattened is read at offsets like i % 256 * 256 + i / 256, which
/// no tile can serve. A concatenation under it would gather from all of its pieces for each
/// element.
bool Fuser::is_slow_to_gather(ir::Var var, const Request& request) const {
  const ir::Type& type = program_.type(var);
  if (!target_.gathers_slowly || type.size() < kMinStoredForGathers || request.loops.empty() ||
      uses_.cost_to_generate[var]) {
    return false;
  }
  const Kernel& host = kernel(request.step);
  return std::ranges::any_of(
      offset_of(request.at, type.shape).summands, [&](const Affine::Summand& summand) {
        const Node& index = host.nodes[summand.node];
        return index.is<Quotient>() && has_loop(index.depends, request.loops.back().loop) &&
               std::abs(summand.factor) > type.shape.back();
      });
}

/// Whether a large array that is made of iotas, such as a mask, costs less to make again for each
/// use than to keep in memory.
bool Fuser::is_worth_regenerating(ir::Var var) const {
  const std::optional<int> cost = uses_.cost_to_generate[var];
  if (!cost) return false;
  double copies = 0;
  for (const Request& request : requests_[var]) {
    copies += static_cast<double>(request.evaluations(kernel(request.step))) /
              static_cast<double>(program_.type(var).size());
  }
  return (copies - 1) * *cost <= kMaxRegeneratedCost;
}

/// Whether the requesting kernel has room for the equation, and may read its operands.
bool Fuser::fits(const ir::Equation& equation, const Request& request) const {
  if (equation.op.family() == ir::Family::kReduce && !takes_reduction(equation, request))
    return false;
  const OpenStep& open = steps_[request.step];
  if (request.node == open.product_term) return true;
  if (is_for_factor(request) && !keeps_strides(equation.op, kernel(request.step), request.at))
    return false;
  // Reading a few elements after their array's update would force that update to copy the array.
  if (ir::is_read(equation.op) && is_updated_before(equation.inputs[0], request.step)) return false;
  if (equation.op.is(ir::kReshape) &&
      !kernel(request.step).can_reshape(request.at, program_.type(equation.outputs[0]).shape)) {
    return false;
  }
  // These may take a kernel past its usual size. To stop at a view or in a product's factor would
  // copy an array for nothing, and to stop at an outer product would store all of it.
  constexpr int kLargerAllowance = 4;
  const bool must_go_on = equation.op.family() == ir::Family::kShape ||
                          is_outer_product(equation) || is_for_factor(request);
  return has_room(request.step, must_go_on ? kLargerAllowance : 1);
}

bool Fuser::is_outer_product(const ir::Equation& equation) const {
  const auto is_repeated = [&](ir::Var factor) {
    return program_.type(factor).size() * kMinProductSide <=
           program_.type(equation.outputs[0]).size();
  };
  return equation.op.is(ir::kMul) && std::ranges::all_of(equation.inputs, is_repeated);
}

bool Fuser::takes_reduction(const ir::Equation& reduction, const Request& request) const {
  // Two passes might add in different orders, and then disagree about the value.
  if (request.is_in_several_passes() || steps_[request.step].product_term) return false;
  if (is_tiled_product_[reduction.outputs[0]] && !takes_product(reduction, request)) return false;
  const Kernel& host = kernel(request.step);
  if (steps_[request.step].reductions >= kMaxKernelReductions ||
      std::ssize(host.extents) + program_.type(reduction.inputs[0]).rank() > kMaxLoops) {
    return false;
  }
  if (!target_.has_teams())
    return !idles_threads(program_.type(reduction.inputs[0]), request, target_);
  return keeps_threads_busy(program_, reduction, host, request) &&
         agrees_on_teams(reduction, request.step, request.at);
}

bool Fuser::takes_product(const ir::Equation& sum, const Request& request) const {
  const OpenStep& open = steps_[request.step];
  const ir::Type& result = program_.type(sum.outputs[0]);
  const bool writes_one_window = open.is_scatter && kernel(request.step).ordered == 0;
  if (open.reductions > 0 || !(open.takes_more_roots || writes_one_window) ||
      !has_room(request.step) || !follows_product(kernel(request.step), request, result.shape)) {
    return false;
  }
  // A much later kernel, such as an optimiser's, would keep the factors alive in place of the
  // result.
  const auto is_small = [&](ir::Var factor) {
    return program_.type(factor).size() <= result.size();
  };
  return request.step >= std::ssize(steps_) - kSiblingWindow ||
         std::ranges::all_of(uses_.producer[sum.inputs[0]]->inputs, is_small);
}

bool Fuser::is_for_factor(const Request& request) const {
  return has_loop(kernel(request.step).loops_in(request.at), steps_[request.step].product_loop);
}

/// Whether the array, or one that it is a view of, is updated in this step or an earlier one.
bool Fuser::is_updated_before(ir::Var array, StepId step) const {
  for (int views = 0; views <= ir::kMaxFollowedViews; ++views) {
    if (updated_by_[uses_.buffer[array]] >= step) return true;
    const ir::Equation* producer = uses_.producer[array];
    if (!producer || !ir::is_view(producer->op)) break;
    array = producer->inputs[0];
  }
  return false;
}

std::optional<Teams> Fuser::teams_for(const ir::Equation& equation, StepId id,
                                      const Position& at) const {
  if (!target_.has_teams()) return std::nullopt;
  return teams_of(program_, equation, kernel(id).loops_in(at));
}

/// A kernel divides its threads in one way, which must suit all of its long reductions.
bool Fuser::agrees_on_teams(const ir::Equation& equation, StepId id, const Position& at) const {
  const std::optional<Teams> wanted = teams_for(equation, id, at);
  return !wanted || !steps_[id].teams || wanted == steps_[id].teams;
}

bool Fuser::has_room(StepId id, int allowance) const {
  const OpenStep& open = steps_[id];
  allowance = std::max(allowance, open.allowance);
  const int arrays = open.pending - std::min(open.scalars, kMaxKernelScalars);
  return open.cost < allowance * kMaxKernelCost &&
         arrays + std::ssize(kernel(id).buffers) < allowance * kMaxKernelBuffers;
}

/// The first user's request, if that kernel computes each element once anyway and can store it.
std::optional<Request> Fuser::storable_request(const ir::Equation& equation) const {
  const ir::Var result = equation.outputs[0];
  const StepId first = first_user(result);
  const std::vector<Request>& requests = requests_[result];
  if (needed_by_[result] == first || std::ranges::count(requests, first, &Request::step) != 1) {
    return std::nullopt;
  }
  Request request = *std::ranges::find(requests, first, &Request::step);
  request.repeat_in(kernel(first), own_loops(kernel(first)));
  const bool is_storable = steps_[first].takes_more_roots && fits(equation, request) &&
                           request.covers(kernel(first), program_.type(result).shape);
  return is_storable ? std::optional(request) : std::nullopt;
}

bool Fuser::takes_root_over(const Shape& domain, StepId id) const {
  const OpenStep& open = steps_[id];
  return open.step.as<Launch>() && open.takes_more_roots && kernel(id).domain == domain &&
         has_room(id) && std::ssize(kernel(id).extents) < kMaxLoops / 2;
}

/// Outputs of one shape often share inputs, so they share a kernel if the order allows it.
StepId Fuser::sibling_or_new_kernel(const Shape& domain, StepId user) {
  const auto newest = static_cast<StepId>(steps_.size()) - 1;
  for (StepId id = newest; id > std::max(user, newest - kSiblingWindow); --id) {
    // Moving a read past an update, a loop or a branch would cost them a copy.
    const OpenStep& open = steps_[id];
    if (open.step.as<Copy>() || open.step.as<Branch>()) break;
    if (takes_root_over(domain, id)) return id;
  }
  return add_kernel(domain);
}

StepId Fuser::first_user(ir::Var var) const {
  StepId first = needed_by_[var];
  for (const Request& request : requests_[var]) first = std::max(first, request.step);
  return first;
}

}  // namespace weft::lowering
