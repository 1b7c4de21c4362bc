#include "weft/transforms/batching/recorded_rows.h"

#include <algorithm>

#include "weft/base/large_stack.h"
#include "weft/base/lists.h"
#include "weft/core/execute/message_recorder.h"
#include "weft/core/storage.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/primitives.h"
#include "weft/transforms/staging/default_arguments.h"

namespace weft::detail {
namespace {

bool involves_devices(const Traced& body) {
  const auto names_devices = [](const ir::Op& op) {
    return op.is(ir::kPmap) || op.is(ir::kReshard);
  };
  return ir::any_op(body.program, names_devices) || std::ranges::any_of(body.captured, is_on_mesh);
}

Arrays run_and_record(const Traced& body, const Arrays& rows, int ranks) {
  const Arrays inputs = joined(body.captured, rows);
  if (involves_devices(body)) return eval(body.program, inputs);
  MessageRecorder& recorder = *MessageRecorder::current();
  const ir::Script script =
      on_large_stack([&] { return ir::Script::over_one_axis(body.program, ranks); });
  if (!script.needs_choices()) {
    recorder.add(script);
    return eval(body.program, inputs);
  }
  // `vmap` refuses a collective under a predicate that differs by row, so all rows choose alike.
  Arrays results;
  const ir::Choices choices =
      recorder.choices_during(script, [&] { results = eval(script.noting(), inputs); });
  recorder.add(script, {&choices, 1});
  return results;
}

}  // namespace

bool should_record_rows(std::span<const Array> leaves) {
  return MessageRecorder::current() && is_eager() && std::ranges::none_of(leaves, is_on_mesh);
}

Arrays call_with_rows_recorded(const FlatFunction& f, std::span<const Array> rows,
                               std::int64_t ranks) {
  const CallTrace body("vmap", f, types_of(rows), default_flags(rows),
                       CallTrace::Recipes::kDropped);
  return body.call(joined(rows), body.default_results(), [&](const Arrays& operands) {
    return run_and_record(body.traced(), operands, static_cast<int>(ranks));
  });
}

}  // namespace weft::detail
