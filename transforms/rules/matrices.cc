#include "weft/transforms/rules/matrices.h"

#include "weft/core/bind.h"
#include "weft/core/ops/creation.h"
#include "weft/core/ops/internal.h"
#include "weft/ir/factorisations.h"

namespace weft::detail {

Array transposed(const Array& matrices) {
  return strict::move_axis(matrices, matrices.ndim() - 1, matrices.ndim() - 2);
}

Array solve_by_lu(const Array& a, const Array& b) {
  const Arrays lu = bind_all(ir::kLu, {&a, 1});
  return bind_one(ir::kLuSolve({}), {a, lu[0], lu[1], b});
}

Array inverse(const Array& a) {
  const std::int64_t size = a.shape().back();
  const Array identity = is_default(a) ? eye(size) : eye(size, a.dtype());
  return solve_by_lu(a, strict::broadcast(identity, a.shape()));
}

}  // namespace weft::detail
