#include "weft/lowering/stablehlo/indices.h"

#include <algorithm>
#include <optional>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering::stablehlo {
namespace {

using detail::joined;

/// Where windows start once they are moved inside their array.
struct Starts {
  Starts(const ir::Windows& windows, const Shape& array, const Symbols& indices) {
    const DType dtype = index_dtype_for(array.empty() ? 0 : std::ranges::max(array));
    for (int i = 0; i < windows.axes.size(); ++i) {
      const std::int64_t axis = windows.axes[i];
      const auto last = static_cast<double>(array[axis] - windows.window[axis]);
      // The bounds saturate in a dtype that is too narrow for them, and then still hold.
      const Symbol start = indices[i].apply(ir::kMax, 0).apply(ir::kMin, last);
      vars.push_back(start.astype(dtype).var);
      if (windows.clamp) continue;
      is_kept = is_kept ? *is_kept & start.equals(indices[i]) : start.equals(indices[i]);
    }
  }

  /// `kept`, with `otherwise` in place of the windows that are dropped.
  Symbol where_kept(const ir::Windows& windows, Symbol kept, Symbol otherwise) const {
    if (!is_kept) return kept;
    const Shape flags = ir::join(is_kept->type().shape, Dims::filled(windows.window.size(), 1));
    return choice(is_kept->reshape(flags), kept, otherwise);
  }

  ir::Vars vars;
  /// For each window, unless all are.
  std::optional<Symbol> is_kept;
};

ir::Windows clamping(ir::Windows windows) {
  windows.clamp = true;
  return windows;
}

Symbol read(const ir::Windows& windows, Symbol array, const Starts& starts) {
  return {array.rewriter, array.rewriter->add(ir::kGather(clamping(windows)),
                                              joined(ir::Vars{array.var}, starts.vars))};
}

ir::Var update_one_window(const ir::Op& op, Symbol array, Symbol update, const Starts& starts) {
  const auto& windows = op.as<ir::Windows>();
  const Symbol old = read(windows, array, starts);
  if (const ir::Primitive* combiner = op.primitive()->combiner) {
    update = old.apply(*combiner, update);
  }
  const ir::Vars operands{array.var, starts.where_kept(windows, update, old).var};
  return array.rewriter->add(ir::kScatterSet(clamping(windows)), joined(operands, starts.vars));
}

ir::Var update_many_windows(const ir::Op& op, Symbol array, Symbol updates, Starts starts) {
  if (starts.is_kept) {
    const Symbol first{array.rewriter, starts.vars[0]};
    const std::int64_t end = array.type().shape[op.as<ir::Windows>().axes[0]];
    starts.vars[0] = choice(*starts.is_kept, first, first.constant(static_cast<double>(end))).var;
  }
  return array.rewriter->add(op, joined(ir::Vars{array.var, updates.var}, starts.vars));
}

std::optional<ir::Vars> bound_op(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
  if (op.family() != ir::Family::kIndex) return std::nullopt;
  const auto& windows = op.as<ir::Windows>();
  const Symbols x = symbols_of(&rewriter, inputs);
  const Starts starts(windows, x[0].type().shape, detail::from(x, op.is(ir::kGather) ? 1 : 2));
  if (op.is(ir::kGather)) {
    return ir::Vars{starts.where_kept(windows, read(windows, x[0], starts), x[0].constant(0)).var};
  }
  return ir::Vars{x[1].type().size() == ir::product(windows.window)
                      ? update_one_window(op, x[0], x[1], starts)
                      : update_many_windows(op, x[0], x[1], starts)};
}

}  // namespace

ir::Program bound_indices(const ir::Program& program) {
  return ir::replace_equations(program, bound_op);
}

}  // namespace weft::lowering::stablehlo
