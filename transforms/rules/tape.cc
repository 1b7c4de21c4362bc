#include "weft/transforms/rules/tape.h"

#include <algorithm>
#include <utility>

#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

ir::Windows one_row(const Shape& row) { return {{0}, ir::inserted(row, 0, 1), true}; }

}  // namespace

Array read_row(const Array& rows, const Array& index) {
  const Shape row = ir::drop(rows.shape(), {0});
  return strict::reshape(strict::gather(rows, {&index, 1}, one_row(row)), row);
}

Array write_row(const Array& rows, const Array& index, const Array& row) {
  const ir::Windows windows = one_row(row.shape());
  return strict::scatter(ir::kScatterSet, rows, strict::reshape(row, windows.window), {&index, 1},
                         windows);
}

ScanRunner Tape::recorder(Traced test) {
  return [this, test = std::move(test)](const ir::Scan& /*params*/, const Traced& body,
                                        const Arrays& init) { return record(test, body, init); };
}

ScanRunner Tape::rewinder() const { return std::bind_front(&Tape::rewind, this); }

/// The state is the number of steps so far, the carries and the ys.
Arrays Tape::record(const Traced& test, const Traced& body, const Arrays& init) {
  const std::int64_t carries = std::ssize(init);
  const auto goes_on = [&](std::span<const Array> state) {
    const Array answer = eval(test.program, joined(test.captured, part(state, 1, carries)))[0];
    return Arrays{answer && state[0] < max_steps_};
  };
  const auto step = [&](std::span<const Array> state) {
    Arrays next = eval(body.program, joined(body.captured, part(state, 1, carries)));
    for (std::size_t i = carries; i < next.size(); ++i) {
      next[i] = write_row(state[i + 1], state[0], next[i]);
    }
    return joined(Arrays{state[0] + 1}, next);
  };
  Arrays start = joined(Arrays{scalar_of(0, i64)}, init);
  for (const ir::Type& row : from(body.program.output_types(), carries)) {
    // An axis without rows could not be indexed.
    start.push_back(
        unwritten({row.dtype, ir::inserted(row.shape, 0, std::max<std::int64_t>(max_steps_, 1))}));
  }
  const Arrays last = run_loop(goes_on, step, start);
  steps_taken_ = last[0];
  return from(last, 1);
}

/// The state is the number of steps that are left, and the carries.
Arrays Tape::rewind(const ir::Scan& params, const Traced& body, const Arrays& operands) const {
  const Arrays given = flagged(operands, presence(operands));
  const auto goes_on = [](std::span<const Array> state) { return Arrays{state[0] > 0}; };
  const auto step = [&](std::span<const Array> state) {
    const Array index = state[0] - 1;
    const Arrays rows = each(from(given, params.constants + params.carries),
                             [&](const Array& x) { return read_row(x, index); });
    return joined(Arrays{index},
                  eval(body.program, joined(body.captured, before(given, params.constants),
                                            from(state, 1), rows)));
  };
  const Arrays start = joined(Arrays{steps_taken_}, part(given, params.constants, params.carries));
  return from(run_loop(goes_on, step, start), 1);
}

Arrays Tape::run_loop(const FlatFunction& test, const FlatFunction& step,
                      const Arrays& start) const {
  const std::vector<ir::Type> types = types_of(start);
  return closed_while({0, max_steps_}, trace("while_loop", test, types),
                      trace("while_loop", step, types))(start);
}

}  // namespace weft::detail
