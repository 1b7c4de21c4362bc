#include "weft/transforms/staging/closed_op.h"

#include <unordered_map>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/wrappers.h"

namespace weft::detail {
namespace {

/// Programs that all begin with the same inputs, and the arrays for those.
struct SharedCaptures {
  std::vector<ir::Program> programs;
  Arrays captured;
};

/// Makes each function take what any of them has captured.
SharedCaptures share_captures(std::span<const Traced> functions) {
  SharedCaptures shared;
  std::unordered_map<const Node*, std::int64_t> position_of;
  const auto position = [&](const Array& array) {
    const auto [entry, is_new] =
        position_of.try_emplace(Access::node(array).get(), std::ssize(shared.captured));
    if (is_new) shared.captured.push_back(array);
    return entry->second;
  };
  auto positions = each(functions, [&](const Traced& f) { return each(f.captured, position); });

  for (std::size_t i = 0; i < functions.size(); ++i) {
    const auto& [program, captured] = functions[i];
    std::vector<ir::Type> types = types_of(shared.captured);
    for (const ir::Type& type : from(program.input_types(), std::ssize(captured))) {
      positions[i].push_back(std::ssize(types));
      types.push_back(type);
    }
    shared.programs.push_back(ir::with_inputs(program, types, positions[i]));
  }
  return shared;
}

}  // namespace

Arrays ClosedOp::operator()(std::span<const Array> operands) const {
  Arrays all = joined(leading, operands);
  std::erase_if(all, is_absent);
  return bind_all(op, all);
}

ClosedOp closed_call(const ir::Op& op, Traced callee) {
  ClosedOp closed{op.with_programs({callee.program}), std::move(callee.captured)};
  if (op.is(ir::kCustomJvp)) {
    ir::CustomJvp params = op.as<ir::CustomJvp>();
    params.constants += std::ssize(closed.leading);
    closed.op = closed.op.with(std::move(params));
  }
  return closed;
}

ClosedOp closed_pmap(ir::Pmap params, Traced body) {
  const Dims unmapped = Dims::filled(static_cast<int>(body.captured.size()), 0);
  params.in_mapped = ir::join(unmapped, params.in_mapped);
  return {ir::kPmap(std::move(params)).with_programs({body.program}), std::move(body.captured)};
}

ClosedOp closed_scan(ir::Scan params, Traced body) {
  params.constants += std::ssize(body.captured);
  return {ir::kScan(params).with_programs({body.program}), std::move(body.captured)};
}

ClosedOp closed_while(ir::While params, const Traced& test, const Traced& body) {
  auto [programs, captured] = share_captures(std::vector{test, body});
  params.constants += std::ssize(captured);
  return {ir::kWhile(params).with_programs(std::move(programs)), std::move(captured)};
}

ClosedOp closed_cond(const Array& index, std::span<const Traced> branches) {
  auto [programs, captured] = share_captures(branches);
  return {ir::Op(ir::kCond).with_programs(std::move(programs)), joined(Arrays{index}, captured)};
}

Arrays bind_with_programs(const ir::Op& op, const std::vector<Traced>& traces,
                          std::span<const Array> operands) {
  if (op.is(ir::kCond)) return closed_cond(operands[0], traces)(operands.subspan(1));
  if (op.is(ir::kWhile)) return closed_while(op.as<ir::While>(), traces[0], traces[1])(operands);
  if (op.is(ir::kScan)) return closed_scan(op.as<ir::Scan>(), traces[0])(operands);
  if (traces.size() == 1) return closed_call(op, traces[0])(operands);
  auto [programs, captured] = share_captures(traces);
  return ClosedOp{op.with_programs(std::move(programs)), std::move(captured)}(operands);
}

}  // namespace weft::detail
