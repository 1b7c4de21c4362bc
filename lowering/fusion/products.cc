#include "weft/lowering/fusion/products.h"

#include <algorithm>

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"

namespace weft::lowering {
namespace {

bool has_only(const Kernel& host, const Position& at, bool (*is_allowed)(const Node&)) {
  return std::ranges::all_of(at, [&](const Affine& index) {
    return std::ranges::all_of(index.summands, [&](const Affine::Summand& summand) {
      return is_allowed(host.nodes[summand.node]);
    });
  });
}

}  // namespace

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
