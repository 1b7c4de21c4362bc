#include "weft/transforms/rules/checkpoints.h"

#include <utility>

#include "weft/transforms/control.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/tape.h"

namespace weft::detail {
namespace {

/// The places cover 2^24 steps. A longer loop starts again from its beginning for each such
/// stretch.
constexpr int kCoveredBits = 24;
/// The base is 64 if that many carries take no more than this, and else 16 or 8.
constexpr std::int64_t kBytesPerPlace = 4 << 20;

int digit_bits_for(std::span<const Array> carries) {
  std::int64_t bytes = 0;
  for (const Array& carry : carries) bytes += carry.type().bytes();
  return bytes <= kBytesPerPlace / 64 ? 6 : bytes <= kBytesPerPlace / 16 ? 4 : 3;
}

/// These loops are unlimited too, so that reverse mode can go through them in its turn.
Arrays run_loop(const FlatFunction& test, const FlatFunction& step, const Arrays& start) {
  const std::vector<ir::Type> types = types_of(start);
  return closed_while({0, unlimited}, trace("while_loop", test, types),
                      trace("while_loop", step, types))(start);
}

}  // namespace

Checkpoints::Checkpoints(const Traced& test, Traced step, const Arrays& start)
    : step_(std::move(step)),
      digit_bits_(digit_bits_for(start)),
      places_(kCoveredBits / digit_bits_) {
  const Arrays slots = each(start, [&](const Array& carry) {
    return unwritten({carry.dtype(), ir::inserted(carry.shape(), 0, (places_ << digit_bits_) + 1)});
  });
  const Array zero = scalar_of(0, i64);
  end_ = advanced({zero, start, saved(slots, zero, start)}, [&](const Progress& now) {
    return eval(test.program, joined(test.captured, now.carries))[0];
  });
}

ScanRunner Checkpoints::rewinder() const { return std::bind_front(&Checkpoints::rewind, this); }

Array Checkpoints::digit_of(const Array& number, int place) const {
  return (number >> (place * digit_bits_)) & ((1 << digit_bits_) - 1);
}

Array Checkpoints::slot_of(const Array& steps) const {
  Array slot = strict::convert(steps != 0, i64) * (places_ << digit_bits_);
  for (int place = places_; place-- > 0;) {
    const Array digit = digit_of(steps, place);
    slot = strict::select(digit != 0, digit + (place << digit_bits_), slot);
  }
  return slot;
}

Array Checkpoints::saved_before(const Array& steps) const {
  Array earlier = scalar_of(0, i64);
  for (int place = places_; place-- > 0;) {
    earlier =
        strict::select(digit_of(steps, place) != 0, steps - (1 << (place * digit_bits_)), earlier);
  }
  return earlier;
}

Arrays Checkpoints::saved(const Arrays& slots, const Array& steps, const Arrays& carries) const {
  const Array slot = slot_of(steps);
  Arrays updated;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    updated.push_back(write_row(slots[i], slot, carries[i]));
  }
  return updated;
}

Checkpoints::Progress Checkpoints::advanced(
    const Progress& start, const std::function<Array(const Progress&)>& goes_on) const {
  const std::int64_t count = std::ssize(start.carries);
  const auto progress_of = [&](std::span<const Array> state) {
    return Progress{state[0], part(state, 1, count), from(state, 1 + count)};
  };
  const auto test = [&](std::span<const Array> state) {
    return Arrays{goes_on(progress_of(state))};
  };
  const auto step = [&](std::span<const Array> state) {
    const Progress now = progress_of(state);
    const Array steps = now.steps + 1;
    const Arrays carries = eval(step_.program, joined(step_.captured, now.carries));
    return joined(Arrays{steps}, carries, saved(now.slots, steps, carries));
  };
  return progress_of(run_loop(test, step, joined(Arrays{start.steps}, start.carries, start.slots)));
}

/// The state is the number of steps that are left, the slots, and the scan's carries.
Arrays Checkpoints::rewind(const ir::Scan& params, const Traced& body,
                           const Arrays& operands) const {
  const ScanOperands<Array> given = grouped(params, flagged(operands, presence(operands)));
  const std::int64_t count = std::ssize(end_.slots);
  const auto goes_on = [](std::span<const Array> state) { return Arrays{state[0] > 0}; };
  const auto step = [&](std::span<const Array> state) {
    const Array wanted = state[0] - 1, restart = saved_before(state[0]), slot = slot_of(restart);
    const Arrays slots = part(state, 1, count);
    const Progress reached =
        advanced({restart, each(slots, [&](const Array& x) { return read_row(x, slot); }), slots},
                 [&](const Progress& now) { return now.steps < wanted; });
    return joined(Arrays{wanted}, reached.slots,
                  eval(body.program, joined(body.captured, given.constants, from(state, 1 + count),
                                            reached.carries)));
  };
  return from(run_loop(goes_on, step, joined(Arrays{end_.steps}, end_.slots, given.carries)),
              1 + count);
}

}  // namespace weft::detail
