#include "weft/lowering/fusion/products.h"

#include <algorithm>

#include "weft/ir/analysis/use_counts.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/fusion/elements.h"
#include "weft/lowering/products.h"

namespace weft::lowering {
namespace {

/// The array that the larger factor of a `mul` is a view or a conversion of.
ir::Var matrix_behind(const ir::Program& program, const Uses& uses, const ir::Equation& mul) {
  ir::Var array =
      std::ranges::max(mul.inputs, {}, [&](ir::Var factor) { return program.type(factor).size(); });
  for (int views = 0; views < ir::kMaxFollowedViews && uses.producer[array]; ++views) {
    const ir::Equation& producer = *uses.producer[array];
    const bool is_view = producer.op.is(ir::kGather) ? is_dynamic_slice(program, producer)
                                                     : ir::is_view(producer.op);
    if (!is_view && !producer.op.is(ir::kConvert)) break;
    array = producer.inputs[0];
  }
  return array;
}

bool has_only(const Kernel& host, const Position& at, bool (*is_allowed)(const Node&)) {
  return std::ranges::all_of(at, [&](const Affine& index) {
    return std::ranges::all_of(index.summands, [&](const Affine::Summand& summand) {
      return is_allowed(host.nodes[summand.node]);
    });
  });
}

}  // namespace

// With one row, memory is the limit. Ordinary fusion then does better if it can compute the matrix
// on the way, or let x w and r x share one pass over x.
std::vector<bool> find_tiled_products(const ir::Program& program, const Uses& uses) {
  const std::vector<int> use_count = ir::count_uses(program);
  std::vector<bool> is_tiled(program.var_count());
  std::vector<int> sums_over(program.var_count());
  std::vector<std::pair<ir::Var, ir::Var>> rows_and_matrices;
  for (const ir::Equation& sum : program.equations()) {
    if (!sum.op.is(ir::kReduceSum)) continue;
    const ir::Equation* mul = uses.producer[sum.inputs[0]];
    if (!mul || !mul->op.is(ir::kMul) || use_count[sum.inputs[0]] > 1) continue;
    const ir::Type &a = program.type(mul->inputs[0]), &b = program.type(mul->inputs[1]);
    const ir::Var matrix = matrix_behind(program, uses, *mul);
    const auto sizes = as_matrix_product(a.shape, b.shape, sum.op.as<ir::Reduce>().axes);
    if (!sizes) continue;
    if (sizes->m == 1) ++sums_over[matrix];
    if (a.dtype == bool_ || !suits_tiles(*sizes)) continue;
    is_tiled[sum.outputs[0]] = true;
    if (sizes->m == 1) rows_and_matrices.emplace_back(sum.outputs[0], matrix);
  }
  for (const auto& [row, matrix] : rows_and_matrices) {
    const ir::Equation* producer = uses.producer[matrix];
    is_tiled[row] = sums_over[matrix] == 1 && (!producer || !has_elements(producer->op));
  }
  return is_tiled;
}

bool is_dynamic_slice(const ir::Program& program, const ir::Equation& equation) {
  return equation.op.is(ir::kGather) &&
         std::ranges::all_of(std::span(equation.inputs).subspan(1),
                             [&](ir::Var index) { return program.type(index).size() == 1; });
}

bool follows_product(const Kernel& host, const Request& request, const Shape& shape) {
  const LoopSet nest = set_of(host.nest);
  const auto is_plain = [&](const Root& root) {
    return root.mode == Root::Mode::kStore && root.loops == nest;
  };
  if (request.loops != own_loops(host) || host.loops_in(request.at) != nest ||
      host.trips(nest) != ir::product(shape) || !std::ranges::all_of(host.roots, is_plain) ||
      !has_only(host, request.at, [](const Node& index) { return index.is<LoopIndex>(); })) {
    return false;
  }
  int last = shape.size() - 1;
  while (shape[last] == 1) --last;
  return host.loops_in(request.at[last]) == set_of(host.nest.back());
}

// The quotients of a reshape cancel in the offset of an array that is stored.
bool keeps_strides(const ir::Op& op, const Kernel& host, const Position& at) {
  if (op.is(ir::kPad) || op.is(ir::kConcatenate)) return false;
  return op.is(ir::kReshape) || op.is(ir::kConvert) ||
         has_only(host, at, [](const Node& index) { return !index.is<Quotient>(); });
}

}  // namespace weft::lowering
