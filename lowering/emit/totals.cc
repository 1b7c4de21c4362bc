#include "weft/lowering/emit/totals.h"

#include <limits>

#include "weft/lowering/elementwise.h"
#include "weft/lowering/fusion/kernel.h"

namespace weft::lowering {
namespace {

Pointer slot_holding(Value initial) {
  Builder& builder = *initial.builder;
  const Pointer slot = builder.stack(std::int64_t{initial.lanes} * itemsize(initial.dtype));
  builder.store(slot, builder.index(0), initial);
  return slot;
}

void settle(Pointer recent, Pointer settled, Value offset, int lanes) {
  Builder& builder = *offset.builder;
  const Value before = builder.load(settled, offset, f32, lanes);
  const Value addend = builder.load(recent, offset, f32, lanes);
  const Value after = before + addend, lost = addend - (after - before);
  builder.store(settled, offset, after);
  // An infinite sum has lost nothing, and must not turn into NaN.
  builder.store(recent, offset,
                select(abs(lost) < std::numeric_limits<float>::infinity(), lost, 0));
}

}  // namespace

void for_each_vector(Builder& builder, std::int64_t size, int lanes,
                     const std::function<void(Value, int)>& body) {
  // With no loop, LLVM can keep a single vector in registers.
  if (size <= lanes) return body(builder.index(0), static_cast<int>(size));
  const auto rest = static_cast<int>(size % lanes);
  builder.for_loop(builder.index(0), builder.index(size - rest), builder.index(lanes),
                   [&](Value offset) { body(offset, lanes); });
  if (rest > 0) body(builder.index(size - rest), rest);
}

ThreadTotal::ThreadTotal(const ir::Primitive& combiner, Value identity, std::int64_t terms)
    : combiner_(combiner), identity_(identity), recent_(slot_holding(identity)) {
  if (would_drift(combiner, identity.dtype, terms)) settled_ = slot_holding(identity);
}

Value ThreadTotal::load(Pointer slot) const {
  Builder& builder = *identity_.builder;
  return builder.load(slot, builder.index(0), identity_.dtype, identity_.lanes);
}

void ThreadTotal::add(Value term) const {
  const Value zero = term.builder->index(0);
  term.builder->store(recent_, zero, emit_elementwise(combiner_, std::vector{load(recent_), term}));
  if (settled_) settle(recent_, *settled_, zero, identity_.lanes);
}

Value ThreadTotal::value() const {
  return settled_ ? load(*settled_) + load(recent_) : load(recent_);
}

Value ThreadTotal::with(Value term) const {
  const Value recent = emit_elementwise(combiner_, std::vector{load(recent_), term});
  return settled_ ? load(*settled_) + recent : recent;
}

RowSettler::RowSettler(Builder& builder, Row row, std::int64_t period)
    : builder_(builder),
      row_(row),
      period_(builder.index(period)),
      trips_left_(slot_holding(period_)) {
  for_each_vector(builder, row.size, row.lanes, [&](Value offset, int lanes) {
    builder.store(row.settled, offset, splat(builder.constant(ir::Scalar::of(0.F)), lanes));
  });
}

void RowSettler::count_trip() const {
  const Value zero = builder_.index(0), left = builder_.load(trips_left_, zero, i64) - 1;
  builder_.store(trips_left_, zero, left);
  builder_.if_then(rarely(left == 0), [&] {
    builder_.store(trips_left_, zero, period_);
    for_each_vector(builder_, row_.size, row_.lanes, [&](Value offset, int lanes) {
      settle(row_.recent, row_.settled, offset, lanes);
    });
  });
}

void RowSettler::finish() const {
  for_each_vector(builder_, row_.size, row_.lanes, [&](Value offset, int lanes) {
    builder_.store(row_.recent, offset,
                   builder_.load(row_.settled, offset, f32, lanes) +
                       builder_.load(row_.recent, offset, f32, lanes));
  });
}

}  // namespace weft::lowering
