#include "weft/transforms/staging/untraced_ops.h"

#include <algorithm>

#include "weft/core/ops/internal.h"
#include "weft/transforms/control.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/staging/step_through.h"

namespace weft::detail {
namespace {

/// The program as a function of its other inputs.
FlatFunction with_constants(const ir::Program& program, std::span<const Array> constants) {
  return [=](std::span<const Array> rest) { return eval(program, joined(constants, rest)); };
}

Arrays run_while(const ir::Op& op, std::span<const Array> operands) {
  const auto constants = operands.first(op.as<ir::While>().constants);
  return while_flat(with_constants(op.programs()[0], constants),
                    with_constants(op.programs()[1], constants),
                    from(operands, std::ssize(constants)), {});
}

Arrays run_scan(const ir::Op& op, std::span<const Array> operands) {
  const auto& [constants, carries, length, reverse] = op.as<ir::Scan>();
  const Arrays carry = part(operands, constants, carries);
  if (length == 0)
    return joined(carry, each(from(result_types_of(op, operands), carries), zeros_of));
  return scan_flat(with_constants(op.programs()[0], operands.first(constants)), carry,
                   from(operands, constants + carries), {.length = length, .reverse = reverse});
}

Arrays run_pmap(const ir::Op& op, std::span<const Array> operands) {
  const auto& params = op.as<ir::Pmap>();
  const auto leading = [](std::int64_t is_mapped) {
    return is_mapped != 0 ? std::optional(0) : std::nullopt;
  };
  const MappedFunction mapped{.f = evaluator_of(op.programs()[0]),
                              .in_axes = each(params.in_mapped, leading),
                              .out_axes = [&] { return each(params.out_mapped, leading); }};
  return step_through(params, mapped, operands);
}

}  // namespace

Arrays run_untraced(const ir::Op& op, std::span<const Array> operands) {
  if (op.is(ir::kCond)) {
    return cond_flat(operands[0], each(op.programs(), evaluator_of), operands.subspan(1));
  }
  if (op.is(ir::kWhile)) return run_while(op, operands);
  if (op.is(ir::kScan)) return run_scan(op, operands);
  if (op.is(ir::kPmap)) return run_pmap(op, operands);
  return eval(op.programs()[0], operands);
}

}  // namespace weft::detail
